# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
from oneflow import nn

from oneflow_iree.testing import case, f32, f64

IMAGE = f32(2, 3, 9, 8)
WINDOWS = {
    "plain": {"kernel_size": 2},
    "overlapping": {"kernel_size": 3, "stride": 2, "padding": 1},
    "oblong": {"kernel_size": (3, 2), "stride": (1, 3), "padding": (1, 0)},
    "ceil_mode": {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True},
    "ceil_mode_drops_a_window": {"kernel_size": 2, "stride": 2, "padding": 1, "ceil_mode": True},
    "whole_image": {"kernel_size": (9, 8)},
}
for name, window in WINDOWS.items():
    case(f"max_pool/{name}", nn.MaxPool2d(**window), f32(2, 3, 9, 8, high=-1), ops="max_pool_2d")
    case(f"max_pool/{name}/indices", nn.MaxPool2d(**window, return_indices=True), IMAGE)
    case(f"avg_pool/{name}", nn.AvgPool2d(**window), IMAGE, ops="avg_pool_2d")
    case(
        f"avg_pool/{name}/padding_not_counted",
        nn.AvgPool2d(**window, count_include_pad=False),
        IMAGE,
    )

TIES_AND_NANS = np.float32(
    [[[[1, 1, np.nan, 2, -np.inf, -np.inf], [1, 1, 9, np.nan, -np.inf, -np.inf]]]]
)
case("max_pool/dilation", nn.MaxPool2d(3, 1, 1, dilation=2, return_indices=True), IMAGE)
case("max_pool/ties_and_nans", nn.MaxPool2d(2, return_indices=True), TIES_AND_NANS)
case("max_pool/float64", nn.MaxPool2d(2), f64(1, 2, 4, 4))
case("max_pool/1d", nn.MaxPool1d(3, 2, 1, return_indices=True), f32(2, 3, 9), ops="max_pool_1d")
case("max_pool/3d", nn.MaxPool3d(2, return_indices=True), f32(1, 2, 4, 5, 6), ops="max_pool_3d")
case("avg_pool/divisor_override", nn.AvgPool2d(3, 2, 1, divisor_override=5), IMAGE)
case("avg_pool/1d", nn.AvgPool1d(3, 2, 1), f32(2, 3, 9), ops="avg_pool_1d")
case("avg_pool/3d", nn.AvgPool3d(2, 2, 1), f32(1, 2, 4, 5, 6), ops="avg_pool_3d")

for size in (1, (3, 4), (4, 3), (9, 8), (9, 1), (11, 20)):
    case(f"adaptive_avg_pool/{size}", nn.AdaptiveAvgPool2d(size), IMAGE, ops="adaptive_avg_pool2d")
case("adaptive_avg_pool/1d", nn.AdaptiveAvgPool1d(4), f32(2, 3, 9), ops="adaptive_avg_pool1d")
case(
    "adaptive_avg_pool/3d",
    nn.AdaptiveAvgPool3d((2, 3, 1)),
    f32(1, 2, 4, 5, 6),
    ops="adaptive_avg_pool3d",
)
