"""The gradients of pools. Each pixel gathers from the windows that cover it."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

from oneflow_iree.autodiff.reverse import vjp
from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, size, zeros_like
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import DATA_FORMAT, POSITIVE_INTS, SIZES, Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import has_sizes, type_rule
from oneflow_iree.ir.types import INT64, TensorType
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.generic import Loop, Read, cast, generate, loops
from oneflow_iree.lowering.builder.indexing import clamped, flat_position
from oneflow_iree.lowering.builder.reductions import SUM, fold
from oneflow_iree.lowering.builder.scalars import Scalar, select, working_dtype
from oneflow_iree.lowering.builder.tensors import Size, Tensor, at_least, full, product, size_as
from oneflow_iree.lowering.builder.windows import (
    Layout,
    Window,
    WindowDim,
    overlap_add,
    taps_within,
)
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.pooling import (
    ADAPTIVE_AVERAGE_POOLS,
    ADAPTIVE_MAX_POOLS,
    AVERAGE_POOL,
    AVERAGE_POOLS,
    MAX_POOLS,
    MAX_UNPOOLS,
    POOL_WINDOW,
    TF_POOL,
    adaptive_pool_type,
    bins_of,
    divisor_of,
    pool_type,
    tf_pool_type,
    tf_window,
)

MAX_POOL_GRADIENTS, AVERAGE_POOL_GRADIENTS, ADAPTIVE_POOL_GRADIENTS = (
    tuple(f"{name}_grad" for name in names)
    for names in (MAX_POOLS, AVERAGE_POOLS, ADAPTIVE_AVERAGE_POOLS)
)

define(
    " ".join(MAX_POOL_GRADIENTS),
    "x indice:int dy -> dx",
    Trait.FLOAT,
    **POOL_WINDOW,
    dilation=POSITIVE_INTS,
    ignored="return_indices",
)
define(" ".join(AVERAGE_POOL_GRADIENTS), "x dy -> dx", Trait.FLOAT, **AVERAGE_POOL)
define(
    " ".join(ADAPTIVE_POOL_GRADIENTS),
    "x dy -> dx",
    Trait.FLOAT,
    output_size=SIZES,
    data_format=DATA_FORMAT,
)
define("tf_avg_pool_2d_grad tf_max_pool_2d_grad", "x y dy -> dx", Trait.FLOAT, **TF_POOL)


def _like_input(x: TensorType, pooled: TensorType, others: Sequence[TensorType]) -> TensorType:
    for other in others:
        has_sizes(other, *pooled.sizes)
    return x


@type_rule(*MAX_POOL_GRADIENTS, *AVERAGE_POOL_GRADIENTS)
def _window_type(
    x: TensorType, *others: TensorType, data_format: str, attributes: Attributes
) -> TensorType:
    return _like_input(x, pool_type(x, data_format=data_format, attributes=attributes)[0], others)


@type_rule(*ADAPTIVE_POOL_GRADIENTS)
def _adaptive_type(
    x: TensorType, dy: TensorType, *, output_size: Sequence[Extent], data_format: str
) -> TensorType:
    pooled, _ = adaptive_pool_type(x, output_size=output_size, data_format=data_format)
    return _like_input(x, pooled, [dy])


@type_rule("tf_avg_pool_2d_grad tf_max_pool_2d_grad")
def _tf_type(
    x: TensorType, *others: TensorType, padding: str, ceil_mode: bool, attributes: Attributes
) -> TensorType:
    pooled = tf_pool_type(x, padding=padding, ceil_mode=ceil_mode, attributes=attributes)
    return _like_input(x, pooled, others)


def _spread(
    x: Tensor,
    dy: Tensor,
    layout: Layout,
    window: Sequence[WindowDim],
    receives: Callable[[list[Scalar], list[Scalar]], Scalar] | None = None,
) -> Tensor:
    """`receives(index in dy, index in x)` tells whether a pixel gets that window's gradient."""
    dy = materialized(dy)

    def element(batch: Scalar, channel: Scalar, taps: list[Scalar], steps: list[Scalar]) -> Scalar:
        at = layout.join([batch], [channel], steps)
        if receives is None:
            return dy.gather(*at)
        pixel = [
            clamped(step * dim.stride + tap * dim.dilation - dim.padding, dim.size)
            for dim, tap, step in zip(window, taps, steps, strict=True)
        ]
        return select(receives(at, layout.join([batch], [channel], pixel)), dy.gather(*at), 0)

    batch_size, channels, _ = layout.split(x.shape)
    return overlap_add(element, batch_size, channels, window, x.dtype, layout)


