"""Finds reductions whose result one elementwise op reads along two different axes.

An example is the `s[:, None] + s[None]` of pairwise distances. IREE fuses that op into the
reduction's dispatch by one of the two reads, and so computes only the diagonal.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from iree.compiler import ir

from oneflow_iree.lowering.builder.origins import reduces
from oneflow_iree.lowering.nests import RESHAPES, inputs_of

_Placement: TypeAlias = "dict[int, tuple[int, ...]]"
"""For the position of each reduction that a tensor comes from, the axes that hold its result."""

# IREE fuses an op only into the last reduction that it needs. Which that is may change as it folds.
_RECENT = 8


def crossed_reductions(ops: Sequence[ir.Operation]) -> Iterator[ir.Value]:
    placements: dict[ir.Value, _Placement] = {}
    for position, op in enumerate(ops):
        if op.name in (*RESHAPES, "tensor.extract_slice") and op.operands[0] in placements:
            placements[op.result] = _reshaped(placements[op.operands[0]], op.operands[0], op.result)
        elif op.name == "linalg.generic" and _has_terms(op):
            placements.update((x, {position: tuple(_long_axes(x))}) for x in op.results)
        elif op.name == "linalg.generic":
            found: _Placement = {}
            for root, axes in _reads(op, placements):
                if found.setdefault(root, axes) != axes:
                    yield from ops[root].results
            recent = {root: found[root] for root in sorted(found)[-_RECENT:]}
            placements.update((x, recent) for x in op.results)


def _reads(
    op: ir.Operation, placements: dict[ir.Value, _Placement]
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each reduction behind an operand, and the axes of the op's result that hold it."""
    if placements.keys().isdisjoint(inputs_of(op)):
        return
    *maps, own = (list(map(str, access.results)) for access in _maps(op))
    for operand, access in zip(inputs_of(op), maps, strict=False):
        for root, axes in placements.get(operand, {}).items():
            yield root, tuple(own.index(access[x]) for x in axes if access[x] in own)


def _reshaped(placement: _Placement, before: ir.Value, after: ir.Value) -> _Placement:
    old, new = _long_axes(before), _long_axes(after)
    if list(old.values()) != list(new.values()):
        return dict.fromkeys(placement, tuple(new))
    moved = dict(zip(old, new, strict=True))
    return {root: tuple(moved[x] for x in axes if x in moved) for root, axes in placement.items()}


def _has_terms(op: ir.Operation) -> bool:
    """Whether it stays a reduction. IREE makes an elementwise op of a sum of one term."""
    if not reduces(op):
        return False
    *maps, own = (list(map(str, access.results)) for access in _maps(op))
    pairs = zip(inputs_of(op), maps, strict=False)
    return not inputs_of(op) or any(m[x] not in own for y, m in pairs for x in _long_axes(y))


def _maps(op: ir.Operation) -> Iterator[ir.AffineMap]:
    return (ir.AffineMapAttr(access).value for access in op.attributes["indexing_maps"])


def _long_axes(tensor: ir.Value) -> dict[int, int]:
    shape = getattr(tensor.type, "shape", ())
    return {axis: size for axis, size in enumerate(shape) if size != 1}
