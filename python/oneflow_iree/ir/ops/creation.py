"""Ops that make tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oneflow_iree.ir.attributes import DTYPE, FLOAT_OR_SIZE, SIZE, SIZES
from oneflow_iree.ir.sizes import Extent, SymExpr
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import ceil_div, require, type_rule, unchanged
from oneflow_iree.ir.types import DType, TensorType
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
define("fill_", "in -> out", is_floating_value=False, floating_value=0.0, integral_value=0)
define("fill_tensor_", "in value -> out")
define("eye", "-> out", rows=SIZE, cols=SIZE, dtype=DTYPE)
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


@type_rule("constant tensor_constant empty")
def _filled(*_: TensorType, shape: Sequence[Extent], dtype: DType) -> TensorType:
    for size in shape:
        require(size, ">=", 0)
    return TensorType.sized(shape, dtype)


@type_rule("eye")
def _eye(*, rows: Extent, cols: Extent, dtype: DType) -> TensorType:
    return _filled(shape=(rows, cols), dtype=dtype)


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
        start, limit, delta = _whole(float_start), _whole(float_limit), _whole(float_delta)
    span = limit - start if delta > 0 else start - limit
    require(span, ">=", 0, "the range runs against its step")
    return TensorType.sized([ceil_div(span, abs(delta))], dtype)


def _whole(number: Any) -> Any:
    if isinstance(number, float) and not number.is_integer():
        raise Error(f"needs whole numbers with a dynamic bound, not {number}; scale the range")
    return int(number) if isinstance(number, float) else number


type_rule("fill_ fill_tensor_")(unchanged)
