"""Programs whose shapes do not fill the kernels' tiles, each with the kernels that it must get.

`ops/kernels.py` compares them with eager, and `passes/kernel_programs.py` counts the kernels.
"""

import math

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from attention_cases import merge, separate, split, time_major, time_major_interleaved, vit
from oneflow import nn

from oneflow_iree.testing import boolean, f32, i64, seeded

CASES = {}
MATMUL, CONV, DEPTHWISE = "packed_matmul", "packed_conv", "depthwise_conv"
INF, NAN = math.inf, math.nan


def add(name, kernels, program, *inputs, **options):
    program = seeded(program) if isinstance(program, nn.Module) else program
    CASES[name] = (kernels.split(), program, inputs, options)


class Then(nn.Module):
    """A layer, and a function of its result and the other inputs."""

    def __init__(self, layer, function):
        super().__init__()
        self.layer, self.function = layer, function

    def forward(self, x, *others):
        return self.function(self.layer(x), *others)


class Before(Then):
    def __init__(self, function, layer):
        super().__init__(layer, function)

    def forward(self, x):
        return self.layer(self.function(x))


ROWS = [{"n": 1}, {"n": 7}, {"n": 300}]
TOKENS = [{"b": 1, "s": 1}, {"b": 2, "s": 49}, {"b": 3, "s": 101}]
IMAGES = [{"b": 1, "h": 3, "w": 3}, {"b": 3, "h": 67, "w": 10}]
LINES = [{"b": 1, "h": 1}, {"b": 3, "h": 67}]

# Linear layers.
add("linear/one_filter", MATMUL, nn.Linear(5, 1), f32(13, 5))
add("linear/one_channel", MATMUL, nn.Linear(1, 3, bias=False), f32(1, 1))
add("linear/last_vector_overlaps", MATMUL, nn.Linear(3, 17), f32(2, 11, 3))
add("linear/many_workgroups", MATMUL, nn.Linear(129, 133), f32(211, 129))
add("linear/dynamic", MATMUL, nn.Linear(17, 33), f32("n", 17), sizes=ROWS)

# Matmuls without a constant weight. A chunk has 128 to 256 terms.
STRIDED = "strided_matmul"


def times(of_a=False, of_b=False, alpha=1.0):
    return lambda a, b: flow._C.matmul(a, b, of_a, of_b, alpha)


def by_head(a, b, c):
    a, b, c = (x.permute(2, 0, 1, 3) for x in (a, b, c))
    return ((a @ b.transpose(2, 3)).permute(1, 0, 3, 2) @ c.transpose(0, 1)).permute(3, 0, 1, 2)


SIDES = [{"m": 1, "k": 1, "n": 1}, {"m": 7, "k": 4100, "n": 3}, {"m": 530, "k": 131, "n": 70}]
add("strided/plain", STRIDED, times(), f32(531, 300), f32(300, 70))
add("strided/transposed_b", STRIDED, times(of_b=True), f32(3, 17, 259), f32(65, 259))
add("strided/transposed_a", STRIDED, times(True, alpha=0.3), f32(270, 43), f32(270, 13))
add("strided/both_transposed", STRIDED, times(True, True), f32(64, 48), f32(64, 64), slow=True)
add("strided/in_parts", STRIDED, times(of_a=True), f32(5001, 9), f32(5001, 24), slow=True)
add("strided/broadcast", STRIDED, times(), f32(2, 1, 29, 37), f32(3, 37, 33), slow=True)
add("strided/heads", f"{STRIDED} {STRIDED}", by_head, *[f32(2, 35, 3, 20)] * 3)
add(
    "strided/batch_last",
    STRIDED,
    lambda a, b: a.permute(2, 0, 1) @ b.permute(2, 1, 0),
    *(f32(29, 37, 5), f32(33, 37, 5)),
)
add("strided/dynamic", STRIDED, times(of_b=True), f32("m", "k"), f32("n", "k"), sizes=SIDES)
add(
    "strided/dynamic_terms",
    STRIDED,
    times(of_a=True),
    *(f32("k", "m"), f32("k", "n")),
    sizes=SIDES,
    slow=True,
)
add(
    "strided/post_ops",
    STRIDED,
    lambda x, weight, bias, other: F.gelu(F.linear(x, weight, bias)) + other,
    *(f32("b", "s", 150), f32(21, 150), f32(21), f32("b", "s", 21)),
    sizes=TOKENS,
)
add(
    "strided/batch_post_ops",
    STRIDED,
    lambda a, b, other: (a @ b * other).relu(),
    *(f32(3, 40, 30), f32(3, 30, 50), f32(3, 40, 50)),
    slow=True,
)
add("strided/too_small", "", times(), f32(5, 7), f32(7, 9), slow=True)

