# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, u8

OUT = "index is out of range"


def below(size, *shape):
    return i64(*shape, low=0, high=size)


def reducing(reduction):
    return lambda x, dim, index, source: flow.scatter(x, dim, index, source, reduce=reduction)


def add_expanded(x, dim, index, source):
    return flow.scatter_add(x, dim, index.expand(*source.shape), source)


def update_nd(x, indices, updates):
    return flow.tensor_scatter_nd_update(x, indices, updates)


def scatter_nd(indices, updates, shape):
    return flow.scatter_nd(indices, updates, shape)


def scatter_nd_like(like, updates, indices):
    return flow._C.scatterndlike(like, updates, indices)


def segment_sum(x, segments, axis, count):
    return flow._C.unsorted_segment_sum(x, segments, axis, count)


case(
    "scatter",
    flow.scatter,
    f32(3, 5, 4),
    1,
    below(5, 3, 2, 4),
    f32(3, 2, 4),
    ops="dim_scatter_update",
)
case("scatter/last_write_wins", flow.scatter, f32(4), 0, below(3, 300), f32(300))
case("scatter/smaller_index", flow.scatter, f32(4, 5), 0, below(4, 2, 3), f32(3, 4))
case("scatter/last_axis", flow.scatter, f32(8, 40), -1, below(40, 8, 33), f32(8, 33), slow=True)
case("scatter/int32_index", flow.scatter, f32(5), 0, np.int32([4, 1]), f32(2), slow=True)
case("scatter/one_element", flow.scatter, f32(1), 0, np.int64([0]), f32(1), slow=True)
case("scatter/0d", flow.scatter, f32(), 0, np.array(0), f32())
case("scatter/no_index", flow.scatter, f32(2, 3), 1, i64(2, 0), f32(2, 0), slow=True)
case(
    "scatter/keeps_its_input",
    lambda x, i, v: (flow.scatter(x, 0, i, v), x * 2),
    f32(5),
    below(5, 3),
    f32(3),
)
case("scatter/from_itself", lambda x, i: flow.scatter(y := x + 1, 0, i, y), f32(40), below(40, 40))
case("scatter/too_large", flow.scatter, f32(2, 3), 1, np.int64([[3], [0]]), f32(2, 1), raises=OUT)
case("scatter/negative", flow.scatter, f32(2, 3), 1, np.int64([[0], [-1]]), f32(2, 1), raises=OUT)
case("scatter/huge", flow.scatter, f32(3), 0, np.int64([2**62]), f32(1), raises=OUT, slow=True)
case(
    "scatter/number",
    flow.scatter,
    f32(3, 5),
    1,
    below(5, 3, 2),
    1.5,
    ops="dim_scatter_update_scalar",
)
case("scatter/number_into_integers", flow.scatter, i64(3, 5), 0, below(3, 1, 5), -7, slow=True)
case("scatter/number_too_large", flow.scatter, f32(3), 0, np.int64([3]), 1.5, raises=OUT, slow=True)
case(
    "scatter/add_number",
    reducing("add"),
    f32(3, 2),
    1,
    below(2, 3, 2),
    1.5,
    ops="dim_scatter_add_scalar",
)
case("scatter/add_number_to_integers", reducing("add"), i32(4), 0, below(4, 4), 3, slow=True)
case(
    "scatter/multiply",
    reducing("multiply"),
    f32(3, 4),
    0,
    below(3, 3, 4),
    f32(3, 4),
    ops="dim_scatter_mul",
)
# The elements meet one zero, two zeros and none, and the source is longer than the index.
case(
    "scatter/multiply_zeros",
    reducing("multiply"),
    f32(7),
    0,
    np.int64([0, 0, 1, 1, 1, 2, 2]),
    np.float32([0, 3, 0, 0, 5, 2, -4, 9]),
    slow=True,
)
for make in (f64, i32, boolean):
    case(
        f"scatter/multiply_{make.dtype}",
        reducing("multiply"),
        make(9),
        0,
        below(9, 9),
        make(9),
        slow=True,
    )
