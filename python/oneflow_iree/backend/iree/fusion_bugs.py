"""Fusions that IREE gets wrong: of elementwise ops, and into a contraction's dispatch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import (
    RESHAPES,
    Function,
    dynamic_axes,
    inputs_of,
    is_computed,
    is_contraction,
    is_elementwise,
    is_map,
    long_axes,
    nested_ops,
)
from oneflow_iree.backend.iree.known_bug import KnownBug, Rewrite
from oneflow_iree.lowering.builder.emit import emit, segments
from oneflow_iree.lowering.builder.origins import backward_slice, maps_of, producer_of, reduces
from oneflow_iree.lowering.builder.scalars import index_constant, minimum
from oneflow_iree.lowering.builder.tensors import dimension

_Placement: TypeAlias = "dict[int, tuple[int, ...]]"
"""For the position of each reduction that a tensor comes from, the axes that hold its result."""

# IREE fuses an op only into the last reduction that it needs. Which that is may change as it folds.
_RECENT = 8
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


def _narrow_forks(function: Function) -> Iterator[ir.Value]:
    """Narrowed values with several uses, of which one may turn out to be a copy."""
    for op in filter(is_map, function.ops):
        value = op.results[0]
        users = {use.owner.operation for use in value.uses}
        is_narrowed = _width(value) == 8 or any(_width(x) > _width(value) for x in inputs_of(op))
        if is_narrowed and len(users) > 1 and any(map(is_map, users)):
            yield value


def _strided_sources(function: Function) -> Iterator[ir.Value]:
    for op in (op for op in function.ops if op.name == "tensor.extract_slice"):
        has_step = set(ir.DenseI64ArrayAttr(op.attributes["static_strides"])) - {1}
        if has_step and is_computed(op.operands[0]):
            yield op.operands[0]


def _partly_read(function: Function) -> Iterator[ir.Value]:
    for op in (op for op in function.ops if op.name == "linalg.generic"):
        reads = zip(inputs_of(op), maps_of(op), strict=False)
        strided = [(x, access) for x, access in reads if not access.is_projected_permutation]
        yield from (x for x, access in strided if _has_one_tap(op, access) and is_computed(x))


def _has_one_tap(op: ir.Operation, read: ir.AffineMap) -> bool:
    """A window's reads skip elements too, but IREE fuses into it only if it has one tap."""
    kinds = enumerate(map(str, op.attributes["iterator_types"]))
    reduced = {f"d{index}" for index, kind in kinds if "reduction" in kind}
    reads = zip(op.operands, maps_of(op), strict=True)
    long = reduced & {str(access.results[axis]) for x, access in reads for axis in long_axes(x)}
    sums = (index.split() for index in map(str, read.results) if " " in index)
    return all(map(long.isdisjoint, sums))


def _searched(function: Function) -> Iterator[ir.Value]:
    for op in (op for op in function.ops if op.name == "linalg.generic"):
        loops = (x for x in nested_ops(op.regions[0].blocks[0]) if x.name == "scf.for")
        inner = (x for loop in loops for x in nested_ops(loop.regions[0].blocks[0]))
        sources = (x.operands[0] for x in inner if x.name == "tensor.extract")
        yield from filter(is_computed, sources)


def _padded_twice(function: Function) -> Iterator[ir.Value]:
    for op in (op for op in function.ops if op.name == "tensor.pad"):
        # IREE may simplify what lies between the two.
        sources = map(producer_of, backward_slice(op.operands[0]))
        yield from (x.result for x in sources if x is not None and x.name == "tensor.pad")


def _width(tensor: ir.Value) -> int:
    return int(tensor.type.element_type.width)


def _crossed_reductions(function: Function) -> Iterator[ir.Value]:
    placements: dict[ir.Value, _Placement] = {}
    for position, op in enumerate(function.ops):
        if op.name in (*RESHAPES, "tensor.extract_slice") and op.operands[0] in placements:
            placements[op.result] = _reshaped(placements[op.operands[0]], op.operands[0], op.result)
        elif op.name == "linalg.generic" and _stays_a_reduction(op):
            placements.update((x, {position: tuple(long_axes(x))}) for x in op.results)
        elif op.name == "linalg.generic":
            found: _Placement = {}
            for root, axes in _reads(op, placements):
                if found.setdefault(root, axes) != axes:
                    yield from function.ops[root].results
            recent = {root: found[root] for root in sorted(found)[-_RECENT:]}
            placements.update((x, recent) for x in op.results)


