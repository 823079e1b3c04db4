# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, i32, seeded

IMAGE = f32(2, 3, 9, 8)


def average(name, size, x=IMAGE, slow=True, **checks):
    rank = len(x.shape) - 2
    op, pool = f"adaptive_avg_pool{rank}d", getattr(nn, f"AdaptiveAvgPool{rank}d")(size)
    case(f"{op}/{name}", pool, x, ops=op, slow=slow, **checks)


def largest(name, size, x=IMAGE, slow=True, indices=True, **checks):
    rank = len(x.shape) - 2
    op, layer = f"adaptive_max_pool{rank}d", getattr(nn, f"AdaptiveMaxPool{rank}d")
    case(f"{op}/{name}", layer(size, return_indices=indices), x, ops=op, slow=slow, **checks)


for pool in (average, largest):
    pool("global", 1, slow=False)
    pool("even", (3, 4), slow=False)
    pool("uneven", (4, 3), slow=False)
    pool("same_size", (9, 8))
    pool("one_axis", (9, 1))
    pool("enlarging", (11, 20), slow=pool is largest)
    pool("from_one_pixel", (2, 3), f32(2, 3, 1, 1), slow=False)
    pool("float64", (4, 3), f64(1, 2, 9, 8))
    pool("int32", (4, 3), i32(2, 3, 9, 8), slow=pool is largest)
    pool("int32/even", (3, 2), i32(2, 3, 9, 8))
    pool("int32/global", 1, i32(2, 3, 9, 8))
    pool("pyramid", 6, f32(1, 32, 65, 65))
    pool("uneven", 4, f32(2, 3, 9), slow=False)
    pool("global", 1, f32(2, 3, 9))
    pool("longest_bins", 5, f32(2, 3, 14))
    pool("bounds_rounded_in_float32", 4999, f32(1, 1, 20011), slow=pool is largest)
    pool("uneven", (2, 3, 1), f32(1, 2, 4, 5, 6), slow=False)
    pool("even", (2, 5, 3), f32(1, 2, 4, 5, 6))
    pool("global", 1, f32(1, 2, 4, 5, 6))

average("infinity", 3, np.float32([[[1, np.inf, 2, 3, 4, 5, np.nan]]]))
largest("values_only", (4, 3), f32(2, 3, 9, 8, high=-1), indices=False)
largest("ties", (2, 3), i32(2, 3, 5, 7, low=0, high=2), slow=False)
largest("infinities", 2, np.float32([[[-np.inf, -np.inf, -np.inf, np.inf, np.inf]]]))
# Eager keeps a NaN only if it is the first element of its bin.
for name, size, places in [("even", 2, [2, 3]), ("uneven", 4, [1, 2, 3, 5])]:
    x = np.float32([[[1, np.nan, np.nan, 9, 2, 3]]])
    expected = x[..., places], np.int64([[places]])
    largest(f"nans/{name}", size, x, expected=expected, slow=name == "even")
case(
    "adaptive_max_pool2d/after_convolution",
    seeded(nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveMaxPool2d((3, 4)))),
    IMAGE,
    slow=True,
)