# Convolutions.
add("conv/long_sum", CONV, nn.Conv2d(701, 5, 3, padding=1), f32(1, 701, 3, 4))
add("conv/stem", CONV, nn.Conv2d(3, 17, 7, 2, 3), f32(2, 3, 13, 10))
add("conv/pointwise", CONV, nn.Conv2d(17, 5, 1), f32(1, 17, 5, 7))
add("conv/pointwise_padded", CONV, nn.Conv2d(3, 5, 1, padding=(2, 1)), f32(2, 3, 3, 4))
add("conv/pointwise_strided", CONV, nn.Conv2d(5, 33, 1, 2), f32(2, 5, 7, 6))
add("conv/dilated", CONV, nn.Conv2d(5, 3, (2, 3), (3, 1), (4, 5), (3, 2)), f32(2, 5, 7, 6))
add("conv/groups", CONV, nn.Conv2d(9, 51, 3, 2, 1, groups=3), f32(2, 9, 7, 5))
add("conv/1d", CONV, nn.Conv1d(1, 5, 4, 3, 5), f32(3, 1, 17))
add("conv/3d", CONV, nn.Conv3d(3, 5, (2, 3, 2), (1, 2, 3), 1, (2, 1, 1)), f32(2, 3, 4, 5, 7))
add("conv/dynamic", CONV, nn.Conv2d(3, 17, 3, 2), f32("b", 3, "h", "w"), sizes=IMAGES)
add(
    "linear/masked_by_an_input",
    MATMUL,
    Then(nn.Linear(5, 9), lambda y, mask: flow.where(mask, flow.zeros(()), y)),
    *(f32(4, 5), boolean(4, 9)),
    slow=True,
)
add("linear/ragged_last_block", MATMUL, nn.Linear(19, 70), f32(25 * 8 + 1, 19))
add(
    "linear/rows_of_another_tensor", MATMUL, Before(lambda x: x[2:5], nn.Linear(3, 5)), f32(6, 4, 3)
)
add("linear/not_a_run_of_rows", MATMUL, Before(lambda x: x[:, 1:], nn.Linear(3, 5)), f32(6, 4, 3))


def with_weight(weight):
    return lambda x: F.linear(x, flow.tensor(np.float32(weight)))


# Weights that fit in fewer bits. The last fits only but for one element.
WIDE = np.random.default_rng(0).standard_normal((70, 1000), np.float32)
NARROW = {
    "int8": np.clip(np.rint(WIDE * 60), -128, 127) + 0,
    "bfloat16": (WIDE.view(np.uint32) & 0xFFFF0000).view(np.float32),
    "float16": WIDE.astype(np.float16),
    "float32": np.where(WIDE[40, 500] == WIDE, 0.1, np.rint(WIDE) + 0),
}
for kind, weight in NARROW.items():
    add(f"linear/{kind}_weight", MATMUL, with_weight(weight), f32(3, 1000))

# Winograd. No size is a multiple of a tile or of a vector.
WINOGRAD = "winograd_conv"
add("winograd/ragged", WINOGRAD, nn.Conv2d(37, 41, 3, padding=(1, 2)), f32(2, 37, 23, 29))
add("winograd/dynamic", WINOGRAD, nn.Conv2d(48, 48, 3), f32("n", 48, 42, 42), sizes=ROWS[:2])
# The weights are transformed in chunks of channels. The last chunk is shorter, and ends in a vector.
add("winograd/few_tiles", WINOGRAD, nn.Conv2d(203, 72, 3, padding=1), f32(1, 203, 7, 8))
add("winograd/some_tiles", WINOGRAD, nn.Conv2d(131, 70, 3, padding=1), f32(1, 131, 14, 19))
add("winograd/blocks_of_tiles", WINOGRAD, nn.Conv2d(67, 50, 3), f32(3, 67, 30, 38))


def outliers(*values):
    x = np.random.default_rng(0).standard_normal((2, 40, 28, 28), np.float32)
    for index, value in enumerate(values):
        x[index % 2, 39 - index, 5 * index + 3, 27 - 6 * index] = value
    return x


