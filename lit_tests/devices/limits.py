# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s
"""IREE's interpreter has arithmetic of its own, yet a result is right or refused."""

import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi

X = np.float32([0, 0.5, 1.75, -2.5])
EPSILON = flow.tensor([1e-40])


def on_vmvx(program):
    return ofi.compile(program, X, device="vmvx")(X)


@pytest.mark.parametrize("program", [lambda x: (x + 1e-40).log(), lambda x: (x + EPSILON).log()])
def test_a_denormal_constant_is_refused(program):
    with pytest.raises(ofi.Error, match=r"limits\.py:\d+: .*denormal constant.*at least 1.2e-38"):
        on_vmvx(program)


def test_comparisons_know_infinities_and_nans():
    def compared(x, y):
        return [x == y, x != y, x <= y, x >= y]

    x, y = np.meshgrid(*[np.float32([-np.inf, 0, np.inf, np.nan])] * 2)
    np.testing.assert_array_equal(ofi.compile(compared, x, y, device="vmvx")(x, y), compared(x, y))


def test_a_layer_may_have_denormal_weights():
    layer = flow.nn.Linear(4, 1, bias=False)
    layer.weight.data.copy_(flow.tensor([[1e-40, 2, 1e-40, 0]]))
    assert on_vmvx(lambda x: layer(x[None])).tolist() == [[1]]


def test_a_denormal_constant_after_a_layer_is_not_taken_for_its_bias():
    layer = flow.nn.Linear(4, 2, bias=False)
    with pytest.raises(ofi.Error, match="denormal constant"):
        on_vmvx(lambda x: (layer(x[None]) + EPSILON).log())


@pytest.mark.parametrize(
    ("kind", "in_int8"),
    [(flow.nn.Conv2d, False), (flow.nn.Conv2d, True), (flow.nn.ConvTranspose2d, False)],
)
def test_a_layer_may_have_a_denormal_bias(kind, in_int8):
    layer, x = kind(2, 2, 1), X.reshape(1, 2, 2, 1)
    layer.weight.data.fill_(1)
    layer.bias.data.copy_(flow.tensor([1e-40, 1]))
    if in_int8:
        model = ofi.quantize(layer, [(x,)], device="vmvx")
    else:
        model = ofi.compile(layer, x, device="vmvx")
    np.testing.assert_allclose(model(x).ravel(), [1.75, -2, 2.75, -1], atol=0.05 * in_int8)


def test_a_cast_truncates():
    assert on_vmvx(lambda x: x.int()).tolist() == [0, 0, 1, -2]


def test_comparisons_with_a_nan():
    results = on_vmvx(lambda x: (flow.isnan(x / x), x / x >= 1, x / x <= 1))
    assert [x[:2].tolist() for x in results] == [[True, False], [False, True], [False, True]]


def test_a_remainder_has_the_dividends_sign():
    assert on_vmvx(lambda x: flow.fmod(x, 1.5)).tolist() == [0, 0.5, 0.25, -1]
    assert on_vmvx(lambda x: flow.fmod(x, 2)).tolist() == [0, 0.5, 1.75, -0.5]


def test_nothing_is_simplified_away():
    assert np.isnan(on_vmvx(lambda x: 1 / x * 0)[0])
    assert on_vmvx(lambda x: (x + x.abs() * 1e10) - x.abs() * 1e10).tolist() == [0] * 4


def test_a_long_sum_needs_no_float64():
    x = np.full(30_000, 0.1, np.float32)
    assert ofi.compile(flow.sum, x, device="vmvx")(x) == pytest.approx(3000, rel=2e-5)
