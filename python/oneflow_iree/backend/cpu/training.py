"""What the passes for a training step share. Such an entry point overwrites its state."""

from __future__ import annotations

from collections.abc import Callable

from oneflow_iree.ir import Graph, Op, Region
from oneflow_iree.lowering.aliasing import OVERWRITE
from oneflow_iree.toolchain.target import VectorUnit, host_target
from oneflow_iree.transforms.registry import Pass
from oneflow_iree.transforms.rewrite import Rewriter

LEAST_ELEMENTS = 2**12
"""A smaller tensor is left to IREE."""

EntryRule = Callable[[Region, VectorUnit], None]


def _first_overwrites(graph: Graph) -> dict[Region | None, Op]:
    return {op.parent: op for op in reversed(graph.ops()) if op.name == OVERWRITE}


def unit_for_step(rewriter: Rewriter) -> VectorUnit | None:
    """None unless the op is in such an entry point."""
    is_inside = rewriter.op.parent in rewriter.once(_first_overwrites)
    return (rewriter.target or host_target()).vector_unit if is_inside else None


def for_each_step(declared: Pass) -> Callable[[EntryRule], EntryRule]:
    """Add a rule that edits a whole entry point, once."""

    def register(edit: EntryRule) -> EntryRule:
        @declared.rule()
        def rule(rewriter: Rewriter) -> None:
            entry, unit = rewriter.op.parent, unit_for_step(rewriter)
            if entry and unit and rewriter.once(_first_overwrites)[entry] is rewriter.op:
                edit(entry, unit)
                rewriter.graph.remove_dead_code()

        return edit

    return register
