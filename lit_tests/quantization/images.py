# An image is quantised, and a layer's input is padded, in the pass that writes it.
# REQUIRES: oneflow, x86_64, host-cpu
# RUN: %pytest %s

import itertools

import numpy as np
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.testing import seeded

IMAGE = """
func.func @f(%x: {x}, %m: tensor<{channels}xf32>) -> {y} {{
  %0 = "oneflow.quantize_image"(%x, %m) {{low = -150.0, high = 150.0, share = 0.02, zero_point = -7,
    check_finite = true, stored_as = "{stored_as}", padding = [1, 3], channels = 4, lanes = {lanes}}} : ({x}, tensor<{channels}xf32>) -> {y}
  return %0 : {y}
}}"""


def image_kernel(channels, width, lanes, stored_as):
    x = f'tensor<?x{channels}x2x{width}xf32, ["n"]>'
    carrier = "f16" if stored_as == "int16" else stored_as.replace("int", "i")
    y = f'tensor<?x4x{width + 6}x4x{carrier}, ["n"]>'
    given = {"channels": channels, "lanes": lanes, "stored_as": stored_as}
    return ofi.compile(parse_graph(IMAGE.format(x=x, y=y, **given), "f.mlir"))


@pytest.mark.parametrize(
    ("channels", "width", "lanes", "stored_as"),
    [(1, 4, 4, "int8"), (2, 13, 8, "int16"), (3, 37, 16, "uint8"), (4, 16, 8, "uint8")],
)
def test_the_padding_and_the_spare_channels_stand_for_0(channels, width, lanes, stored_as):
    x = np.random.default_rng(0).uniform(-35, 35, (3, channels, 2, width)).astype(np.float32)
    factors = np.float32([4, 1, 3, 2][:channels])
    levels = np.rint(x.transpose(0, 2, 3, 1) * factors)
    levels = np.pad(levels, [(0, 0), (1, 1), (3, 3), (0, 4 - channels)])
    expected = (levels - 7).clip(-128, 127) + 128 * (stored_as == "uint8")
    found = image_kernel(channels, width, lanes, stored_as)(x, factors)
    np.testing.assert_array_equal(found.view(stored_as), expected)


def test_each_pixel_counts_once_in_the_check_of_its_own_sample():
    kernel, ones = image_kernel(3, 13, 8, "int8"), np.ones(3, np.float32)
    for place in itertools.product(range(2), range(3), range(2), range(13)):
        x = np.full((2, 3, 2, 13), 100, np.float32)
        x[place] = 166  # Its excess passes, and twice that excess would not.
        kernel(x, ones)
        for value, cause in [(170, "far outside"), (np.nan, "a NaN"), (-np.inf, "a NaN")]:
            x[place] = value
            with pytest.raises(ofi.InputError, match=cause):
                kernel(x, ones)


class Chain(nn.Module):
    """Each layer's input can be spoilt by itself."""

    def __init__(self, windows):
        super().__init__()
        self.stem = nn.Conv2d(3, 96, 3, padding=(2, 1))
        self.layers = nn.ModuleList(nn.Conv2d(96, 96, *window) for window in windows)

    def forward(self, x, *shifts):
        y = self.stem(x)
        for layer, shift in itertools.zip_longest(self.layers, shifts):
            y = layer(y.tanh() if shift is None else y.tanh() + shift)
        return y


def batches(*shapes):
    rng = np.random.default_rng(0)
    while True:
        yield tuple(rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)


@pytest.mark.parametrize(
    ("shape", "dynamic"), [((3, 3, 4, 5), {0: {0: "n"}}), ((1, 3, 9, 19), None)]
)
def test_a_border_gives_what_padding_gives(shape, dynamic):
    windows = [(3, 1, 1), ((1, 5), 1, (0, 2)), ((3, 1), 1, (2, 0)), (3, 2, 1), (3, 2, 3)]
    *data, (x,) = itertools.islice(batches(shape), 21)
    model = ofi.quantize(seeded(Chain(windows)), data, dynamic=dynamic)
    text = model.mlir("optimized")
    assert text.count('"oneflow.quantize_image"') == 1
    assert text.count("border = [") == len(windows)
    kernels = ["conv-kernel", "matmul-kernel"]
    plain = ofi.quantize(seeded(Chain(windows)), data[:1], table=model.table, disable=kernels)
    np.testing.assert_allclose(model(x), plain(x), atol=1e-5)


def test_checks_share_dispatches_and_the_first_layer_to_fail_is_named():
    count = 10
    *data, given = itertools.islice(batches((2, 3, 3, 4), *[(2, 96, 5, 4)] * count), 21)
    model = ofi.quantize(seeded(Chain([(3, 1, 1)] * count)), data)
    assert model.mlir("linalg").count("flow.dispatch @check_") == 3  # Two for each of 11 layers.
    for first in range(count):
        inputs = [x.copy() for x in given]
        inputs[1 + first][1, 5, 2, 3] = 1e3
        for later in inputs[2 + first :]:
            later[0, 0, 0, 0] = np.nan
        with pytest.raises(ofi.InputError, match=f"far outside.*'layers.{first}'"):
            model(*inputs)
