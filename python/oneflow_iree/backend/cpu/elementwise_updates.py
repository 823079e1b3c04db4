"""Writes other ways to update a large state with elementwise ops, so that it can be overwritten."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from oneflow_iree.autodiff.terms import building, full
from oneflow_iree.backend.cpu.overwrite_state import LEAST_BYTES, PASS
from oneflow_iree.ir import Builder, Graph, Op, Region, Trait, Value
from oneflow_iree.ir.graph import state_of
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.transforms.rewrite import Rewriter

_ON_INTEGERS = ("add", "sub", "mul", "cast", "where")
"""These cannot fail, as a division can."""


@PASS.rule("slice_update", "fill_")
def write_plainly(rewriter: Rewriter) -> None:
    op = rewriter.op
    if _sets_all(op) and op.parent in rewriter.once(_with_large_state):
        rewriter.replace(_value_set(Builder.in_front_of(op), op, op.operands))


@PASS.rule("cond")
def take_both_branches(rewriter: Rewriter) -> None:
    """For an update that only some calls make, as when a program accumulates gradients itself."""
    op = rewriter.op
    if op.has_effect or not all(x.type.is_static for x in (*op.operands, *op.results)):
        return
    kept = (x for x in op.results if any(y and y.name == "update_state" for y in x.users))
    if _are_large(kept) and all(_is_harmless(x) for region in op.regions for x in region.ops()):
        sides = (_inlined(Builder.in_front_of(op), x, op.operands[1:]) for x in op.regions)
        test, pairs = rewriter.reshape(op.operands[0], ()), list(zip(*sides, strict=True))
        rewriter.replace(*(x if x is y else rewriter.add("where", [test, x, y]) for x, y in pairs))


def _are_large(values: Iterable[Value]) -> bool:
    count = sum(x.type.size for x in values if x.type.dtype == FLOAT32)
    return count * FLOAT32.itemsize >= LEAST_BYTES


def _with_large_state(graph: Graph) -> list[Region]:
    entries = graph.entries.values()
    return [x for x in entries if _are_large(op.operands[0] for op in state_of(x)[1])]


def _sets_all(op: Op) -> bool:
    """As `copy_` and `zero_` do."""
    if op.name == "fill_":
        return op.result.type.dtype == FLOAT32 and op.result.type.is_static
    is_update = op.name == "slice_update" and set(op.attributes["step"]) <= {1}
    return is_update and op.result.type.is_static and op.operands[1].type == op.result.type


def _value_set(builder: Builder, op: Op, operands: Sequence[Value]) -> Value:
    if op.name != "fill_":
        return operands[1]
    is_float = op.attributes["is_floating_value"]
    number = op.attributes["floating_value" if is_float else "integral_value"]
    with building(builder):
        return full((), number, FLOAT32).expand(op.result.type.sizes).value


def _is_harmless(op: Op) -> bool:
    if op.has(Trait.ELEMENTWISE):
        return op.result.type.dtype.kind == "f" or op.name in _ON_INTEGERS
    return op.name in ("constant", "variable", "reshape", "expand") or _sets_all(op)


def _inlined(builder: Builder, region: Region, inputs: Sequence[Value]) -> list[Value]:
    copies = dict(zip(region.inputs, inputs, strict=True))
    for op in region.ops():
        if _sets_all(op):
            copies[op.result] = _value_set(builder, op, [copies[x] for x in op.operands])
        else:
            builder.clone(op, copies)
    return [copies[x] for x in region.outputs]
