"""Resizing by interpolation. OneFlow has it channels-first only; channels-last is ours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oneflow_iree.ir.attributes import DATA_FORMAT, SIZES
from oneflow_iree.ir.ops.convolutions import image_sizes, image_type
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import OPS, define
from oneflow_iree.ir.type_rules import require, type_rule
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Error

_LARGEST_EXACT_FACTOR = 2**20

# An `output_size`, where there is one, overrides the scales.
_SIZE: dict[str, Any] = {"output_size": SIZES.defaulting_to(()), "data_format": DATA_FORMAT}
_1D: dict[str, Any] = {"scale_factor": 0.0, **_SIZE}
_2D: dict[str, Any] = {"height_scale": 0.0, "width_scale": 0.0, **_SIZE}
_3D: dict[str, Any] = {"depth_scale": 0.0, **_2D}

define("upsample_nearest_1d", "x -> y", **_1D)
define("upsample_nearest_2d", "x -> y", **_2D)
define("upsample_nearest_3d", "x -> y", **_3D)
define("upsample_linear_1d", "x -> y", **_1D, align_corners=False)
define("upsample_bilinear_2d upsample_bicubic_2d", "x -> y", **_2D, align_corners=False)
define("upsample_trilinear_3d", "x -> y", **_3D, align_corners=False)


@type_rule(*(name for name in OPS if name.startswith("upsample_")))
def _upsample(
    x: TensorType,
    *,
    output_size: Sequence[Extent],
    data_format: str,
    scale_factor: float = 0.0,
    depth_scale: float = 0.0,
    height_scale: float = 0.0,
    width_scale: float = 0.0,
) -> TensorType:
    given = image_sizes(x, data_format)[1]
    scales = (depth_scale, height_scale, width_scale or scale_factor)[-len(given) :]
    sizes = output_size or list(map(_scaled, given, scales))
    for size in sizes:
        require(size, ">", 0)
    return image_type(x, data_format, sizes)


def _scaled(size: Extent, scale: float) -> Extent:
    if isinstance(size, int):
        return int(size * scale)
    numerator, denominator = scale.as_integer_ratio()
    if numerator >= _LARGEST_EXACT_FACTOR:
        raise Error(f"cannot scale a dynamic size by {scale}, which rounds; give the size instead")
    return size * numerator // denominator
