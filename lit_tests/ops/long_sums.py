# REQUIRES: oneflow
# RUN: %differential %s
"""Equal terms round the same way at each step, so their sums drift the most."""

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, i64

LONG = 200_003
SIZES = [{"n": 1}, {"n": 70}, {"n": LONG}]


def tenths(*shape):
    return f32(*shape, low=0.1, high=0.100001)


def in_float64(name, program, *inputs, **options):
    """Eager's own float32 sum may drift, so the program on float64 gives the right value."""

    def expected(*arrays):
        result = program(*(flow.tensor(x.astype(np.float64)) for x in arrays))
        return result.numpy().astype(arrays[0].dtype)

    case(name, program, *inputs, expected=expected, **options)


case("sum", flow.sum, tenths(LONG))
case("sum/columns", lambda x: x.sum(0), tenths(LONG, 2))
case("sum/axes_apart", lambda x: x.sum([0, 2]), tenths(3, 2, LONG))
case("sum/dynamic", lambda x: x.sum(0), tenths("n", 2), sizes=SIZES)
case("sum/of_products", lambda x: (x * x).sum(1), tenths(2, LONG), slow=True)
case("sum/float64", flow.sum, np.full(10_000_001, 0.1))
case("sum/float64/dynamic", lambda x: x.sum(0), f64("n", 2), sizes=SIZES)
case("sum/integers", flow.sum, i64(LONG), slow=True)
case("mean/dynamic", flow.mean, tenths(3, "n"), sizes=SIZES)
case(
    "mean/beyond_2_to_the_24", lambda x: x.mean(0), np.ones((17_000_000, 1), np.float32), slow=True
)
in_float64("norm", flow.linalg.norm, tenths(LONG), slow=True)
case("var/dynamic", lambda x: x.var(0, unbiased=False), f32("n", 2), sizes=SIZES, slow=True)
case("max/dynamic", lambda x: x.amax(0), f32("n", 2), sizes=SIZES, slow=True)
case("mse_loss", F.mse_loss, tenths(LONG), np.zeros(LONG, np.float32), slow=True)
in_float64("prod", flow.prod, np.full(LONG, 1 + 2.0**-23, np.float32), slow=True)

# The terms and the total fit in float16, but the sum of a block does not.
CANCELLING = np.float16([512] * 5000 + [-512] * 4999)
case("sum/float16/partial_sums", lambda x: x.sum(0), CANCELLING, expected=np.float16(512))
case(
    "matmul/float16/partial_sums",
    flow.matmul,
    np.tile(CANCELLING, (9, 1)),
    np.ones((9999, 10), np.float16),
    expected=np.full((9, 10), 512, np.float16),
)

PEAKED = np.float32([[1] + [0] * LONG])
in_float64("softmax", lambda x: F.softmax(x, -1), PEAKED)
in_float64(
    "softmax/dynamic",
    lambda x: F.softmax(F.pad(x, (1, 0), value=1.1), -1),
    tenths(2, "n"),
    sizes=SIZES,
)
in_float64("log_softmax", lambda x: F.log_softmax(x, -1), PEAKED, slow=True)
in_float64("normalize", lambda x: F.normalize(x, dim=1), tenths(2, LONG), slow=True)
case("layer_norm", lambda x: F.layer_norm(x, (LONG,)), f32(2, LONG), slow=True)

in_float64("dot", flow.dot, tenths(LONG), tenths(LONG))
in_float64("matmul/narrow", lambda x: x @ x.T, tenths(2, LONG))
in_float64("matmul/wide", flow.matmul, tenths(9, LONG), tenths(LONG, 10))
in_float64("matmul/batch", flow.matmul, f32(2, 9, 10_001), f32(2, 10_001, 10), slow=True)
in_float64("matmul/dynamic", lambda x: x.T @ x, tenths("n", 9), sizes=SIZES)
in_float64(
    "matmul/all_dynamic",
    flow.matmul,
    f32("b", "m", "n"),
    f32("b", "n", "m"),
    sizes=[{"b": 2, "m": 70, "n": 70}, {"b": 1, "m": 1, "n": 1}, {"b": 3, "m": 5, "n": 10_001}],
    slow=True,
)
in_float64("conv/computed_weight", F.conv1d, tenths(1, 2, LONG + 2), tenths(2, 2, LONG))
in_float64("avg_pool", lambda x: F.avg_pool2d(x, 450, 1), tenths(1, 1, 451, 451))
in_float64("adaptive_pool", lambda x: F.adaptive_avg_pool1d(x, 2), tenths(1, 2, LONG), slow=True)


def averaging(layer):
    nn.init.constant_(layer.weight, 0.1)
    return layer.eval()


def all_equal(name, layer, shape, terms, result, **options):
    x, expected = np.full(shape, 0.1, np.float32), np.full(result, terms / 100, np.float32)
    case(name, layer, x, expected=expected, **options)


all_equal("linear", averaging(nn.Linear(LONG, 4, bias=False)), (2, LONG), LONG, (2, 4))
DILATED = averaging(nn.Conv1d(2, 4, 50_000, dilation=2, bias=False))
all_equal("conv/many_taps", DILATED, (1, 2, 100_000), 100_000, (1, 4, 2), slow=True)
DEPTHWISE = averaging(nn.Conv2d(4, 4, (LONG, 1), groups=4, bias=False))
all_equal("conv/depthwise", DEPTHWISE, (1, 4, LONG, 1), LONG, (1, 4, 1, 1), slow=True)
POOLED = nn.Sequential(averaging(nn.Conv2d(1, 4, 1, bias=False)), nn.AdaptiveAvgPool2d(1))
all_equal("global_pool/wide", POOLED, (1, 1, 1, LONG), 1, (1, 4, 1, 1))
all_equal("global_pool/tall", POOLED, (1, 1, LONG, 1), 1, (1, 4, 1, 1), slow=True)


def attention(query, key, value):
    query, key, value = (x.reshape(1, -1, 2, 4).permute(0, 2, 1, 3) for x in (query, key, value))
    context = F.softmax(query @ key.transpose(2, 3), -1) @ value
    return context.permute(0, 2, 1, 3).reshape(1, -1, 8)


in_float64("attention", attention, f32(1, 3, 8), tenths(1, LONG, 8), tenths(1, LONG, 8))
in_float64("attention/dynamic", attention, f32(1, 3, 8), *[f32(1, "n", 8)] * 2, sizes=SIZES)
