"""Bugs around a contraction, whose operands IREE packs, and into whose dispatch it fuses ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import (
    RESHAPES,
    Function,
    dynamic_axes,
    inputs_of,
    is_contraction,
    is_elementwise,
    is_map,
    long_axes,
    nested_ops,
)
from oneflow_iree.backend.iree.known_bug import KnownBug, Rewrite
from oneflow_iree.lowering.builder.emit import emit, segments
from oneflow_iree.lowering.builder.origins import backward_slice, maps_of, producer_of
from oneflow_iree.lowering.builder.scalars import index_constant, minimum
from oneflow_iree.lowering.builder.tensors import dimension

# More than any size, but less than the most that IREE assumes of one, so that the minimum stays.
_BEYOND_ANY_SIZE = 2**48


def _regrouped_transposes(function: Function) -> Iterator[ir.Value]:
    operands = function.contraction_operands
    for split in (x for operand in operands for x in backward_slice(operand)):
        merged = _reshape_source(split, "tensor.expand_shape")
        source = None if merged is None else _reshape_source(merged, "tensor.collapse_shape")
        if source is not None and any(map(_is_transposed, backward_slice(source))):
            yield source


def _reshape_source(value: ir.Value, name: str) -> ir.Value | None:
    """What the op `name` made `value` from, if it changed more than axes of size 1."""
    if (op := producer_of(value)) is None or op.name != name:
        return None
    source = op.operands[0]
    before, after = (list(long_axes(x).values()) for x in (source, value))
    return source if before != after else None


def _is_transposed(value: ir.Value) -> bool:
    if (op := producer_of(value)) is None or not is_map(op):
        return False
    maps = maps_of(op)
    return any(access.is_permutation and access != maps[-1] for access in maps)


def _broadcast_contractions(function: Function) -> Iterator[ir.Value]:
    for op in filter(is_map, function.ops if function.contractions else ()):
        for x in (x for x in inputs_of(op) if x in function.epilogue_of):
            if 0 < len(long_axes(x)) < len(long_axes(op.results[0])):
                yield x


def _broadcast_operands(function: Function) -> Iterator[ir.Value]:
    """Not those along a batch axis, which the other operand has too."""
    pairs = ((y, x) for y in function.contraction_operands for x in backward_slice(y))
    for operand, x in pairs:
        if (op := producer_of(x)) is not None and is_map(op):
            *maps, own = (list(map(str, access.results)) for access in maps_of(op))
            reads = [read for y, read in zip(inputs_of(op), maps, strict=False) if _varies(y)]
            # Without a batch, several axes may have been joined into the rows.
            axes = list(long_axes(x))[-2 if operand.type.rank > 2 else 0 :] if reads else []
            if any(all(own[axis] not in read for read in reads) for axis in axes):
                yield x


def _varies(tensor: ir.Value) -> bool:
    """IREE folds a filled tensor into the op that reads it."""
    ops = map(producer_of, backward_slice(tensor))
    return not all(op and (op.name in (*RESHAPES, "linalg.fill") or is_map(op)) for op in ops)


def _before_positions(function: Function) -> Iterator[ir.Value]:
    """A contraction's results that meet an op which asks for its position, as a mask does."""
    epilogue_of, positional = function.epilogue_of, set[ir.Value]()
    for op in filter(is_elementwise, function.ops if function.contractions else ()):
        inner = nested_ops(op.regions[0].blocks[0]) if is_map(op) else ()
        if any(x.name == "linalg.index" for x in inner) or not positional.isdisjoint(op.operands):
            if results := [x for x in inputs_of(op) if x in epilogue_of]:
                yield from results
            else:
                positional.update(op.results)


def _with_two_dynamic_axes(function: Function) -> Iterator[ir.Operation]:
    ops = function.contractions
    return (op for op in ops if any(len(dynamic_axes(x)) > 1 for x in inputs_of(op)))


def _distinguish_sizes(contraction: ir.Operation) -> None:
    with ir.InsertionPoint(contraction), contraction.location:
        for position, operand in enumerate(inputs_of(contraction)):
            if len(axes := dynamic_axes(operand)) > 1:
                contraction.operands[position] = _with_own_sizes(operand, axes)
            else:  # IREE would pack it in its producer, before the other's sizes exist.
                barrier = emit("util.optimization_barrier", [operand], operand.type)
                contraction.operands[position] = barrier


