# Ops that compile alone, in orders that IREE fuses wrongly unless it is stopped.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F

from oneflow_iree.testing import boolean, case, f32, f64, i8, i64


def logits_and_probabilities(x, weight, bias):
    logits = F.linear(x, weight, bias)
    return logits, logits.softmax(1)


def after_relu(reduction):
    def program(x):
        y = x.relu()
        return y, reduction(y)

    return program


case("shared_input/logits", logits_and_probabilities, f32(3, 16), f32(10, 16), f32(10))
case("shared_input/softmax", after_relu(lambda y: y.softmax(1)), f32(2, 50, 33))
case("shared_input/layer_norm", after_relu(lambda y: F.layer_norm(y, (33,))), f32(2, 50, 33))

case("gather_from_slice/topk", lambda x: x[:, ::2].topk(2, 1)[0], f32(4, 10))
case("gather_from_slice/sort", lambda x: x[::2].sort(0)[0], f32(50))
case("gather_from_slice/one_channel", lambda x: x[:, :, 3].flip(0), f32(40, 50, 4))
case("gather_from_slice/sliced_twice", lambda x: x[:, ::2][1:].flip(0), f32(40, 50))
case("gather_from_slice/transposed", lambda x: x[:, ::2].t()[x[0, :20].argsort()], f32(40, 50))
case("gather_from_slice/columns", lambda x, i: x[:, 1:3][i], f32(5, 4), i64(6, low=0, high=5))
case("gather_from_slice/block", lambda x: x[1:, 2:7, 3:19].flip(1), f32(4, 9, 24))
case("gather_from_slice/scaled", lambda x: (x[:, 3:19] * 2).flip(0), f32(9, 24))
case("gather_from_slice/in_a_loop", lambda x: x[:, 1:9].sort(1)[0], f32(6, 12))

case("unused_input/first", lambda x, y: y + 1, f32(3), f32(3))
case("unused_input/last", lambda x, y: x + 1, f32(3), f32(3))
case("unused_input/simplified", lambda n, x: x + n * 0, i64(3), i64(3))

case("reduce_without_input/topk_of_one", lambda x: x.topk(1, 1)[0], f32(9000, 1))
case("reduce_without_input/index_check", lambda x: x[flow.arange(9000)], f32(9000, 3))
case("reduce_without_input/simplified", lambda x: (x.long() * 0 + 1).sum(), f32(9000))
case("reduce_without_input/floats", lambda x: flow.arange(9000).float().max() + x, f32(3))


def area_under_curve(labels, x):
    return flow._C.roc_auc_score(labels, x.std(1).float().abs())


def search_and_map(x):
    y = x.round()
    return y.exp() > 2, y.exp(), flow.searchsorted(y.sort()[0], 1)


# One dispatch feeds both a loop of launches and what follows that loop.
case("around_loop/auc", area_under_curve, i64(9, low=0, high=2), f64(9, 12))
case("around_loop/search", search_and_map, f32(33))


def padded_pixel(pick):
    return lambda x: F.pad(pick(x).reshape(1, 1), (1, 1, 1, 1)) * 2


# IREE makes a 0-d slice of one element, to which it then gives too many axes.
case("one_element/median", padded_pixel(flow.median), f32(1))
case("one_element/slice", padded_pixel(lambda x: x[2]), f32(5))

case("transposed_indices/argmax", lambda x: x.argmax(2).t() + 1, f32(3, 4, 5))
case(
    "transposed_indices/max",
    lambda x, y: flow.max(x, 0)[1].reshape(1, 2, 2, 1, 2).permute(2, 0, 1, 4, 3) != y,
    f32(3, 8),
    i64(2, 1, 2, 2, 1, low=0, high=3),
)

# IREE adds or multiplies a term that it knows to be constant only once.
case("constant_terms/sum", lambda x: flow.ones_like(x).sum(1), f32(6, 3))
case("constant_terms/prod", lambda x: flow.full_like(x, 2).prod(1), f32(6, 3))
case("constant_terms/simplified", lambda x: (x * 0 + 2).sum(1), i64(6, 3))
case("constant_terms/var", lambda x: flow.logical_or(x, 1).float().var(1), f32(6, 3))
case("constant_terms/pool", lambda x: F.avg_pool2d(flow.ones_like(x), 2), f32(1, 2, 4, 4))
case("constant_terms/matmul", lambda x: flow.ones_like(x) @ flow.ones_like(x), f32(5, 5))
case("constant_terms/filled", lambda x, v: x.clone().fill_(v).sum(1), f32(6, 3), f32())
case("constant_terms/power", lambda x: (x**0).sum(1), f32(6, 3))
case("constant_terms/masked", lambda x: x.masked_fill(flow.ones_like(x) > 0, 2).sum(1), f32(6, 3))
case("constant_terms/expanded", lambda x: x.expand(6, 3).sum(1), f32(6, 1))
case("constant_terms/flipped", lambda x: flow.ones_like(x).flip(1).sum(1), f32(6, 3))
case("constant_terms/gathered", lambda x: x[:, flow.zeros(3, dtype=flow.int64)].sum(1), f32(6, 4))


