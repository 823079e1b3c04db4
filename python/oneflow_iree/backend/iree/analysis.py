"""Tells the ops of a lowered function apart, for the workarounds that change it."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from iree.compiler import ir

from oneflow_iree.lowering.builder.origins import backward_slice, maps_of, producer_of, reduces

RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")


class Function:
    def __init__(self, block: ir.Block) -> None:
        self.block = block

    @functools.cached_property
    def ops(self) -> list[ir.Operation]:
        """Not those inside other ops."""
        return [view.operation for view in self.block.operations]

    @functools.cached_property
    def contractions(self) -> list[ir.Operation]:
        return list(filter(is_contraction, self.ops))

    @property
    def contraction_operands(self) -> list[ir.Value]:
        return [x for op in self.contractions for x in inputs_of(op)]

    @functools.cached_property
    def epilogue_of(self) -> dict[ir.Value, int]:
        """For each value that a contraction's dispatch can compute, that contraction's position."""
        found: dict[ir.Value, int] = {}
        last_contraction: dict[ir.Value, int] = {}
        for position, op in enumerate(self.ops):
            needed = {x: last_contraction[x] for x in op.operands if x in last_contraction}
            if is_contraction(op):
                found[op.result] = last_contraction[op.result] = position
            elif needed:
                last = max(needed.values())
                last_contraction.update(dict.fromkeys(op.results, last))
                if is_elementwise(op) and all(x in found for x in needed if needed[x] == last):
                    found.update(dict.fromkeys(op.results, last))
        return found


def launched_ops(block: ir.Block) -> Iterator[ir.Operation]:
    """Those of a function, and of its loops over tensors."""
    for op in (view.operation for view in block.operations):
        yield op
        if op.name == "scf.for":
            yield from launched_ops(op.regions[0].blocks[0])


def nested_ops(block: ir.Block) -> Iterator[ir.Operation]:
    for op in (view.operation for view in block.operations):
        yield op
        for region in op.regions:
            for inner in region.blocks:
                yield from nested_ops(inner)


def inputs_of(op: ir.Operation) -> list[ir.Value]:
    operands = list(op.operands)
    return operands[: -len(op.results)] if op.name == "linalg.generic" else operands[:1]


def is_elementwise(op: ir.Operation) -> bool:
    return op.name in RESHAPES or is_map(op)


def is_map(op: ir.Operation | None) -> bool:
    return op is not None and op.name == "linalg.generic" and not reduces(op)


def is_computed(tensor: ir.Value) -> bool:
    """Whether an elementwise op lies behind it, which IREE may fuse into whatever reads it."""
    return any(is_map(producer_of(x)) for x in backward_slice(tensor))


def is_contraction(op: ir.Operation) -> bool:
    if not reduces(op) or len(op.operands) != 3 or len(op.results) != 1:
        return False
    body = (inner.operation.name for inner in op.regions[0].blocks[0].operations)
    multiplies = not {"arith.mulf", "arith.muli"}.isdisjoint(body)
    # A convolution or a pool reads through a window, and is not packed.
    return multiplies and all(access.is_projected_permutation for access in maps_of(op))


def dynamic_axes(value: ir.Value) -> list[int]:
    return [axis for axis, size in enumerate(getattr(value.type, "shape", ())) if size < 0]


def long_axes(tensor: ir.Value) -> dict[int, int]:
    """The size of each axis that is not of size 1."""
    shape = getattr(tensor.type, "shape", ())
    return {axis: size for axis, size in enumerate(shape) if size != 1}
