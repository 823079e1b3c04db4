"""Branches and loops, and the tensors that outlive a call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from oneflow_iree.ir.attributes import STRING
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    type_rule,
)
from oneflow_iree.ir.types import BOOL, TensorType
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


def _expect(found: Types, wanted: Types, what: str) -> None:
    if list(found) != list(wanted):
        given, needed = (", ".join(map(str, types)) for types in (found, wanted))
        raise Error(f"needs ({needed}) for {what}, not ({given})")
    if not all(each.has_known_sizes for each in found):
        raise Error(f'needs a formula for each dynamic size of {what}, as in tensor<?xf32, ["n"]>')
