# REQUIRES: oneflow
# RUN: %pytest %s
import re

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

DATA = np.random.default_rng(0).uniform(0, 2, (12, 4, 8)).astype(np.float32)
BATCHES = [(x,) for x in DATA]
X = DATA[0]


class Fragile(nn.Module):
    """`bad` takes back a large offset, under which int8 loses the signal."""

    def __init__(self):
        super().__init__()
        self.block = nn.ModuleDict({name: nn.Linear(8, 8) for name in ("good", "bad")})
        self.head = nn.Linear(8, 8)
        seeded(self)
        weight = self.block["bad"].weight
        weight.data = weight - weight.mean(1, keepdim=True)

    def forward(self, x):
        return self.head(self.block["bad"](self.block["good"](x) + 1000).relu())


FRAGILE = Fragile()
LINEAR = seeded(nn.Sequential(nn.Linear(8, 8)))


def error(model, module, x=X):
    exact = module(flow.tensor(x)).numpy()
    return np.linalg.norm(model(x) - exact) / np.linalg.norm(exact)


def test_plain_quantisation_is_the_textbook_arithmetic():
    weight, bias = (x.numpy() for x in LINEAR.parameters())
    step, scales = DATA.max() / 255, np.abs(weight).max(1) / 127
    x = X * 1.5 - 0.25  # past both ends of the range
    sums = np.rint(x / step).clip(0, 255) @ np.rint(weight / scales[:, None]).T
    found = ofi.quantize(LINEAR, BATCHES, refine=False)(x)
    np.testing.assert_allclose(found, sums * step * scales + bias, atol=1e-5)


def test_a_budget_finds_the_one_bad_layer():
    model = ofi.quantize(FRAGILE, BATCHES, error_budget=0.02)
    report = model.report()
    assert report.float_layers == ["block.bad"]
    assert report.error < 0.02
    assert error(model, FRAGILE) < 0.02
    good, bad, head = report.layers
    assert bad.error > 20 * max(good.error, head.error) > 0
    assert bad.output_error > 0.2
    assert re.search(r"block.bad +[\d.]+% +[\d.]+% +float: to meet the error budget", str(report))


def test_without_a_budget_the_report_shows_the_damage():
    model = ofi.quantize(FRAGILE, BATCHES)
    assert model.report().float_layers == []
    assert model.report().error == pytest.approx(
        np.linalg.norm([model(x) - FRAGILE(flow.tensor(x)).numpy() for x in DATA])
        / np.linalg.norm(FRAGILE(flow.tensor(DATA)).numpy()),
        rel=0.01,
    )


def test_a_budget_that_nothing_meets():
    with pytest.raises(ofi.Error, match="no layer can be in int8 within the error budget of 1e-05"):
        ofi.quantize(FRAGILE, BATCHES, error_budget=1e-5)


@pytest.mark.parametrize("exclude", ["block.bad", ["*.b?d"], [re.compile(r".*\.bad")]])
def test_excluding(exclude):
    model = ofi.quantize(FRAGILE, BATCHES, exclude=exclude)
    assert model.mlir().count("integer_matmul") == 2
    assert error(model, FRAGILE) < 0.02


def test_batches_and_calls_of_other_shapes():
    model = ofi.quantize(LINEAR, [(X,), (3 * X[:1],)])
    assert model.table.ranges["0"][0][1] == (3 * X[0]).max()
    assert 0 < error(model, LINEAR, 2 * X[:1]) < 0.02


def test_dynamic_sizes_and_keywords(tmp_path):
    def scaled(x, *, by):
        return LINEAR(x) * by

    batches = [{"x": flow.tensor(x[: 1 + i % 4])} for i, x in enumerate(DATA)]
    ofi.quantize(scaled, batches, kwargs={"by": 1.0}, dynamic={"x": {0: "n"}}).save(
        tmp_path / "m.ofi"
    )
    loaded = ofi.load(tmp_path / "m.ofi")
    assert 0 < error(lambda x: loaded(x=x, by=1.0), LINEAR, DATA.reshape(-1, 8)[:19]) < 0.02


