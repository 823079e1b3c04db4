# REQUIRES: oneflow
# RUN: %differential %s
"""Windows whose every parameter is drawn apart for each axis, so no two can be mixed up unseen."""

import random

from oneflow import nn

from oneflow_iree.testing import case, f32, seeded


def drawn(kind, number):
    draw, rank = random.Random(f"{kind} {number}"), 2 if number % 3 else 1 + number % 2 * 2
    kernel, stride, dilation = (tuple(draw.sample(range(1, most), rank)) for most in (6, 4, 4))
    padding = tuple(draw.randint(0, size // 2) for size in kernel)
    sizes = [
        (k - 1) * d + draw.randint(1, 36 // rank**2) for k, d in zip(kernel, dilation, strict=True)
    ]
    channels, groups = draw.choice((1, 3, 8, 19)), draw.choice((1, 1, 2))
    window, conv = (kernel, stride, padding), getattr(nn, f"Conv{rank}d")
    # A pool has its own kernel only after a convolution.
    first, ceil_mode = conv(channels, channels, 1, groups=channels), draw.random() < 0.5
    layer = {
        "conv": lambda: conv(
            channels * groups, draw.randint(1, 20) * groups, *window, dilation, groups
        ),
        "depthwise": lambda: conv(channels, channels, *window, dilation, channels),
        "max_pool": lambda: nn.Sequential(
            first, getattr(nn, f"MaxPool{rank}d")(*window, dilation, ceil_mode=ceil_mode)
        ),
        "average_pool": lambda: nn.Sequential(
            first, getattr(nn, f"AvgPool{rank}d")(*window, ceil_mode, number % 2 == 0)
        ),
    }[kind]()
    return seeded(layer), f32(2, channels * (groups if kind == "conv" else 1), *sizes)


for kind in ("conv", "depthwise", "max_pool", "average_pool"):
    for number in range(6):
        case(f"{kind}/{number}", *drawn(kind, number), slow=number > 0)
