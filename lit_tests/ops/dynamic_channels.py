# REQUIRES: oneflow
# RUN: %differential %s
"""Layers whose channels or filters are dynamic, as where a network makes a weight for each object.

No CPU kernel may take them.
"""

import oneflow as flow
import oneflow.nn.functional as F

from oneflow_iree.testing import case, f32, i64

IMAGES, ROWS, VECTOR = f32(2, 8, 6, 5), f32(3, "n"), f32("n")


def dynamic(name, program, *inputs, sizes=(8, 17, 1), slow=True):
    case(name, program, *inputs, sizes=[{"n": n} for n in sizes], slow=slow)


def padded(x, weight):
    return F.conv2d(x, weight, padding=1)


def normalized(x, gamma):
    return flow._C.normalization(x, None, None, gamma, gamma, is_training=True)


def layer_norm(x, gamma, beta):
    centered = x - x.mean(1, keepdim=True)
    return centered / ((centered * centered).mean(1, keepdim=True) + 0.5).sqrt() * gamma + beta


dynamic("conv/filters", padded, IMAGES, f32("n", 8, 3, 3), slow=False)
dynamic("conv/channels", padded, f32(2, "n", 6, 5), f32(8, "n", 3, 3))
dynamic("conv/both", F.conv1d, f32(2, "n", 6), f32("n", "n", 3), VECTOR)
dynamic("conv/large", padded, f32(1, 32, 16, 16), f32("n", 32, 3, 3), sizes=(32, 17))
dynamic(
    "conv/groups",
    lambda x, weight: F.conv2d(x, weight, stride=2, groups=2),
    *(IMAGES, f32("n", 4, 3, 3)),
    sizes=(8, 18, 2),
)
dynamic(
    "conv/depthwise",
    lambda x, weight: F.conv2d(x, weight, groups=8),
    *(IMAGES, f32("n", 1, 3, 3)),
    sizes=(16, 8, 24),
)
dynamic("conv/pool", lambda *x: F.max_pool2d(F.conv2d(*x), 2), IMAGES, f32("n", 8, 1, 1))
dynamic(
    "conv/batch_norm",
    lambda x, weight, gamma: normalized(F.conv2d(x, weight), gamma),
    *(IMAGES, f32("n", 8, 1, 1), VECTOR),
)
dynamic("deconv/filters", F.conv_transpose2d, IMAGES, f32(8, "n", 2, 3))
dynamic("deconv/channels", F.conv_transpose2d, f32(2, "n", 4, 3), f32("n", 5, 2, 3))
dynamic("batch_norm", normalized, f32(9, "n"), VECTOR)
dynamic("layer_norm", layer_norm, ROWS, VECTOR, VECTOR)
dynamic(
    "rms_norm",
    lambda x, gamma: x * (x.square().mean(1, keepdim=True) + 0.5).rsqrt() * gamma,
    *(ROWS, VECTOR),
)
dynamic(
    "cross_entropy",
    lambda x, labels: flow._C.sparse_cross_entropy(x.softmax(1), labels, 3),
    *(ROWS, i64(3, low=0, high=3)),
    sizes=(5, 3),
)
