"""Ops that reduce axes, and running sums and products."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, where
from oneflow_iree.autodiff.terms import size as size_term
from oneflow_iree.ir import Builder, Op, Value
from oneflow_iree.ir.attributes import INT, INTS, one_of
from oneflow_iree.ir.sizes import equal_products
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import axis_index, require, same_sizes, type_rule
from oneflow_iree.ir.types import BOOL, FLOAT64, INT32, DType, TensorType
from oneflow_iree.lowering.builder.control_flow import scan
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.generic import Read, cast, elementwise, loops
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.reductions import (
    PRODUCT,
    SUM,
    Fold,
    fold,
    fold_axes,
    reduce,
    sum_over,
)
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, at_least, full, product, size_as
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.canonical import canonicalizes, renamed

Axes = Sequence[int]

_KINDS = ("sum", "nansum", "prod", "max", "min", "any", "all")

define("reduce", "in -> out", Trait.OURS, kind=one_of(*_KINDS), axis=INTS, keepdims=False)


@type_rule("reduce")
def _reduce(x: TensorType, *, axis: Axes, keepdims: bool, kind: str = "sum") -> TensorType:
    axes = {axis_index(each, x.rank) for each in axis}
    kept = [(index, size) for index, size in enumerate(x.sizes) if keepdims or index not in axes]
    result = x.with_shape(*(1 if index in axes else size for index, size in kept))
    return result.with_dtype(BOOL) if kind in ("any", "all") else result


@lowers("reduce")
def reduction(x: Tensor, *, kind: str, axis: Axes, keepdims: bool = False) -> Tensor:
    if kind == "nansum":
        x = elementwise(lambda element: select(element.is_nan(), 0, element), x)
    if kind in ("sum", "nansum"):
        return sum_over(x, axis, keepdims)
    if kind in ("any", "all"):
        start, combine = (0, operator.or_) if kind == "any" else (1, operator.and_)
        return reduce(cast(x, BOOL), axis, start, combine, keepdims)
    lowest, highest = _finite_range(x.dtype)
    folds = {"prod": PRODUCT, "max": Fold(lowest, maximum), "min": Fold(highest, minimum)}
    return _fold(x, axis, folds[kind], keepdims)


@gradient("reduce")
def _reduce_gradient(g: Term, x: Term, *, y: Term, kind: str, axis: Axes) -> Term:
    g, y = (_with_kept_axes(each, x, axis) for each in (g, y))
    if kind == "sum":
        return g.expand(x.sizes)
    if kind == "nansum":
        return where(apply("isnan", x), 0, g)
    if kind == "prod":
        # Eager's y / x is NaN at a zero, where the product of the others is right.
        is_zero = x.equals(0)
        nonzero = where(is_zero, 1, x)
        zeros = is_zero.to(x.dtype).sum(axis, keepdims=True)
        others = apply("reduce", nonzero, kind="prod", axis=axis, keepdims=True) / nonzero
        return g * where(zeros > is_zero.to(x.dtype), 0, others)
    is_extreme = x.equals(y).to(x.dtype)  # A tie is shared.
    return g / is_extreme.sum(axis, keepdims=True) * is_extreme


def _with_kept_axes(reduced: Term, x: Term, axes: Axes) -> Term:
    return reduced.reshape(_reduce(x.type, axis=axes, keepdims=True).sizes)


for _kind in _KINDS:
    define(f"reduce_{_kind}", "input_tensor -> output_tensor", axis=INTS, keepdims=False)
    type_rule(f"reduce_{_kind}")(partial(_reduce, kind=_kind))
    canonicalizes(f"reduce_{_kind}")(renamed("reduce", kind=_kind))

define("reduce_sum_like", "x like:any -> y", axis=INTS)


@type_rule("reduce_sum_like")
def _reduce_like(x: TensorType, like: TensorType, *, axis: Sequence[int]) -> TensorType:
    reduced = _reduce(x, axis=axis, keepdims=False)
    require(**vars(equal_products(math.prod(reduced.sizes), like.sizes)))
    return like.with_dtype(x.dtype)


@canonicalizes("reduce_sum_like")
def _sum_like(build: Builder, op: Op) -> Value:
    (x, like), axes = op.operands, op.attributes["axis"]
    total = build.add("reduce", [x], kind="sum", axis=axes) if axes else x
    return build.add("reshape_like", [total, like], op.result.type)


define("reduce_max_device_stage reduce_min_device_stage", "in -> out mask count", axis=INTS)


@type_rule("reduce_max_device_stage reduce_min_device_stage")
def _device_stage(x: TensorType, *, axis: Sequence[int]) -> list[TensorType]:
    reduced = _reduce(x, axis=axis, keepdims=True)
    return [reduced, x.with_dtype(BOOL), reduced.with_dtype(INT32)]


def _extreme(kind: str, x: Tensor, *, axis: Axes) -> list[Tensor]:
    """The largest or smallest elements, where they are, and how often each is there."""
    extreme = reduction(x, kind=kind, axis=axis, keepdims=True)
    mask = elementwise(Scalar.equals, x, extreme)
    return [extreme, mask, sum_over(cast(mask, INT32), axis, keepdims=True)]


@gradient("reduce_max_device_stage reduce_min_device_stage")
def _device_stage_gradient(g: Term, _: Term, *, results: list[Term]) -> Term:
    return g / results[2].to(g.dtype) * results[1].to(g.dtype)


define(
    "reduce_max_global_stage reduce_min_global_stage",
    "in device_count:any -> out mask",
    axis=INTS,
    keepdims=False,
)


@type_rule("reduce_max_global_stage reduce_min_global_stage")
def _global_stage(
    x: TensorType, counts: TensorType, *, axis: Sequence[int], keepdims: bool
) -> list[TensorType]:
    same_sizes(x.sizes, counts.sizes)
    return [_reduce(x, axis=axis, keepdims=keepdims), x.with_dtype(BOOL)]


def _global_extreme(kind: str, x: Tensor, _: Tensor, *, axis: Axes, keepdims: bool) -> list[Tensor]:
    extreme, mask, _ = _extreme(kind, x, axis=axis)
    return [reshape(extreme, _reduced_shape(x, axis, keepdims)), mask]


@gradient("reduce_max_global_stage reduce_min_global_stage")
def _global_stage_gradient(
    g: Term, x: Term, counts: Term, *, results: list[Term], axis: Axes
) -> tuple[Term, None]:
    """A tie is shared by how many elements each device's extreme stands for."""
    shares = counts.to(x.dtype) * results[1].to(x.dtype)
    return _with_kept_axes(g, x, axis) / shares.sum(axis, keepdims=True) * shares, None


