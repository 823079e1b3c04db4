"""Bugs of the values that a branch gives, or a loop carries."""

from __future__ import annotations

from collections.abc import Iterator

from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import Function, dynamic_axes
from oneflow_iree.backend.iree.known_bug import KnownBug, Rewrite
from oneflow_iree.ir.types import BOOL
from oneflow_iree.lowering.builder.emit import create, emit
from oneflow_iree.lowering.builder.scalars import constant
from oneflow_iree.lowering.builder.tensors import dimension

_HANDOVERS = ("scf.for", "scf.while", "scf.yield")


def _dynamic_handovers(function: Function) -> Iterator[ir.Operation]:
    """The ops that give dynamic tensors to a loop, or end one of its steps or a branch."""
    for op in function.ops:
        if op.name in _HANDOVERS and any(map(dynamic_axes, op.operands)):
            yield op
        for region in op.regions if op.name.startswith("scf.") else ():
            for block in region.blocks:
                yield from _dynamic_handovers(Function(block))


def _hide_offsets(op: ir.Operation) -> None:
    """What comes out of a barrier is a buffer of its own, whose offset really is 0."""
    with ir.InsertionPoint(op), op.location:
        for index, value in enumerate(list(op.operands)):
            if sizes := [dimension(value, axis).mlir for axis in dynamic_axes(value)]:
                hidden = emit("util.optimization_barrier", [value], value.type)
                op.operands[index] = emit("flow.tensor.tie_shape", [hidden, *sizes], value.type)


def _branches(function: Function) -> Iterator[ir.Operation]:
    return (op for op in function.ops if op.name == "scf.if" and len(op.results))


def _start_with_a_check(branch: ir.Operation) -> None:
    """The check reads only a flag, which no branch gives."""
    with ir.InsertionPoint.after(branch), branch.location:
        _check_that_passes("a branch has ended")


def _end_differently(branch: ir.Operation) -> None:
    """Blocks are merged from the last one back, and only while they have the same ops."""
    for side, region in zip(("first", "second"), branch.regions, strict=True):
        with ir.InsertionPoint(list(region.blocks[0].operations)[-1]), branch.location:
            _check_that_passes(f"the {side} side of a branch ends")


def _check_that_passes(message: str) -> None:
    true = constant(True, BOOL).mlir
    hidden = emit("util.optimization_barrier", [true], true.type)
    create("cf.assert", [hidden], msg=ir.StringAttr.get(message))


BUGS = (
    KnownBug(
        "lost-offset",
        "Dynamic tensors share one allocation. If an offset in it has no known bound, it is taken "
        "for 0 as it enters a loop or leaves a branch, so one tensor is read in place of another.",
        'lambda x=f32("n", "m"): x.argsort(1)',
        Rewrite(_dynamic_handovers, _hide_offsets),
        releases="3.14.0",
    ),
    KnownBug(
        "merged-branch-ends",
        "If both sides of a branch end in the same ops, they share them. The values for those ops "
        "may be moved in the wrong order, so that one of 64 bits overwrites two of 32.",
        "lambda x=f32(5, 4), i=i64(5): flow.autograd.grad(y := ofi.cond((m := i > 1).sum() > 1, "
        "lambda z: z[m] * 2, lambda z: z[~m], z := x.detach().requires_grad_()) + 1, z, y)",
        Rewrite(_branches, _end_differently),
        releases="3.14.0",
    ),
    KnownBug(
        "shared-register",
        "A branch's result gets the register of a value that one side gives for it, even if the "
        "first instruction after the branch has yet to read that value.",
        'lambda x=f32("n"): flow.ones(160, 4)[len(x) : 155] + x.sum()',
        Rewrite(_branches, _start_with_a_check),
        releases="3.14.0",
        caveat="The reproducer fails only if the workaround of `merged-branch-ends` is off too.",
    ),
)
