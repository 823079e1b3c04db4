"""Fusions into a contraction's dispatch that IREE cannot compile.

That dispatch works on packed tiles. With these, IREE moves too much at once, on the stack or as one
vector, and fails.
"""

from __future__ import annotations

from collections.abc import Iterator

from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import (
    RESHAPES,
    Function,
    inputs_of,
    is_contraction,
    is_elementwise,
)
from oneflow_iree.backend.iree.known_bug import KnownBug, Rewrite


def _nearby_slices(function: Function) -> Iterator[ir.Value]:
    """Those that a contraction reads, and those that meet its result in an elementwise op."""
    # For each value, the slices and the contractions that IREE could fuse into whatever reads it.
    slices: dict[ir.Value, list[ir.Value]] = {}
    contracted: set[ir.Value] = set()
    # The values that are one slice, at most reshaped, transposed or converted.
    views: set[ir.Value] = set()
    for op in function.ops:
        inputs = inputs_of(op)
        sources = list(dict.fromkeys(source for x in inputs for source in slices.get(x, ())))
        if op.name == "tensor.extract_slice":
            slices[op.result] = [op.result]
            views.add(op.result)
        elif is_contraction(op):
            yield from (slices[x][0] for x in inputs if x in views)
            contracted.update(op.results)
        elif is_elementwise(op) and not contracted.isdisjoint(inputs):
            yield from sources
            contracted.update(op.results)
        elif is_elementwise(op):
            slices.update(dict.fromkeys(op.results, sources))
            if len(inputs) == 1 and inputs[0] in views:
                views.update(op.results)


def _merged_heads(function: Function) -> Iterator[ir.Value]:
    for operand in function.contraction_operands:
        position = function.epilogue_of.get(operand)
        if position is not None and operand.type.rank < function.ops[position].result.type.rank:
            yield operand


def _forks(function: Function) -> Iterator[ir.Value]:
    """The values at which an epilogue branches into more than one result."""
    epilogue_of = function.epilogue_of
    # For each value, the results that its epilogue computes from it.
    exits: dict[ir.Value, set[ir.Value]] = {}
    for value in reversed(epilogue_of):
        branches = []
        for user in (use.owner.operation for use in value.uses):
            is_fused = len(user.results) == 1 and epilogue_of.get(user.result) == epilogue_of[value]
            branches.append(exits[user.result] if is_fused else {_before_reshapes(value)})
        exits[value] = set().union(*branches)
        if len(branches) > 1 and len(exits[value]) > 1:
            yield value


def _before_reshapes(value: ir.Value) -> ir.Value:
    while value.owner.operation.name in RESHAPES:
        value = value.owner.operands[0]
    return value


BUGS = (
    KnownBug(
        "slice-in-contraction",
        "A large matmul does not compile if it reads a slice, or if its result meets one.",
        "lambda x=f32(64, 50, 64), a=f32(64, 64): x[:, 0] * 2 + a @ a",
        Rewrite(_nearby_slices),
        releases="3.14.0",
    ),
    KnownBug(
        "forked-contraction",
        "A large matmul does not compile if its dispatch has two results.",
        "lambda a=f32(12544, 27), b=f32(27, 64): (y := (a @ b).relu(), y * 2 + 1)",
        Rewrite(_forks),
        releases="3.14.0",
    ),
    KnownBug(
        "merged-heads",
        "A batched matmul does not compile if its axes are merged for the next matmul.",
        "lambda p=f32(2, 12, 16, 49), v=f32(2, 12, 49, 128), w=f32(1536, 64): (p @ "
        "v).transpose(1, 2).reshape(2, 16, 1536).relu() @ w",
        Rewrite(_merged_heads),
        releases="3.14.0",
    ),
)