for _kind in ("max", "min"):
    lowers(f"reduce_{_kind}_device_stage")(partial(_extreme, _kind))
    lowers(f"reduce_{_kind}_global_stage")(partial(_global_extreme, _kind))

define("sqrt_square_sum", "x -> y", Trait.FLOAT)


@type_rule("sqrt_square_sum")
def _norm(x: TensorType) -> TensorType:
    return x.with_shape()


@lowers("sqrt_square_sum")
def sqrt_square_sum(x: Tensor) -> Tensor:
    squares = elementwise(lambda element: element * element, x)
    return elementwise(sqrt, sum_over(squares, range(x.rank)))


@gradient("sqrt_square_sum")
def _norm_gradient(g: Term, x: Term, *, y: Term) -> Term:
    """With autograd on, eager's `norm` uses other ops, and they give 0 at a 0."""
    return where(x.equals(0), 0, x * (g / y))


define(
    "var",
    "input -> output",
    dim=INTS,
    unbiased=True,
    keepdim=False,
    ignored="dtype",
    implied=lambda _, x: {"dtype": x.dtype},
)


@type_rule("var")
def _variance(x: TensorType, *, dim: Sequence[int], keepdim: bool) -> TensorType:
    return _reduce(x, axis=dim, keepdims=keepdim)


@lowers("var")
def variance(x: Tensor, *, dim: Axes, unbiased: bool, keepdim: bool) -> Tensor:
    """In float64 as in eager, which keeps a small spread around a large mean."""
    axes, shape = _axes_of(x, dim), _reduced_shape(x, dim, keepdim)
    count = _count(x, axes)
    if count == 0:
        return full(shape, np.nan, x.dtype)
    source = loops(*x.shape)
    over = [loop for axis, loop in enumerate(source) if axis not in axes]
    # Float64 leaves a narrower input digits to spare, however long the sum.
    how = replace(SUM, rounds=x.dtype == FLOAT64)
    sums = fold(how, over, [Read(x, *source)], lambda element: element.to(FLOAT64), FLOAT64)
    means = elementwise(lambda total: total / size_as(count, FLOAT64), sums)

    def square(element: Scalar, mean: Scalar) -> Scalar:
        deviation = element.to(FLOAT64) - mean
        return deviation * deviation

    squares = fold(how, over, [Read(x, *source), Read(means, *over)], square, FLOAT64)
    divisor = at_least(count - 1, 0) if unbiased else count
    result = elementwise(lambda total: total / size_as(divisor, FLOAT64), squares, dtype=x.dtype)
    return reshape(result, shape)


