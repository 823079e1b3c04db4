# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, seeded, u8

OUT = "index is out of range"


def below(size, *shape):
    return i64(*shape, low=0, high=size)


def take(x, indices, axis):
    return flow._C.gather(x, indices, axis=axis)


def pick(x, *indices):
    return x[indices]


def batch_gather(x, indices):
    return flow.batch_gather(x, indices)


def gather_nd(x, indices):
    return flow.gather_nd(x, indices)


case("index_select", flow.index_select, f32(3, 5, 4), 1, np.int64([4, 0, 4, 2]), ops="gather")
case("index_select/rows", flow.index_select, f32(50, 64), 0, below(50, 37), slow=True)
case("index_select/last_axis", flow.index_select, f32(4, 50), -1, below(50, 64), slow=True)
case("index_select/vector", flow.index_select, f32(50), 0, below(50, 64), slow=True)
case("index_select/one_column", flow.index_select, f32(50, 1), 0, below(50, 32), slow=True)
case("index_select/one_index", flow.index_select, f32(5, 32), 0, np.int64([3]), slow=True)
case("index_select/int32_index", flow.index_select, f32(5, 2), 0, np.int32([3, 1]), slow=True)
case("index_select/no_index", flow.index_select, f32(5, 2), 0, i64(0), slow=True)
case(
    "index_select/between_maps",
    lambda x, i: flow.index_select(x * 2, 0, i + 1) + 1,
    f32(9, 16),
    below(8, 24),
    slow=True,
)
case("index_select/too_large", flow.index_select, f32(3, 2), 0, np.int64([0, 3]), raises=OUT)
case("index_select/negative", flow.index_select, f32(3, 2), 0, np.int64([-1, 0]), raises=OUT)
case("index_select/from_empty", flow.index_select, f32(0, 2), 0, np.int64([0]), raises=OUT)
for name, index in [("huge", 2**62), ("multiple_of_2**32", 2**32), ("lowest", -(2**63))]:
    case(
        f"index_select/{name}",
        flow.index_select,
        f32(3, 2),
        0,
        np.int64([1, index]),
        raises=OUT,
        slow=True,
    )
case(
    "index_select/between_matmuls",
    lambda x, i, w: flow.index_select(x @ w, 0, i) @ w,
    f32(600, 64),
    below(600, 900),
    f32(64, 64),
    slow=True,
)
case("gather/matrix_of_indices", take, f32(2, 5, 3), below(5, 4, 2), 1, ops="gather")
case("gather/0d_index", take, f32(2, 5, 3), np.array(3), 1, slow=True)

case("embedding", seeded(nn.Embedding(11, 16)), below(11, 2, 7), ops="gather")
case(
    "embedding/padding_idx",
    seeded(nn.Embedding(5, 3, padding_idx=1)),
    np.int64([1, 4, 1]),
    ops="embedding",
)
REPEATS = np.int64([[3, 0, 3], [1, 3, 0]])
for name, options in [
    ("scale_grad_by_freq", {"scale_grad_by_freq": True}),
    ("padding_and_frequency", {"padding_idx": 0, "scale_grad_by_freq": True}),
    ("negative_padding_idx", {"padding_idx": -2}),
]:
    case(f"embedding/{name}", F.embedding, REPEATS, f32(5, 3), kwargs=options, slow=True)
# The padding's gradient is infinite until it is masked.
PADDED = seeded(nn.Embedding(5, 3, padding_idx=3))
case("embedding/masked_infinity", lambda i: PADDED(i) / (i != 3)[..., None], REPEATS, slow=True)
case("embedding/int32_index", F.embedding, i32(3, 2, 2, low=0, high=6), f32(6, 5), slow=True)
case("embedding/float64", F.embedding, below(6, 4), f64(6, 5), slow=True)
case("embedding/0d_index", F.embedding, np.array(2), f32(6, 5), slow=True)
case("embedding/large", F.embedding, below(30_000, 2, 128), f32(30_000, 128), slow=True)
case(
    "embedding/then_linear",
    seeded(nn.Sequential(nn.Embedding(20, 32), nn.Linear(32, 24))),
    below(20, 2, 9),
    slow=True,
)
case("embedding/too_large", seeded(nn.Embedding(5, 3, 0)), np.int64([[1, 5]]), raises=OUT)
case("embedding/negative", F.embedding, np.int64([-1]), f32(5, 3), raises=OUT, slow=True)

