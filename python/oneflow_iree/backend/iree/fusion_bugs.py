"""Fusions of elementwise ops that IREE gets wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import (
    RESHAPES,
    Function,
    inputs_of,
    is_map,
    long_axes,
    maps_of,
)
from oneflow_iree.backend.iree.known_bug import KnownBug, Rewrite
from oneflow_iree.lowering.builder.emit import emit, segments
from oneflow_iree.lowering.builder.origins import (
    backward_slice,
    producer_of,
    reduces,
)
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
        merged = _before(split, "tensor.expand_shape")
        source = None if merged is None else _before(merged, "tensor.collapse_shape")
        if source is not None and any(map(_is_transposed, backward_slice(source))):
            yield source


def _before(value: ir.Value, name: str) -> ir.Value | None:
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


def _stepped_over(function: Function) -> Iterator[ir.Value]:
    for op in (op for op in function.ops if op.name == "tensor.extract_slice"):
        has_step = set(ir.DenseI64ArrayAttr(op.attributes["static_strides"])) - {1}
        if has_step and any(is_map(producer_of(x)) for x in backward_slice(op.operands[0])):
            yield op.operands[0]


def _width(tensor: ir.Value) -> int:
    return int(tensor.type.element_type.width)


def _crossed_reductions(function: Function) -> Iterator[ir.Value]:
    placements: dict[ir.Value, _Placement] = {}
    for position, op in enumerate(function.ops):
        if op.name in (*RESHAPES, "tensor.extract_slice") and op.operands[0] in placements:
            placements[op.result] = _reshaped(placements[op.operands[0]], op.operands[0], op.result)
        elif op.name == "linalg.generic" and _has_terms(op):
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


def _has_terms(op: ir.Operation) -> bool:
    """Whether it stays a reduction. IREE makes an elementwise op of a sum of one term."""
    if not reduces(op):
        return False
    *maps, own = (list(map(str, access.results)) for access in maps_of(op))
    pairs = zip(inputs_of(op), maps, strict=False)
    return not inputs_of(op) or any(m[x] not in own for y, m in pairs for x in long_axes(y))


def _with_two_dynamic_axes(function: Function) -> Iterator[ir.Operation]:
    return (x for x in function.contractions if max(len(_dynamic(y)) for y in inputs_of(x)) > 1)


def _dynamic(tensor: ir.Value) -> list[int]:
    return list(filter(tensor.type.is_dynamic_dim, range(tensor.type.rank)))


def _distinguish_sizes(contraction: ir.Operation) -> None:
    with ir.InsertionPoint(contraction), contraction.location:
        for position, operand in enumerate(inputs_of(contraction)):
            if len(axes := _dynamic(operand)) > 1:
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
        Rewrite(_stepped_over),
        releases="3.8.0 3.14.0",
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
        "repeated-size",
        "If a matmul's operand has one dynamic size on two axes, only 64 of its columns are "
        "packed.",
        'lambda x=f32(5, "n"), y=f32("n", "n"): x @ y',
        Rewrite(_with_two_dynamic_axes, _distinguish_sizes),
        caveat="No pin has failed this reproducer with AVX2; the bug may need another processor.",
    ),
)
