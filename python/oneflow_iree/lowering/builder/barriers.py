"""The barriers that rules place, against fusions and updates in place that IREE gets wrong."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from iree.compiler import ir

from oneflow_iree.ir.types import BOOL
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.generic import Read, generate, loops
from oneflow_iree.lowering.builder.origins import backward_slice, producer_of, weight_name
from oneflow_iree.lowering.builder.processor import works_around
from oneflow_iree.lowering.builder.scalars import Scalar, constant, select
from oneflow_iree.lowering.builder.tensors import Tensor, split_sizes

_UPDATED_OPERANDS = {
    "tensor.insert_slice": slice(1, 2),
    "iree_linalg_ext.scatter": slice(2, 3),
    "scf.for": slice(3, None),
}


def materialized(x: Tensor, against: str = "") -> Tensor:
    """`x`, computed in full: IREE fuses nothing across it.

    `against` names the known bug that needs this, if one does.
    """
    if against and not works_around(against):
        return x
    return sized_like(x, emit("util.optimization_barrier", [x.mlir], x.mlir.type))


def sized_like(x: Tensor, value: ir.Value) -> Tensor:
    """A value of `x`'s type, whose dynamic sizes IREE could not tell by itself."""
    if sizes := split_sizes(x.shape)[1]:
        value = emit("flow.tensor.tie_shape", [value, *sizes], value.type)
    return Tensor(value, x.shape, x.dtype)


def force_copy(x: Tensor, against: str = "") -> Tensor:
    """`x`, computed in full and in memory of its own, to be written into another tensor.

    IREE updates a tensor in place even while the same dispatch reads it. A barrier alone does not
    help, since IREE does not see that its result shares memory with its operand. IREE also drops
    a plain copy, so this one depends on a condition that it cannot see through.
    """
    if against and not works_around(against):
        return x
    true = constant(True, BOOL).mlir
    hidden = Scalar(emit("util.optimization_barrier", [true], true.type), BOOL)
    over = loops(*x.shape)
    return materialized(generate(over, [Read(x, *over)], lambda e: select(hidden, e, 0), x.dtype))


def apart_from_updates(results: Sequence[Tensor], block: ir.Block) -> list[Tensor]:
    """Copies of the results that are made of an argument or a weight which is also updated."""
    updated = set(_sources(_updated_in_place(block)))
    bug = "updated-and-returned"
    return [x if updated.isdisjoint(_sources([x.mlir])) else force_copy(x, bug) for x in results]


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