def winograd_then(function):
    return Then(nn.Conv2d(40, 40, 3, padding=1), function)


add("winograd/not_finite", WINOGRAD, winograd_then(flow.relu), outliers(INF, NAN, -INF))
# After `tanh`, what an outlier's rounding adds to its neighbours is no longer small beside it.
add("winograd/outliers", WINOGRAD, winograd_then(flow.tanh), outliers(1e30, -3e38, 1e9, 1e6))
# Here an outlier lies in the patches of tiles, none of whose pixels it reaches.
CAUSAL = np.random.default_rng(0).standard_normal((40, 40, 3, 3), np.float32) / 10
CAUSAL[:, :, 1:] = 0
add(
    "winograd/masked_weight",
    WINOGRAD,
    lambda x: F.conv2d(x, flow.tensor(CAUSAL), padding=1).tanh(),
    outliers(1e6, 1e9, 1e6, 1e5),
)
# These reach each column of their tiles, or each line, and spare only the first of the others.
for name, place in {"line": np.s_[:, 0, 6], "column": np.s_[:, 0, :, 6]}.items():
    (STRIPED := outliers())[place] = 1e6
    add(f"winograd/outlying_{name}", WINOGRAD, winograd_then(flow.tanh), STRIPED)
add("winograd/residual", WINOGRAD, winograd_then(flow.add), outliers(), f32(2, 40, 28, 28))


# Windows within a channel.
def depthwise(channels, *window):
    return nn.Conv2d(channels, channels, *window, groups=channels)


def in_channels_last(channels, pool):
    """A pool goes channels-last only after a convolution. This one keeps the channels apart."""
    ones = flow.ones(channels, 1, 1, 1)
    return lambda x: pool(F.conv2d(x, ones, groups=channels))


def add_pool(name, kernel, pool, x, **options):
    add(name, f"{DEPTHWISE} {kernel}", in_channels_last(x.shape[1], pool), x, **options)


add("depthwise/long_lines", DEPTHWISE, depthwise(17, 3, 1, 1), f32(2, 17, 29, 37))
add("depthwise/dilated", DEPTHWISE, depthwise(5, (3, 2), (2, 3), (4, 3), (3, 2)), f32(2, 5, 8, 11))
add("depthwise/wide", DEPTHWISE, depthwise(5, (2, 5), (1, 2), (0, 1)), f32(1, 5, 4, 23))
add("depthwise/window_over_the_image", DEPTHWISE, depthwise(33, 7, 1, 3), f32(1, 33, 2, 3))
add("depthwise/windows_in_the_padding", DEPTHWISE, depthwise(3, 2, 1, 4), f32(2, 3, 3, 1))
add("depthwise/dynamic", DEPTHWISE, depthwise(5, 3, 2, 1), f32("b", 5, "h", 6), sizes=LINES)


def inverted(channels, wide, *window):
    return nn.Sequential(
        nn.Conv2d(channels, wide, 1), nn.SiLU(), depthwise(wide, *window), nn.ReLU6()
    )


INVERTED = "expanding_depthwise_conv"
add("inverted/strips", INVERTED, inverted(5, 32, 3, 1, 1), f32(2, 5, 13, 19))
add("inverted/strided", INVERTED, inverted(7, 288, (5, 3), 2, (2, 1)), f32(1, 7, 9, 10))
add("inverted/lines_between_windows", INVERTED, inverted(3, 16, 2, 3, 3), f32(1, 3, 8, 4))
add("inverted/dynamic", INVERTED, inverted(3, 16, 3), f32("n", 3, 4, 5), sizes=ROWS[:2])

CORNERS = np.ones((4, 1, 3, 3), np.float32)
CORNERS[range(4), 0, [0, 0, 2, 2], [0, 2, 0, 2]] = INF
CORNERS = flow.tensor(CORNERS)
add(
    "depthwise/infinity_meets_the_padding",
    DEPTHWISE,
    lambda x: F.conv2d(x, CORNERS, padding=1, groups=4),
    f32(1, 4, 4, 5, low=1, high=2),
)
TALL = flow.tensor(np.float32([1, 1, INF, 1, 1]).reshape(1, 1, 5, 1).repeat(4, 0))
add(
    "depthwise/infinity_deep_in_the_padding",
    DEPTHWISE,
    lambda x: F.conv2d(x, TALL, padding=(4, 0), groups=4),
    f32(1, 4, 3, 5, low=1, high=2),
)

