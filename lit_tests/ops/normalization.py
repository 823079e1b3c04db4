# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, seeded

case("batch_norm/1d", seeded(nn.BatchNorm1d(5)), f32(4, 5), ops="normalization")
case("batch_norm/1d_sequence", seeded(nn.BatchNorm1d(5)), f32(2, 5, 5))
case("batch_norm/2d", seeded(nn.BatchNorm2d(3, eps=0.3)), f32(2, 3, 4, 5))
case("batch_norm/3d", seeded(nn.BatchNorm3d(3)), f32(2, 3, 2, 3, 4))
case("batch_norm/not_affine", seeded(nn.BatchNorm2d(3, affine=False)), f32(2, 3, 4, 5))
case("batch_norm/float64", seeded(nn.BatchNorm2d(3).double()), f64(2, 3, 4, 5))
case(
    "batch_norm/batch_statistics",
    seeded(nn.BatchNorm2d(3, track_running_stats=False)),
    f32(2, 3, 4, 5),
)
case(
    "batch_norm/after_linear",
    seeded(nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5, eps=0.3))),
    f32(4, 6),
)
case(
    "batch_norm/across_linear_rows",
    seeded(nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5))),
    f32(2, 5, 6),
)


def along(axis):
    def program(x, gamma, beta):
        return flow._C.normalization(x, None, None, gamma, beta, axis=axis, is_training=True)

    def expected(x, gamma, beta):
        """Eager never writes the result."""
        x = np.moveaxis(x, axis, -1)
        normal = (x - x.mean((0, 1))) / np.sqrt(x.var((0, 1)) + np.float32(1e-5))
        return np.moveaxis(normal * gamma + beta, -1, axis)

    case(f"batch_norm/axis_{axis}", program, f32(3, 3, 3), f32(3), f32(3), expected=expected)


along(0)
along(2)
case("dropout/eval", nn.Dropout(0.5).eval(), f32(4, 5))
case("dropout/rate_zero", nn.Dropout(0.0), f32(4, 5))
case(
    "batch_norm/not_finite",
    seeded(nn.BatchNorm1d(3)),
    np.float32([[np.nan, np.inf, -np.inf]]),
    slow=True,
)


def shifted_between(bias_shape):
    """Every axis has three elements, so only the values tell which axis the bias runs along."""
    convolution, norm = seeded(nn.Conv2d(2, 3, 1)), seeded(nn.BatchNorm2d(3))
    bias = flow.tensor([-2.0, 0.5, 3.0]).reshape(bias_shape)
    return lambda x: norm(convolution(x) + bias)


for axis, name in enumerate(("batch", "channels", "rows", "columns")):
    case(
        f"batch_norm/bias_along_{name}", shifted_between((3, 1, 1, 1)[: 4 - axis]), f32(3, 2, 3, 3)
    )


def batch_norm_add_relu(x, gamma, beta, addend=None, mean=None, variance=None, training=True):
    return flow._C.normalization_add_relu(
        x, addend, mean, variance, gamma, beta, epsilon=0.3, is_training=training
    )


X, VECTOR, VARIANCE = f32(2, 3, 4, 5), f32(3), f32(3, low=0.5)
case("add_relu", batch_norm_add_relu, X, VECTOR, VECTOR, X, ops="normalization_add_relu")
case("add_relu/no_addend", batch_norm_add_relu, f64(6, 3), f64(3), f64(3), slow=True)
case("add_relu/eval", batch_norm_add_relu, X, VECTOR, VECTOR, X, VECTOR, VARIANCE, False, slow=True)

case("normalize", F.normalize, f32(3, 9, 2), ops="l2_normalize")
case("normalize/epsilon", lambda x: F.normalize(x, dim=-1, eps=4.0), f32(12, 4), ops="l2_normalize")
case("normalize/zeros", F.normalize, np.float32([[0, 0], [1e-8, 0], [3, 4]]), slow=True)
case("normalize/not_finite", F.normalize, np.float32([[np.inf, 1], [np.nan, 1]]), slow=True)
case("normalize/vector", lambda x: F.normalize(x, dim=0), f32(512), slow=True)
case("normalize/float64", F.normalize, f64(3, 9), slow=True)
case("normalize/l1", lambda x: F.normalize(x, p=1.0), f32(3, 9), slow=True)
case("cosine_similarity", F.cosine_similarity, f32(4, 9), f32(4, 9), slow=True)
case(
    "cosine_similarity/broadcast", nn.CosineSimilarity(dim=2), f32(4, 1, 9), f32(1, 3, 9), slow=True
)
case("pairwise_distance", nn.PairwiseDistance(), f32(4, 9), f32(4, 9), slow=True)

case("layer_norm", seeded(nn.LayerNorm(33)), f32(2, 5, 33), ops="var")
case("layer_norm/two_axes", seeded(nn.LayerNorm((4, 5), eps=0.3)), f32(3, 4, 5))
case("layer_norm/not_affine", nn.LayerNorm(8, elementwise_affine=False), f32(3, 8), slow=True)
case("layer_norm/float64", seeded(nn.LayerNorm(8).double()), f64(3, 8), slow=True)
case("layer_norm/one_feature", seeded(nn.LayerNorm(1)), f32(3, 1), slow=True)
case("layer_norm/transformer", seeded(nn.LayerNorm(768)), f32(1, 197, 768), slow=True)
case(
    "layer_norm/not_finite",
    nn.LayerNorm(3),
    np.float32([[np.inf, 1, 0], [np.nan, 1, 0], [1, 2, 4]]),
    slow=True,
)
case("group_norm", seeded(nn.GroupNorm(2, 6)), f32(2, 6, 4, 5))
case("group_norm/one_group", seeded(nn.GroupNorm(1, 4, eps=0.3)), f32(2, 4, 7), slow=True)
case("group_norm/not_affine", nn.GroupNorm(4, 4, affine=False), f32(1, 4, 2, 3, 4), slow=True)
case("instance_norm/1d", nn.InstanceNorm1d(3), f32(2, 3, 9), slow=True)
case("instance_norm/2d", seeded(nn.InstanceNorm2d(3, affine=True)), f32(2, 3, 4, 5))
case("instance_norm/3d", nn.InstanceNorm3d(2, eps=0.3), f32(1, 2, 3, 4, 5), slow=True)
case("instance_norm/image", nn.InstanceNorm2d(4), f32(1, 4, 256, 256, low=0, high=1), slow=True)
# The sums of these are exact, so any error comes from the variance.
OFFSET = np.float32(80_000 + np.arange(16)).reshape(2, 2, 4)
case("layer_norm/large_mean", nn.LayerNorm(4), OFFSET, slow=True)
case("group_norm/large_mean", nn.GroupNorm(1, 2), OFFSET, slow=True)
case("instance_norm/large_mean", nn.InstanceNorm1d(2), OFFSET, slow=True)
case("rms_norm", lambda x, weight: flow._C.rms_layer_norm(x, weight, 0.3), f32(2, 3, 16), f32(16))
