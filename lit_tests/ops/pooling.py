# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f16, f32, f64, i32, i64

IMAGE = f32(2, 3, 9, 8)
WINDOWS = {
    "plain": {"kernel_size": 2},
    "overlapping": {"kernel_size": 3, "stride": 2, "padding": 1},
    "oblong": {"kernel_size": (3, 2), "stride": (1, 3), "padding": (1, 0)},
    "ceil_mode": {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True},
    "ceil_mode_drops_a_window": {"kernel_size": 2, "stride": 2, "padding": 1, "ceil_mode": True},
    "whole_image": {"kernel_size": (9, 8)},
}
for name, window in WINDOWS.items():
    case(f"max_pool/{name}", nn.MaxPool2d(**window), f32(2, 3, 9, 8, high=-1), ops="max_pool_2d")
    case(f"max_pool/{name}/indices", nn.MaxPool2d(**window, return_indices=True), IMAGE)
    case(f"avg_pool/{name}", nn.AvgPool2d(**window), IMAGE, ops="avg_pool_2d")
    case(
        f"avg_pool/{name}/padding_not_counted",
        nn.AvgPool2d(**window, count_include_pad=False),
        IMAGE,
    )

TIES_AND_NANS = np.float32(
    [[[[1, 1, np.nan, 2, -np.inf, -np.inf], [1, 1, 9, np.nan, -np.inf, -np.inf]]]]
)
case("max_pool/dilation", nn.MaxPool2d(3, 1, 1, dilation=2, return_indices=True), IMAGE)
case("max_pool/ties_and_nans", nn.MaxPool2d(2, return_indices=True), TIES_AND_NANS)
case("max_pool/float64", nn.MaxPool2d(2), f64(1, 2, 4, 4))
case("max_pool/1d", nn.MaxPool1d(3, 2, 1, return_indices=True), f32(2, 3, 9), ops="max_pool_1d")
case("max_pool/3d", nn.MaxPool3d(2, return_indices=True), f32(1, 2, 4, 5, 6), ops="max_pool_3d")
case("avg_pool/divisor_override", nn.AvgPool2d(3, 2, 1, divisor_override=5), IMAGE)
case("avg_pool/1d", nn.AvgPool1d(3, 2, 1), f32(2, 3, 9), ops="avg_pool_1d")
case("avg_pool/3d", nn.AvgPool3d(2, 2, 1), f32(1, 2, 4, 5, 6), ops="avg_pool_3d")

case("max_pool/int32", nn.MaxPool2d(3, 2, 1, return_indices=True), i32(2, 3, 9, 8, low=-5, high=0))
case(
    "max_pool/window_of_only_padding",
    nn.MaxPool1d(2, 1, 1, dilation=3, return_indices=True),
    f32(1, 2, 2),
)
case("max_pool/no_channels", nn.MaxPool2d(2), f32(2, 0, 4, 4), slow=True)
case("max_pool/stem", nn.MaxPool2d(3, 2, 1, return_indices=True), f32(1, 16, 56, 56), slow=True)
case("avg_pool/float64", nn.AvgPool2d(3, 2, 1), f64(1, 2, 5, 6), slow=True)
case("avg_pool/nans_and_infinities", nn.AvgPool2d(2), TIES_AND_NANS, slow=True)
case("avg_pool/negative_divisor", nn.AvgPool2d(2, divisor_override=-3), IMAGE, slow=True)

CEIL_MODES = {
    "overhanging": {"kernel_size": 3, "stride": 2, "padding": 1},
    "drops_a_window": {"kernel_size": 2, "stride": 2, "padding": 1},
    "window_larger_than_the_input": {"kernel_size": 7, "stride": 4},
}
for rank, x in {1: f32(2, 3, 6), 2: f32(2, 2, 4, 5), 3: f32(1, 2, 4, 5, 6)}.items():
    max_pool, avg_pool = getattr(nn, f"MaxPool{rank}d"), getattr(nn, f"AvgPool{rank}d")
    for name, window in CEIL_MODES.items():
        pools = {
            "max_pool": max_pool(**window, ceil_mode=True, return_indices=True),
            "avg_pool": avg_pool(**window, ceil_mode=True),
            "avg_pool/padding_not_counted": avg_pool(
                **window, ceil_mode=True, count_include_pad=False
            ),
        }
        for kind, pool in pools.items():
            case(f"{kind}/{rank}d/ceil_mode/{name}", pool, x, slow=True)
    dilated = max_pool(2, 2, 1, dilation=2, ceil_mode=True, return_indices=True)
    case(f"max_pool/{rank}d/ceil_mode/dilation", dilated, x, slow=True)
for rank, shape in {1: (1, 1, 12), 3: (1, 1, 2, 2, 3)}.items():
    pool = getattr(nn, f"MaxPool{rank}d")(2, 1, 1, return_indices=True)
    case(f"max_pool/{rank}d/ties_and_nans", pool, TIES_AND_NANS.reshape(shape), slow=True)


def by_channels_first(pool):
    def expected(x):
        result = pool(flow.tensor(np.ascontiguousarray(np.moveaxis(x, -1, 1))))
        return np.moveaxis(result.numpy(), 1, -1)

    return expected


def channels_last(name, *arguments, **keywords):
    return lambda x: getattr(flow._C, name)(x, *arguments, **keywords, data_format="channels_last")