MAXIMUM, MEAN = "window_maximum", "channel_mean"
NOT_FINITE = np.linspace(-9, -1, 3 * 4 * 6, dtype=np.float32).reshape(1, 3, 4, 6)
NOT_FINITE[0, 0, 0, 0] = NOT_FINITE[0, 1, 3, 3] = NAN
NOT_FINITE[0, 2, :2, :2], NOT_FINITE[0, 2, 2, 5] = -INF, INF

# Negative inputs show a padding of zeros.
add_pool(
    "max_pool/ceil_mode", MAXIMUM, nn.MaxPool2d(3, 2, 1, ceil_mode=True), f32(2, 17, 8, 20, high=-1)
)
add_pool("max_pool/dilated", MAXIMUM, nn.MaxPool2d((3, 2), (1, 3), 1, 2), f32(2, 5, 7, 9, high=-1))
add_pool("max_pool/not_finite", MAXIMUM, nn.MaxPool2d(2), NOT_FINITE)
add_pool("max_pool/dynamic", MAXIMUM, nn.MaxPool2d(3, 2, 1), f32("b", 3, "h", 5), sizes=LINES)
add_pool("average/many_channels", MEAN, nn.AdaptiveAvgPool2d(1), f32(2, 261, 3, 5))
add_pool("average/dynamic", MEAN, nn.AdaptiveAvgPool2d(1), f32("b", 5, "h", 3), sizes=LINES)


# Epilogues.
def add_epilogue(name, function, *others):
    add(
        f"epilogue/{name}",
        MATMUL,
        Then(nn.Linear(3, 5), function),
        f32(3, 3, low=-6, high=6),
        *others,
    )


def quick_gelu(x):
    return x * flow.sigmoid(1.702 * x)


# No activation here is flat where the one before it is not, so each step shows in the result.
add_epilogue("mish_tanh_silu", lambda y: F.silu(F.mish(y).tanh()))
add_epilogue("hardswish_sigmoid", lambda y: F.hardswish(y).sigmoid())
add_epilogue("hardsigmoid", F.hardsigmoid)
add_epilogue("values", lambda y: F.hardtanh(F.leaky_relu(y, 0.3), -0.5, 2.0))
add_epilogue("gelu", F.gelu)
add_epilogue("fast_gelu", lambda y: F.gelu(y, approximate="tanh"))
add_epilogue("quick_gelu", quick_gelu)
add_epilogue("operands", lambda y, a, b, c: (a * y + b) * c, f32(5), f32(3, 5), f32(3, 5))
add_epilogue("product", lambda y, a, b: y + b * a, f32(3, 5), f32(3, 1))
add(
    "epilogue/conv_residual",
    CONV,
    Then(nn.Conv2d(6, 34, 3, 1, 1, groups=2), lambda y, x: (y + x).relu()),
    f32(2, 6, 5, 3),
    f32(2, 34, 5, 3),
)
add(
    "epilogue/depthwise_residual",
    DEPTHWISE,
    Then(depthwise(5, 3, 1, 1), lambda y, x: (x + y).relu()),
    *[f32(2, 5, 3, 11)] * 2,
)
add(
    "epilogue/dynamic_residual",
    MATMUL,
    Then(nn.Linear(3, 5), lambda y, x: y + x),
    f32("b", "s", 3),
    f32("b", "s", 5),
    sizes=TOKENS,
)

EXTREMES = np.float32([0, 1e-30, 1e-3, 0.7, 2.5, 5.6, 5.8, 20, 87, 88.5, 104, 3e38, INF, NAN])
ONE = flow.ones(1, 1)
for name, function in {
    "sigmoid": flow.sigmoid,
    "silu": F.silu,
    "gelu": F.gelu,
    "fast_gelu": lambda y: F.gelu(y, approximate="tanh"),
    "quick_gelu": quick_gelu,
}.items():
    # `tanh` keeps the large results from hiding the errors of the others.
    add(
        f"extremes/{name}",
        MATMUL,
        lambda x, function=function: function(F.linear(x, ONE)).tanh(),
        np.concatenate([EXTREMES, -EXTREMES])[:, None],
    )


