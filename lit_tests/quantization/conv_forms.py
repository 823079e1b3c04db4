# The forms of a convolution that only a file has: with a bias operand, and with the channels last.
# REQUIRES: oneflow, slow-cases
# RUN: %pytest %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
import pytest

import oneflow_iree as ofi

RNG = np.random.default_rng(0)
WEIGHT, BIAS = np.float32(RNG.uniform(-1, 1, (4, 3, 3, 3))), np.float32([3, -2, 0, 1])
CONV = """
func.func @main(%x: {x}, %given: tensor<4xf32>) -> {y} {{
  %weight = "oneflow.variable"() {{op_name = "weight", value = dense<{weight}> : {w}}} : () -> {w}
  %stored = "oneflow.variable"() {{op_name = "bias", value = dense<{bias}> : tensor<4xf32>}} : () -> tensor<4xf32>
  %0 = "oneflow.conv2d"(%x, %weight, %{source}) {{kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1],
    padding_before = [1, 2], data_format = "{data_format}"}} : ({x}, {w}, tensor<4xf32>) -> {y}
  return %0 : {y}
}}
"""


def image(seed):
    """No pixel is near 0, so padding with a wrong value shows. The channels differ in range."""
    pixels = np.random.default_rng(seed).uniform(1, 3, (2, 3, 5, 6))
    return np.float32(pixels * np.reshape([1, -1, 4], (3, 1, 1)))


@pytest.mark.parametrize("source", ["stored", "given"])
@pytest.mark.parametrize(("data_format", "axis"), [("channels_first", 1), ("channels_last", -1)])
def test_it_is_near_eager(tmp_path, data_format, axis, source):
    def moved(array):
        return np.ascontiguousarray(np.moveaxis(array, 1, axis))

    x = image(99)
    exact = moved(F.conv2d(*map(flow.tensor, (x, WEIGHT, BIAS)), padding=(1, 2)).numpy())
    arrays = {"x": moved(x), "w": moved(WEIGHT), "y": exact}
    types = {name: f"tensor<{'x'.join(map(str, a.shape))}xf32>" for name, a in arrays.items()}
    values = {"weight": moved(WEIGHT).tolist(), "bias": BIAS.tolist()}
    file = tmp_path / "conv.mlir"
    file.write_text(CONV.format(**types, **values, source=source, data_format=data_format))
    model = ofi.quantize(file, [(moved(image(seed)), BIAS) for seed in range(40)])
    assert "integer_conv" in model.mlir()
    assert np.abs(model(moved(x), BIAS) - exact).max() < 0.01 * np.ptp(exact)