case("dim_gather", flow.gather, f32(3, 5, 4), 1, below(5, 3, 7, 4), ops="dim_gather")
case("dim_gather/smaller_index", flow.gather, f32(4, 5, 6), -1, below(6, 2, 3, 2), ops="dim_gather")
case("dim_gather/0d", flow.gather, f32(), 0, np.array(0))
case("dim_gather/0d_index", flow.gather, f32(4), 0, np.array(2), slow=True)
case("dim_gather/0d_input", flow.gather, f32(), 0, np.int64([0, 0]), slow=True)
case("dim_gather/first_axis", flow.gather, f32(9, 32), 0, below(9, 16, 32), slow=True)
case("dim_gather/one_row", flow.gather, f32(9, 32), 0, below(9, 1, 32), slow=True)
case("dim_gather/one_per_row", flow.gather, f32(32, 10), 1, below(10, 32, 1), slow=True)
case("dim_gather/int32_index", flow.gather, f32(2, 5), 1, i32(2, 3, low=0, high=5), slow=True)
case("dim_gather/empty", flow.gather, f32(2, 5), 1, i64(2, 0), slow=True)
case(
    "dim_gather/expanded_index",
    lambda x, i: flow.gather(x, 1, i.expand(2, 4, 16)),
    f32(2, 7, 16),
    below(7, 2, 4, 1),
    slow=True,
)
case("dim_gather/too_large", flow.gather, f32(2, 3), 1, np.int64([[0], [3]]), raises=OUT)
case("dim_gather/negative", flow.gather, f32(2, 3), 1, np.int64([[0], [-1]]), raises=OUT, slow=True)

case("batch_gather", batch_gather, f32(2, 5, 3), below(5, 2, 4), ops="batch_gather")
case("batch_gather/two_batch_axes", batch_gather, f32(2, 3, 5), below(5, 2, 3, 4), slow=True)
case("batch_gather/no_batch_axis", batch_gather, f64(5, 3), np.int32([4, 0]), slow=True)
case("batch_gather/too_large", batch_gather, f32(2, 3), np.int64([[0], [3]]), raises=OUT)

case("gather_nd", gather_nd, f32(3, 5, 4), np.int64([[2, 4], [-3, -1], [0, -5]]), ops="gather_nd")
case("gather_nd/elements", gather_nd, f32(4, 4), i32(2, 3, 2, low=-4, high=4), slow=True)
case("gather_nd/one_coordinate_list", gather_nd, f32(3, 4, 2), np.int64([2, 1]), slow=True)
case("gather_nd/too_large", gather_nd, f32(3, 5), np.int64([[3, 0]]), raises=OUT)
case("gather_nd/too_negative", gather_nd, f32(5, 3), np.int64([[0, -4]]), raises=OUT)
case("indexing/rows", pick, f32(6, 16), i64(3, 4, low=-6, high=6), ops="gather_nd")
case("indexing/broadcast_pair", pick, f32(4, 5, 2), below(4, 3, 1), below(5, 6))
case("indexing/after_a_slice", lambda x, i: x[1:, i], f32(4, 5, 2), below(5, 3))
case(
    "indexing/separated",
    lambda x, i, j: x[i, :, j],
    f32(4, 5, 6),
    below(4, 3),
    below(6, 3),
    slow=True,
)
case("indexing/ellipsis", lambda x, i: x[..., i], f32(2, 3, 6), below(6, 2, 2), slow=True)
case("indexing/with_an_integer", lambda x, i: x[1, i], f32(2, 6, 3), below(6, 4), slow=True)
case("indexing/list", lambda x: x[:, [2, 0, -1]], f32(2, 4), slow=True)
case("indexing/two_lists", lambda x: x[[0, 1], [2, 0]], f32(2, 4), slow=True)
case("indexing/arange", lambda x, i: x[flow.arange(4), i], f32(4, 7, 8), below(7, 4), slow=True)
case("indexing/int32_index", pick, f32(6), i32(5, low=-6, high=6), slow=True)
case("indexing/too_large", pick, f32(3), np.int64([1, 3]), raises=OUT, slow=True)

case("one_hot", F.one_hot, below(5, 2, 3), 5, ops="one_hot")
case("one_hot/floats", lambda x: F.one_hot(x, 4, 0.9, -0.1), below(4, 6), ops="one_hot")
case("one_hot/integers", lambda x: F.one_hot(x, 4, 7, -2), i32(6, low=0, high=4))
case("one_hot/0d", F.one_hot, np.array(2), 33, slow=True)
case("one_hot/one_class", F.one_hot, np.int64([0, 0]), 1, slow=True)
case("one_hot/too_large", F.one_hot, np.int64([0, 4]), 4, raises=OUT)
case("one_hot/negative", F.one_hot, np.int64([-1]), 4, raises=OUT, slow=True)

for make in (f16, f64, i8, i32, i64, boolean):
    case(f"index_select/{make.dtype}", flow.index_select, make(5, 9), 0, below(5, 7), slow=True)
for make in (f16, f64, i8, u8, i32, i64, boolean):
    case(f"indexing/{make.dtype}", pick, make(9), i64(17, low=-9, high=9), slow=True)
for make in (f64, i8, u8, i32, i64, boolean):
    case(f"dim_gather/{make.dtype}", flow.gather, make(3, 9), 1, below(9, 3, 17), slow=True)

# On Vulkan, the widened indices would reach their check through a workgroup's memory.
case(
    "gather/widened_indices",
    lambda x, i: flow.gather(x, 0, i.long()),
    f32(7),
    np.int32([6, 0, 3, 3, 1]),
)


case(
    "dynamic",
    lambda x, i: (
        F.embedding(i, x, padding_idx=1, scale_grad_by_freq=True),
        x[i],
        x.roll(1, 0).flip(1),
    ),
    *(f32("n", "m"), below(3, "k")),
    sizes=[{"n": 3, "m": 5, "k": 9}, {"n": 70, "m": 1, "k": 1}],
    slow=True,
)