# Edges. Some rows get none, and the others many.
def messages(x, sources, targets, weights=None):
    rows = x[sources] if weights is None else x[sources] * weights.unsqueeze(1)
    return flow._C.index_add(x.new_zeros(150, x.shape[1]), 0, targets, rows, 1).relu()


def edges(count):
    return i64(count, low=-9, high=9), i64(count, low=60, high=70)


add("edges/unscaled", "sum_of_rows", messages, f32(9, 19), *edges(101))
add("edges/wide_rows", "scaled_sum_of_rows", messages, f32(9, 300), *edges(3), f32(3))
add("edges/dynamic", "scaled_sum_of_rows", messages, f32(9, 16), *edges("n"), f32("n"), sizes=ROWS)
# Layers share their sorted edges only if their tables have as many rows, since ids count from the end.
add(
    "edges/shared",
    "sum_of_rows " * 3,
    lambda x, y, *ids: (messages(x, *ids), messages(x * 2, *ids), messages(y, *ids)),
    *(f32(9, 19), f32(11, 19), *edges(30)),
)

# Layer norms.
NORM = "row_normalization"
SPECIAL = np.float32([[INF, 1], [NAN, 1], [-INF, INF], [5, 5]])

add("norm/odd_row", NORM, nn.LayerNorm(17), f32(3, 5, 17))
add("norm/many_workgroups", NORM, nn.LayerNorm(192), f32(173, 192, low=1, high=3))
add("norm/special_rows", NORM, nn.LayerNorm(2), SPECIAL)
add("norm/dynamic", NORM, nn.LayerNorm(100), f32("n", 100), sizes=ROWS)


# Attention.
def attention(masked=lambda scores: scores, heads=2):
    def attend(q, k, v, *masks):
        q, k, v = (split(x, heads) for x in (q, k, v))
        return merge(masked(q @ k.transpose(-1, -2) * 0.3, *masks).softmax(-1) @ v)

    return attend


def cross(queries, keys, width, batch=2):
    return f32(batch, queries, width), *[f32(batch, keys, width)] * 2


def hidden(scores, mask):
    return scores.masked_fill(mask, -INF)


# Keys come 48 at a time. Hidden are a whole first or last chunk, all keys but one, and all.
KEYS = np.arange(100)
HIDDEN = np.stack([KEYS < 50, KEYS >= 48, KEYS != 99, KEYS >= 0, KEYS < 0])
BIASES = np.where(HIDDEN, np.finfo(np.float32).min, np.float32(0))[:, None, None]
ATTENTION = "attention"

add("attention/packed", ATTENTION, vit, f32(2, 67, 30))
add("attention/one_query", ATTENTION, attention(), *cross(1, 97, 34))
add("attention/one_key", ATTENTION, attention(heads=3), *cross(5, 1, 9))
add(
    "attention/large_values",
    ATTENTION,
    attention(),
    np.zeros((1, 3, 8), np.float32),
    f32(1, 500, 8),
    np.full((1, 500, 8), 1e36, np.float32),
)
add("attention/wide_heads", ATTENTION, attention(), *cross(65, 49, 258, batch=1))
add("attention/blocks_of_keys", ATTENTION, attention(), *cross(19, 3100, 38, batch=1))
add("attention/hidden_keys", ATTENTION, attention(hidden), *cross(5, 100, 6), HIDDEN)
add("attention/lowest_bias", ATTENTION, attention(flow.add), *cross(3, 100, 6, batch=5), BIASES)
add(
    "attention/two_masks",
    ATTENTION,
    attention(lambda scores, bias, mask: (scores + bias).masked_fill(mask, -1e9)),
    *cross(19, 53, 10),
    f32(1, 2, 19, 53),
    boolean(2, 1, 19, 53),
)
add("attention/scaled_operands", ATTENTION, separate, *cross(7, 53, 6))
add("attention/time_major", ATTENTION, time_major, f32(50, 3, 30), f32(3, 50))
add("attention/heads_in_the_batch", ATTENTION, time_major_interleaved, f32(9, 3, 18))
add(
    "attention/dynamic",
    ATTENTION,
    attention(flow.add),
    *cross("q", "k", 10, batch="b"),
    f32("b", 1, "q", "k"),
    sizes=[{"b": 1, "q": 1, "k": 1}, {"b": 2, "q": 67, "k": 48}, {"b": 3, "q": 5, "k": 97}],
)
