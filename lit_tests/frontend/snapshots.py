# REQUIRES: oneflow
# RUN: %pytest %s
"""A compiled model is the program as it was at `compile`, at every shape."""

import collections
import functools
import types

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi

SHIFT = 1.0


def ones(rows):
    return flow.ones(rows, 3)


def test_nothing_that_changes_later_reaches_a_new_shape(monkeypatch):
    pair = collections.namedtuple("Pair", "values rows")
    gain, offsets = flow.ones(3), np.zeros(3, np.float32)
    shifts = functools.lru_cache(lambda n: flow.ones(n, 1) * SHIFT)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(3, 3), nn.Dropout())
            self.temperature, self.config = 2.0, types.SimpleNamespace(powers=[1])

        def forward(self, x):
            y = self.layers(x * gain) / self.temperature + flow.tensor(offsets) + shifts(len(x))
            return pair(y ** self.config.powers[0] * gain[0], len(x))

    net = Net().eval()
    model = ofi.compile(net, ones(2))
    expected = net(ones(4)).values.numpy().copy()
    net.load_state_dict({name: value + 1 for name, value in net.state_dict().items()})
    net.temperature, net.config.powers[0], offsets[:] = 5.0, 2, 7
    net.layers.add_module("last", nn.Tanh())
    net.register_forward_hook(lambda *_: 0)
    net.train()
    gain.mul_(3)
    monkeypatch.setitem(globals(), "SHIFT", 9.0)
    shifts.cache_clear()
    shifts(4)

    found = model(ones(4))
    assert (type(found), found.rows) == (pair, 4)
    np.testing.assert_allclose(found.values.numpy(), expected, atol=1e-5)
    assert (net.temperature, net.training, gain[0].item(), offsets[0]) == (5.0, True, 3, 7)


def test_modules_of_one_class_keep_their_own_weights():
    small, large = nn.Linear(3, 1), nn.Linear(3, 1)
    model = ofi.compile(lambda x: (small if len(x) < 2 else large)(x), ones(1))
    np.testing.assert_allclose(model(ones(2)).numpy(), large(ones(2)).numpy(), atol=1e-5)


def test_what_cannot_be_put_back_is_refused(tmp_path):
    (scale := tmp_path / "scale").write_text("2")
    model = ofi.compile(lambda x: x * int(scale.read_text()), ones(1))
    scale.write_text("3")
    with pytest.raises(ofi.Error, match=r"a file, .* has changed.*compile it again"):
        model(ones(2))
    assert model(ones(1)).tolist() == [[2, 2, 2]]


def test_a_log_goes_on_at_later_shapes():
    rows = []
    model = ofi.compile(lambda x: rows.append(len(x)) or x * 2, ones(1))
    for count in (2, 3, 2):
        model(ones(count))
    assert rows == [1, 2, 3]
