"""Reading an image at positions that come from data."""

from oneflow_iree.dialect.attributes import POSITIVE_INT, POSITIVE_INTS, one_of
from oneflow_iree.dialect.spec import define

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