def regrouped(w):
    return w.permute(0, 2, 1).reshape(2, 3, 36)


case("regrouped/left", lambda w, x: regrouped(w) @ x, f32(6, 2, 18), f32(2, 36, 16))
case(
    "regrouped/right", lambda x, w: x @ regrouped(w).transpose(1, 2), f32(2, 16, 36), f32(6, 2, 18)
)
case("regrouped/conv", lambda x, w: F.conv2d(x, w, groups=2), f32(2, 4, 6, 8), f32(6, 2, 3, 6))

case("stepped/integers", lambda x: x.float()[::2] * 2, i8(4))
case("stepped/floats", lambda x: x.double()[::2] * 2, f32(9))


def distances(x):
    squares = (x * x).sum(1)
    return squares[:, None] + squares - 2 * x @ x.t()


case("crossed/distances", distances, f32(5, 6))
case("crossed/after_a_map", lambda x: (s := x.sum(1))[:, None].exp() + s, f32(5, 6))
case("crossed/outer_product", lambda x: (s := x.amax(0, keepdim=True)).t() @ s, f32(5, 6))
case("crossed/dynamic", lambda x: (s := x.sum(1))[:, None] * s, f32("n", 3), sizes=[{"n": 5}])


def mask_and(copy):
    return lambda x, bound: (mask := x.sum(1) >= bound, copy(mask))


case("equal_results/cast", mask_and(lambda mask: mask.to(flow.int8)), f32(45, 3), f32(1))
case("equal_results/and", mask_and(lambda mask: flow.logical_and(mask, 1)), f32(45, 3), f32(1))
case("equal_results/floats", lambda x: (y := x.sum(1).float(), y * 1), f64(45, 3))


def scores_and_activation(x, a, b):
    scores = (x * a).sum(2)
    return scores, F.leaky_relu(scores + b, 0.2)


case("weighted_sum/two_results", scores_and_activation, f32(7, 2, 2), f32(1, 2, 2), f32(7, 2))
case(
    "weighted_sum/long",
    lambda x, y, w: ((x + y) * w).sum(1),
    f32(2, 3000, 3),
    f32(3000, 3),
    f32(2, 3000, 1),
)


# IREE would return the updated copy of an input or a weight in place of the original.
KEPT = flow.arange(8.0)
UPDATES = {
    "slice": lambda x, y: flow._C.slice_update(x, y, (2,), (4,), (1,), inplace=False),
    "scatter": lambda x, y: flow.scatter(x, 0, flow.arange(2) * 2, y),
}
for kind, update in UPDATES.items():
    for name, program in {
        "input": lambda x, y, update=update: (update(x, y), x),
        "view": lambda x, y, update=update: (update(x, y), x.reshape(2, 4), x[1:5]),
        "product": lambda x, y, update=update: (update(x * 1, y), x * 1),
        "weight": lambda x, y, update=update: (update(KEPT, y), KEPT),
    }.items():
        case(f"updated_and_returned/{kind}/{name}", program, f32(8), f32(2))


def also_read_whole(window):
    return lambda x, *others: (window(y := x * x, *others), x - y)


for name, (window, *inputs) in {
    "conv1d": (lambda y, w: F.conv1d(y, w, stride=3, groups=3), f32(1, 3, 8), f32(3, 1, 1)),
    "conv2d": (lambda y, w: F.conv2d(y, w, stride=2), f32(2, 1, 5, 6), f32(1, 1, 1, 1)),
    "conv3d": (
        lambda y, w: F.conv3d(y, w, stride=(2, 2, 3), groups=3),
        f32(4, 3, 1, 1, 4),
        f32(3, 1, 1, 1, 1),
    ),
    "max_pool": (lambda y: F.max_pool2d(y, 1, 2), f32(2, 3, 5, 6)),
    "average_pool": (lambda y: F.avg_pool1d(y, 1, 3), f32(2, 3, 8)),
}.items():
    case(f"read_with_a_stride/{name}", also_read_whole(window), *inputs)
