# A dynamic size of 0, in a module that was compiled for other sizes.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import boolean, case, f16, f32, f64, i32, i64, seeded

N = [{"n": 5}, {"n": 0}, {"n": 1}]
PAIRS = [{"n": 5, "m": 3}, {"n": 0, "m": 3}, {"n": 5, "m": 0}, {"n": 0, "m": 0}, {"n": 1, "m": 1}]
MATRIX, IMAGES, FLAT_IMAGE = f32("n", "m"), f32("n", 2, 6, 4), f32(1, 2, "n", 4)


def check(name, program, *inputs, sizes=N, slow=True, **options):
    case(name, program, *inputs, sizes=sizes, slow=slow, **options)


def refused(name, program, *inputs, **options):
    check(name, program, *inputs, raises="the program needs n > 0", sizes=N[:2], **options)


def reductions(x):
    return x.sum(0), x.amax(0), x.amin(1), x.prod(0), x.max(), x.mean(0), x.mean(), x.var(0)


check("reductions", reductions, MATRIX, sizes=PAIRS, slow=False)
check("reductions/float64", reductions, f64("n", 3))
check("reductions/float16", lambda x: (x.sum(0), x.mean(0)), f16("n", 3))
check("reductions/integers", lambda x: (x.sum(), x.amax(0), x.min(), x.prod(0)), i32("n", 3))
check("reductions/logic", lambda x: (x.any(0), x.all(0), x.sum()), boolean("n", 3))
check("reductions/lone_infinity", lambda x: ((x / 0).amax(0), (x / 0).amin(0)), f32("n", 9))
check("reductions/spread", lambda x: (x.std(0), x.std(0, False), x.var(0, False)), f32("n", 3))
check("reductions/norms", lambda x: (x.norm(1, 0), x.logsumexp(0), x.nansum()), f32("n", 3))
check(
    "reductions/of_a_constant",
    lambda x, y: (
        *(flow.ones_like(x).sum(), (flow.ones_like(x) > 0).any(0), flow.zeros_like(x).all()),
        *(y.expand_as(x).sum(0), (y > -9).expand_as(x).any(0)),
    ),
    f32("n", 3),
    f32(3),
)
check("scans", lambda x: (x.cumsum(0), x.cumprod(1)), MATRIX, sizes=PAIRS)
check("softmax", lambda x: (x.softmax(0), x.log_softmax(1)), MATRIX, sizes=PAIRS[:-1])
check("normalize", lambda x: F.normalize(x, dim=0), f32(3, "n"))
check("integer_division", lambda x: (x // x, x % x), i64("n", low=1, high=9))


def losses(x, y):
    return (
        *(F.mse_loss(x, y), F.l1_loss(x, y), nn.SmoothL1Loss()(x, y)),
        *(F.binary_cross_entropy(x, y), F.binary_cross_entropy_with_logits(x, y)),
    )


check("losses", losses, f32("n", 3, low=0, high=1), f32("n", 3, low=0, high=1))
check("cross_entropy", F.cross_entropy, f32("n", 4), i64("n", low=0, high=4))

INDICES = i64("n", low=0, high=3)
check(
    "gathers",
    lambda x, i: (x[i], x.index_select(1, i), x.gather(0, i[:, None]), x[i, i], F.one_hot(i, 3)),
    f32(3, 4),
    INDICES,
    slow=False,
)
check(
    "gathers/both_empty",
    lambda x, i: x[i],
    f32("n", 2),
    i64("m", low=0, high=1),
    sizes=[PAIRS[0], *PAIRS[2:]],
)
refused("gathers/from_nothing", lambda x, i: x[i], f32("n", 2), i64(4, low=0, high=1), slow=False)
check(
    "scatters",
    lambda x, i, v: (
        flow.index_add(x, 0, i, v),
        flow.scatter_add(x, 0, i[:, None].expand_as(v), v),
        flow.scatter_nd(i[:, None], v, [3, 4]),
        flow.index_add(x, 0, i, x[i]),
    ),
    f32(3, 4),
    INDICES,
    f32("n", 4),
)
refused(
    "scatters/into_nothing",
    lambda x, i, v: flow.index_add(x, 0, i, v),
    f32("n", 4),
    i64(2, low=0, high=1),
    f32(2, 4),
)
refused("argmax", lambda x: x.argmax(0), f32("n", 3))
refused("argmax/of_a_vector", lambda x: x.argmax(0), f32("n"))
refused("cross_entropy/no_classes", F.cross_entropy, f32(3, "n"), i64(3, low=0, high=1))

check(
    "movement",
    lambda x: (
        *(flow.cat([x, x.new_ones(2, 3), x]), F.pad(x, (1, 0, 2, 1), value=7)),
        *(x.T.flip(1), x[::2], flow.stack([x, x], 1), x.tril(), flow.diag(x[:, 0], 2)),
    ),
    f32("n", 3),
)
check(
    "pad/cut_from_nothing",
    lambda x: F.pad(x, (-1, 3)),
    f32(2, "n"),
    raises="negative padding removes that many",
)
check(
    "creation",
    lambda x: (flow.arange(len(x)), flow.eye(len(x)), flow.full((len(x), 2), 3.0)),
    f32("n"),
)

for name, layer in {
    "conv": nn.Conv2d(2, 4, 3, padding=1, groups=2),
    "batch_norm": nn.BatchNorm2d(2),
    "layer_norm": nn.LayerNorm(4),
    "pools": nn.Sequential(nn.MaxPool2d(2, 1), nn.AvgPool2d(2, 1), nn.AdaptiveAvgPool2d(3)),
    "edges": nn.Sequential(nn.ReplicationPad2d(1), nn.ReflectionPad2d(1)),
    "deconv": nn.ConvTranspose2d(2, 3, 3, 2),
    "resize": nn.Upsample(scale_factor=2, mode="bicubic"),
    "unfold": nn.Sequential(nn.Unfold(2), nn.Fold((6, 4), 2)),
}.items():
    check(f"batch/{name}", seeded(layer), IMAGES)

for name, layer in {
    "adaptive_pool": nn.AdaptiveAvgPool2d(2),
    "edges": nn.ReplicationPad2d(1),
    "deconv": nn.ConvTranspose2d(2, 3, 3),
    "resize": lambda x: flow._C.upsample_nearest_2d(x, output_size=(3, 3)),
    "grid_sample": lambda x: F.grid_sample(x, flow.zeros(1, 2, 2, 2)),
}.items():
    refused(f"no_pixels/{name}", layer, FLAT_IMAGE)


def products(a, b):
    return a @ b, b @ a, a[None] @ b[None], a.T @ a, a.sum(1).dot(a.sum(1))


# Eager ends the process on the rest.
check("roll", lambda x: x.roll(2, 0), f32("n", 3), expected=lambda x: np.roll(x, 2, 0))
check("norm", flow.norm, f32("n", 3), expected=np.linalg.norm)
check("repeat", lambda x: x.repeat(2, 2), f32("n", 3), expected=lambda x: np.tile(x, (2, 2)))
check(
    "products",
    products,
    MATRIX,
    f32("m", "n"),
    expected=products,
    sizes=PAIRS,
)
check(
    "products/no_terms",
    lambda a, b: a @ b + 1,
    f32(17, "n"),
    f32("n", 33),
    expected=lambda a, b: a @ b + 1,
    slow=False,
)


def attend(query, keys):
    weights = np.exp(query @ keys.swapaxes(1, 2))
    return (weights / weights.sum(2, keepdims=True)) @ keys


check(
    "attention",
    lambda query, keys: (query @ keys.transpose(1, 2)).softmax(2) @ keys,
    f32(2, "n", 4),
    f32(2, "m", 4),
    expected=attend,
    sizes=PAIRS,
)
