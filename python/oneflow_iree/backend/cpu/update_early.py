"""Overwrites each parameter as soon as its gradient can be had, and nothing reads it any more.

The gradient is then still in a cache, and its memory serves for the next one.
"""

from __future__ import annotations

from oneflow_iree.backend.cpu.training import for_each_step
from oneflow_iree.ir import Op, Region, Trait
from oneflow_iree.lowering.aliasing import OVERWRITE, readers_of
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.registry import Pass, Stage

PASS = Pass(
    "update-early",
    "In a training step, update each parameter as soon as its gradient can be had.",
    (Stage.CPU, 97),
    optional=True,
)


@for_each_step(PASS)
def update_early(entry: Region, _: VectorUnit) -> None:
    ops = entry.ops()
    if any(op.defined_sizes for op in ops):  # Other ops need these, but are not their users.
        return
    anchors = {op: index for index, op in enumerate(ops)}
    """Each op follows the one that was at this place. Those that share one keep their order."""

    def earliest(op: Op) -> int:
        return max((anchors[x.producer] for x in op.operands if x.producer), default=-1)

    for op in ops:
        is_scalar = all(x.type.is_static and x.type.size == 1 for x in op.results)
        if op.has(Trait.VARIABLE) or (is_scalar and _may_move(op)):
            anchors[op] = earliest(op)
    for write, own in _serving_only(ops).items():
        states = write.named_operands["states"]
        before = {x.producer for op in own for x in op.operands}
        before |= {op for state in states for op in readers_of(state) if op.name != "update_state"}
        anchor = max((anchors[op] for op in before - own if op), default=-1)
        anchors.update((op, min(anchors[op], anchor)) for op in own)
    entry.reorder(sorted(ops, key=anchors.__getitem__))


def _may_move(op: Op) -> bool:
    return not (op.has_effect or op.regions)


def _serving_only(ops: list[Op]) -> dict[Op, set[Op]]:
    """For each overwrite in order, itself and the ops that nothing else needs."""
    owners: dict[Op | None, Op] = {}
    for op in reversed(ops):
        served = {owners.get(user) for x in op.results for user in x.users}
        if op.name == OVERWRITE:
            owners[op] = op
        elif _may_move(op) and len(served) == 1 and (owner := served.pop()):
            owners[op] = owner
    found = {op: set[Op]() for op in ops if op.name == OVERWRITE}
    for op in (x for x in ops if x in owners):
        found[owners[op]].add(op)
    return found
