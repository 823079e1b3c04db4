"""Ops that make tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oneflow_iree.ir.attributes import DTYPE, FLOAT_OR_SIZE, SIZE, SIZES
from oneflow_iree.ir.sizes import Extent, SymExpr
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import ceil_div, require, type_rule, unchanged
from oneflow_iree.ir.types import INT64, DType, TensorType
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

define(
    "constant",
    "-> out",
    shape=SIZES,
    dtype=DTYPE,
    is_floating_value=False,
    floating_value=0.0,
    integer_value=0,
)
define("tensor_constant", "in -> out", shape=SIZES, dtype=DTYPE)
define("empty", "-> out", shape=SIZES, dtype=DTYPE, ignored="device_type device_id")


@type_rule("constant tensor_constant empty")
def _filled(*_: TensorType, shape: Sequence[Extent], dtype: DType) -> TensorType:
    for size in shape:
        require(size, ">=", 0)
    return TensorType.sized(shape, dtype)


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


define(
    "fill_",
    "in -> out",
    Trait.IN_PLACE,
    is_floating_value=False,
    floating_value=0.0,
    integral_value=0,
)


def _whole_extent(number: Any) -> Any:
    if isinstance(number, float) and not number.is_integer():
        raise Error(f"needs whole numbers with a dynamic bound, not {number}; scale the range")
    return int(number) if isinstance(number, float) else number


type_rule("fill_ fill_tensor_")(unchanged)


@lowers("fill_")
def fill(
    x: Tensor, *, is_floating_value: bool, floating_value: float, integral_value: int
) -> Tensor:
    return full(x.shape, floating_value if is_floating_value else integral_value, x.dtype)


define("fill_tensor_", "in value -> out", Trait.IN_PLACE)


@lowers("fill_tensor_")
def fill_tensor(x: Tensor, value: Tensor) -> Tensor:
    return broadcast_to(cast(reshape(value, []), x.dtype), x.shape)


define("eye", "-> out", rows=SIZE, cols=SIZE, dtype=DTYPE)


@type_rule("eye")
def _eye(*, rows: Extent, cols: Extent, dtype: DType) -> TensorType:
    return _filled(shape=(rows, cols), dtype=dtype)


@lowers("eye")
def eye(*, rows: Size, cols: Size, dtype: DType) -> Tensor:
    return from_indices([rows, cols], Scalar.equals, dtype)


define(
    "arange",
    "-> out",
    dtype=DTYPE,
    integer_start=SIZE.defaulting_to(0),
    integer_limit=SIZE.defaulting_to(0),
    integer_delta=0,
    float_start=FLOAT_OR_SIZE.defaulting_to(0.0),
    float_limit=FLOAT_OR_SIZE.defaulting_to(0.0),
    float_delta=0.0,
)


@type_rule("arange")
def _arange(
    *,
    dtype: DType,
    integer_start: Extent,
    integer_limit: Extent,
    integer_delta: int,
    float_start: float | SymExpr,
    float_limit: float | SymExpr,
    float_delta: float,
) -> TensorType:
    if dtype.kind == "f" and isinstance(float_start, float) and isinstance(float_limit, float):
        return TensorType((math.ceil((float_limit - float_start) / float_delta),), dtype)
    start, limit, delta = integer_start, integer_limit, integer_delta
    if dtype.kind == "f":
        start, limit, delta = (
            _whole_extent(float_start),
            _whole_extent(float_limit),
            _whole_extent(float_delta),
        )
    span = limit - start if delta > 0 else start - limit
    require(span, ">=", 0, "the range runs against its step")
    return TensorType.sized([ceil_div(span, abs(delta))], dtype)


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
