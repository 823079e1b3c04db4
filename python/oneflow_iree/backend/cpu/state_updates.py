"""Writes a slice of a state, such as a key-value cache, straight into its memory.

A `slice_update` first copies its part behind a barrier, in case that is computed from the tensor
that it overwrites. The host waits at each barrier, which can take as long as a decoder's layer.
"""

from __future__ import annotations

from oneflow_iree.ir import Role, Value
from oneflow_iree.ir.attributes import INTS, SIZES, Attributes
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import TYPE_RULES, type_rule
from oneflow_iree.lowering.builder.movement import update_slice
from oneflow_iree.lowering.builder.tensors import Size, Tensor
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "write-state-directly",
    "Set a slice of a state without a copy, if nothing else reads the old value.",
    (Stage.CPU, 85),
    optional=True,
)

define("state_slice_update", "ref value -> y", Trait.OURS, start=SIZES, stop=SIZES, step=INTS)
type_rule("state_slice_update")(TYPE_RULES["slice_update"])


@PASS.rule("slice_update")
def write_directly(rewriter: Rewriter) -> None:
    op = rewriter.op
    if _is_direct(op.operands[0], op.operands[1], op.attributes):
        new = rewriter.add("state_slice_update", op.operands, op.result.type, **op.attributes)
        rewriter.replace(new)


def _is_direct(state: Value, part: Value, attributes: Attributes) -> bool:
    is_from_end = any(isinstance(x, int) and x < 0 for x in attributes["start"])
    is_plain = not is_from_end and set(attributes["step"]) == {1} and part.type != state.type
    is_unread = state.produced_by(Role.STATE.value) is not None and state.has_one_use
    return is_plain and is_unread and not part.type.is_empty


@lowers("state_slice_update")
def state_slice_update(
    x: Tensor, part: Tensor, *, start: tuple[Size, ...], context: Context
) -> Tensor:
    state, value = context.operands
    if not _is_direct(state, value, context.attributes):
        raise Error("needs a state that nothing else reads, and a plain slice of it")
    return update_slice(x, part, start)
