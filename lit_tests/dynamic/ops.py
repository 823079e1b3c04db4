# One module for each case, called at several sizes.
# REQUIRES: oneflow
# RUN: %differential %s
import math

import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import boolean, case, f32, i64, seeded

X = f32("b", "s", 4)
# Each case also gets sizes of 0, unless eager ends the process there. `empty.py` has those.
# Some faults show only where an axis spans several of IREE's tiles.
FILLED = [
    {"b": 2, "s": 5},
    {"b": 1, "s": 1},
    {"b": 3, "s": 3},
    {"b": 2, "s": 150},
    {"b": 70, "s": 17},
]
BATCHES = [*FILLED, {"b": 0, "s": 5}]
LENGTHS = [*FILLED, {"b": 2, "s": 0}]
SEQUENCES = [*BATCHES, {"b": 2, "s": 0}, {"b": 0, "s": 0}]
LONGER = [{"b": 2, "s": 5}, {"b": 1, "s": 4}, {"b": 3, "s": 150}, {"b": 0, "s": 4}]
TABLE = seeded(nn.Embedding(160, 4))


def on_sequences(name, program, *inputs, sizes=SEQUENCES, **options):
    case(name, program, *(inputs or [X]), sizes=sizes, **options)


def attention(x, keep):
    batch, length, _ = x.shape
    heads = x.view(batch, length, 2, 2).transpose(1, 2)
    scores = (heads @ heads.transpose(2, 3)).masked_fill(~keep[:, None, None], -1e9)
    causal = scores + flow.ones(length, length).triu(1) * -1e4
    return (causal.softmax(-1) @ heads).transpose(1, 2).reshape(batch, length, 4)


def shifted_in_place(x):
    y = x.clone()
    y[:, 1:] = x[:, :-1] * 2
    return y


def numbers_from_sizes(x):
    n = x.shape[1]
    return x + n, x / math.sqrt(n), x * (3 / len(x)), flow.arange(n) < n - 2, flow.full((n,), n)


