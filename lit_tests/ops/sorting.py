# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, u8

nan, inf = np.nan, np.inf
OTHER_DTYPES = [f64, i8, u8, i32, i64]
TIES = np.float32(np.random.default_rng(0).integers(-2, 3, (4, 21)))
EXTREMES = np.float32([[-inf, -inf, -inf, -inf], [0.0, -0.0, inf, inf], [-0.0, 0.0, -inf, -3e38]])
# Eager's comparisons give NaNs no order. They count as the largest values, as in PyTorch.
WITH_NANS = np.float32([[1, nan, inf, nan, -2], [nan, 3, 1, 2, 0], [5, 4, 3, 2, 1]])
DESCENDING = np.int64([[1, 3, 2, 0, 4], [0, 1, 3, 2, 4], [0, 1, 2, 3, 4]])
ASCENDING = np.int64([[4, 0, 2, 1, 3], [4, 2, 3, 1, 0], [4, 3, 2, 1, 0]])


def picked(indices):
    return lambda x: (np.take_along_axis(x, indices, 1), indices)


for name in ("argmax", "argmin"):

    def along(*args, name=name, **kwargs):
        return lambda x: getattr(flow, name)(x, *args, **kwargs)

    case(f"{name}/all", along(), f32(3, 4, 5), ops="argmax")
    case(f"{name}/ties", along(1), TIES, ops="argmax")
    case(f"{name}/keepdim", along(0, keepdim=True), f32(9, 4, 5), slow=name == "argmin")
    case(f"{name}/extremes", along(1), EXTREMES, slow=name == "argmin")
    case(f"{name}/nan", along(1), WITH_NANS, expected=lambda x, name=name: getattr(x, name)(1))
    case(f"{name}/lone_element", along(1), f32(3, 1))
    case(f"{name}/logits", along(-1), f32(2, 50_000), slow=True)
    for random in (*OTHER_DTYPES, boolean):
        case(f"{name}/{random.dtype}", along(1), random(5, 40), slow=True)
case("argmax/float16", lambda x: x.argmax(1), f16(5, 40), slow=True)
case("argmax/of_a_product", lambda a, b: (a @ b).argmax(1), f32(5, 16), f32(16, 40), slow=True)


def sort(*args, **kwargs):
    return lambda x: tuple(flow.sort(x, *args, **kwargs))


case("sort", sort(), f32(3, 37), ops="arg_sort")
case("sort/descending_first_axis", sort(0, descending=True), f32(16, 2, 3), ops="arg_sort")
case("sort/ties", sort(), TIES)
case("sort/ties_descending", sort(descending=True), TIES)
case("sort/extremes", sort(), EXTREMES, slow=True)
case("sort/long", sort(), f32(100_000))
case("sort/many_rows", sort(), f32(1000, 5), slow=True)
for length in (1, 2, 3, 64, 65):
    case(f"sort/length_{length}", sort(), f32(2, length), slow=True)
for random in (*OTHER_DTYPES, boolean):
    case(f"argsort/{random.dtype}", flow.argsort, random(3, 30), slow=random is not u8)
case("argsort/nan", flow.argsort, WITH_NANS, expected=np.int32(ASCENDING))
case(
    "argsort/nan_descending",
    lambda x: x.argsort(descending=True),
    WITH_NANS,
    expected=np.int32(DESCENDING),
    slow=True,
)
case("argsort/ranks", lambda x: x.argsort(1).argsort(1), f32(2, 49), slow=True)


def topk(*args, **kwargs):
    return lambda x: tuple(flow.topk(x, *args, **kwargs))


