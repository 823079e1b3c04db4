"""Ops that make tensors."""

import math

from oneflow_iree.ir.types import INT64, DType
from oneflow_iree.lowering.builder import (
    Scalar,
    Size,
    Tensor,
    broadcast_to,
    cast,
    from_indices,
    full,
    reshape,
    size_as,
    static,
    working_dtype,
)
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error


@lowers("constant")
def constant(
    *,
    shape: tuple[Size, ...],
    dtype: DType,
    is_floating_value: bool,
    floating_value: float,
    integer_value: int,
) -> Tensor:
    return full(shape, floating_value if is_floating_value else integer_value, dtype)


@lowers("tensor_constant")
def tensor_constant(value: Tensor, *, shape: tuple[Size, ...], dtype: DType) -> Tensor:
    return broadcast_to(cast(reshape(value, []), dtype), shape)


@lowers("empty")
def empty(*, shape: tuple[Size, ...], dtype: DType) -> Tensor:
    """Zeros, so that no call shows what an earlier one left in memory."""
    return full(shape, 0, dtype)


@lowers("fill_")
def fill(
    x: Tensor, *, is_floating_value: bool, floating_value: float, integral_value: int
) -> Tensor:
    return full(x.shape, floating_value if is_floating_value else integral_value, x.dtype)


@lowers("fill_tensor_")
def fill_tensor(x: Tensor, value: Tensor) -> Tensor:
    return broadcast_to(cast(reshape(value, []), x.dtype), x.shape)


@lowers("eye")
def eye(*, rows: Size, cols: Size, dtype: DType) -> Tensor:
    return from_indices([rows, cols], Scalar.equals, dtype)


@lowers("arange")
def arange(
    *,
    dtype: DType,
    integer_start: Size,
    integer_limit: Size,
    integer_delta: int,
    float_start: float | Scalar,
    float_limit: float | Scalar,
    float_delta: float,
) -> Tensor:
    floats, integers = (
        (float_start, float_limit, float_delta),
        (integer_start, integer_limit, integer_delta),
    )
    start, limit, delta = integers if dtype.kind in "iu" else floats
    if isinstance(start, Scalar) or isinstance(limit, Scalar):
        return _dynamic_range(_whole(start), _whole(limit), _whole(delta), dtype)
    if delta == 0 or not math.isfinite(steps := (limit - start) / delta):
        raise Error(f"cannot count from {start} to {limit} in steps of {delta}")
    return from_indices(
        [math.ceil(steps)], lambda i: i.to(working_dtype(dtype)) * delta + start, dtype
    )


def _dynamic_range(start: Size, limit: Size, delta: Size, dtype: DType) -> Tensor:
    step = static(delta)
    if step == 0:
        raise Error("cannot count in steps of 0")
    span = limit - start if step > 0 else start - limit
    count = (span + abs(step) - 1) // abs(step)
    return from_indices([count], lambda i: i.to(INT64) * step + size_as(start, INT64), dtype)


def _whole(number: float | Scalar) -> Size:
    if isinstance(number, Scalar):
        return number
    if not float(number).is_integer():
        raise Error(f"needs whole numbers beside a dynamic bound, not {number}")
    return int(number)