def _divided(dy: Tensor, layout: Layout, steps: Sequence[Loop], by: Callable[[], Size]) -> Tensor:
    batch, channel = loops(*layout.split(dy.shape)[:2])
    over = layout.join([batch], [channel], steps)
    return generate(over, [Read(dy, *over)], lambda g: g / size_as(by(), g.dtype), dy.dtype)


@lowers(*MAX_POOL_GRADIENTS)
def max_pool_gradient(
    x: Tensor, indices: Tensor, dy: Tensor, *, data_format: str, context: Context
) -> Tensor:
    layout, indices = Layout(data_format), materialized(indices)
    window = Window.of(context.attributes).over(layout.split(x.shape)[2])
    first = 1 if layout.is_channels_last else 2  # There, an index counts the channels too.

    def is_picked(at: list[Scalar], pixel: list[Scalar]) -> Scalar:
        place = flat_position(pixel[first:], x.shape[first:])
        return indices.gather(*at).to(INT64).equals(place.to(INT64))

    return _spread(x, dy, layout, window, is_picked)


@lowers(*AVERAGE_POOL_GRADIENTS)
def average_pool_gradient(x: Tensor, dy: Tensor, *, data_format: str, context: Context) -> Tensor:
    layout = Layout(data_format)
    window = Window.of(context.attributes).over(layout.split(x.shape)[2])
    steps = [dim.step for dim in window]
    shares = _divided(dy, layout, steps, lambda: divisor_of(window, context.attributes))
    return _spread(x, shares, layout, window)


@lowers("tf_avg_pool_2d_grad")
def tf_average_pool_gradient(x: Tensor, _: Tensor, dy: Tensor, *, context: Context) -> Tensor:
    layout, window = tf_window(x, dy.shape, context.attributes)
    steps = [dim.step for dim in window]
    shares = _divided(dy, layout, steps, lambda: product(taps_within(dim, 0) for dim in window))
    return _spread(x, shares, layout, window)


@lowers("tf_max_pool_2d_grad")
def tf_max_pool_gradient(x: Tensor, y: Tensor, dy: Tensor, *, context: Context) -> Tensor:
    """Unlike in the other max pools, each of several equal pixels gets the whole gradient."""
    layout, window = tf_window(x, dy.shape, context.attributes)
    x, y = materialized(x), materialized(y)
    return _spread(x, dy, layout, window, lambda at, pixel: y.gather(*at).equals(x.gather(*pixel)))


