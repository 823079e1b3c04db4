"""Resizing by interpolation. OneFlow has it channels-first only; channels-last is ours."""

from typing import Any

from oneflow_iree.dialect.attributes import DATA_FORMAT, SIZES
from oneflow_iree.dialect.spec import define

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