PIXELS = f32(2, 9, 8, 3)
case("max_pool/channels_last", channels_last("max_pool2d", 3, 2, 1), PIXELS, ops="max_pool_2d")
case("max_pool/channels_last/dilation", channels_last("max_pool2d", 2, 1, 1, 2), PIXELS, slow=True)
# Eager's other kernels read a channels-last tensor as if it were channels-first.
for rank, x in {1: f32(2, 9, 3), 2: PIXELS, 3: f32(1, 4, 5, 6, 2)}.items():
    case(
        f"avg_pool/{rank}d/channels_last",
        channels_last(f"avg_pool{rank}d", 3, 2, 1),
        x,
        expected=by_channels_first(getattr(nn, f"AvgPool{rank}d")(3, 2, 1)),
        slow=True,
    )
    if rank != 2:
        case(
            f"max_pool/{rank}d/channels_last",
            lambda x, rank=rank: channels_last(f"max_pool{rank}d", 3, 2, 1)(x)[0],
            x,
            expected=by_channels_first(getattr(nn, f"MaxPool{rank}d")(3, 2, 1)),
            slow=True,
        )


def tf_max_pool(name, x, *window, ceil_mode=False, slow=True, **checks):
    pool = channels_last("max_pool2d", *window, return_indices=False, ceil_mode=ceil_mode)
    case(f"tf_max_pool/{name}", pool, x, ops="tf_max_pool_2d", slow=slow, **checks)


def tf_avg_pool(name, x, padding, before=(0, 0), after=(0, 0), slow=True, **keywords):
    keywords.setdefault("data_format", "channels_last")
    case(
        f"tf_avg_pool/{name}",
        lambda x: flow._C.avg_pool2d_nhwc(x, (4, 3), (2, 3), padding, before, after, **keywords),
        x,
        ops="tf_avg_pool_2d",
        slow=slow,
    )


tf_max_pool("oblong", f32(2, 9, 8, 3, high=-1), (3, 2), (2, 1), (1, 0), slow=False)
tf_max_pool("ceil_mode", PIXELS, 3, 2, 1, ceil_mode=True)
tf_max_pool("ceil_mode_keeps_an_empty_window", PIXELS, 2, 2, 1, ceil_mode=True)
tf_max_pool("float64", f64(1, 4, 4, 2), 2)
# Eager drops some NaNs.
tf_max_pool(
    "nans_and_infinities",
    TIES_AND_NANS.reshape(1, 2, 6, 1),
    2,
    expected=np.float32([1, np.nan, np.finfo(np.float32).min]).reshape(1, 1, 3, 1),
    slow=False,
)
tf_avg_pool("uneven_padding", PIXELS, "customized", (1, 0), (2, 1), slow=False)
tf_avg_pool("ceil_mode", PIXELS, "customized", (1, 1), (1, 1), ceil_mode=True, slow=False)
tf_avg_pool("empty_window", f32(1, 5, 6, 2), "customized", (0, 0), (0, 3))
tf_avg_pool("valid", PIXELS, "valid", (1, 1), (1, 1), ceil_mode=True, slow=False)
tf_avg_pool("same_upper/wide", f32(1, 9, 7, 2), "same_upper", slow=False)
tf_avg_pool("same_lower/no_padding", f32(1, 9, 9, 2), "same_lower", slow=False)
tf_avg_pool("same_lower/wide", f32(1, 9, 7, 2), "same_lower", slow=False)
tf_avg_pool("same_upper", PIXELS, "same_upper", slow=False)
tf_avg_pool("same_lower", PIXELS, "same_lower", slow=False)
tf_avg_pool("channels_first", f64(2, 3, 9, 8), "same_lower", data_format="channels_first")


def pool_and_unpool(rank, *window, keep_size=False):
    def program(x):
        pooled, indices = getattr(F, f"max_pool{rank}d")(x, *window, return_indices=True)
        size = {"output_size": x.shape} if keep_size else {}
        return getattr(F, f"max_unpool{rank}d")(pooled, indices, *window, **size)

    return program


for rank, sizes in {1: (9,), 2: (9, 7), 3: (3, 5, 7)}.items():
    op, x = f"max_unpool_{rank}d", f32(2, 3, *sizes)
    case(f"{op}/overlapping", pool_and_unpool(rank, 3, 2, 1), x, ops=op)
    case(f"{op}/output_size", pool_and_unpool(rank, 2, keep_size=True), x, slow=rank != 2)
case("max_unpool_2d/oblong", pool_and_unpool(2, (3, 2), (1, 3), (1, 0)), IMAGE, slow=True)
case("max_unpool_2d/decoder", pool_and_unpool(2, 2), f32(1, 32, 64, 64), slow=True)
UNPOOL = nn.MaxUnpool1d(2)
for values in (f16, f64, i32, i64):
    inputs = values(2, 3, 4), i64(2, 3, 4, low=0, high=8)
    case(f"max_unpool_1d/{values.dtype}", UNPOOL, *inputs, slow=True)
case("max_unpool_1d/last_write_wins", UNPOOL, f32(1, 2, 40), i64(1, 2, 40, low=0, high=3))
for name, index in {"too_large": 4, "negative": -1, "huge": 2**40}.items():
    case(
        f"max_unpool_1d/index_{name}",
        UNPOOL,
        f32(1, 1, 2),
        np.int64([[[0, index]]]),
        raises="out of range",
        slow=name != "too_large",
    )
case(
    "max_unpool_1d/output_size_of_other_channels",
    lambda x, indices: F.max_unpool1d(x, indices, 2, output_size=(1, 3, 4)),
    f32(1, 2, 2),
    i64(1, 2, 2, low=0, high=4),
    raises="starts with the batch and channels",
    slow=True,
)
