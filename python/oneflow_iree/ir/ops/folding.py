"""Cutting an image into patches, and adding patches up to an image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oneflow_iree.ir.attributes import INTS, POSITIVE_INTS, one_of
from oneflow_iree.ir.ops.convolutions import window_counts
from oneflow_iree.ir.sizes import product
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import same, type_rule
from oneflow_iree.ir.types import TensorType

_WINDOW: dict[str, Any] = {
    "kernel_size": POSITIVE_INTS,
    "strides": POSITIVE_INTS,
    "dilation_rate": POSITIVE_INTS,
    "padding": INTS,
    # OneFlow's kernels read a channels-last tensor as if it were channels-first.
    "data_format": one_of("channels_first"),
}

define("unfold", "x -> y", **_WINDOW)
define("fold", "x -> y", **_WINDOW, output_size=POSITIVE_INTS)


@type_rule("unfold fold")
def _patches(
    x: TensorType,
    *,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    dilation_rate: Sequence[int],
    padding: Sequence[int],
    output_size: Sequence[int] = (),
) -> TensorType:
    (batch, channels, *sizes), taps = x.sizes, math.prod(kernel_size)
    counts = window_counts(output_size or sizes, kernel_size, strides, dilation_rate, padding)
    if not output_size:
        return x.with_shape(batch, channels * taps, product(counts))
    same(*sizes, product(counts))
    same(channels % taps, 0)
    return x.with_shape(batch, channels // taps, *output_size)
