"""Pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oneflow_iree.ir.attributes import DATA_FORMAT, INTS, POSITIVE_INTS, one_of
from oneflow_iree.ir.ops.convolutions import image_sizes, image_type, window_counts
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import ceil_div, require, same_sizes, type_rule
from oneflow_iree.ir.types import INT64, TensorType

MAX_POOLS = ("max_pool_1d", "max_pool_2d", "max_pool_3d")
AVERAGE_POOLS = ("avg_pool_1d", "avg_pool_2d", "avg_pool_3d")
ADAPTIVE_AVERAGE_POOLS = ("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d")
ADAPTIVE_MAX_POOLS = ("adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d")
MAX_UNPOOLS = ("max_unpool_1d", "max_unpool_2d", "max_unpool_3d")

_WINDOW: dict[str, Any] = {
    "kernel_size": POSITIVE_INTS,
    "stride": POSITIVE_INTS,
    "padding": INTS,
    "ceil_mode": False,
    "data_format": DATA_FORMAT,
}

define(
    " ".join(MAX_POOLS),
    "x -> y indice",
    **_WINDOW,
    dilation=POSITIVE_INTS,
    ignored="return_indices",
)
define(" ".join(AVERAGE_POOLS), "x -> y", **_WINDOW, count_include_pad=False, divisor_override=0)
# `data_format` is ours: OneFlow's adaptive pools are always channels-first.
define(" ".join(ADAPTIVE_AVERAGE_POOLS), "x -> y", output_size=INTS, data_format=DATA_FORMAT)
define(" ".join(ADAPTIVE_MAX_POOLS), "x -> y index", output_size=INTS, data_format=DATA_FORMAT)
define(
    "tf_avg_pool_2d tf_max_pool_2d",
    "x -> y",
    pool_size=POSITIVE_INTS,
    strides=POSITIVE_INTS,
    padding=one_of("customized", "valid", "same_upper", "same_lower"),
    padding_before=(0, 0),
    padding_after=(0, 0),
    ceil_mode=False,
    data_format=DATA_FORMAT,
)
define(
    " ".join(MAX_UNPOOLS),
    "x indices -> y",
    kernel_size=POSITIVE_INTS,
    stride=POSITIVE_INTS,
    padding=INTS,
    has_output_size=False,
    output_size=(),
)


@type_rule(*MAX_POOLS, *AVERAGE_POOLS)
def _pool(
    x: TensorType,
    *,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    data_format: str,
    dilation: Sequence[int] = (1, 1, 1),
) -> list[TensorType]:
    sizes = image_sizes(x, data_format)[1]
    counts = window_counts(sizes, kernel_size, stride, dilation, padding, ceil_mode)
    pooled = image_type(x, data_format, counts)
    return [pooled, pooled.with_dtype(INT64)]


@type_rule(*ADAPTIVE_AVERAGE_POOLS, *ADAPTIVE_MAX_POOLS)
def _adaptive(x: TensorType, *, output_size: Sequence[int], data_format: str) -> list[TensorType]:
    # The first size serves for the axes that have none.
    sizes = [*output_size, *[output_size[0]] * x.rank][: x.rank - 2]
    pooled = image_type(x, data_format, sizes)
    return [pooled, pooled.with_dtype(INT64)]


@type_rule("tf_avg_pool_2d tf_max_pool_2d")
def _tensorflow_pool(
    x: TensorType,
    *,
    pool_size: Sequence[int],
    strides: Sequence[int],
    padding: str,
    padding_before: Sequence[int],
    padding_after: Sequence[int],
    ceil_mode: bool,
    data_format: str,
) -> TensorType:
    counts = []
    axes = (image_sizes(x, data_format)[1], pool_size, strides, padding_before, padding_after)
    for size, taps, stride, before, after in zip(*axes, strict=True):
        if padding.startswith("same"):
            counts.append(ceil_div(size, stride))
            continue
        spare = size - taps + (before + after + (stride - 1) * ceil_mode) * (padding != "valid")
        require(spare, ">=", 0, "the input is too small for its window")
        counts.append(spare // stride + 1)
    return image_type(x, data_format, counts)


@type_rule(*MAX_UNPOOLS)
def _unpool(
    x: TensorType,
    indices: TensorType,
    *,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    has_output_size: bool,
    output_size: Sequence[int],
) -> TensorType:
    same_sizes(x.sizes, indices.sizes)
    if has_output_size:
        return x.with_shape(*x.sizes[: x.rank - len(output_size)], *output_size)
    axes = zip(x.sizes[2:], kernel_size, stride, padding, strict=False)
    sizes = [(size - 1) * step - 2 * pad + taps for size, taps, step, pad in axes]
    return x.with_shape(*x.sizes[:2], *sizes)
