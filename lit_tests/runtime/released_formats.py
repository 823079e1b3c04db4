# RUN: %pytest %s
"""A bundle of each released format opens. Never write these samples again."""

from pathlib import Path

import numpy as np

import oneflow_iree as ofi
from oneflow_iree.runtime.bundle import Bundle


def test_format_1():
    # relu(conv2d(image, [[1, 2], [3, 4]]) - 30), then a maximum of each row, times `scale`.
    model = ofi.load(Path(__file__).parent / "Inputs" / "format_1.ofi")
    result = model(np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3), scale=2)
    assert result["rows"].tolist() == [[[[14], [74]]]]
    assert result["note"] == "sample"


def test_format_1_with_formulas_fused_ops_and_int8():
    # Attention, a layer norm, a GELU, two int8 layers, a mean and two sums over edges.
    model = ofi.load(Path(__file__).parent / "Inputs" / "format_1_own_ops.ofi")
    x = np.linspace(-1, 1, 24, dtype=np.float32).reshape(2, 3, 4)
    result = model(x, np.int64([[0, 1, 1], [1, 0, 1]]))
    expected = [[-1.3211, -8.1088, 6.4175, 13.5109], [-1.8138, -11.153, 8.7998, 18.5796]]
    np.testing.assert_allclose(result, expected, atol=2e-4)


def test_a_bundle_that_the_oldest_pin_built():
    # relu(x @ first.T) @ second.T, of quantization/Inputs/two_layers.mlir.
    path = Path(__file__).parent / "Inputs" / "format_1_oldest_pin.ofi"
    assert Bundle(path).variants()[0].binary.iree_version == "20241104.1068"
    result = ofi.load(path)(np.float32([[1, 0, 0], [0, 0, 2]]))
    np.testing.assert_allclose(result, [[-0.25, 1.4], [1.04, -1.96]], rtol=1e-5)
