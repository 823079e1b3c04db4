"""Ops that choose each element by a condition."""

from collections.abc import Callable

from oneflow_iree.ir.ops.masking import given_scalar
from oneflow_iree.lowering.builder import (
    Read,
    Scalar,
    Size,
    Tensor,
    constant,
    elementwise,
    generate,
    loops,
    select,
)
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise
from oneflow_iree.support.errors import Error


@lowers_elementwise("where")
def where(condition: Scalar, x: Scalar, y: Scalar) -> Scalar:
    return select(condition, x, y)


@lowers_elementwise("where_scalar_x")
def where_scalar_x(condition: Scalar, y: Scalar, *, context: Context) -> Scalar:
    return select(condition, _scalar(context), y)


@lowers_elementwise("where_scalar_y")
def where_scalar_y(condition: Scalar, x: Scalar, *, context: Context) -> Scalar:
    return select(condition, x, _scalar(context))


@lowers("where_scalar_xy")
def where_scalar_xy(condition: Tensor, *, context: Context) -> Tensor:
    x, y = _scalar(context, "x_"), _scalar(context, "y_")
    dtype = context.result_types[0].dtype  # for floats, the default dtype at the time of the trace
    return elementwise(lambda holds: select(holds, constant(x, dtype), y), condition, dtype=dtype)


@lowers_elementwise("masked_fill")
def masked_fill(x: Scalar, mask: Scalar, *, context: Context) -> Scalar:
    return select(mask, _scalar(context), x)


def _scalar(context: Context, prefix: str = "") -> float:
    value = given_scalar(context.attributes, prefix)
    if value is None:
        raise Error("needs an int, a float or a bool operand")
    return value


@lowers("tril")
def tril(
    x: Tensor,
    *,
    diagonal: Size,
    is_floating_fill_value: bool,
    floating_fill_value: float,
    integer_fill_value: int,
) -> Tensor:
    fill = floating_fill_value if is_floating_fill_value else integer_fill_value
    return _keep_diagonals(x, lambda offset: offset <= diagonal, fill)


@lowers("triu")
def triu(x: Tensor, *, diagonal: Size) -> Tensor:
    return _keep_diagonals(x, lambda offset: offset >= diagonal, 0)


def _keep_diagonals(x: Tensor, is_kept: Callable[[Scalar], Scalar], fill: float) -> Tensor:
    if x.rank < 2:
        raise Error(f"needs matrices, not {x.type}")
    over = loops(*x.shape)
    row, column = over[-2:]
    return generate(
        over,
        [Read(x, *over)],
        lambda element: select(is_kept(column.value - row.value), element, fill),
    )