case(
    "pad_of_pad", lambda x: F.pad(F.pad(x.round(), (3, 2), value=-2), (0, 0, 1, 1)), f32(1, 1, 2, 1)
)
for name, second in {
    "after_a_product": lambda y: F.pad(y * 1, (1, 0, 1, 1), value=3),
    "max_pool": lambda y: F.max_pool2d(y, 3, 1, 1),
    "conv": lambda y: F.conv2d(y, flow.ones(2, 2, 3, 3), padding=1),
}.items():
    case(f"pad_of_pad/{name}", lambda x, f=second: f(F.pad(x, (3, 2), value=-2)), f32(1, 2, 3, 4))

# IREE would keep the first op's whole result on the stack.
case(
    "gather_then_search",
    lambda x, ids: flow.searchsorted(x.gather(0, ids), 4500.5),
    np.arange(9000, dtype=np.float64),
    np.arange(9000, dtype=np.int32),
)
case(
    "masked_fill_then_strided_pointwise_conv",
    lambda x, mask, weight: F.conv2d(
        x.expand(3, 16, 16, 14).masked_fill(mask, -0.64), weight, stride=2
    ),
    f32(1, 16, 16, 14),
    boolean(3, 16, 16, 14),
    f32(3, 16, 1, 1),
)

# The gradient of `(x @ y).mean(1)` has such products.
for name, product in {
    "columns": lambda x, v: x @ (v * 2)[:, None].expand(2, 7),
    "rows": lambda x, v: (v * 2).expand(7, 2) @ x.t(),
    "transposed": lambda x, v: x @ v.expand(7, 2).t(),
    "batches": lambda x, v: x.reshape(3, 4, 2) @ (v * 2).reshape(1, 2, 1).expand(3, 2, 7),
    "repeated": lambda x, v: x @ v.reshape(2, 1).repeat(1, 7),
    "sum_with_zeros": lambda x, v: x @ (v.reshape(2, 1) + flow.zeros(2, 7)),
    "product_with_ones": lambda x, v: x @ (v.reshape(2, 1) * flow.ones(2, 7)),
}.items():
    case(f"broadcast_operand/{name}", product, f32(12, 2), f32(2), slow=name != "columns")
case("broadcast_product", lambda x, w: F.linear(x, w) * x, f32(2, 4), f32(1, 4), slow=True)
case("scaled_windows", lambda x, w: x.unfold(0, 400, 160) * w, f32(4400), f32(400), slow=True)
for name, finish in {
    "mask": lambda y, _: y.tril(),
    "flip": lambda y, x: y + x.flip(0),
    "regrouped_flip": lambda y, x: y.relu() + x.reshape(10, 5, 3).flip(2).reshape(10, 15) * 2,
    "arange": lambda y, _: y * flow.arange(15.0),
}.items():
    case(
        f"packed_position/{name}",
        lambda a, b, x, finish=finish: finish(a @ b, x).t(),
        *(f32(10, 12), f32(12, 15), f32(10, 15)),
        slow=name != "mask",
    )

case(
    "gather_from_a_pool_of_single_pixels",
    lambda x, index: flow.gather(F.max_pool2d(x, 1, (1, 2)), 1, index),
    *(f32(1, 8, 5, 2), i64(1, 13, 5, 1, low=0, high=8)),
)
case(
    "sum_of_a_logsumexp_of_one_term",
    lambda x, w: F.conv_transpose1d(
        flow.logsumexp(x, 0, keepdim=True), w, stride=3, padding=1
    ).sum(),
    *(f32(1, 50, 1), f32(50, 4, 3)),
)
case(
    "broadcast_operand/joined_rows",
    lambda x, y: (x.expand(2, 4, 17) @ y).permute(1, 0, 2),
    *(f32(4, 17), f32(17, 5)),
)
for size in (40000, "n"):
    case(
        f"padded_scatter/{size}",
        lambda x, i, v: F.pad(flow.scatter_add(x + 1, 0, i, v), (3, 0), value=-2),
        *(f32(size), i64(3, low=0, high=3), f32(3)),
        sizes=[{"n": 16} if size == "n" else {}],
        slow=size == "n",
    )
