"""Bugs of a tensor that lies inside another, at an offset that only a call can tell."""

from __future__ import annotations

import math
from collections.abc import Iterator

from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import RESHAPES, Function, launched_ops
from oneflow_iree.backend.iree.known_bug import KnownBug, Rewrite
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.origins import producer_of

_ALIGNMENT = 64
"""In bytes, of the tensors that share an allocation."""
_VIEWS = (*RESHAPES, "flow.tensor.reshape", "flow.tensor.tie_shape")
_IN_MEMORY = ("util.optimization_barrier", "util.global.load")


def _unaligned_updates(function: Function) -> Iterator[ir.Operation]:
    """Those of one run of memory, which the dispatch before them would write itself."""
    for op in launched_ops(function.block):
        if op.name == "tensor.insert_slice" and _may_be_unaligned(op):
            source = producer_of(op.operands[0])
            while source and source.name in _VIEWS:
                source = producer_of(source.operands[0])
            if source and source.name not in _IN_MEMORY:
                yield op


def _may_be_unaligned(update: ir.Operation) -> bool:
    offsets, sizes = (
        list(ir.DenseI64ArrayAttr(update.attributes[f"static_{name}"]))
        for name in ("offsets", "sizes")
    )
    whole = ir.RankedTensorType(update.result.type)
    axes = [axis for axis, offset in enumerate(offsets) if offset]
    if not axes or any(size != 1 for size in sizes[: axes[-1]]):
        return False
    # A negative number stands for a dynamic one.
    steps = [[offsets[axis], *whole.shape[axis + 1 :]] for axis in axes]
    element = whole.element_type.width // 8
    known = (math.prod((n for n in step if n >= 0), start=element) for step in steps)
    return min(map(min, steps)) < 0 and any(step % _ALIGNMENT for step in known)


def _compute_apart(update: ir.Operation) -> None:
    with ir.InsertionPoint(update), update.location:
        source = update.operands[0]
        update.operands[0] = emit("util.optimization_barrier", [source], source.type)


BUGS = (
    KnownBug(
        "assumed-alignment",
        "If equal dispatches share their code, and one writes at a computed offset, that is taken "
        "to be as aligned as the others. Its vector stores then crash.",
        'lambda x=f32("n", 15), z=f32("t", "n", 15): '
        "ofi.scan(lambda c, r: (c.tanh().flip(0) + r.square().flip(0), x.square()), x, z)",
        Rewrite(_unaligned_updates, _compute_apart),
        releases="3.14.0",
        caveat="The stores are aligned only where IREE knows no bound for any of the offsets. The "
        "gradient of a GRU with dynamic sizes crashes without the workaround, but this does not.",
    ),
)
