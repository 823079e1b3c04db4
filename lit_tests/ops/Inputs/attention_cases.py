"""Programs that the attention passes fuse, and near misses, each with the ops that it must get.

`ops/attention.py` compares them with eager, and `passes/attention_programs.py` counts the ops.
"""

import math

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import boolean, f32, f64, i64, seeded

CASES = []
PRODUCTS = "attention_scores attention_context"
WHOLE = f"{PRODUCTS} masked_softmax"
INF, NAN = math.inf, math.nan


def add(name, fused, program, *inputs, slow=True, **options):
    CASES.append((name, fused.split(), program, inputs, {"slow": slow, **options}))


def split(x, heads=2):
    return x.reshape(x.shape[0], x.shape[1], heads, -1).transpose(1, 2)


def merge(x):
    return x.transpose(1, 2).reshape(x.shape[0], x.shape[2], -1)


def attend(q, k, v):
    return (q @ k.transpose(-1, -2)).softmax(-1) @ v


class Layers(nn.Module):
    def __init__(self, function, widths=(8, 8, 8), biases=(True, True, True)):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(map(nn.Linear, [8] * len(widths), widths, biases))
        seeded(self)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


# Projections.
def each(*layers_and_x):
    *layers, x = layers_and_x
    return [layer(x) for layer in layers]


def before_and_after_bias(first, second, x):
    product = F.linear(x, first.weight)
    return product, product + first.bias, second(x)


def with_a_bias_of_rows(first, second, x):
    return first(x) + second.bias[:, None], second(x)


add("pack/widths", "", Layers(each, (3, 17, 1), (True, False, True)), f32(5, 8), slow=False)
add("pack/no_biases", "", Layers(each, (4, 4), (False, False)), f32(2, 3, 8))
add("pack/product_is_used", "", Layers(before_and_after_bias, (4, 6)), f32(2, 3, 8))
add("pack/gated", "", Layers(lambda a, b, x: F.silu(a(x)) * b(x), (33, 33)), f32(2, 19, 8))
add("pack/bias_of_rows", "", Layers(with_a_bias_of_rows, (5, 5), (False, True)), f32(5, 8))


# The two products.
def bert(q, k, v, x, mask):
    scores = split(q(x)) @ split(k(x)).transpose(-1, -2) / 2
    return merge((scores + mask[:, None, None, :]).softmax(-1) @ split(v(x)))


def cross(q, k, v, x, memory):
    return merge(attend(split(q(x) * 0.5), split(k(memory)), split(v(memory))))


def vit(x):
    batch, tokens, _ = x.shape
    qkv = x.reshape(batch, tokens, 3, 2, -1).permute(2, 0, 3, 1, 4)
    return merge(attend(qkv[0] * 0.3, qkv[1], qkv[2]))


def unbound(x):
    parts = x.reshape(*x.shape[:2], 3, 2, -1).unbind(2)
    return merge(attend(*(part.transpose(1, 2) for part in parts)))


def interleaved(x):
    return merge(attend(*split(x).chunk(3, -1)))


def time_major(x, padding):
    tokens, batch, _ = x.shape
    q, k, v = (part.reshape(tokens, batch * 2, -1).transpose(0, 1) for part in x.chunk(3, -1))
    scores = flow.bmm(q / 2, k.transpose(1, 2)).reshape(batch, 2, tokens, tokens)
    scores = scores.masked_fill(padding[:, None, None, :] > 1, -INF).reshape(-1, tokens, tokens)
    return flow.bmm(scores.softmax(-1), v).transpose(0, 1).reshape(tokens, batch, -1)


def time_major_interleaved(x):
    tokens, batch, _ = x.shape
    qkv = x.reshape(tokens, batch * 2, 3, -1)
    q, k, v = (qkv[:, :, index].transpose(0, 1) for index in range(3))
    return attend(q, k, v).transpose(0, 1).reshape(tokens, batch, -1)


def by_einsum(q, k, v):
    q, k, v = (x.reshape(*x.shape[:2], 2, -1) for x in (q, k, v))
    weights = flow.einsum("bqhd,bkhd->bhqk", q, k).softmax(-1)
    return flow.einsum("bhqk,bkhd->bqhd", weights, v)


def with_alpha(q, k, bias):
    q, k = (split(x).reshape(4, 5, 4) for x in (q, k))
    return flow.baddbmm(bias, q, k.transpose(1, 2), alpha=0.3).softmax(-1)


