# RUN: %pytest %s
"""A bundle of each released format opens. Never write these samples again."""

from pathlib import Path

import numpy as np
import pytest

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
    assert Bundle(path).specializations()[0].binary.iree_version == "20241104.1068"
    result = ofi.load(path)(np.float32([[1, 0, 0], [0, 0, 2]]))
    np.testing.assert_allclose(result, [[-0.25, 1.4], [1.04, -1.96]], rtol=1e-5)


def test_format_2():
    # `q * 2 if q is k else q + k * 3`, and its other keywords joined in their order.
    model = ofi.load(Path(__file__).parent / "Inputs" / "format_2.ofi")
    x, y, a, b = np.float32([[1], [2], [3], [4]])
    assert [each.tolist() for each in model(x, x, b=b, a=a)] == [[2], [4, 3]]
    assert model(x, y, b=b, a=a)[0].tolist() == [7]
    with pytest.raises(ofi.Error, match=r"sample\.py:1 may depend on the order of the keywords"):
        model(x, y, a=a, b=b)


class Batch(list):
    pass


def test_format_2_with_the_class_of_an_argument():
    # `items[0] * items.scale if isinstance(items, Batch) else items[0] + 1`, with a scale of 3.
    model = ofi.load(Path(__file__).parent / "Inputs" / "format_2_classes.ofi")
    batch = Batch([np.float32([2])])
    batch.scale = 3
    assert model(batch).tolist() == [6]
    assert model(list(batch)).tolist() == [3]
    batch.scale = 4
    with pytest.raises(ofi.Error, match=r"sample\.py:5 may depend on the classes and attributes"):
        model(batch)


def test_format_3_with_canonical_ops_regions_and_state():
    # Adds the sum of `x * 2` to a state that was saved at 5, if that sum is positive.
    model = ofi.load(Path(__file__).parent / "Inputs" / "format_3.ofi")
    assert [model(np.float32(x)).item() for x in ([1, 2], [-1, 0], [3, 0])] == [11, 11, 17]


def test_format_4_with_a_scan_a_size_from_data_and_a_written_input():
    # total += scale * (the sum of x's rows, by a scan); x *= -1; gives n zeros plus total, and n.
    # It was saved with a total of 6, a scale of 2, and the attachment "note".
    model = ofi.load(Path(__file__).parent / "Inputs" / "format_4.ofi")
    x = np.float32([1, 3])
    rows, count = model(x, np.array(3))
    assert (rows.tolist(), count, x.tolist()) == ([14, 14, 14], 3, [-1, -3])
    model.reset()
    model.load_state_dict({"scale": np.array(10, np.float32)})
    assert model(x, np.array(1))[0].tolist() == [-40]
    assert model.attachments == {"note": b"sample"}
