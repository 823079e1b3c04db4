"""Fusions that IREE gets wrong, of elementwise ops with slices, pads and reductions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import (
    RESHAPES,
    Function,
    inputs_of,
    is_computed,
    is_map,
    long_axes,
    nested_ops,
)
from oneflow_iree.backend.iree.known_bug import KnownBug, Rewrite
from oneflow_iree.lowering.builder.origins import backward_slice, maps_of, producer_of, reduces

_Placement: TypeAlias = "dict[int, tuple[int, ...]]"
"""For the position of each reduction that a tensor comes from, the axes that hold its result."""

# IREE fuses an op only into the last reduction that it needs. Which that is may change as it folds.
_RECENT = 8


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


def _padded_scatters(function: Function) -> Iterator[ir.Value]:
    for pad in (op for op in function.ops if op.name == "tensor.pad"):
        for x in backward_slice(pad.operands[0]):
            if (op := producer_of(x)) is not None and op.name == "iree_linalg_ext.scatter":
                yield x


BUGS = (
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
        "padded-scatter",
        "A scatter is fused into the padding of its result, and then has that result on the stack.",
        "lambda x=f32(40000), i=i64(3), v=f32(3): F.pad(flow.scatter(x + 1, 0, i, v), (3, 0))",
        Rewrite(_padded_scatters),
        releases="3.8.0 3.14.0",
    ),
)