def separate(q, k, v):
    return merge(attend(split(q), split(k * 0.7), split(v)))


def with_cache(x):
    q, k, v = map(split, x.chunk(3, -1))
    return merge(attend(q, k, v)), k, v


def with_weights(x):
    q, k, v = map(split, x.chunk(3, -1))
    weights = (q @ k.transpose(-1, -2)).softmax(-1)
    return merge(weights @ v), weights


def with_heads(x):
    heads = attend(*map(split, x.chunk(3, -1)))
    return merge(heads), heads


def heads_last(x):
    parts = (part.reshape(2, 5, 4, 2).permute(0, 3, 1, 2) for part in x.chunk(3, -1))
    return merge(attend(*parts))


def not_transposed(x):
    return attend(*(part.reshape(2, 2, 5, 4) for part in x.chunk(3, -1))).reshape(2, 5, 8)


def merged_wrongly(x):
    return attend(*map(split, x.chunk(3, -1))).reshape(2, 5, 8)


def shared_keys(q, k):
    return split(q) @ split(k).transpose(-1, -2)


def with_operands(change_q=split, change_k=split, change_v=split, product=flow.matmul):
    def program(q, k, v):
        return merge(product(change_q(q) @ change_k(k).transpose(-1, -2), change_v(v)))

    return program


def sliced(*index):
    return lambda x: split(x[index])


def scaled_often(x):
    return split(x * 0.5) * 3


def regrouped(x):
    """An axis of the result ends in the middle of one of the transposed tensor's."""
    return x.reshape(2, 4, 10).transpose(1, 2).reshape(2, 2, 5, 4)


PACKED, PART = f32(2, 5, 24), f32(2, 5, 8)
SIZES = [{"b": 1, "s": 1}, {"b": 2, "s": 37}, {"b": 3, "s": 80}]
NOT_FINITE = np.linspace(-1, 1, 360, dtype=np.float32).reshape(3, 5, 24)
NOT_FINITE[0, 1, 2], NOT_FINITE[1, 2, 13], NOT_FINITE[2, 3, 20] = NAN, INF, -INF

add("bert", WHOLE, Layers(bert), f32("b", "s", 8), f32("b", "s"), sizes=SIZES, slow=False)
add("bert/static", WHOLE, Layers(bert), f32(2, 19, 8), f32(2, 19))
add("bert/one_token", WHOLE, Layers(bert), f32(1, 1, 8), f32(1, 1))
add("bert/float64", WHOLE, Layers(bert).double(), f64(1, 5, 8), f64(1, 5))
add("cross", PRODUCTS, Layers(cross), f32(2, 3, 8), f32(2, 7, 8))
add("cross/one_query", PRODUCTS, Layers(cross), f32(2, 1, 8), f32(2, 7, 8))
add("vit", PRODUCTS, vit, f32(1, 17, 30), slow=False)
add("vit/dynamic", PRODUCTS, vit, f32("b", "s", 24), sizes=SIZES)
add("vit/not_finite", PRODUCTS, vit, NOT_FINITE)
add("unbound", PRODUCTS, unbound, PACKED)
add("interleaved", PRODUCTS, interleaved, PACKED)
add("one_head", PRODUCTS, lambda x: attend(*x.split(8, -1)), PACKED)
add("separate", PRODUCTS, separate, f32(2, 3, 8), f32(2, 5, 8), f32(2, 5, 6))
add("einsum", PRODUCTS, by_einsum, f32(2, 3, 8), f32(2, 5, 8), f32(2, 5, 8))
add("alpha", "attention_scores masked_softmax", with_alpha, *[f32(2, 5, 8)] * 2, f32(4, 5, 5))
add("time_major", WHOLE, time_major, f32(5, 3, 24), f32(3, 5))
add("time_major/dynamic", WHOLE, time_major, f32("s", "b", 24), f32("b", "s"), sizes=SIZES)
add("time_major/interleaved", PRODUCTS, time_major_interleaved, f32(5, 3, 24), slow=False)
add("weights_are_used", PRODUCTS, with_weights, PACKED)
# The scores read the keys before their transpose, which stays for the cache.
add("miss/cache", "attention_scores", with_cache, PACKED)
add("miss/heads_are_used", "attention_scores", with_heads, PACKED)
add("miss/heads_last", "", heads_last, PACKED)
add("miss/not_transposed", "", not_transposed, PACKED)
add("miss/merged_wrongly", "attention_scores", merged_wrongly, PACKED)
add("miss/one_batch_of_keys", "", shared_keys, PART, f32(1, 5, 8))
add(
    "miss/integers",
    "",
    shared_keys,
    *[i64(2, 5, 8, low=-3, high=4)] * 2,
    expected=lambda q, k: np.einsum(
        "bqhd,bkhd->bhqk", q.reshape(2, 5, 2, 4), k.reshape(2, 5, 2, 4)
    ),
)
for name, fused, changes, width in (
    ("from_the_end", PRODUCTS, {"change_k": sliced(..., slice(-9, -1))}, 12),
    ("scaled_twice", PRODUCTS, {"change_k": scaled_often}, 8),
    ("miss/every_other", PRODUCTS, {"change_k": sliced(..., slice(None, None, 2))}, 16),
    ("miss/regrouped", "attention_context", {"change_k": regrouped}, 8),
    ("miss/scaled_values", "attention_scores", {"change_v": lambda x: split(x) * 0.5}, 8),
    ("miss/alpha", "attention_scores", {"product": lambda p, v: flow.matmul(p, v, alpha=0.5)}, 8),
    (
        "miss/transposed_weights",
        "attention_scores",
        {"product": lambda p, v: flow.matmul(p, v, transpose_a=True)},
        8,
    ),
):
    add(f"operands/{name}", fused, with_operands(**changes), PART, f32(2, 5, width), PART)