# Eager adds instead, for int8, uint8 and int64.
case(
    "scatter/multiply_int64",
    reducing("multiply"),
    np.int64([2, 3, 4]),
    0,
    np.int64([0, 0, 2]),
    np.int64([5, -6, 7]),
    expected=np.int64([-60, 3, 28]),
    slow=True,
)

case(
    "scatter_add", flow.scatter_add, f32(4, 6), 0, below(4, 9, 6), f32(9, 6), ops="dim_scatter_add"
)
case("scatter_add/many_repeats", flow.scatter_add, i64(3), 0, below(3, 100_000), i64(100_000))
case(
    "scatter_add/middle_axis",
    flow.scatter_add,
    f32(2, 3, 4),
    1,
    below(3, 2, 5, 3),
    f32(2, 6, 4),
    slow=True,
)
case(
    "scatter_add/nan",
    flow.scatter_add,
    f32(3),
    0,
    np.int64([0, 0, 1]),
    np.float32([np.inf, -np.inf, np.inf]),
    slow=True,
)
case(
    "scatter_add/into_zeros",
    lambda i, v: flow.scatter_add(flow.zeros(50), 0, i, v * 2) + 1,
    below(40, 70),
    f32(70),
)
case(
    "scatter_add/twice_into_one_tensor",
    lambda x, i, v: (flow.scatter_add(x, 0, i, v), flow.scatter_add(x, 0, i, v * v)),
    f32(5),
    below(5, 9),
    f32(9),
    slow=True,
)
case(
    "scatter_add/chained",
    lambda x, i, v: flow.scatter_add(flow.scatter_add(x, 0, i, v) * 2, 0, i, v),
    f32(5),
    below(5, 9),
    f32(9),
    slow=True,
)
case("scatter_add/rows", add_expanded, f32(5, 19), 0, below(5, 12, 1), f32(12, 19))
case("scatter_add/partial_rows", add_expanded, f32(5, 4), 0, below(5, 7, 1), f32(7, 3))
case(
    "scatter_add/batched_rows",
    add_expanded,
    f32(2, 5, 3),
    1,
    below(5, 7, 1),
    f32(2, 7, 3),
    slow=True,
)
case(
    "scatter_add/one_index_for_all", add_expanded, f32(5, 3), 0, np.int64([2]), f32(7, 3), slow=True
)
case(
    "scatter_add/rows_too_large",
    add_expanded,
    f32(2, 3),
    0,
    np.int64([[2]]),
    f32(1, 3),
    raises=OUT,
    slow=True,
)
case(
    "scatter_add/messages",
    lambda x, source, target, weight: add_expanded(
        flow.zeros_like(x), 0, target, x[source] * weight
    ),
    f32(500, 128),
    below(500, 4000),
    below(500, 4000, 1),
    f32(4000, 1),
    slow=True,
)

case("index_add", flow.index_add, f32(5, 33), 0, below(5, 12), f32(12, 33), ops="index_add")
case(
    "index_add/alpha",
    flow.index_add,
    f32(2, 4, 3),
    1,
    below(4, 6),
    f32(2, 6, 3),
    kwargs={"alpha": -0.5},
)
case("index_add/last_axis", flow.index_add, f32(3, 4), 1, np.int32([3, 3, 0]), f32(3, 3), slow=True)
case("index_add/vector", flow.index_add, f32(4), 0, below(4, 50), f32(50), slow=True)
case("index_add/no_index", flow.index_add, f32(4, 2), 0, i64(0), f32(0, 2), slow=True)
case(
    "index_add/wide_rows", flow.index_add, f32(7, 1000), 0, below(7, 300), f32(300, 1000), slow=True
)
case(
    "index_add/between_matmuls",
    lambda x, i, v, w: flow.index_add(x @ w, 0, i, v @ w) @ w,
    f32(600, 64),
    below(600, 900),
    f32(900, 64),
    f32(64, 64),
    slow=True,
)
case(
    "index_add/then_relu",
    lambda x, i, v: flow.index_add(x, 0, i, v).relu(),
    f32(9, 64),
    below(9, 30),
    f32(30, 64),
    slow=True,
)
for make in (f64, i8, i32):
    case(
        f"index_add/{make.dtype}",
        flow.index_add,
        make(3, 2),
        0,
        below(3, 5),
        make(5, 2),
        kwargs={"alpha": 2.5},
        slow=True,
    )
