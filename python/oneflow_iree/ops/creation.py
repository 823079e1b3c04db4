"""Ops that make tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import zeros_like
from oneflow_iree.ir.attributes import DTYPE, FLOAT_OR_SIZE, SIZE, SIZES, Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import ceil_div, expect, or_else, require, type_rule
from oneflow_iree.ir.types import FLOAT64, INT64, DType, TensorType
from oneflow_iree.lowering.builder import functions
from oneflow_iree.lowering.builder.generic import broadcast_to, cast, from_indices
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.scalars import Scalar, working_dtype
from oneflow_iree.lowering.builder.tensors import Size, Tensor, full, size_as
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error


def _on_one_device(*_: object) -> Attributes:
    return {"nd_sbp": ()}


define(
    "constant",
    "-> out",
    shape=SIZES,
    dtype=DTYPE,
    implied=_on_one_device,
    is_floating_value=False,
    floating_value=0.0,
    integer_value=0,
)
define("tensor_constant", "in -> out", shape=SIZES, dtype=DTYPE, implied=_on_one_device)
define("empty", "-> out", shape=SIZES, dtype=DTYPE, ignored="device_type device_id")


@type_rule("constant tensor_constant empty")
def _filled(*value: TensorType, shape: Sequence[Extent], dtype: DType) -> TensorType:
    for x in value:
        require(math.prod(x.sizes), "==", 1, "the value is one element")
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
define("fill_tensor_", "in value:any -> out", Trait.IN_PLACE)


@type_rule("fill_ fill_tensor_")
def _fill(x: TensorType, *value: TensorType) -> TensorType:
    return _filled(*value, shape=x.sizes, dtype=x.dtype)


@lowers("fill_")
def fill(
    x: Tensor, *, is_floating_value: bool, floating_value: float, integral_value: int
) -> Tensor:
    return full(x.shape, floating_value if is_floating_value else integral_value, x.dtype)


@lowers("fill_tensor_")
def fill_tensor(x: Tensor, value: Tensor) -> Tensor:
    return broadcast_to(cast(reshape(value, []), x.dtype), x.shape)


gradient("fill_")(lambda g, x: zeros_like(x))
gradient("fill_tensor_")(lambda g, x, value: (zeros_like(x), g.sum_to([]).reshape(value.sizes)))
gradient("tensor_constant")(lambda g, value: g.sum_to([]).reshape(value.sizes))


define("eye", "-> out", rows=SIZE, cols=SIZE, dtype=DTYPE, implied=_on_one_device)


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
    implied=_on_one_device,
    integer_start=SIZE.defaulting_to(0),
    integer_limit=SIZE.defaulting_to(0),
    integer_delta=0,
    float_start=FLOAT_OR_SIZE.defaulting_to(0.0),
    float_limit=FLOAT_OR_SIZE.defaulting_to(0.0),
    float_delta=0.0,
)


@type_rule("arange")
def _arange(*, attributes: Attributes) -> TensorType:
    start, limit, delta = _bounds(attributes)
    dtype = attributes["dtype"]
    problem = f"cannot count from {start} to {limit} in steps of {delta:g}"
    expect(delta != 0, problem)
    if isinstance(start, float) and isinstance(limit, float):
        expect(-1 < (steps := (limit - start) / delta) < math.inf, problem)
        return TensorType((math.ceil(steps),), dtype)
    start, limit, delta = map(_whole, (start, limit, delta))
    span = limit - start if delta > 0 else start - limit
    require(span, ">=", 0, "the range runs against its step")
    return TensorType.sized([ceil_div(span, abs(delta))], dtype)


@lowers("arange")
def arange(*, dtype: DType, context: Context) -> Tensor:
    (start, limit, delta), shape = _bounds(context.attributes), context.result_shape()
    if not isinstance(start, Scalar) and not isinstance(limit, Scalar):
        return from_indices(shape, lambda i: i.to(working_dtype(dtype)) * delta + start, dtype)
    start, step = _whole(start), _whole(delta)
    return from_indices(shape, lambda i: i.to(INT64) * step + size_as(start, INT64), dtype)


def _bounds(attributes: Attributes) -> list[Any]:
    kind = "integer" if attributes["dtype"].kind in "iu" else "float"
    return [attributes[f"{kind}_{name}"] for name in ("start", "limit", "delta")]


def _whole(number: Any) -> Any:
    if isinstance(number, float) and not number.is_integer():
        raise Error(f"needs whole numbers with a dynamic bound, not {number}; scale the range")
    return int(number) if isinstance(number, float) else number


# The 0-d tensor `scale * of ** power`, such as the 1/n of a mean.
define("size", "-> out", Trait.OURS, of=SIZE, scale=1.0, power=1.0, dtype=DTYPE)


@type_rule("size")
def _size(*, of: Extent, power: float, dtype: DType) -> TensorType:
    expect(abs(power) in (0.5, 1), f"needs a power of 1, -1, 0.5 or -0.5, not {power}")
    if power < 0:
        with or_else(f"divides by {of}"):
            require(of, ">", 0, "it divides by that size")
    return TensorType((), dtype)


@lowers("size")
def size(*, of: Size, scale: float, power: float, dtype: DType) -> Tensor:
    def element() -> Scalar:
        if scale == power == 1:
            return size_as(of, INT64)
        base = size_as(of, FLOAT64)
        base = functions.sqrt(base) if abs(power) == 0.5 else base
        return base * scale if power > 0 else scale / base

    return from_indices([], element, dtype)