# Softmax.
def swin(x, bias, mask):
    scores = (x + bias).reshape(-1, 3, 2, 4, 4) + mask[None, :, None]
    return scores.reshape(-1, 2, 4, 4).softmax(-1)


def masked(x, mask, bias):
    return ((x * 0.3).masked_fill(mask, -INF) + bias).softmax(-1)


def by_where(x, kept, dropped, lowest):
    x = flow.where(kept, x, flow.full_like(x, -1e9))
    return (flow.where(dropped, lowest, x / 3) - 2).softmax(-1)


def with_scaled(x, bias):
    scaled = x * 0.3
    return (scaled + bias).softmax(-1), scaled


def with_scores(x, bias):
    scores = x * 0.3 + bias
    return scores.softmax(-1), scores


# Masked in part, in full and over a NaN; with the lowest bias throughout; huge.
ROWS = np.float32([[1, 2, 3], [1, 2, 3], [NAN, 1, 2], [3, 2, 1], [0, 3.3e30, 1.7e30]])
HIDDEN = np.array([[1, 0, 0], [1, 1, 1], [1, 0, 0], [0, 0, 0], [0, 0, 0]], bool)
BIASES = np.float32([0, 0, 0, np.finfo(np.float32).min, 0])[:, None]
SOFTMAX, SCORES = "masked_softmax", f32(2, 3, 5)

add("softmax/special_rows", SOFTMAX, masked, ROWS, HIDDEN, BIASES, slow=False)
add("softmax/swin", SOFTMAX, swin, f32(6, 2, 4, 4), f32(1, 2, 4, 4), f32(3, 4, 4), slow=False)
add("softmax/where", SOFTMAX, by_where, SCORES, boolean(3, 5), boolean(2, 1, 5), f32(1))
add(
    "softmax/where_scalar",
    SOFTMAX,
    lambda x, m: flow.where(m, x, -9.0).softmax(-1),
    f64(3, 5),
    boolean(5),
)
add(
    "softmax/integer_mask",
    SOFTMAX,
    lambda x, m: x.masked_fill(m, -9).softmax(-1),
    SCORES,
    i64(5, low=0, high=2),
)
add(
    "softmax/tensors",
    SOFTMAX,
    lambda x, a, b: ((a * x - b) / a).softmax(-1),
    SCORES,
    f32(3, 1),
    f32(5),
)
add("softmax/scaled_is_used", SOFTMAX, with_scaled, SCORES, f32(5))
add("softmax/miss/scores_are_used", "", with_scores, SCORES, f32(5))
add("softmax/miss/other_axis", "", lambda x, b: (x * 0.3 + b).softmax(1), SCORES, f32(5))
add(
    "softmax/miss/other_rows", "", lambda x, b: (x + b).reshape(2, 5, 3).softmax(-1), SCORES, f32(5)
)
add("softmax/miss/subtracted", "", lambda x, b: (b - x).softmax(-1), SCORES, f32(5))
add(
    "softmax/where_scalar_first",
    SOFTMAX,
    lambda x, m: flow.where(m, -9.0, x).softmax(-1),
    f64(3, 5),
    boolean(5),
)
add(
    "softmax/0-d_operand",
    SOFTMAX,
    lambda x, a, b: ((x + b).reshape(6, 5) * a).softmax(-1),
    SCORES,
    f32(),
    f32(3, 1),
)
add(
    "softmax/rows_regrouped",
    SOFTMAX,
    lambda x, a, b: ((x + b).reshape(3, 2, 5) + a).softmax(-1),
    SCORES,
    f32(2, 1),
    f32(3, 1),
)
add(
    "softmax/row_operand_of_merged_rows",
    SOFTMAX,
    lambda x, a, b: ((x + b).reshape(6, 5) + a).softmax(-1),
    *(SCORES, f32(5), f32(3, 5)),
)
add("softmax/vector", SOFTMAX, lambda x, b: (x + b).softmax(-1), f32(5), f32(5))
add("softmax/miss/expanded", "", lambda x: (x * 0.3).expand(2, 3, 5).softmax(-1), f32(3, 5))


