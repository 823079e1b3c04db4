"""Transposed convolutions."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.ir.attributes import INTS, POSITIVE_INT, one_of
from oneflow_iree.ir.ops.convolutions import WINDOW
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import require, same, type_rule
from oneflow_iree.ir.types import TensorType

DECONVOLUTIONS = ("deconv1d", "deconv2d", "deconv3d")

# For channels-last, OneFlow takes the number of filters from the wrong axis of the weight.
define(
    " ".join(DECONVOLUTIONS),
    "in weight -> out",
    **WINDOW,
    output_padding=INTS,
    groups=POSITIVE_INT.defaulting_to(1),
    data_format=one_of("channels_first"),
    ignored="filters",
)


@type_rule(*DECONVOLUTIONS)
def _deconvolution(
    x: TensorType,
    weight: TensorType,
    *,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    dilation_rate: Sequence[int],
    padding_before: Sequence[int],
    output_padding: Sequence[int],
    groups: int,
) -> TensorType:
    pairs = zip(weight.sizes[2:], kernel_size, strict=False)
    for pair in ((x.sizes[1], weight.sizes[0]), *pairs):
        same(*pair)
    axes = (x.sizes[2:], kernel_size, strides, dilation_rate, padding_before, output_padding)
    sizes = [
        (size - 1) * stride + (taps - 1) * dilation + 1 - 2 * pad + extra
        for size, taps, stride, dilation, pad, extra in zip(*axes, strict=False)
    ]
    for size in sizes:
        require(size, ">", 0, "the input is too small for its padding")
    return x.with_shape(x.sizes[0], weight.sizes[1] * groups, *sizes)