@gradient("var")
def _variance_gradient(g: Term, x: Term, *, dim: Axes, unbiased: bool) -> Term:
    axes = {axis_index(axis, x.rank) for axis in dim}
    count = size_term(math.prod(x.sizes[axis] for axis in axes), x.dtype)
    centred = x - x.sum(axes, keepdims=True) / count
    # A large mean is rounded by more than a small spread can bear, so that error is taken off too.
    error = centred.sum(axes, keepdims=True) / count
    centred = centred - where(error * 0 <= 0, error, 0)
    return centred * (_with_kept_axes(g, x, dim) * (2 / (count - int(unbiased))))


def _fold(x: Tensor, axes: Axes, how: Fold, keepdims: bool) -> Tensor:
    """Reduce as eager does: no elements give 0, even for a product, and one element is copied."""
    count = _count(x, axes)
    if count == 1:
        return reshape(x, _reduced_shape(x, axes, keepdims))
    if isinstance(count, int):
        return fold_axes(replace(how, start=0) if count == 0 else how, x, axes, keepdims)
    # A lone infinity must get past the finite start of a maximum or a minimum.
    is_bounded = x.dtype.kind == "f" and not how.rounds
    unbounded = replace(how, start=math.copysign(math.inf, how.start)) if is_bounded else how

    def as_in_eager(total: Scalar) -> Scalar:
        if is_bounded:
            total = select(count > 1, how.combine(total, total.like(how.start)), total)
        return select(count > 0, total, 0)

    return elementwise(as_in_eager, fold_axes(unbounded, x, axes, keepdims))


def _finite_range(dtype: DType) -> tuple[float, float]:
    """Eager starts a maximum or a minimum from these, and not from an infinity."""
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _axes_of(x: Tensor, axes: Axes) -> list[int]:
    return sorted({axis_index(axis, x.rank) for axis in axes})


def _count(x: Tensor, axes: Axes) -> Size:
    return product(x.shape[axis] for axis in _axes_of(x, axes))


def _reduced_shape(x: Tensor, axes: Axes, keepdims: bool) -> list[Size]:
    reduced = _axes_of(x, axes)
    if keepdims:
        return [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
    return [size for axis, size in enumerate(x.shape) if axis not in reduced]


define("cumsum cumprod", "x -> y", dim=INT)


@type_rule("cumsum cumprod")
def _scan(x: TensorType, *, dim: int) -> TensorType:
    if x.rank:
        axis_index(dim, x.rank)
    return x


@lowers("cumsum")
def cumsum(x: Tensor, *, dim: int) -> Tensor:
    """Like `cumprod`, it goes in eager's order, so it rounds and overflows as eager does."""
    return scan(x, axis_index(dim, x.rank), 0, operator.add) if x.rank else x


@gradient("cumsum")
def _cumsum_gradient(g: Term, x: Term, *, dim: int) -> Term:
    return apply("cumsum", g.flip(dim), dim=dim).flip(dim) if x.rank else g


@lowers("cumprod")
def cumprod(x: Tensor, *, dim: int) -> Tensor:
    return scan(x, axis_index(dim, x.rank), 1, operator.mul) if x.rank else x


@gradient("cumprod")
def _cumprod_gradient(g: Term, x: Term, *, y: Term, dim: int) -> Term:
    """Up to the first zero it is a quotient. That zero gets the products without it."""
    if not x.rank:
        return g
    is_zero = x.equals(0)
    zeros = apply("cumsum", is_zero.to(INT32), dim=dim)
    is_first = is_zero & zeros.equals(1)
    without_first = apply("cumprod", where(is_first, 1, x), dim=dim)
    before = _cumsum_gradient(g * y, x, dim=dim) / where(is_zero, 1, x)
    at_first = _cumsum_gradient(g * without_first, x, dim=dim)
    return where(zeros.equals(0), before, where(is_first, at_first, 0))
