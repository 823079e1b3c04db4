# State, changed inputs and new weights, as a user of `compile` meets them.
# REQUIRES: oneflow
# RUN: %pytest %s
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oneflow as flow
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.compiler import driver
from oneflow_iree.testing import seeded

ONES = np.ones(3, np.float32)


class Keeps(nn.Module):
    def __init__(self, step, shape=(3,)):
        super().__init__()
        self.step = step
        self.register_buffer("total", flow.zeros(shape))

    def forward(self, *inputs):
        return self.step(self, *inputs)


def adds(module, x):
    module.total += x.reshape(-1, 3).sum(0)
    return module.total * 2


def rebinds(module, x):
    module.total = module.total + x.reshape(-1, 3).sum(0)
    return module.total * 2


@pytest.mark.parametrize("step", [adds, rebinds])
def test_the_life_of_state(step, tmp_path):
    module = Keeps(step)
    model = ofi.compile(module, ONES)
    assert [model(ONES)[0], model(np.ones((2, 3), "f4"))[0], model(ONES)[0]] == [2, 6, 8]
    assert module.total.tolist() == [0, 0, 0]
    saved = model.state_dict()
    model.save(tmp_path / "model.ofi")
    model.reset()
    assert model(ONES)[0] == 2
    model.load_state_dict(saved)
    loaded = ofi.load(tmp_path / "model.ofi")
    assert [model(ONES)[0], loaded(ONES)[0], loaded(np.ones((2, 3), "f4"))[0]] == [10, 10, 14]
    loaded.reset()
    assert loaded(ONES)[0] == 2
    module.load_state_dict(saved)
    assert module.total.tolist() == [4, 4, 4]