def _with_own_sizes(tensor: ir.Value, axes: Sequence[int]) -> ir.Value:
    """Unlike a barrier, arithmetic on sizes does not make the host wait for the device."""
    sizes = [dimension(tensor, axis) for axis in axes]
    before = [size.mlir for size in sizes]
    after = [minimum(x, index_constant(_BEYOND_ANY_SIZE + i)).mlir for i, x in enumerate(sizes)]
    counts = segments([tensor], before, after)
    operands = [tensor, *before, *after]
    return emit("flow.tensor.reshape", operands, tensor.type, operandSegmentSizes=counts)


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


# A contraction's dispatch works on packed tiles. With these fusions, IREE moves too much at once,
# on the stack or as one vector, and cannot compile it.
SIZE_BUGS = (
    KnownBug(
        "slice-in-contraction",
        "A large matmul does not compile if it reads a slice, or if its result meets one.",
        "lambda x=f32(64, 50, 64), a=f32(64, 64): x[:, 0] * 2 + a @ a",
        Rewrite(_nearby_slices),
        releases="3.14.0",
        hidden_by=["strided-matmul-kernel"],
    ),
    KnownBug(
        "forked-contraction",
        "A large matmul does not compile if its dispatch has two results.",
        "lambda a=f32(12544, 27), b=f32(27, 64): (y := (a @ b).relu(), y * 2 + 1)",
        Rewrite(_forks),
        releases="3.14.0",
        hidden_by=["strided-matmul-kernel"],
    ),
    KnownBug(
        "merged-heads",
        "A batched matmul does not compile if its axes are merged for the next matmul.",
        "lambda p=f32(2, 12, 16, 49), v=f32(2, 12, 49, 128), w=f32(1536, 64): (p @ "
        "v).transpose(1, 2).reshape(2, 16, 1536).relu() @ w",
        Rewrite(_merged_heads),
        releases="3.14.0",
        hidden_by=["strided-matmul-kernel"],
    ),
)

BUGS = (
    KnownBug(
        "regrouped-transpose",
        "A matmul's operand is packed wrongly if it was transposed, and its axes merged and split.",
        "lambda w=f32(6, 2, 18), x=f32(2, 36, 16): w.permute(0, 2, 1).reshape(2, 3, 36) @ x",
        Rewrite(_regrouped_transposes),
        releases="3.14.0",
    ),
    KnownBug(
        "broadcast-contraction",
        "The compiler crashes as it moves the unpacking of a matmul's result past a broadcast.",
        "lambda x=f32(2, 4), w=f32(1, 4), y=f32(2, 4): F.linear(x, w) * y",
        Rewrite(_broadcast_contractions),
        releases="3.11.0",
    ),
    KnownBug(
        "broadcast-operand",
        "The compiler crashes as it packs a matmul into which a broadcast was fused, if neither "
        "operand then has one of the result's axes.",
        "lambda x=f32(12, 2), v=f32(2): x @ (v * 2)[:, None].expand(2, 7)",
        Rewrite(_broadcast_operands),
        releases="3.14.0",
    ),
    KnownBug(
        "packed-position",
        "The compiler crashes on an op after a matmul that asks for its position in the packed "
        "result, if that is then transposed.",
        "lambda a=f32(10, 12), b=f32(12, 15): (a @ b).tril().t()",
        Rewrite(_before_positions),
        releases="3.14.0",
        devices=("cpu",),
        caveat="It is a use of freed memory, so the reproducer may pass.",
    ),
    KnownBug(
        "repeated-size",
        "If a matmul's operand has one dynamic size on two axes, only 64 of its columns are "
        "packed.",
        'lambda x=f32(5, "n"), y=f32("n", "n"): x @ y',
        Rewrite(_with_two_dynamic_axes, _distinguish_sizes),
        caveat="No pin has failed this reproducer with AVX2; the bug may need another processor.",
        hidden_by=["strided-matmul-kernel"],
    ),
)