case("topk", topk(5), f32(3, 40), ops="top_k")
case("topk/one", topk(1), TIES, ops="top_k")
case("topk/ties", topk(9), TIES)
case("topk/smallest_first_axis", topk(3, dim=0, largest=False), f32(9, 2, 3), slow=True)
case("topk/all", topk(4), EXTREMES)
case("topk/more_than_there_are", topk(9), f32(2, 4), slow=True)
case("topk/by_sorting", topk(150), i32(2, 300))
case("topk/logits", topk(50), f32(1, 50_000))
case("topk/proposals", topk(1000), f32(50_000), slow=True)
case(
    "topk/twice",
    lambda a, b: (*topk(3)(a), *topk(3)(b), *sort()(a), a),
    f32(2, 9),
    f32(2, 9),
    slow=True,
)
case("topk/vector", topk(2), f32(7), slow=True)
case("topk/nan", topk(3), WITH_NANS, expected=picked(DESCENDING[:, :3]))
case("topk/unsorted", lambda x: x.topk(4, 1, sorted=False)[0].sum(1), f32(3, 20), slow=True)
case("topk/of_softmax", lambda x: tuple(x.softmax(1).topk(5, 1)), f32(2, 1000), slow=True)
for random in OTHER_DTYPES:
    case(f"topk/{random.dtype}", topk(4), random(3, 30), slow=True)


def in_top(k):
    return lambda targets, scores: flow.in_top_k(targets, scores, k)


case("in_top_k", in_top(3), i64(30, low=0, high=6), f32(30, 6), ops="in_top_k")
case("in_top_k/ties", in_top(5), np.int32([0, 3, 7, 20]), TIES, slow=True)
case("in_top_k/not_finite", in_top(5), np.int64([0, 1, 2]), WITH_NANS)
case("in_top_k/past_the_classes", in_top(4), np.int64([4, 3, 2**40]), f32(3, 4), slow=True)
case("in_top_k/negative", in_top(1), np.int64([0, -1]), f32(2, 4), raises="target is negative")


def median(*args, **kwargs):
    return lambda x: tuple(flow.median(x, *args, **kwargs))


case("median/even", flow.median, f32(4, 5), ops="median")
case("median/odd", flow.median, f32(3, 5), slow=True)
case("median/scalar", flow.median, f32(), slow=True)
case("median/nan", flow.median, WITH_NANS, expected=np.float32(nan), slow=True)
case("median/axis", median(0, keepdim=True), f32(8, 3, 2), ops="median_with_indices")
case("median/ties", median(1), TIES, slow=True)
case("median/lone_element", median(1), f32(3, 1), slow=True)
case(
    "median/axis_nan",
    median(1),
    WITH_NANS,
    expected=(np.float32([nan, nan, 3]), np.int64([1, 0, 2])),
)
for random in OTHER_DTYPES:
    case(f"median/{random.dtype}", median(1), random(3, 10), slow=True)


def search(*values, **kwargs):
    return lambda *tensors: flow.searchsorted(*tensors, *values, **kwargs)


STEPS = np.float32([-2, -1, -1, -1, 0, 1, 1, 2])
case("searchsorted", search(), STEPS, TIES, ops="searchsorted")
case("searchsorted/right", search(right=True, out_int32=True), STEPS, TIES)
case("searchsorted/rows", search(), np.sort(TIES), f32(4, 9, low=-3, high=3))
case("searchsorted/batches", search(), np.sort(TIES).reshape(2, 2, -1), f32(2, 2, 9), slow=True)
case("searchsorted/not_finite", search(), STEPS, WITH_NANS, slow=True)
case("searchsorted/unsorted", search(), f32(13), f32(20), slow=True)
case(
    "searchsorted/fused",
    lambda steps, x: search()(steps * 2, x + 1).sum(1),
    STEPS,
    f32(16, 64),
    slow=True,
)
case("searchsorted/one_step", search(), np.float32([0]), f32(9), slow=True)
case("searchsorted/no_steps", lambda x: flow.searchsorted(x[:, :0], x), f32(2, 3))
case("searchsorted/long", search(), np.linspace(-3, 3, 100_000), f64(5000), slow=True)
case("searchsorted/int64", search(right=True), np.int64(STEPS) * 40, i64(30), slow=True)
case("searchsorted/scalar", search(-1), STEPS, ops="searchsorted_scalar")
case("searchsorted/scalar_right", search(-1, right=True, out_int32=True), STEPS, slow=True)
case("searchsorted/scalar_truncated", search(1.5), np.int32(STEPS), slow=True)
case("searchsorted/scalar_float64", search(0.1), np.float64([0, 0.1, 0.2]), slow=True)