def test_threads_take_turns_and_a_fork_has_its_own():
    model = ofi.compile(Keeps(adds), ONES)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(x[0] for x in pool.map(model, [ONES] * 40)) == list(range(2, 82, 2))
    if (child := os.fork()) == 0:
        os._exit(int(model(ONES)[0]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == model(ONES)[0] == 82


def test_a_later_call_may_turn_a_weight_into_state():
    model = ofi.compile(Keeps(lambda m, x, keep: adds(m, x) if keep else m.total + x), ONES, False)
    assert [model(ONES, keep)[0] for keep in (False, True, False)] == [1, 2, 2]


def test_a_failed_call_leaves_state_that_is_written_in_place():
    def step(module, x, index):
        module.total[2 : 2 + len(x)] = x
        return (module.total.reshape(2, 4) @ flow.ones(4, 1))[index]

    model = ofi.compile(Keeps(step, 8), ONES, np.array([0]), dynamic={0: {0: "n"}})
    assert "iree.abi.output" in model.mlir("linalg")
    assert model(ONES, np.array([0])) == 2
    with pytest.raises(ofi.InputError):
        model(np.full(5, 9, "f4"), np.array([7]))
    assert model.state_dict()["total"].tolist() == [0, 0, 1, 1, 1, 0, 0, 0]
    assert model(ONES[:1] * 5, np.array([0])) == 6
    model.reset()
    assert not model.state_dict()["total"].any()


@pytest.mark.parametrize("step", [adds, rebinds])
def test_verify_compares_the_state_and_puts_it_back(step):
    module = Keeps(step)
    before = module.total
    report = ofi.verify(module, flow.randn(3), repeats=1)
    assert report.ok
    assert [x.name for x in report.outputs] == ["output", "state 'total'"]
    assert module.total is before
    assert before.tolist() == [0, 0, 0]


def test_one_path_writes_what_another_reads():
    seen = {"negative": False}

    def program(x):
        if x.sum() < 0:
            seen["negative"] = True
            return x
        return x * (2 if seen["negative"] else 3)

    with pytest.raises(ofi.Error, match="changes 'seen"):
        ofi.compile(program, ONES)


def test_an_input_changes_as_in_eager(tmp_path):
    ofi.compile(lambda x, y: x.add_(y).sum(), ONES, ONES).save(tmp_path / "model.ofi")
    assert ONES.tolist() == [1, 1, 1]
    model = ofi.load(tmp_path / "model.ofi")
    for x in (np.zeros(3, "f4"), flow.zeros(2, 3)[1]):
        assert [model(x, ONES).item() for _ in range(2)] == [3, 6]
        assert x.tolist() == [2, 2, 2]
    both = np.zeros(6, "f4")
    for x, y, problem in [
        (both[:3], both[2:5], "shares its memory with input 1"),
        (both[::2], ONES, "is not contiguous"),
        (np.broadcast_to(both[:3], 3), ONES, "is read-only"),
    ]:
        with pytest.raises(ofi.Error, match=f"changes input 0 in place, which {problem}"):
            model(x, y)
    assert not both.any()


def network(scale):
    module = seeded(
        nn.Sequential(nn.Conv2d(2, 4, 1), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 3))
    )
    module.load_state_dict({k: x * scale if x.ndim else x for k, x in module.state_dict().items()})
    return module


def test_new_weights_load_without_compiling(tmp_path, monkeypatch):
    x, new = flow.randn(1, 2, 2, 2), network(1.5)
    model = ofi.compile(network(1), x)
    model.save(tmp_path / "model.ofi")
    assert model.state_dict().keys() == new.state_dict().keys()
    with monkeypatch.context() as patch:
        patch.delattr(driver, "compile")
        loaded = ofi.load(tmp_path / "model.ofi")
        with pytest.raises(ofi.Error, match="only folded into other weights"):
            loaded.load_state_dict({"0.weight": new[0].weight})
        for each in (model, loaded):
            each.load_state_dict(new.state_dict())
            each.save(tmp_path / "new.ofi")
            for same in (each, ofi.load(tmp_path / "new.ofi")):
                assert_allclose(same(x).numpy(), new(x).numpy(), 1e-4, 1e-5)
    wider = flow.randn(3, 2, 2, 2)
    assert_allclose(model(wider).numpy(), new(wider).numpy(), 1e-4, 1e-5)
    assert_array_equal(model.state_dict()["1.running_var"], new[1].running_var.numpy())


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = self.second = nn.Linear(3, 3, bias=False)
        self.gain = nn.Parameter(flow.ones(()))

    def forward(self, x):
        return (self.first(x) + x @ self.second.weight.data) * self.gain.item()


def test_what_cannot_be_loaded_changes_nothing():
    x, eye = np.ones((1, 3), "f4"), np.eye(3, dtype="f4")
    model = ofi.compile(Tied(), x)
    model.load_state_dict({"second.weight": eye})
    for values, problem in [
        ({"first.weigth": eye}, r"no tensor 'first.weigth' \(is it 'first.weight'"),
        ({"first.weight": eye[:2]}, "is 3x3xf32, but its new value is 2x3xf32"),
        ({"first.weight": -eye, "second.weight": eye}, "are one tensor"),
        (
            {"first.weight": -eye, "gain": flow.tensor(2.0)},
            "has read the values of 'gain' in Python",
        ),
        ({"gain": 2.0}, "must be a tensor or an array"),
    ]:
        with pytest.raises(ofi.Error, match=problem):
            model.load_state_dict(values)
    assert model(x).tolist() == [[2, 2, 2]]


def test_a_bfloat16_weight_takes_only_bfloat16_values(tmp_path):
    module = Keeps(lambda m, x: x + m.total.float())
    module.total = flow.ones(3).to(flow.bfloat16)
    ofi.compile(module, ONES).save(tmp_path / "model.ofi")
    model = ofi.load(tmp_path / "model.ofi")
    with pytest.raises(ofi.Error, match="'total' is bfloat16"):
        model.load_state_dict({"total": ONES / 3})
    model.load_state_dict({"total": flow.full((3,), 0.5).to(flow.bfloat16)})
    assert model(ONES).tolist() == [1.5] * 3


def test_conditioned_takes_global_weights_and_cuda_only_ops():
    where = {"placement": flow.placement("cpu", ranks=[0]), "sbp": flow.sbp.broadcast}
    module = nn.Sequential(nn.Linear(3, 3), nn.RMSNorm(3), nn.BatchNorm1d(3)).to_global(**where)
    x = flow.randn(8, 3, **where)
    assert ofi.verify(ofi.conditioned(module, x), x, repeats=1).ok