# Layer norm.
def centered(x, axis=-1):
    return x - x.mean(axis, keepdim=True)


def variance(x, axis=-1):
    return centered(x, axis).pow(2).mean(axis, keepdim=True)


def with_sums(x):
    deviations = x - (x.sum(-1) / x.shape[-1]).unsqueeze(-1)
    return deviations * ((deviations * deviations).mean(-1).unsqueeze(-1) + 0.1) ** -0.5


NORM, X, SQUARE = "layer_normalization", f32(2, 3, 7), f32(5, 5)
SPECIAL = np.float32([[INF, 1], [NAN, 1], [-INF, INF], [5, 5], [1e30, 3e30], [-1.5e19, 1.5e19]])

add("norm/special_rows", NORM, nn.LayerNorm(2), SPECIAL)
add("norm/dynamic", NORM, seeded(nn.LayerNorm(33)), f32("b", "s", 33), sizes=SIZES)
add("norm/long_rows", NORM, seeded(nn.LayerNorm((3, 3000))), f32(2, 3, 3000, low=0, high=1))
add(
    "norm/gamma_first",
    NORM,
    lambda x, g, b: g * centered(x) / (variance(x) + 0.1).sqrt() + b,
    X,
    f32(7),
    f32(1, 7),
    slow=False,
)
add("norm/sums", NORM, with_sums, X)
add("norm/reciprocal", NORM, lambda x: centered(x) * (1 / (variance(x) + 0.1).sqrt()), X)
add("norm/row_gamma", NORM, lambda x, g: F.layer_norm(x, (5,)) * g, SQUARE, f32(5, 1))
add("norm/miss/axes_differ", "", lambda x: centered(x) / (variance(x, 0) + 0.1).sqrt(), SQUARE)
add("norm/miss/mean_across", "", lambda x: (x - x.mean(-1)) / (variance(x) + 0.1).sqrt(), SQUARE)
add("norm/miss/unbiased", "", lambda x: centered(x) / (x.var(-1, keepdim=True) + 0.1).sqrt(), X)
add("norm/miss/epsilon_outside", "", lambda x: centered(x) / (variance(x).sqrt() + 0.1), X)
add("norm/miss/other_tensor", "", lambda x, y: centered(x) / (variance(y) + 0.1).sqrt(), X, X)
add("norm/miss/mean_is_used", "", lambda x: (F.layer_norm(x, (7,)), x.mean(2, keepdim=True)), X)


def normalized(deviations=centered, spread=variance, epsilon=0.1):
    return lambda x: deviations(x) / (spread(x) + epsilon).sqrt()


def mean_of(function):
    return lambda x: function(centered(x)).mean(-1, keepdim=True)


def less(statistic):
    return lambda x: x - statistic(x)


