"""Ops that choose each element by a condition."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oneflow_iree.autodiff.rules import gradient, piecewise_constant
from oneflow_iree.autodiff.terms import Term, apply
from oneflow_iree.autodiff.terms import where as choose
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import SIZE, Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import broadcast, expect, type_rule
from oneflow_iree.ir.types import BOOL, FLOAT32, INT64, TensorType
from oneflow_iree.lowering.builder.generic import Read, elementwise, generate, loops
from oneflow_iree.lowering.builder.scalars import Scalar, constant, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise
from oneflow_iree.support.errors import Error

_ZERO_OF_KIND = {"int": 0, "float": 0.0, "bool": False}


def _scalar_attributes(prefix: str = "") -> Attributes:
    values = {f"{prefix}{kind}_operand": zero for kind, zero in _ZERO_OF_KIND.items()}
    return values | {f"has_{name}": False for name in values}


def given_scalar(attributes: Attributes, prefix: str = "") -> float | None:
    """The one of an op's int, float and bool operands that is set."""
    names = [f"{prefix}{kind}_operand" for kind in _ZERO_OF_KIND]
    return next((attributes[name] for name in names if attributes[f"has_{name}"]), None)


define("where", "condition:any x y -> out", Trait.ELEMENTWISE)
define("where_scalar_x", "condition:any y -> out", Trait.ELEMENTWISE, **_scalar_attributes())
define("where_scalar_y", "condition:any x -> out", Trait.ELEMENTWISE, **_scalar_attributes())


@type_rule("where where_scalar_x where_scalar_y")
def _where(condition: TensorType, *values: TensorType) -> TensorType:
    return values[0].with_shape(*broadcast(condition.sizes, *(x.sizes for x in values)))


@lowers_elementwise("where")
def where(condition: Scalar, x: Scalar, y: Scalar) -> Scalar:
    return select(condition, x, y)


@lowers_elementwise("where_scalar_x")
def where_scalar_x(condition: Scalar, y: Scalar, *, context: Context) -> Scalar:
    return select(condition, _scalar(context), y)


@lowers_elementwise("where_scalar_y")
def where_scalar_y(condition: Scalar, x: Scalar, *, context: Context) -> Scalar:
    return select(condition, x, _scalar(context))


define(
    "where_scalar_xy",
    "condition:any -> out",
    Trait.ELEMENTWISE,
    **_scalar_attributes("x_"),
    **_scalar_attributes("y_"),
)


@type_rule("where_scalar_xy")
def _where_of_scalars(
    condition: TensorType,
    *,
    has_x_int_operand: bool,
    has_x_bool_operand: bool,
    declared: Sequence[TensorType] = (),
) -> TensorType:
    # Floats have the dtype that was OneFlow's default at the time of the trace.
    default = next((x.dtype for x in declared if x.dtype.kind == "f"), FLOAT32)
    number = INT64 if has_x_int_operand else default
    return condition.with_dtype(BOOL if has_x_bool_operand else number)


@lowers("where_scalar_xy")
def where_scalar_xy(condition: Tensor, *, context: Context) -> Tensor:
    x, y = _scalar(context, "x_"), _scalar(context, "y_")
    dtype = context.result_types[0].dtype
    return elementwise(lambda holds: select(holds, constant(x, dtype), y), condition, dtype=dtype)


define("masked_fill", "x mask:any -> out", Trait.ELEMENTWISE, **_scalar_attributes())


@lowers_elementwise("masked_fill")
def masked_fill(x: Scalar, mask: Scalar, *, context: Context) -> Scalar:
    return select(mask, _scalar(context), x)


gradient("where")(lambda g, holds, x, y: (None, choose(holds, g, 0), choose(holds, 0, g)))
gradient("where_scalar_x")(lambda g, holds, y: (None, choose(holds, 0, g)))
gradient("where_scalar_y")(lambda g, holds, x: (None, choose(holds, g, 0)))
gradient("masked_fill")(lambda g, x, mask: (choose(mask, 0, g), None))
piecewise_constant("where_scalar_xy")


def _scalar(context: Context, prefix: str = "") -> float:
    value = given_scalar(context.attributes, prefix)
    if value is None:
        raise Error("needs an int, a float or a bool operand")
    return value


define(
    "tril",
    "in -> out",
    diagonal=SIZE.defaulting_to(0),
    is_floating_fill_value=False,
    floating_fill_value=0.0,
    integer_fill_value=0,
)


@type_rule("tril triu")
def _triangle(x: TensorType) -> TensorType:
    expect(x.rank >= 2, f"needs matrices, not {x}")
    return x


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


define("triu", "in -> out", diagonal=SIZE.defaulting_to(0))


@lowers("triu")
def triu(x: Tensor, *, diagonal: Size) -> Tensor:
    return _keep_diagonals(x, lambda offset: offset >= diagonal, 0)


@gradient("tril triu")
def _triangle_gradient(g: Term, _: Term, *, diagonal: Extent, op: Op) -> Term:
    return apply(op.name, g, diagonal=diagonal)


def _keep_diagonals(x: Tensor, is_kept: Callable[[Scalar], Scalar], fill: float) -> Tensor:
    over = loops(*x.shape)
    row, column = over[-2:]
    return generate(
        over,
        [Read(x, *over)],
        lambda element: select(is_kept(column.value - row.value), element, fill),
    )