def test_attention_at_lengths_that_calibration_did_not_see():
    def attention(x):
        return (x @ x.T / 8).softmax(-1) @ LINEAR(x)

    rows = DATA.reshape(-1, 8)
    model = ofi.quantize(attention, [(rows[:24],), (rows[24:],)], dynamic={0: {0: "n"}})
    for x in (rows[:1], rows[:2], np.tile(rows, (7, 1))):
        assert 0 < error(model, attention, x) < 0.02


class Fixed:
    limits, seen = (0, 8), 0

    def observe(self, values):
        Fixed.seen += values.size

    def range(self):
        return self.limits


def test_the_users_collector_sees_everything_and_sets_the_range():
    Fixed.seen = 0
    model = ofi.quantize(LINEAR, BATCHES, Fixed)
    assert (Fixed.seen, model.table.ranges) == (DATA.size, {"0": ((0, 8),)})
    assert error(model, LINEAR, X * 4) < 0.02 < error(model, LINEAR, X * 6)


@pytest.mark.parametrize(
    "options", [{"method": "entropy"}, {"method": "percentile", "percentile": 99}]
)
def test_methods_that_cut_outliers(options):
    data = np.abs(np.random.default_rng(0).standard_normal((200, 4, 8), np.float32))
    data[0, 0, 0] = 30
    ((_, high),) = ofi.quantize(LINEAR, [(x,) for x in data], **options).table.ranges["0"]
    assert 2 < high < 6


class Backwards(Fixed):
    limits = (1, np.nan)


LONG = np.ones((1, 131072), np.float32)


@pytest.mark.parametrize(
    ("program", "batches", "options", "message"),
    [
        (LINEAR, [], {}, "the calibration data is empty"),
        (LINEAR, iter(()), {}, "the calibration data is empty"),
        (LINEAR, [(X[:0],)], {}, "calibration batch 0 is empty"),
        (LINEAR, [(X,), (X * np.nan,)], {}, "input 0 of calibration batch 1 has a NaN"),
        (LINEAR, [(X + np.inf,)], {}, "input 0 of calibration batch 0 has a NaN or an infinity"),
        (LINEAR, X, {}, "an iterable of input tuples"),
        (LINEAR, [(X,), (X, X)], {}, "takes 1 input tensor, but was given 2"),
        (LINEAR, [(X,), (np.float64(X),)], {}, "input 0 is float64"),
        (lambda x: LINEAR(x.log()), [(X,), (-X,)], {}, "batch 1 gives the layer '.*0' a NaN"),
        (LINEAR, [(X * 0,)], {}, "nothing to quantise.*only zeros"),
        (flow.relu, BATCHES, {}, "nothing to quantise: the model has no matmul"),
        (lambda x: x @ x.T, [(np.float64(X),)], {}, "nothing to quantise.*float64"),
        (lambda x: x @ x.T, [(LONG,)], {}, "131072 products could overflow"),
        (FRAGILE, BATCHES, {"exclude": ["block", "head"]}, "nothing to quantise.*excluded"),
        (FRAGILE, BATCHES, {"exclude": ["head", "bloc"]}, "'bloc': it matches none.*block.good"),
        (FRAGILE, BATCHES, {"exclude": [FRAGILE.head]}, "names and patterns, not a Linear"),
        (LINEAR, BATCHES, {"method": "mean"}, "there is no method 'mean'"),
        (LINEAR, BATCHES, {"method": Fixed()}, "or a class of collectors"),
        (LINEAR, BATCHES, {"method": list}, "a collector needs the methods"),
        (LINEAR, BATCHES, {"method": Backwards}, "collector of the layer '0' is wrong"),
        (LINEAR, BATCHES, {"percentile": 99}, "only for the method 'percentile'"),
        (LINEAR, BATCHES, {"method": "percentile", "percentile": 0.99}, "over 50"),
        (LINEAR, BATCHES, {"error_budget": np.nan}, "a positive fraction"),
        (LINEAR, BATCHES, {"disable": ["nothing"]}, "there is no fusion or kernel 'nothing'"),
    ],
)
def test_refusals(program, batches, options, message):
    with pytest.raises(ofi.Error, match=message):
        ofi.quantize(program, batches, **options)
