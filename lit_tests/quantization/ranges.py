# REQUIRES: oneflow
# RUN: %pytest %s
"""A call far outside the calibrated range fails. One like the calibration data does not."""

from pathlib import Path

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

FAR = "far outside the range that it was calibrated for"
NET = seeded(nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 8)))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def error(model, program, x):
    exact = program(flow.tensor(x)).numpy()
    return np.linalg.norm(model(x) - exact) / np.linalg.norm(exact)


@pytest.fixture(scope="module", params=["compiled", "loaded"])
def model(request, tmp_path_factory):
    model = ofi.quantize(NET, list(normal(8, 16, 32)), dynamic={0: {0: "n"}})
    model.save(path := tmp_path_factory.mktemp("int8") / "model.ofi")
    return model if request.param == "compiled" else ofi.load(path)


def test_new_inputs_of_the_same_kind_pass(model):
    assert error(model, NET, normal(5000, 32, seed=1)) < 0.03
    assert np.isfinite(model(np.zeros((1, 32), np.float32))).all()


@pytest.mark.parametrize("change", [lambda x: x * 10, lambda x: x - 20, lambda x: x * 1e37])
def test_one_sample_that_is_far_outside_fails_the_call(model, change):
    x = normal(5000, 32, seed=1)
    x[1234] = change(x[1234])
    with pytest.raises(ofi.InputError, match=f"{FAR}.*in module '0'"):
        model(x)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_named_as_that(model, value):
    x = normal(3, 32)
    x[1, 5] = value
    with pytest.raises(ofi.InputError, match="a NaN or an infinity"):
        model(x)


def test_a_later_layer_is_checked_too():
    model = ofi.quantize(NET, list(normal(8, 16, 32)), exclude="0")
    with pytest.raises(ofi.InputError, match=f"{FAR}.*in module '2'"):
        model(normal(16, 32) * 10)


def test_of_many_layers_the_first_that_fails_is_named():
    class Branches(nn.ModuleList):
        def forward(self, x):
            return sum(layer(x[:, index]) for index, layer in enumerate(self))

    net = seeded(Branches(nn.Linear(32, 8) for _ in range(20)))
    model = ofi.quantize(net, list(normal(8, 4, 20, 32)))
    for first in range(20):
        x = normal(4, 20, 32, seed=1)
        x[2, first:] *= 100
        with pytest.raises(ofi.InputError, match=f"{FAR}.*in module '{first}'"):
            model(x)


def test_images_of_another_sign_or_scale():
    net = seeded(nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 8, 3)))
    *batches, image = np.random.default_rng(0).random((5, 2, 3, 12, 12), np.float32)
    model = ofi.quantize(net, batches)
    assert error(model, net, image) < 0.03
    for x in (image * 255, (image - 0.45) / 0.225):
        with pytest.raises(ofi.InputError, match=FAR):
            model(x)


def test_what_a_method_chose_to_cut_still_passes_and_a_table_remembers_it(tmp_path):
    def gram(x):
        return x @ x.T

    data = np.linspace(-1, 1, 400, dtype=np.float32).reshape(10, 4, 10)
    data[0, 0, 0] = 30
    ofi.quantize(gram, list(data), "percentile", percentile=99).table.save(tmp_path / "t.json")
    for table in (tmp_path / "t.json", Path(__file__).parent / "Inputs" / "table_format_2.json"):
        model = ofi.quantize(gram, [data[1]], table=table)
        assert model(data[0])[0, 0] < 11
        with pytest.raises(ofi.InputError, match=FAR):
            model(data[0] * 10)
