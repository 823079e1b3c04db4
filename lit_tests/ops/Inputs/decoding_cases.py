"""Programs for the kernels that a decoder needs, each with the text that its tuned IR must have."""

import math

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from kernel_cases import BIASES, HIDDEN, NARROW, attention, cross, hidden
from oneflow import nn

from oneflow_iree.testing import boolean, f32, i64

CASES = {}
RNG = np.random.default_rng(0)


def add(name, text, program, *inputs, **options):
    CASES[name] = (text, program, inputs, options)


class Holds(nn.Module):
    def __init__(self, forward, **buffers):
        super().__init__()
        self.step = forward
        for name, value in buffers.items():
            self.register_buffer(name, flow.tensor(value))

    def forward(self, *inputs):
        return self.step(self, *inputs)


def rms_norm(form, size):
    return Holds(
        lambda m, x: m.gamma * form(x, x.pow(2).mean(-1, keepdim=True) + 1e-3),
        gamma=RNG.standard_normal(size, np.float32),
    )


def times_rsqrt(x, squares):
    return x * flow.rsqrt(squares)


RMS = "row_rms_norm"
SPECIAL = np.float32([[math.inf, 1], [math.nan, 1], [0, 0], [1e30, 1]])
add("rms/odd_row", RMS, rms_norm(times_rsqrt, 17), f32(3, 5, 17))
add("rms/special_rows", RMS, rms_norm(times_rsqrt, 2), SPECIAL)
add("rms/long_row", '"oneflow.reduce"', rms_norm(times_rsqrt, 4100), f32(2, 4100))
add(
    "rms/divided",
    RMS,
    rms_norm(lambda x, squares: x / flow.sqrt(squares), 192),
    f32("n", 192),
    sizes=[{"n": 50}, {"n": 1}],
)


def tied(table):
    def forward(m, ids):
        rows = F.embedding(ids, m.table.float())
        return flow.cat([rows.flatten(), F.linear(rows[-2:], m.table.float()).flatten() / 100])

    return Holds(forward, table=table)


# The last filters are in a vector that overlaps the one before it.
ALL_ROWS = np.arange(70)
add("tied/float32", "panel_rows", tied(NARROW["float32"][:, :9].astype("f4")), ALL_ROWS)
add("tied/int8", 'format = "int8"', tied(NARROW["int8"].astype("i1")), ALL_ROWS)
add("tied/float16", 'format = "float16"', tied(NARROW["float16"]), ALL_ROWS)
add("tied/fits_bfloat16", 'format = "bfloat16"', tied(NARROW["bfloat16"]), ALL_ROWS)
add(
    "tied/out_of_range",
    "panel_rows",
    tied(NARROW["float16"]),
    i64(3, low=70, high=72),
    raises="out of range",
    expected=lambda ids: ids,
)
add(
    "columns_of_a_weight",
    "packed_matmul",
    Holds(
        lambda m, ids: (F.linear(y := flow._C.gather(m.table, ids, axis=1).T, m.table), y),
        table=RNG.standard_normal((24, 24), np.float32),
    ),
    i64(5, low=0, high=24),
)
add(
    "narrow/dynamic_rows",
    'format = "int8"',
    Holds(lambda m, x: x @ m.weight.float(), weight=NARROW["int8"][:, :37].astype("i1")),
    f32("n", 70),
    sizes=[{"n": 50}, {"n": 1}],
)

FEW = 'along = "features"'
add("few/one_query", FEW, attention(), *cross(1, 197, 64))
add("few/one_key", FEW, attention(heads=3), *cross(5, 1, 48))
add("few/wide_heads", FEW, attention(), *cross(4, 65, 320, batch=1))
add("few/hidden_keys", FEW, attention(hidden), *cross(3, 100, 32, batch=5), HIDDEN[:, None, None])
add("few/lowest_bias", FEW, attention(flow.add), *cross(2, 100, 32, batch=5), BIASES)
add(
    "few/small_fill",
    FEW,
    attention(lambda scores, mask: scores.masked_fill(mask, 0.5)),
    *cross(3, 20, 32),
    boolean(20),
)
add("few/mask_by_query", FEW, attention(hidden), *cross(4, 70, 32), boolean(2, 4, 70))
add(
    "few/large_values",
    FEW,
    attention(),
    np.zeros((1, 1, 32), np.float32),
    f32(1, 50_000, 32),
    np.full((1, 50_000, 32), 1e38, np.float32),
)


def cached(m, query, new, sequence):
    total = sequence.shape[0]
    assert 0 < total <= 90
    m.cache[:, total - 1 : total] = new.to(m.cache.dtype)
    packed = m.cache[:, :total].float()
    return attention()(query, packed[:, :, :32], packed[:, :, 32:])


for name, queries in (("few", 1), ("many", 40)):
    add(
        f"{name}/start_of_a_cache",
        'keys = "total"',
        Holds(cached, cache=RNG.standard_normal((2, 90, 64), np.float32)),
        *(f32(2, queries, 32), f32(2, 1, 64), f32("total")),
        sizes=[{"total": n} for n in (5, 6, 1, 90, 65)],
    )
    add(
        f"{name}/start_of_a_float16_cache",
        'keys = "total"' if name == "few" else '"oneflow.attention"',
        Holds(cached, cache=RNG.standard_normal((2, 90, 64)).astype(np.float16)),
        *(f32(2, queries, 32), f32(2, 1, 64), f32("total")),
        sizes=[{"total": n} for n in (5, 6, 1, 90, 65)],
    )
add("few/too_wide_heads", "oneflow.attention", attention(), *cross(2, 9, 576, batch=1))
add(
    "few/integer_keys",
    FEW,
    lambda query, key, value: attention()(query, key.float(), value),
    *(f32(2, 2, 32), i64(2, 70, 32, low=-3, high=4), f32(2, 70, 32)),
)
add(
    "few/first_sequences_of_a_cache",
    FEW,
    lambda query, key, value: attention()(query, key[:2, :5], value[:, :5]),
    *(f32(2, 2, 32), f32(3, 9, 32), f32(2, 9, 32)),
)
add(
    "few/every_other_token",
    FEW,
    lambda query, key, value: attention()(query, key[:, ::2], value[:, 1:6]),
    *(f32(2, 2, 32), f32(2, 9, 32), f32(2, 9, 32)),
)
add(
    "few/float16_keys",
    FEW,
    lambda query, key, value: attention()(query, key.half().float(), value),
    *cross(2, 70, 32),
)