on_sequences("broadcast", lambda x, y, z: x * y + z, X, f32("s", 1), f32("b", 1, 4))
on_sequences("mean", lambda x: (x.mean(1), x.mean((0, 1)), x.mean()), ops="size")
on_sequences("extremes", lambda x: (x.amax(1), x.amin(0), x.argmax(2)), f32("b", "s", 4, high=-1))
on_sequences("argmax", lambda x: x.argmax(1), f32("b", "s", 4, high=-1), sizes=BATCHES)
on_sequences("variance", lambda x: x.var(1, unbiased=False))
on_sequences("softmax", lambda x: ((x - 200).softmax(1), x.log_softmax(2)))
on_sequences(
    "reshape", lambda x: (x.flatten(0, 1), x.reshape(-1, 2), x.view(len(x), 2, -1)), sizes=LENGTHS
)
on_sequences("regroup", lambda x: x.transpose(0, 1).reshape(x.shape[0], 4, x.shape[1]))
on_sequences("slices", lambda x: (x[:, 0], x[:, -1], x[:, ::2], x[..., 1:3]), sizes=BATCHES)
on_sequences("ends", lambda x: (x[:, 1:] - x[:, :-1], x[:, -3:], x[:, :2]), sizes=LONGER)
on_sequences("halves", lambda x: (x[:, : x.shape[1] // 2], x[:, x.shape[1] // 2 :]), sizes=LONGER)
on_sequences("assignment", shifted_in_place, sizes=LONGER, ops="slice_update")
on_sequences("concat", lambda x, y: flow.cat([x, y, x], 0), f32("b", 3), f32("s", 3))
on_sequences("stack", lambda x: flow.stack(x.chunk(2, -1)))
on_sequences("expand", lambda x: (x[:, :1].expand(x.shape), x.repeat(1, 2, 1)), sizes=BATCHES)
on_sequences("pad_to_blocks", lambda x: F.pad(x, (0, 0, 1, (64 - x.shape[1] % 64) % 64)))
on_sequences("numbers", numbers_from_sizes, ops="size", sizes=LENGTHS)
on_sequences("ranges", lambda x: (flow.arange(2, len(x) + 9, 3), flow.arange(float(x.shape[1]))))
on_sequences("square", lambda x: (x.T + x, x.softmax(1), x.sum(0), x.tril()), f32("s", "s"))
on_sequences("eye", lambda x: flow.eye(x.shape[1]) @ x, sizes=FILLED)
on_sequences("table", lambda x: x + TABLE.weight[: x.shape[1]], ops="require_size")
on_sequences("embedding", TABLE, i64("b", "s", low=0, high=40))
on_sequences(
    "linear", seeded(nn.Sequential(nn.Linear(4, 19), nn.GELU(), nn.Linear(19, 3))), sizes=FILLED
)
# IREE gets this wrong where `s` is not a whole number of tiles, if it sees through the reshape.
on_sequences(
    "product_of_product",
    lambda x, w, y: (x @ w).relu() @ y,
    f32("b", "s", 16),
    f32(16, 16),
    f32("b", 16, 16),
    sizes=[*FILLED, {"b": 2, "s": 24}],
)
on_sequences(
    "score_of_each_head",
    lambda x, a, y: ((x.transpose(0, 1) @ a).squeeze(2).transpose(0, 1) + y).relu(),
    f32("b", 2, 2),
    f32(2, 2, 1),
    f32("b", 2),
    sizes=FILLED,
)
on_sequences("layer_norm", seeded(nn.LayerNorm(4)))
on_sequences("attention", attention, X, boolean("b", "s"), sizes=FILLED)
on_sequences("flip_and_roll", lambda x: (x.flip(1), flow.roll(x, 2, 1)), sizes=FILLED)
on_sequences("cumsum", lambda x: x.cumsum(1))
on_sequences("sort", lambda x: x.sort(1), sizes=BATCHES)
on_sequences(
    "searchsorted",
    lambda x, values: flow.searchsorted(x.cumsum(0), values * x.sum()),
    f32("s", low=1, high=2),
    f32(99, low=-0.1, high=1.1),
    sizes=[{"s": 1}, {"s": 2}, {"s": 8}, {"s": 150}, {"s": 0}],
)
on_sequences("diagonal", lambda x: (x.diagonal(1), flow.diag(x)), f32("s", "s"), sizes=BATCHES)
on_sequences("diag", lambda x: (flow.diag(x), flow.diag(x, -2)), f32("s"))
on_sequences("from_a_size", lambda x: TABLE.weight[x.shape[1] : 155] + x.mean(), sizes=LONGER)
on_sequences("cross_entropy", F.cross_entropy, f32(3, "s"), i64(3, low=0, high=4), sizes=LONGER)
on_sequences("inverse", lambda x: flow.linalg.inv(x + 9 * flow.eye(3)), f32("b", 3, 3))
on_sequences("top_k", lambda x: x.topk(2, 1))
on_sequences("gather", lambda x, i: flow.gather(x, 2, i), X, i64("b", "s", 2, low=0, high=4))
on_sequences(
    "scatter", lambda x, i: flow.scatter_add(x, 2, i, x), X, i64("b", "s", 2, low=0, high=4)
)

IMAGE = f32("b", 3, "h", "w")
IMAGES = [{"b": 1, "h": 12, "w": 12}, {"b": 3, "h": 7, "w": 10}, {"b": 2, "h": 141, "w": 6}]
IMAGES += [{"b": 0, "h": 7, "w": 6}]
for name, module in {
    "conv": nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.Conv2d(4, 5, 1)),
    "depthwise": nn.Conv2d(3, 3, 3, 2, groups=3),
    "max_pool": nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    "average_pool": nn.AvgPool2d(3, 3),
    "global_pool": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    "upsample": nn.Upsample(scale_factor=(2, 1.5)),
}.items():
    case(name, seeded(module), IMAGE, sizes=IMAGES)
case("group_norm", seeded(nn.GroupNorm(3, 3)), IMAGE, sizes=IMAGES[:-1])
case(
    "resize_back",
    lambda x: F.interpolate(F.avg_pool2d(x, 2), size=x.shape[2:], mode="bilinear"),
    IMAGE,
    sizes=IMAGES,
)
case(
    "resize/to_a_size",
    lambda x, like: F.interpolate(x, size=like.shape),
    f32(1, 2, 4, 5),
    f32("h", "w"),
    sizes=IMAGES,
)
case("conv/weight_as_input", F.conv2d, IMAGE, f32(4, 3, 2, 3), f32(4), sizes=IMAGES)
case(
    "resize/aligned_to_one_element",
    lambda x, like: F.interpolate(x, size=like.shape, mode="bilinear", align_corners=True),
    f32(1, 2, 4, 5),
    f32("h", "w"),
    sizes=[{"h": 3, "w": 7}, {"h": 1, "w": 6}, {"h": 2, "w": 1}, {"h": 1, "w": 1}],
)


def quotients_of_sizes(x):
    n, m = x.shape
    numbers = (-(-n // m), n // -m, -n % m, (n - 900) // m // 2, (n - m) // (m + 1), 700 // -n)
    return [x * (3 * number + 2) for number in numbers]  # OneFlow leaves out a factor of 1.


case(
    "sizes/rounded_down",
    quotients_of_sizes,
    f32("n", "m"),
    sizes=[{"n": 20, "m": 6}, {"n": 7, "m": 3}, {"n": 4, "m": 4}, {"n": 1, "m": 9}],
)