add(
    "norm/variance_of_deviations",
    NORM,
    normalized(spread=lambda x: centered(x).var(-1, False, True)),
    X,
)
add("norm/no_epsilon", NORM, lambda x: centered(x) / variance(x).sqrt(), X)
add(
    "norm/two_axes",
    NORM,
    normalized(lambda x: centered(x, (1, 2)), lambda x: variance(x, (1, 2))),
    X,
)
add(
    "norm/miss/gamma_of_rows",
    "",
    lambda x, g: g * centered(x) / (variance(x) + 0.1).sqrt(),
    SQUARE,
    f32(5, 1),
)
for name, parts in {
    "negative_epsilon": {"epsilon": -1e-3},
    "absolute_deviations": {"spread": mean_of(flow.abs)},
    "fourth_powers": {"spread": mean_of(lambda x: x**4)},
    "raw_squares": {"spread": lambda x: (x * x).mean(-1, keepdim=True)},
    "sum_of_squares": {"spread": lambda x: centered(x).square().sum(-1, keepdim=True)},
    "wrong_count": {"spread": lambda x: centered(x).square().sum(-1, keepdim=True) / 6},
    "largest_square": {"spread": lambda x: centered(x).square().amax(-1, keepdim=True) / 7},
    "squares_over_more_axes": {"spread": lambda x: centered(x).square().mean((1, 2), keepdim=True)},
    "variance_over_more_axes": {"spread": lambda x: centered(x).var((1, 2), False, True)},
    "first_element": {"deviations": less(lambda x: x[..., :1] / 7)},
    "mean_of_another": {"deviations": less(lambda x: x.abs().mean(-1, keepdim=True))},
    "middle_axis": {"deviations": lambda x: centered(x, 1), "spread": lambda x: variance(x, 1)},
}.items():
    add(f"norm/miss/{name}", "", normalized(**parts), X)


# GELU.
def by_erf(x, slope=1 / 1.41421):
    return x * 0.5 * (1 + flow.erf(x * slope))


def by_tanh(x):
    return 0.5 * x * (1 + flow.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def by_factored_tanh(x):
    return x * (0.5 * (1 + flow.tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))))


def biased(function):
    return lambda x, bias: function(x + bias)


GELU, BIAS = "bias_gelu", f32(7)

add("gelu", GELU, biased(F.gelu), np.float32([[NAN, INF, -20, 0.5]]), f32(4), slow=False)
add("gelu/linear", GELU, Layers(lambda layer, x: F.gelu(layer(x)), [33]), f32(2, 5, 8))
add("gelu/approximate", GELU, biased(lambda x: F.gelu(x, approximate="tanh")), X, BIAS)
add("gelu/erf", GELU, biased(by_erf), X, BIAS)
add("gelu/tanh", GELU, biased(by_tanh), X, BIAS, slow=False)
add("gelu/factored_tanh", GELU, biased(by_factored_tanh), X, BIAS)
add("gelu/sigmoid", GELU, biased(lambda x: x * flow.sigmoid(1.702 * x)), X, BIAS)
add("gelu/miss/other_slope", "", biased(lambda x: by_erf(x, 0.7)), X, BIAS)
add("gelu/miss/other_axis", "", biased(F.gelu), SQUARE, f32(5, 1))
add("gelu/miss/sum_is_used", "", biased(lambda x: (F.gelu(x), x)), X, BIAS)
add(
    "gelu/squared",
    GELU,
    biased(lambda x: x * 0.5 * (1 + (x * (0.797885 + 0.0356774 * x**2)).tanh())),
    X,
    BIAS,
)
add("gelu/float64", GELU, biased(lambda x: by_erf(x, math.sqrt(0.5))), f64(3, 7), f64(7))
add("gelu/miss/float64_with_six_digits", "", biased(by_erf), f64(3, 7), f64(7))
add("gelu/miss/both_broadcast", "", biased(F.gelu), f32(3, 1), BIAS)
add("gelu/miss/0-d", "", biased(F.gelu), f32(), f32())
for name, formula in {
    "other_factor": lambda x: x * 0.25 * (1 + flow.erf(x / 1.41421)),
    "halved_twice": lambda x: x * 0.5 * ((1 + flow.erf(x / 1.41421)) * 0.5),
    "other_shift": lambda x: x * 0.5 * (2 + flow.erf(x / 1.41421)),
    "no_x": lambda x: 0.5 * (1 + flow.erf(x / 1.41421)),
    "no_cube": lambda x: x * 0.5 * (1 + flow.tanh(x * 0.797885)),
    "extra_square": lambda x: x * flow.sigmoid(1.702 * x + x.square()),
    "infinite_slope": lambda x: x * flow.sigmoid(x * INF),
}.items():
    add(f"gelu/miss/{name}", "", biased(formula), X, BIAS)
