"""Notes that a trace leaves among its ops. None is left when the frontend is done."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.ir.attributes import BOOLEAN, INT, STRING, AttributeKind
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule
from oneflow_iree.ir.types import TensorType

_ANYTHING = AttributeKind("anything", lambda value: value)
_MARKER = Trait.MARKER | Trait.OURS

# Python has branched on this value, and the ops that follow are those of one side.
define("branch_on", "predicate ->", _MARKER, taken=BOOLEAN)
# The program has raised an error, on a side that a call may never take.
define("fail", "->", _MARKER, reason=STRING)

# The program holds a tensor's value as a number. Only a trace with symbols sees all its uses.
define("read_value", "->", _MARKER)

# The ops between these two are a region. `close_regions` makes the op `name` of those before it.
define("enter_region", "-> inputs*?", _MARKER, number=INT, types=_ANYTHING)
define("leave_region", "outputs*? ->", _MARKER)
define(
    "close_regions",
    "operands*? -> results*?",
    _MARKER,
    name=STRING,
    settings=_ANYTHING,
    types=_ANYTHING,
)

# Between these two, OneFlow was given `stand_in` in place of the operand's value.
define("number", "value ->", _MARKER, stand_in=_ANYTHING)
define("end_numbers", "->", _MARKER, function=STRING)

# Whether autograd records the ops that follow.
define("grad_mode", "->", _MARKER, is_enabled=BOOLEAN)
# The program has set the tensor's `requires_grad`.
define("set_requires_grad", "tensor ->", _MARKER, is_required=BOOLEAN)
# Its operands are pairs of an output and its gradient, and then `count` inputs. It gives theirs.
define("gradients", "operands* -> results*", _MARKER, count=INT)
# It takes the tensors that an nn.Graph's optimizers update, and then each loss's gradients.
define("optimizer_step", "operands* ->", _MARKER)

# The random op `name`, with the operand's type. Until `random_keys` gives it its key, only
# `number` tells it from another such draw.
define("draw", "like -> out", _MARKER, number=INT, name=STRING, settings=_ANYTHING)

# A module's buffer now names another tensor.
define("rebind", "old new ->", _MARKER)
# The program has returned. `first_input` is the position of this call's first input in the graph.
define("end_call", "->", _MARKER, first_input=INT, counts=BOOLEAN)
define("update_input", "value ->", _MARKER, index=INT)


@type_rule(
    "branch_on fail read_value leave_region number end_numbers",
    "rebind end_call update_input grad_mode set_requires_grad optimizer_step",
)
def _nothing(*_: object) -> Sequence[TensorType]:
    return []


@type_rule("draw")
def _like(like: TensorType) -> TensorType:
    return like


@type_rule("enter_region close_regions")
def _given(*_: object, types: Sequence[TensorType]) -> Sequence[TensorType]:
    return types


@type_rule("gradients")
def _like_inputs(operands: Sequence[TensorType], *, count: int) -> Sequence[TensorType]:
    return operands[-count:]
