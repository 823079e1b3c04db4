"""Keeps a result apart from an update of the argument or weight that it is made of.

IREE copies such a tensor once to return it and once to update it, then merges the two copies.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from iree.compiler import ir

from oneflow_iree.lowering.builder import Tensor
from oneflow_iree.lowering.builder.barriers import force_copy
from oneflow_iree.lowering.builder.origins import backward_slice, producer_of, weight_name

_UPDATED_OPERANDS = {
    "tensor.insert_slice": slice(1, 2),
    "iree_linalg_ext.scatter": slice(2, 3),
    "scf.for": slice(3, None),
}


def apart_from_updates(results: Sequence[Tensor], block: ir.Block) -> list[Tensor]:
    updated = set(_sources(_updated_in_place(block)))
    return [x if updated.isdisjoint(_sources([x.mlir])) else force_copy(x) for x in results]


def _updated_in_place(block: ir.Block) -> Iterator[ir.Value]:
    for op in (view.operation for view in block.operations):
        if op.name in _UPDATED_OPERANDS:
            operands = list(op.operands)[_UPDATED_OPERANDS[op.name]]
            yield from (x for x in operands if isinstance(x.type, ir.RankedTensorType))


def _sources(tensors: Iterable[ir.Value]) -> Iterator[object]:
    """Elementwise ops count as no change, since IREE simplifies the likes of `x * 1`."""
    for value in (x for tensor in tensors for x in backward_slice(tensor)):
        if producer_of(value) is None:
            yield value
        elif name := weight_name(value):
            yield name