case("index_add/too_large", flow.index_add, f32(3, 2), 0, np.int64([3]), f32(1, 2), raises=OUT)
case(
    "index_add/negative",
    flow.index_add,
    f32(3, 2),
    0,
    np.int64([-1]),
    f32(1, 2),
    raises=OUT,
    slow=True,
)

PAIRS = np.int64([[2, 1], [-3, -1], [0, 3], [-1, -3]])
case("update_nd", update_nd, f32(3, 4, 5), PAIRS, f32(4, 5), ops="tensor_scatter_nd_update")
# OneFlow traces this op only for a tensor that exists before the trace.
STORED_PAIRS = flow.tensor(PAIRS)
case(
    "update_nd/stored_indices",
    lambda x, updates: update_nd(x, STORED_PAIRS, updates),
    f32(3, 4, 5),
    f32(4, 5),
    ops="to_contiguous",
)
case("update_nd/elements", update_nd, f32(4, 4), i32(2, 9, 2, low=-4, high=4), f32(2, 9))
case("update_nd/repeated_rows", update_nd, f32(5, 200), below(4, 90, 1), f32(90, 200), slow=True)
case("update_nd/matrices", update_nd, f32(4, 3, 5), below(4, 2, 1), f32(2, 3, 5), slow=True)
case("update_nd/one_coordinate_list", update_nd, f32(3, 4, 2), np.int64([2, 1]), f32(2), slow=True)
case("update_nd/one_row", update_nd, f32(1, 4), np.int64([[0], [-1]]), f32(2, 4), slow=True)
case("update_nd/too_large", update_nd, f32(3, 2), np.int64([[0, 2]]), f32(1), raises=OUT)
case("update_nd/too_negative", update_nd, f32(3), np.int64([[-4]]), f32(1), raises=OUT, slow=True)
case("scatter_nd", scatter_nd, PAIRS, f32(4, 2), (3, 4, 2), ops="scatter_nd")
case("scatter_nd/vector", scatter_nd, below(6, 20, 1), i32(20), (8,), slow=True)
case("scatter_nd/too_large", scatter_nd, np.int64([[8]]), f32(1), (8,), raises=OUT, slow=True)
case(
    "scatter_nd_like",
    scatter_nd_like,
    f32(3, 4),
    f32(4),
    PAIRS,
    ops="scatter_nd_like",
)

case("segment_sum", segment_sum, f32(2, 7, 3), below(4, 7), 1, 5, ops="unsorted_segment_sum")
case("segment_sum/matrix_of_segments", segment_sum, f32(3, 4, 2), below(5, 3, 4), 0, 5)
case("segment_sum/float64", segment_sum, f64(9), i32(9, low=0, high=3), 0, 3, slow=True)
case("segment_sum/int32", segment_sum, i32(9, 2), below(3, 9), 0, 3, slow=True)
case("segment_sum/too_large", segment_sum, f32(2), np.int64([0, 3]), 0, 3, raises=OUT, slow=True)

for make in (f16, f64, i8, u8, i32, i64, boolean):
    dtype = make.dtype
    case(f"scatter/{dtype}", flow.scatter, make(3, 7), 1, below(7, 3, 4), make(3, 4), slow=True)
    case(
        f"scatter_add/{dtype}",
        flow.scatter_add,
        make(7),
        0,
        below(7, 19),
        make(19),
        slow=dtype != "bool",
    )
    case(f"update_nd/{dtype}", update_nd, make(5, 3), below(5, 4, 1), make(4, 3), slow=True)
