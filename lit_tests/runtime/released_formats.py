# RUN: %pytest %s
"""A bundle of each released format opens. Never write these samples again."""

from pathlib import Path

import numpy as np

import oneflow_iree as ofi


def test_format_1():
    # relu(conv2d(image, [[1, 2], [3, 4]]) - 30), then a maximum of each row, times `scale`.
    model = ofi.load(Path(__file__).parent / "Inputs" / "format_1.ofi")
    result = model(np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3), scale=2)
    assert result["rows"].tolist() == [[[[14], [74]]]]
    assert result["note"] == "sample"
