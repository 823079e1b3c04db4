# Quantising in a kernel's own pass gives what the separate ops give, and fails where they do.
# REQUIRES: oneflow, x86_64, host-cpu
# RUN: %pytest %s

import itertools

import numpy as np
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.testing import seeded
from oneflow_iree.toolchain.target import host_target

WIDTH = 192
"""Whole panels, whatever the tile."""


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, WIDTH, 3), nn.Conv2d(WIDTH, WIDTH, 1)
        self.third = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.head, self.last = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 5)

    def forward(self, x, shift):
        y = self.first(x).relu()
        y = y + self.third((self.second(y) + shift).relu())
        return self.last(self.head(y.mean((2, 3))).tanh())


def batch(seed):
    rng = np.random.default_rng(seed)
    shapes = (3, 3, 7, 9), (3, WIDTH, 5, 7)
    return tuple(rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)


@pytest.fixture(scope="module", params=[None, {0: {0: "n"}, 1: {0: "n"}}])
def model(request):
    return ofi.quantize(seeded(Block()), map(batch, range(20)), dynamic=request.param)


def test_only_an_input_that_no_layer_gives_has_a_pass_of_its_own(model):
    text = model.mlir("optimized")
    names = ("quantize_image", "checked_quantize", "quantizing_conv", "quantizing_matmul")
    assert [text.count(f'"oneflow.{name}"') for name in names] == [1, 1, 2, 1]
    assert "oneflow.check_range" not in text


def test_without_vnni_the_layers_with_enough_channels_get_headroom(model):
    count = model.mlir("optimized").count('dot_product = "pmaddubsw"')
    assert count == 4 * (host_target().vector_unit.dot_product == "pmaddwd")


def test_headroom_can_be_turned_off(model):
    exact = ofi.quantize(seeded(Block()), [batch(0)], table=model.table, disable=["int8-headroom"])
    assert "pmaddubsw" not in exact.mlir("optimized")


def test_the_result_is_that_of_the_plain_ops(model):
    kernels = ["conv-kernel", "matmul-kernel"]
    plain = ofi.quantize(seeded(Block()), [batch(0)], table=model.table, disable=kernels)
    np.testing.assert_allclose(model(*batch(50)), plain(*batch(50)), atol=1e-5)


@pytest.mark.parametrize(("value", "cause"), [(1e3, "far outside"), (np.nan, "a NaN")])
@pytest.mark.parametrize("place", [(0, 0, 0, 0), (2, -1, -1, -1)])
def test_one_bad_element_fails_the_layer_that_takes_it(model, value, cause, place):
    x, shift = batch(50)
    shift[place] = value
    with pytest.raises(ofi.InputError, match=f"{cause}.*'third'"):
        model(x, shift)


LAYER = """
func.func @f(%x: tensor<?x?x8xf32, ["n", "t"]>, %w: tensor<1x8x8xf32>, %m: tensor<8xf32>) -> tensor<?x?x8xi8, ["n", "t"]> {
  %0:2 = "oneflow.quantizing_matmul"(%x, %w, %m) {filters = 8, rows = 4, lanes = 4, low = -100.0, high = 100.0, share = 0.1}
    : (tensor<?x?x8xf32, ["n", "t"]>, tensor<1x8x8xf32>, tensor<8xf32>) -> (tensor<?x?x8xf32, ["n", "t"]>, tensor<?x?x8xi8, ["n", "t"]>)
  return %0#1 : tensor<?x?x8xi8, ["n", "t"]>
}"""


@pytest.mark.parametrize("tokens", [1, 3, 4, 6, 9, 16, 21])
def test_samples_that_share_a_tile_are_judged_apart(tokens):
    layer = ofi.compile(parse_graph(LAYER, "f.mlir"))
    others = np.eye(8, dtype=np.float32)[None], np.ones(8, np.float32)
    for sample, token in itertools.product(range(4), range(tokens)):
        x = np.full((4, tokens, 8), 100, np.float32)
        x[sample, token, 3] = 120  # That is little beside any whole row.
        np.testing.assert_array_equal(layer(x, *others), x)
        x[sample][x[sample] == 100] = 0
        with pytest.raises(ofi.InputError, match="far outside"):
            layer(x, *others)


ROUNDING = """
func.func @f(%x: tensor<1x2400xf32>, %m: tensor<1xf32>) -> tensor<1x2400xTYPE> {
  %0 = "oneflow.checked_quantize"(%x, %m) {ATTRIBUTES, lanes = 4, share = 2.0} : (tensor<1x2400xf32>, tensor<1xf32>) -> tensor<1x2400xTYPE>
  return %0 : tensor<1x2400xTYPE>
}"""


@pytest.mark.parametrize(
    ("low", "high", "zero_point", "stored_as"),
    [
        (-400, 400, -128, "uint8"),
        (-131, 124, 3, "int8"),
        (-130, 124, 3, "int8"),
        (-131, 123, 3, "uint8"),
        (-400, 1e9, 0, "int8"),
        (-1e9, 400, 0, "int8"),
    ],
)
def test_ties_go_to_even_and_outliers_saturate(low, high, zero_point, stored_as):
    given = (
        f'low = {low:.1f}, high = {high:.1f}, zero_point = {zero_point}, stored_as = "{stored_as}"'
    )
    text = ROUNDING.replace("ATTRIBUTES", given).replace("TYPE", stored_as.replace("int", "i"))
    x = np.arange(-600, 600, 0.5, np.float32)[None]
    x[0, :6] = -1e12, -2e7, -5e6, 5e6, 2e7, 1e12
    found = ofi.compile(parse_graph(text, "f.mlir"))(x, np.float32([0.5]))
    expected = (np.rint(x / 2) + zero_point).clip(-128, 127) + 128 * (stored_as == "uint8")
    np.testing.assert_array_equal(found, expected)
