# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import case, f32, f64

SIZE = (9, 8)
WINDOWS = {
    "overlapping": {"kernel_size": 3, "stride": 2, "padding": 1},
    "oblong": {"kernel_size": (2, 3), "stride": (3, 1), "padding": (0, 2), "dilation": (1, 2)},
    "dilated_and_strided": {"kernel_size": 3, "stride": (2, 3), "dilation": 2, "padding": 1},
    "plain": {"kernel_size": 3},
    "tiles": {"kernel_size": (3, 4), "stride": (3, 4)},
    "gaps": {"kernel_size": 2, "stride": 4},
    "pointwise": {"kernel_size": 1},
    "whole_image": {"kernel_size": SIZE},
    "padding_wider_than_the_kernel": {"kernel_size": 2, "padding": 3, "stride": 2},
}


def patches_shape(channels, kernel_size, stride=1, padding=0, dilation=1):
    kernel = np.broadcast_to(kernel_size, 2)
    counts = (np.add(SIZE, np.multiply(padding, 2)) - (kernel - 1) * dilation - 1) // stride + 1
    return channels * int(kernel.prod()), int(counts.prod())


for number, (name, window) in enumerate(WINDOWS.items()):
    slow = number >= 3
    patches = f32(2, *patches_shape(3, **window))
    case(f"unfold/{name}", nn.Unfold(**window), f32(2, 3, *SIZE), ops="unfold", slow=slow)
    case(f"fold/{name}", nn.Fold(SIZE, **window), patches, ops="fold", slow=slow)

case("unfold/float64", nn.Unfold(2), f64(1, 2, 4, 3), slow=True)
case("fold/float64", nn.Fold((4, 3), 2), f64(1, 8, 6), slow=True)
case("fold/nan_stays_in_its_pixel", nn.Fold((2, 3), 2), np.float32([[[np.nan, 1]] + [[2, 3]] * 3]))
case(
    "fold/of_unfold",
    nn.Sequential(nn.Unfold(3, 1, 1, 2), nn.Fold((28, 28), 3, 1, 1, 2)),
    f32(1, 48, 28, 28),
    slow=True,
)
case(
    "unfold/channels_last",
    lambda x: flow._C.unfold(x, 2, data_format="channels_last"),
    f32(1, 3, 3, 3),
    raises="channels_first.* for 'data_format'",
)