def _reads(
    op: ir.Operation, placements: dict[ir.Value, _Placement]
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each reduction behind an operand, and the axes of the op's result that hold it."""
    if placements.keys().isdisjoint(inputs_of(op)):
        return
    *maps, own = (list(map(str, access.results)) for access in maps_of(op))
    for operand, access in zip(inputs_of(op), maps, strict=False):
        for root, axes in placements.get(operand, {}).items():
            yield root, tuple(own.index(access[x]) for x in axes if access[x] in own)


def _reshaped(placement: _Placement, before: ir.Value, after: ir.Value) -> _Placement:
    old, new = long_axes(before), long_axes(after)
    if list(old.values()) != list(new.values()):
        return dict.fromkeys(placement, tuple(new))
    moved = dict(zip(old, new, strict=True))
    return {root: tuple(moved[x] for x in axes if x in moved) for root, axes in placement.items()}


def _stays_a_reduction(op: ir.Operation) -> bool:
    """IREE makes an elementwise op of a sum of one term."""
    if not reduces(op):
        return False
    *maps, own = (list(map(str, access.results)) for access in maps_of(op))
    pairs = zip(inputs_of(op), maps, strict=False)
    return not inputs_of(op) or any(m[x] not in own for y, m in pairs for x in long_axes(y))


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


def _padded_scatters(function: Function) -> Iterator[ir.Value]:
    for pad in (op for op in function.ops if op.name == "tensor.pad"):
        for x in backward_slice(pad.operands[0]):
            if (op := producer_of(x)) is not None and op.name == "iree_linalg_ext.scatter":
                yield x


BUGS = (
    KnownBug(
        "regrouped-transpose",
        "A matmul's operand is packed wrongly if it was transposed, and its axes merged and split.",
        "lambda w=f32(6, 2, 18), x=f32(2, 36, 16): w.permute(0, 2, 1).reshape(2, 3, 36) @ x",
        Rewrite(_regrouped_transposes),
        releases="3.14.0",
    ),
    KnownBug(
        "equal-results",
        "A reduction does not compile if two results fused into it turn out to be one value.",
        "lambda x=f32(45, 3), b=f32(1): (mask := x.sum(1) >= b, mask.to(flow.int8))",
        Rewrite(_narrow_forks),
        releases="3.14.0",
    ),
    KnownBug(
        "lost-step",
        "A slice loses its step if the tensor that it reads is computed in the same dispatch.",
        "lambda x=f32(8): (x * 9).to(flow.int8).float()[::2] * 2",
        Rewrite(_strided_sources),
        releases="3.8.0 3.14.0",
    ),
    KnownBug(
        "partly-read-result",
        "A tensor with other uses is fused into an op that reads it with a stride, so only the "
        "elements which that op reads are stored. One with no other use may be put on the stack.",
        "lambda x=f32(4, 3, 1, 1, 4), w=f32(3, 1, 1, 1, 1): "
        "(F.conv3d(y := x * x, w, stride=(2, 2, 3), groups=3), x - y)",
        Rewrite(_partly_read),
        releases="3.14.0",
        caveat="It needs IREE's fusion of tensors with several uses, which `optimize` turns off.",
    ),
    KnownBug(
        "pad-of-pad",
        "A tensor that is padded twice, with two values, gets only one of them, or does not "
        "compile.",
        "lambda x=f32(1, 1, 2, 1): F.pad(F.pad(x.round(), (3, 2), value=-2), (0, 0, 1, 1))",
        Rewrite(_padded_twice),
        releases="3.8.0 3.14.0",
    ),
    KnownBug(
        "searched-on-stack",
        "A computed tensor is put on the stack, whole, if a loop in another op reads its elements.",
        "lambda x=f32(7500), i=i64(7500): flow.searchsorted(x.double().gather(0, i.int()), 0.5)",
        Rewrite(_searched),
        releases="3.8.0 3.11.0 3.14.0",
    ),
    KnownBug(
        "crossed-reads",
        "An op that reads a reduction along two axes is fused by one of them, so only its "
        "diagonal is computed.",
        "lambda x=f32(5, 6): (s := x.sum(1))[:, None].exp() + s",
        Rewrite(_crossed_reductions),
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
    ),
    KnownBug(
        "padded-scatter",
        "A scatter is fused into the padding of its result, and then has that result on the stack.",
        "lambda x=f32(40000), i=i64(3), v=f32(3): F.pad(flow.scatter(x + 1, 0, i, v), (3, 0))",
        Rewrite(_padded_scatters),
        releases="3.8.0 3.14.0",
    ),
)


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
CONTRACTION_BUGS = (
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