@lowers(*ADAPTIVE_POOL_GRADIENTS)
def adaptive_pool_gradient(
    x: Tensor, dy: Tensor, *, output_size: tuple[Size, ...], data_format: str
) -> Tensor:
    if dy.type.is_empty:
        return full(x.shape, 0, x.dtype)
    layout = Layout(data_format)
    _, axes = bins_of(x, layout, output_size)
    steps = [bins.step for bins in axes]
    shares = materialized(_divided(dy, layout, steps, lambda: product(y.length() for y in axes)))
    over = loops(*x.shape)
    batch, channel, pixel = layout.split(over)
    # Rounded bounds may move by a bin to either side.
    slack = [0 if bins.is_exact else 1 for bins in axes]
    counts = (1 if y.is_even else y.count // at_least(y.size, 1) + 2 for y in axes)
    candidates = [Loop(count + 2 * more) for count, more in zip(counts, slack, strict=True)]

    def term() -> Scalar:
        found, conditions = [], []
        for bins, place, candidate, more in zip(axes, pixel, candidates, slack, strict=True):
            step = place.value * bins.count // bins.size + candidate.value - more
            found.append(clamped(step, bins.count))
            with bins.step.standing_at(found[-1]):
                begin, end = bins.bounds()
            conditions += [found[-1].equals(step), begin <= place.value, place.value < end]
        share = shares.gather(*layout.join([batch.value], [channel.value], found))
        return select(functools.reduce(operator.and_, conditions), share, 0)

    return cast(fold(SUM, over, [], term, working_dtype(x.dtype), reducing=candidates), x.dtype)


def _planes(x: Term) -> Term:
    return x.reshape([*x.sizes[:2], math.prod(x.sizes[2:])])


def _picked(image: Term, indices: Term) -> Term:
    return apply("dim_gather", _planes(image), _planes(indices), dim=2).reshape(indices.sizes)


def _by_channels_first(g: Term, x: Term, op: Op) -> tuple[Term | None, ...]:
    """Eager's channels-last kernel for this gradient is wrong, so the localiser cannot use it."""

    def pool(image: Term) -> Term:
        first = image.transpose([0, x.rank - 1, *range(1, x.rank - 1)])
        pooled = apply(op.name, first, **op.attributes | {"data_format": "channels_first"})
        return pooled.transpose([0, *range(2, x.rank), 1])

    return vjp(pool, g, x)


@gradient(" ".join(MAX_POOLS))
def _max_pool(
    g: Term, x: Term, *, results: list[Term], data_format: str, op: Op
) -> tuple[Term | None, ...]:
    if data_format == "channels_last":
        return _by_channels_first(g, x, op)
    return (apply(f"{op.name}_grad", x, results[1], g, **op.attributes),)


@gradient(" ".join(MAX_POOL_GRADIENTS))
def _max_pool_twice(
    g: Term, _x: Term, indices: Term, _dy: Term, *, data_format: str
) -> tuple[Term | None, ...]:
    return (None, None, _picked(g, indices)) if data_format == "channels_first" else (None,)


@gradient(" ".join(ADAPTIVE_MAX_POOLS))
def _adaptive_max_pool(
    g: Term, x: Term, *, results: list[Term], data_format: str, op: Op
) -> tuple[Term | None, ...]:
    if data_format == "channels_last":
        return _by_channels_first(g, x, op)
    operands = map(_planes, (zeros_like(x), results[1], g))
    return (apply("dim_scatter_add", *operands, dim=2).reshape(x.sizes),)


@gradient(" ".join(MAX_UNPOOLS))
def _max_unpool(g: Term, _: Term, indices: Term) -> Term:
    """As in eager, an element that a later one overwrote gets the gradient too."""
    return _picked(g, indices)


@gradient(" ".join((*AVERAGE_POOLS, *ADAPTIVE_AVERAGE_POOLS)))
def _average_pool(g: Term, x: Term, *, data_format: str, op: Op) -> Term:
    if op.name in ADAPTIVE_AVERAGE_POOLS and set(op.attributes["output_size"]) == {1}:
        count = math.prod(Layout(data_format).split(x.sizes)[2])
        return (g / size(count, g.dtype)).expand(x.sizes)
    return apply(f"{op.name}_grad", x, g, **op.attributes)


@gradient("tf_avg_pool_2d tf_max_pool_2d")
def _tf_pool(g: Term, x: Term, *, y: Term, op: Op) -> Term:
    return apply(f"{op.name}_grad", x, y, g, **op.attributes)


@gradient(" ".join((*AVERAGE_POOL_GRADIENTS, *ADAPTIVE_POOL_GRADIENTS, "tf_avg_pool_2d_grad")))
def _average_pool_twice(g: Term, *operands: Term, op: Op) -> tuple[Term | None, ...]:
    pooled = apply(op.name.removesuffix("_grad"), g, **op.attributes)
    return *[None] * (len(operands) - 1), pooled
