"""Ops that make tensors."""

import math

from oneflow_iree.errors import Error
from oneflow_iree.lowering.builder import (
    Scalar,
    Tensor,
    broadcast_to,
    cast,
    from_indices,
    full,
    reshape,
    working_dtype,
)
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.tensor_types import DType


@lowers("constant")
def constant(
    *,
    shape: tuple[int, ...],
    dtype: DType,
    is_floating_value: bool,
    floating_value: float,
    integer_value: int,
) -> Tensor:
    return full(shape, floating_value if is_floating_value else integer_value, dtype)


@lowers("tensor_constant")
def tensor_constant(value: Tensor, *, shape: tuple[int, ...], dtype: DType) -> Tensor:
    return broadcast_to(cast(reshape(value, []), dtype), shape)


@lowers("empty")
def empty(*, shape: tuple[int, ...], dtype: DType) -> Tensor:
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
def eye(*, rows: int, cols: int, dtype: DType) -> Tensor:
    return from_indices([rows, cols], Scalar.equals, dtype)


@lowers("arange")
def arange(
    *,
    dtype: DType,
    integer_start: int,
    integer_limit: int,
    integer_delta: int,
    float_start: float,
    float_limit: float,
    float_delta: float,
) -> Tensor:
    floats, integers = (
        (float_start, float_limit, float_delta),
        (integer_start, integer_limit, integer_delta),
    )
    start, limit, delta = integers if dtype.kind in "iu" else floats
    if delta == 0 or not math.isfinite(steps := (limit - start) / delta):
        raise Error(f"cannot count from {start} to {limit} in steps of {delta}")
    return from_indices(
        [math.ceil(steps)], lambda i: i.to(working_dtype(dtype)) * delta + start, dtype
    )
