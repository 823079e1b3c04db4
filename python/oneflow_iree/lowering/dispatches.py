"""Edits of the dispatches of our kernels, in a function that is already lowered."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from iree.compiler import ir

from oneflow_iree.lowering.builder.emit import create, segments
from oneflow_iree.lowering.builder.kernels import TIED
from oneflow_iree.lowering.builder.origins import producer_of

DISPATCH = "flow.dispatch"
_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")


@dataclass
class Dispatch:
    """The parts of a `flow.dispatch`, to be changed and then built again."""

    op: ir.Operation
    workload: list[ir.Value]
    arguments: list[ir.Value]
    sizes: tuple[list[ir.Value], list[ir.Value]]
    """The dynamic ones of the arguments, and of the results."""
    results: list[ir.Value]
    tied: list[int]
    """For each result, the argument whose memory it takes, or -1."""
    kernel: str

    @classmethod
    def of(cls, op: ir.Operation) -> Dispatch:
        operands, results = iter(op.operands), list(op.results)
        counts = op.attributes["operandSegmentSizes"]
        workload, arguments, *sizes = ([next(operands) for _ in range(count)] for count in counts)
        is_tied = TIED in op.attributes
        tied = [x.value for x in op.attributes[TIED]] if is_tied else [-1] * len(results)
        kernel = ir.SymbolRefAttr(op.attributes["entry_points"][0]).value[0]
        return cls(op, workload, arguments, (sizes[0], sizes[1]), results, tied, kernel)

    def rebuilt(self, *handed_on: int) -> tuple[ir.Operation, list[ir.Value]]:
        """A new op in its place, and the arguments `handed_on` as further results of that.

        The old op stays, since it may have results that are no longer among `results`.
        """
        types = [x.type for x in (*self.results, *(self.arguments[i] for i in handed_on))]
        groups, index = (self.workload, self.arguments, *self.sizes), ir.IndexType.get()
        attributes = {name: self.op.attributes[name] for name in self.op.attributes}
        attributes |= {
            TIED: ir.ArrayAttr.get(
                [ir.IntegerAttr.get(index, x) for x in (*self.tied, *handed_on)]
            ),
            "operandSegmentSizes": segments(*groups),
            "entry_points": ir.ArrayAttr.get([ir.SymbolRefAttr.get([self.kernel] * 2)]),
        }
        with ir.InsertionPoint(self.op), self.op.location:
            new = create(DISPATCH, [x for group in groups for x in group], types, 0, **attributes)
        for old, result in zip(self.results, new.results, strict=False):
            old.replace_all_uses_with(result)
        return new, list(new.results)[len(self.results) :]


def ops_of(block: ir.Block) -> list[ir.Operation]:
    return [view.operation for view in block.operations]


def dispatches_of(block: ir.Block) -> Iterator[Dispatch]:
    """Each is read only when its turn comes, so that it has the edits of those before it."""
    return (Dispatch.of(op) for op in ops_of(block) if op.name == DISPATCH)


def skip_reshapes(block: ir.Block) -> None:
    """A kernel sees only elements in a row. So a tensor's uses then show all that read it."""
    for dispatch in dispatches_of(block):
        for index, x in enumerate(dispatch.arguments):
            source = x
            while (op := producer_of(source)) is not None and op.name in _RESHAPES:
                source = op.operands[0]
            is_static = source is not x and source.type.has_static_shape and x.type.has_static_shape
            if is_static and index not in dispatch.tied:
                dispatch.op.operands[len(dispatch.workload) + index] = source
    for op in reversed(ops_of(block)):
        if op.name in _RESHAPES and not any(True for _ in op.result.uses):
            op.erase()
