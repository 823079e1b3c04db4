"""Lets kernels overwrite the state that a lowered function is given, and makes that safe.

A call that fails must leave the state as it was, so every check comes before the first write. Each
read of the old value comes before its write too. IREE copies a tensor that is overwritten if it has
any other use. So each kernel that reads the state hands it on to the next, as if it wrote to it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from iree.compiler import ir

from oneflow_iree.ir.attributes import from_mlir_type
from oneflow_iree.ir.types import BOOL, UINT8
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.kernels import Buffer, run_kernel
from oneflow_iree.lowering.builder.scalars import Scalar, index_constant, minimum
from oneflow_iree.lowering.builder.tensors import Tensor, static
from oneflow_iree.lowering.dispatches import DISPATCH, Dispatch, dispatches_of, ops_of

_LANES = 16
_ELEMENTS_OF_A_WORKGROUP = 2**16


def copied(x: Tensor) -> Tensor:
    """By a kernel, which IREE cannot drop. Unlike `force_copy`, it does not make the host wait."""
    workgroups = -(-x.type.size // _ELEMENTS_OF_A_WORKGROUP)
    stored = Tensor(x.mlir, x.shape, UINT8 if x.dtype == BOOL else x.dtype)
    return Tensor(
        run_kernel("copy", [stored], x.shape, stored.dtype, workgroups, _copy).mlir,
        x.shape,
        x.dtype,
    )


def _copy(workgroup: Scalar, result: Buffer, x: Buffer) -> None:
    size, first = static(x.flat.shape[0]), workgroup * _ELEMENTS_OF_A_WORKGROUP
    whole, stop = size - size % _LANES, first + _ELEMENTS_OF_A_WORKGROUP
    if whole:
        with for_(first, minimum(stop, whole), _LANES) as at:
            result.flat.store(x.flat.load(_LANES, at), at)
    with only_if(stop >= size), for_(whole, size) as at:
        result.flat.store(x.flat.element(at), at)


def overwrite_safely(block: ir.Block, callees: Sequence[ir.Block]) -> None:
    """`callees` are the functions of its regions."""
    _check_before_writing(block, callees)
    _copy_for_other_readers(block)
    current = {x.arguments[i]: x.arguments[i] for x in _writes(block) for i in _overwritten(x)}
    for dispatch in dispatches_of(block):
        states = {i: x for i, x in enumerate(dispatch.arguments) if x in current}
        for index, state in states.items():
            dispatch.arguments[index] = current[state]
        read = {state: index for index, state in states.items() if index not in dispatch.tied}
        if states:
            current.update(zip(read, dispatch.rebuilt(*read.values())[1], strict=True))
            dispatch.op.erase()


def _writes(block: ir.Block) -> list[Dispatch]:
    return list(filter(_overwritten, dispatches_of(block)))


def _overwritten(dispatch: Dispatch) -> list[int]:
    """Where the function's own arguments are, among those that it writes to."""
    return [
        i for i in dispatch.tied if i >= 0 and isinstance(dispatch.arguments[i].owner, ir.Block)
    ]


def _copy_before(op: ir.Operation, x: ir.Value) -> ir.Value:
    with ir.InsertionPoint(op), op.location:
        return copied(Tensor.of(x, from_mlir_type(x.type))).mlir


def _check_before_writing(block: ir.Block, callees: Sequence[ir.Block]) -> None:
    checking = {"cf.assert"}
    if any(op.name in checking for callee in callees for op in _walk(ops_of(callee))):
        checking.add("func.call")
    checks = [op for op in ops_of(block) if any(x.name in checking for x in _walk([op]))]
    needed = _needed_by(checks, block)
    for write in (x for x in _writes(block) if x.op in needed):  # A check reads the new value.
        for index in _overwritten(write):
            copy = _copy_before(write.op, write.arguments[index])
            write.op.operands[len(write.workload) + index] = copy
    if not (checks and (writes := [x.op for x in _writes(block)])):
        return
    ops, needed = ops_of(block), _needed_by(checks, block)
    for op in ops[ops.index(writes[0]) :]:
        if op in needed:
            op.move_before(writes[0])
    # IREE may start a dispatch before a check, but not before it knows how many workgroups it has.
    with ir.InsertionPoint.after(checks[-1]):
        zero = emit("util.optimization_barrier", [index_constant(0).mlir], ir.IndexType.get())
    for op in writes:
        with ir.InsertionPoint(op):
            op.operands[0] = emit("arith.addi", [op.operands[0], zero], zero.type)


def _copy_for_other_readers(block: ir.Block) -> None:
    """For a kernel after the write, and for IREE's own ops, which it may move or write through."""

    def outermost(op: ir.Operation) -> ir.Operation:
        return op if op.block == block else outermost(op.parent)

    def precedes(op: ir.Operation, other: ir.Operation) -> bool:
        # No table of places would do: an op's hash changes with its operands.
        return bool(op.block == block and op.is_before_in_block(other))

    for write in _writes(block):
        for index in _overwritten(write):
            state, own = write.arguments[index], (write.op, len(write.workload) + index)
            others = [
                (op, number)
                for op, number in ((use.owner.operation, use.operand_number) for use in state.uses)
                if (op, number) != own and not (op.name == DISPATCH and precedes(op, write.op))
            ]
            if others:
                first = write.op
                for reader in (outermost(op) for op, _ in others):
                    first = reader if precedes(reader, first) else first
                copy = _copy_before(first, state)
                for op, number in others:
                    op.operands[number] = copy


def _walk(ops: Iterable[ir.Operation]) -> Iterator[ir.Operation]:
    for op in ops:
        yield op
        yield from _walk(x for region in op.regions for y in region.blocks for x in ops_of(y))


def _needed_by(roots: Iterable[ir.Operation], block: ir.Block) -> set[ir.Operation]:
    needed = set(roots)
    for op in reversed(ops_of(block)):
        if op in needed:
            owners = (x.owner for inner in _walk([op]) for x in inner.operands)
            needed.update(x.operation for x in owners if not isinstance(x, ir.Block))
    return needed
