# Global and bfloat16 tensors, into and out of a compiled model. Their ops are in lit_tests/ops.
# REQUIRES: oneflow, slow
# RUN: %pytest %s

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

HERE = flow.placement("cpu", ranks=[0])
WHOLE = {"placement": HERE, "sbp": flow.sbp.broadcast}
X = np.linspace(-1, 1, 8, dtype=np.float32).reshape(2, 4)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected.numpy(), 1e-5, 1e-6)


def test_global_in_global_out(tmp_path):
    net, x = seeded(nn.Linear(4, 3)).to_global(**WHOLE), flow.tensor(X, **WHOLE)
    model, expected = ofi.compile(net, x), net(x)
    result = model(x)
    assert (result.placement, result.sbp) == (HERE, expected.sbp)
    close(result.numpy(), expected)
    close(model(X), expected)
    close(model.call_flat([X])[0], expected)
    assert sorted(model.state_dict()) == ["bias", "weight"]
    with pytest.raises(ofi.Error, match="mixes global and local"):
        model(flow.tensor(X))
    model.save(tmp_path / "net.bundle")
    close(ofi.load(tmp_path / "net.bundle")(x).numpy(), expected)
    # A later trace sees the weights as they were.
    with flow.no_grad():
        net.weight.mul_(2)
    close(model(x[:1]).numpy(), expected[:1])


def test_each_kind_of_input_has_its_own_trace():
    def program(x):
        x.add_(1)
        return x * (3 if x.is_local else 2 if x.sbp == (flow.sbp.split(1),) else 1)

    split = flow.tensor(X, placement=HERE, sbp=flow.sbp.split(1))
    model, local = ofi.compile(program, split), flow.tensor(X)
    result = model(split)
    assert result.sbp == split.sbp
    assert np.array_equal(split.numpy(), X + 1)
    assert np.array_equal(result.numpy(), (X + 1) * 2)
    assert (result := model(local)).is_local
    assert np.array_equal(result.numpy(), (X + 1) * 3)


def test_bfloat16_in_bfloat16_out():
    x = flow.tensor(X).to(flow.bfloat16)
    model, expected = ofi.compile(flow.exp, x), x.exp().numpy()
    assert (result := model(x)).dtype == flow.bfloat16
    assert np.array_equal(result.numpy(), expected)
    assert not np.array_equal(x.numpy(), X)
    assert np.array_equal(model(X), expected)
    with pytest.raises(ofi.Error, match="input 0 is float32, but the model takes bfloat16"):
        model(flow.tensor(X))
