"""Reading an image at positions that come from data."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.ir.attributes import POSITIVE_INT, POSITIVE_INTS, one_of
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import same, type_rule
from oneflow_iree.ir.types import TensorType

_ONE = POSITIVE_INT.defaulting_to(1)

define("affine_grid", "theta -> grid", size=POSITIVE_INTS, align_corners=False)
define(
    "grid_sample",
    "input grid -> output",
    interpolation_mode=one_of("bilinear", "nearest", "bicubic"),
    padding_mode=one_of("zeros", "border", "reflection"),
    align_corners=False,
)
define(
    "deform_conv2d",
    "input offset weight mask -> output",
    stride_h=_ONE,
    stride_w=_ONE,
    pad_h=0,
    pad_w=0,
    dilation_h=_ONE,
    dilation_w=_ONE,
    groups=_ONE,
    offset_groups=_ONE,
    use_mask=False,
)


@type_rule("affine_grid")
def _affine_grid(theta: TensorType, *, size: Sequence[int]) -> TensorType:
    return theta.with_shape(same(theta.sizes[0], size[0]), *size[2:], len(size) - 2)


@type_rule("grid_sample")
def _grid_sample(x: TensorType, grid: TensorType) -> TensorType:
    same(grid.sizes[-1], x.rank - 2)
    return x.with_shape(same(x.sizes[0], grid.sizes[0]), x.sizes[1], *grid.sizes[1:-1])


@type_rule("deform_conv2d")
def _deform_conv(
    x: TensorType, offset: TensorType, weight: TensorType, _: TensorType
) -> TensorType:
    return x.with_shape(same(x.sizes[0], offset.sizes[0]), weight.sizes[0], *offset.sizes[2:])
