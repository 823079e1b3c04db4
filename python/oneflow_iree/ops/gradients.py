"""Ops that give their operand, and say where its gradient goes. Differentiation removes them."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.autodiff.reverse import or_zeros
from oneflow_iree.autodiff.rules import gradient, piecewise_constant
from oneflow_iree.autodiff.terms import Term, current_builder
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import INT, STRING
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, same_sizes, type_rule, unchanged
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.control_flow import RegionType, Types
from oneflow_iree.support.errors import Error

# What `detach()` gives, and each op under `no_grad`.
define("stop_gradient", "x -> y", Trait.OURS)
piecewise_constant("stop_gradient")

# The gradient goes to `like`. That is what a write under `no_grad` leaves in a tensor.
define("straight_through", "x like -> y", Trait.OURS)
gradient("straight_through")(lambda g, x, like: (None, g))


@type_rule("straight_through")
def _straight_through(x: TensorType, like: TensorType) -> TensorType:
    same_sizes(x.sizes, like.sizes)
    return x


define("refuse_gradient", "x -> y", Trait.OURS, reason=STRING)
type_rule("stop_gradient refuse_gradient")(unchanged)


@gradient("refuse_gradient")
def _refuse(g: Term, x: Term, *, reason: str, op: Op) -> None:
    raise Error(reason, op.source)


@lowers("stop_gradient", "straight_through", "refuse_gradient")
def first_operand(x: Tensor, *_: Tensor) -> Tensor:
    return x


# A `flow.autograd.Function`. Its operands are `inputs` values, then one for each result, and then
# what else the region uses. The region takes the results' gradients, and those other operands.
define("custom_gradient", "operands* -> results*", Trait.OURS, regions="backward", inputs=INT)


@type_rule("custom_gradient")
def _custom_type(
    operands: Types, *, backward: RegionType, inputs: int, declared: Sequence[TensorType]
) -> Types:
    expect(list(backward[0]) == list(operands[inputs:]), "needs a region that takes its results")
    expect(len(backward[1]) == inputs, "needs a region that gives a gradient for each input")
    return operands[inputs : inputs + len(declared)]


@lowers("custom_gradient")
def custom_gradient(operands: list[Tensor], *, inputs: int, context: Context) -> list[Tensor]:
    return operands[inputs : inputs + len(context.result_types)]


@gradient("custom_gradient")
def _custom_gradient(
    _: Term | None,
    operands: list[Term],
    *,
    inputs: int,
    results: list[Term],
    cotangents: list[Term | None],
    op: Op,
) -> list[Term | None]:
    given = [*or_zeros(cotangents, results), *operands[inputs + len(results) :]]
    found = current_builder().inline(op.regions[0], [x.value for x in given])
    return [*map(Term, found), *[None] * (len(operands) - inputs)]
