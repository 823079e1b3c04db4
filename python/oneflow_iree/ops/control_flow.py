"""Branches, loops, conditions on a call's sizes, and the tensors that outlive a call.

`cond` and `while` become `scf` ops whose regions each call a function of their own. So the
workarounds for IREE see a branch or a loop's body just as they see an entry point.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from iree.compiler import ir

from oneflow_iree.ir import Region
from oneflow_iree.ir.attributes import SIZE, STRING, one_of
from oneflow_iree.ir.sizes import RELATIONS, Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import or_else, require, type_rule
from oneflow_iree.ir.types import BOOL, TensorType
from oneflow_iree.lowering.builder.barriers import force_copy, materialized, sized_like
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.tensors import Size, Tensor, can_hold, empty, mlir_type, size_of
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error

Types: TypeAlias = Sequence[TensorType]
RegionType: TypeAlias = tuple[Types, Types]
"""The types of a region's inputs, and of its outputs."""

_PREDICATE = TensorType((), BOOL)

define(
    "variable parameter state",
    "-> out",
    Trait.VARIABLE | Trait.OURS,
    op_name=STRING,
    ignored="data_type shape trainable model_name",
)

define("update_state", "value ->", Trait.OURS, op_name=STRING)


@type_rule("update_state")
def _update_state(_: TensorType) -> Types:
    return []


# Each branch takes the operands after the predicate.
define("cond", "predicate operands*? -> results*", Trait.OURS, regions="if_true if_false")


@type_rule("cond")
def _cond(
    predicate: TensorType, operands: Types, *, if_true: RegionType, if_false: RegionType
) -> Types:
    _expect([predicate], [_PREDICATE], "its predicate")
    _expect(if_true[0], operands, "the inputs of its first branch")
    _expect(if_false[0], operands, "the inputs of its second branch")
    _expect(if_false[1], if_true[1], "the results of its second branch")
    return if_true[1]


@lowers("cond")
def cond(predicate: Tensor, operands: list[Tensor], *, context: Context) -> list[Tensor]:
    flag, *passed = _passed([predicate, *operands])
    types = [mlir_type(x) for x in context.result_types if not x.is_empty]
    branch = create("scf.if", [flag.gather().mlir], types, regions=2)
    for target, function in zip(branch.regions, context.functions, strict=True):
        with ir.InsertionPoint(target.blocks.append()):
            create("scf.yield", _call(*function, passed))
    return _results(branch, context)


# Both regions take all the operands. The body gives new values for the first of them, which are
# also the results. The others stay the same in each step.
define("while", "operands* -> results*", Trait.OURS, regions="keep_going body")


@type_rule("while")
def _while(operands: Types, *, keep_going: RegionType, body: RegionType) -> Types:
    _expect(keep_going[0], operands, "the inputs of its condition")
    _expect(keep_going[1], [_PREDICATE], "the result of its condition")
    _expect(body[0], operands, "the inputs of its body")
    _expect(body[1], operands[: len(body[1])], "the results of its body")
    return body[1]


@lowers("while")
def while_loop(operands: list[Tensor], *, context: Context) -> list[Tensor]:
    (keep_going, body), count = context.functions, len(context.result_types)
    carried, fixed = _passed(operands[:count]), _passed(operands[count:])
    types = [x.mlir.type for x in carried]
    # The body may update its inputs in place, and the first of them may be weights or arguments.
    loop = create("scf.while", [force_copy(x).mlir for x in carried], types, regions=2)
    before, after = (region.blocks.append(*types) for region in loop.regions)
    with ir.InsertionPoint(before):
        (flag,) = _call(*keep_going, [*map(sized_like, carried, before.arguments), *fixed])
        create("scf.condition", [Tensor(flag, (), BOOL).gather().mlir, *before.arguments])
    with ir.InsertionPoint(after):
        create("scf.yield", _call(*body, [*map(sized_like, carried, after.arguments), *fixed]))
    return _results(loop, context)


def _expect(found: Types, wanted: Types, what: str) -> None:
    if list(found) != list(wanted):
        given, needed = (", ".join(map(str, types)) for types in (found, wanted))
        raise Error(f"needs ({needed}) for {what}, not ({given})")
    if not all(each.has_known_sizes for each in found):
        raise Error(f'needs a formula for each dynamic size of {what}, as in tensor<?xf32, ["n"]>')


def _passed(operands: Sequence[Tensor]) -> list[Tensor]:
    """Nothing from outside may be fused into a region, where the workarounds would not see it."""
    return [materialized(x) for x in operands if not x.type.is_empty]


def _call(function: str, region: Region, operands: Sequence[Tensor]) -> list[ir.Value]:
    types = [mlir_type(x) for x in region.output_types if not x.is_empty]
    callee = ir.FlatSymbolRefAttr.get(function)
    return list(create("func.call", [x.mlir for x in operands], types, callee=callee).results)


def _results(op: ir.Operation, context: Context) -> list[Tensor]:
    """A function neither takes nor returns tensors without elements."""
    values = iter(op.results)

    def result(declared: TensorType) -> Tensor:
        if declared.is_empty:
            return empty([size_of(size) for size in declared.sizes], declared.dtype)
        value = next(values)
        return materialized(sized_like(Tensor.of(value, declared), value))

    return list(map(result, context.result_types))


# It refuses a call whose dynamic sizes the program itself would not take.
define(
    "require_size", "->", Trait.OURS, left=SIZE, relation=one_of(*RELATIONS), right=SIZE, reason=""
)


@type_rule("require_size")
def _require_size(*, left: Extent, relation: str, right: Extent, reason: str) -> list[TensorType]:
    with or_else(f"needs {left} {relation} {right}, which never holds"):
        require(left, relation, right, reason)
    return []


@lowers("require_size")
def require_size(*, left: Size, relation: str, right: Size, reason: str) -> list[Tensor]:
    # Unlike a type rule's condition, it keeps its reason even if it only says a size is positive.
    can_hold(left, relation, right, reason)
    return []
