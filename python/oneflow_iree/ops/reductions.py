"""Ops that reduce axes, and running sums and products."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oneflow_iree.ir.attributes import INT, INTS
from oneflow_iree.ir.sizes import equal_products
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    axis_index,
    require,
    type_rule,
)
from oneflow_iree.ir.types import BOOL, FLOAT64, INT32, DType, TensorType
from oneflow_iree.lowering.builder import (
    SUM,
    Fold,
    Read,
    Scalar,
    Size,
    Tensor,
    cast,
    elementwise,
    fold,
    full,
    loops,
    maximum,
    minimum,
    product,
    reduce,
    reshape,
    select,
    size_as,
    sum_over,
)
from oneflow_iree.lowering.builder.control_flow import scan
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.reductions import PRODUCT, fold_axes
from oneflow_iree.lowering.registry import lowers

Axes = Sequence[int]

define(
    "reduce_sum reduce_nansum reduce_prod reduce_max reduce_min reduce_any reduce_all",
    "input_tensor -> output_tensor",
    axis=INTS,
    keepdims=False,
)


@type_rule("reduce_sum reduce_nansum reduce_prod reduce_max reduce_min")
def _reduce(x: TensorType, *, axis: Sequence[int], keepdims: bool) -> TensorType:
    axes = {axis_index(each, x.rank) for each in axis}
    kept = [(index, size) for index, size in enumerate(x.sizes) if keepdims or index not in axes]
    return x.with_shape(*(1 if index in axes else size for index, size in kept))


@type_rule("reduce_any reduce_all")
def _reduce_truth(x: TensorType, *, axis: Sequence[int], keepdims: bool) -> TensorType:
    return _reduce(x, axis=axis, keepdims=keepdims).with_dtype(BOOL)


@lowers("reduce_sum")
def reduce_sum(x: Tensor, *, axis: Axes, keepdims: bool = False) -> Tensor:
    return sum_over(x, axis, keepdims)


define("reduce_sum_like", "x like:any -> y", axis=INTS)


@type_rule("reduce_sum_like")
def _reduce_like(x: TensorType, like: TensorType, *, axis: Sequence[int]) -> TensorType:
    reduced = _reduce(x, axis=axis, keepdims=False)
    require(**vars(equal_products(math.prod(reduced.sizes), like.sizes)))
    return like.with_dtype(x.dtype)


@lowers("reduce_sum_like")
def reduce_sum_like(x: Tensor, like: Tensor, *, axis: Axes) -> Tensor:
    return reshape(reduce_sum(x, axis=axis), like.shape)


@lowers("reduce_nansum")
def reduce_nansum(x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    numbers = elementwise(lambda element: select(element.is_nan(), 0, element), x)
    return reduce_sum(numbers, axis=axis, keepdims=keepdims)


@lowers("reduce_prod")
def reduce_prod(x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    return _fold(x, axis, PRODUCT, keepdims)


@lowers("reduce_max")
def reduce_max(x: Tensor, *, axis: Axes, keepdims: bool = False) -> Tensor:
    return _fold(x, axis, Fold(_finite_range(x.dtype)[0], maximum), keepdims)


@lowers("reduce_min")
def reduce_min(x: Tensor, *, axis: Axes, keepdims: bool = False) -> Tensor:
    return _fold(x, axis, Fold(_finite_range(x.dtype)[1], minimum), keepdims)


@lowers("reduce_any")
def reduce_any(x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    return reduce(cast(x, BOOL), axis, 0, operator.or_, keepdims)


@lowers("reduce_all")
def reduce_all(x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    return reduce(cast(x, BOOL), axis, 1, operator.and_, keepdims)


define("reduce_max_device_stage reduce_min_device_stage", "in -> out mask count", axis=INTS)


@type_rule("reduce_max_device_stage reduce_min_device_stage")
def _device_stage(x: TensorType, *, axis: Sequence[int]) -> list[TensorType]:
    reduced = _reduce(x, axis=axis, keepdims=True)
    return [reduced, x.with_dtype(BOOL), reduced.with_dtype(INT32)]


@lowers("reduce_max_device_stage")
def reduce_max_device_stage(x: Tensor, *, axis: Axes) -> list[Tensor]:
    return _with_mask_and_count(x, reduce_max(x, axis=axis, keepdims=True), axis)


@lowers("reduce_min_device_stage")
def reduce_min_device_stage(x: Tensor, *, axis: Axes) -> list[Tensor]:
    return _with_mask_and_count(x, reduce_min(x, axis=axis, keepdims=True), axis)


define(
    "reduce_max_global_stage reduce_min_global_stage",
    "in device_count:any -> out mask",
    axis=INTS,
    keepdims=False,
)


@type_rule("reduce_max_global_stage reduce_min_global_stage")
def _global_stage(
    x: TensorType, _: TensorType, *, axis: Sequence[int], keepdims: bool
) -> list[TensorType]:
    return [_reduce(x, axis=axis, keepdims=keepdims), x.with_dtype(BOOL)]


@lowers("reduce_max_global_stage")
def reduce_max_global_stage(x: Tensor, _: Tensor, *, axis: Axes, keepdims: bool) -> list[Tensor]:
    largest, mask, _ = reduce_max_device_stage(x, axis=axis)
    return [reshape(largest, _reduced_shape(x, axis, keepdims)), mask]


@lowers("reduce_min_global_stage")
def reduce_min_global_stage(x: Tensor, _: Tensor, *, axis: Axes, keepdims: bool) -> list[Tensor]:
    smallest, mask, _ = reduce_min_device_stage(x, axis=axis)
    return [reshape(smallest, _reduced_shape(x, axis, keepdims)), mask]


define("sqrt_square_sum", "x -> y", Trait.FLOAT)


@type_rule("sqrt_square_sum")
def _norm(x: TensorType) -> TensorType:
    return x.with_shape()


@lowers("sqrt_square_sum")
def sqrt_square_sum(x: Tensor) -> Tensor:
    squares = elementwise(lambda element: element * element, x)
    return elementwise(sqrt, reduce_sum(squares, axis=range(x.rank)))


define("var", "input -> output", dim=INTS, unbiased=True, keepdim=False, ignored="dtype")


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
    divisor = count - 1 if unbiased else count
    result = elementwise(lambda total: total / size_as(divisor, FLOAT64), squares, dtype=x.dtype)
    return reshape(result, shape)


def _fold(x: Tensor, axes: Axes, how: Fold, keepdims: bool) -> Tensor:
    """Reduce as eager does: no elements give 0, even for a product, and one element is copied."""
    count = _count(x, axes)
    if count == 1:
        return reshape(x, _reduced_shape(x, axes, keepdims))
    return fold_axes(replace(how, start=0) if count == 0 else how, x, axes, keepdims)


def _finite_range(dtype: DType) -> tuple[float, float]:
    """Eager starts a maximum or a minimum from these, and not from an infinity."""
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _with_mask_and_count(x: Tensor, extreme: Tensor, axes: Axes) -> list[Tensor]:
    mask = elementwise(Scalar.equals, x, extreme)
    return [extreme, mask, sum_over(cast(mask, INT32), axes, keepdims=True)]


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


@lowers("cumprod")
def cumprod(x: Tensor, *, dim: int) -> Tensor:
    return scan(x, axis_index(dim, x.rank), 1, operator.mul) if x.rank else x
