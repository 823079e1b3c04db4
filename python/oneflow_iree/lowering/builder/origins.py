"""Looks back from a tensor at the ops that IREE may fuse into whatever reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from iree.compiler import ir

from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.processor import works_around

_SLICE, _LOAD = "tensor.extract_slice", "util.global.load"
_VIEWS = (_SLICE, "tensor.collapse_shape", "tensor.expand_shape")
_CONVERSIONS = ("arith.extf", "arith.truncf")


def pack_sparse_slices(tensor: ir.Value) -> None:
    """Copy out each slice behind `tensor` whose neighbouring elements lie apart in memory."""
    for value in slices_behind(tensor):
        if _is_sparse(value.owner.operation) and works_around("gather-from-sparse-slice"):
            insert_barrier(value)


def isolated_if_picked(tensor: ir.Value) -> ir.Value:
    """`tensor`, behind a barrier if it is a single element that a slice or a gather picks."""
    op = tensor.owner.operation
    if any(size != 1 for size in ir.RankedTensorType(tensor.type).shape):
        return tensor
    body = (inner.operation for region in op.regions for inner in region.blocks[0].operations)
    is_picked = op.name == _SLICE or any(inner.name == "tensor.extract" for inner in body)
    if is_picked and works_around("one-element-slice"):
        return create("util.optimization_barrier", [tensor], [tensor.type]).result
    return tensor


def slices_behind(tensor: ir.Value) -> list[ir.Value]:
    return [
        x
        for x in backward_slice(tensor)
        if (op := producer_of(x)) is not None and op.name == _SLICE
    ]


def weight_name(value: ir.Value) -> str | None:
    """The name of the weight that `value` is a load of, if it is one."""
    op = producer_of(value)
    return str(op.attributes["global"]) if op is not None and op.name == _LOAD else None


def insert_barrier(result: ir.Value) -> None:
    """Put a barrier between an op's result and all its uses."""
    with ir.InsertionPoint.after(result.owner.operation):
        barrier = create("util.optimization_barrier", [result], [result.type])
    result.replace_all_uses_except(barrier.result, barrier)


def is_float_product(tensor: ir.Value) -> bool:
    """Whether the last thing done to the elements of `tensor`, but for moves, is a product."""
    while inputs := _fusible_inputs(tensor):
        for region in tensor.owner.operation.regions:
            names = [inner.operation.name for inner in region.blocks[0].operations]
            if arithmetic := [name for name in names[:-1] if name not in _CONVERSIONS]:
                return bool(arithmetic[-1] == "arith.mulf")
        tensor = inputs[0]
    return False


def may_need_no_input(tensor: ir.Value) -> bool:
    """Whether IREE may compute `tensor` from indices and constants alone.

    Any integers may be, since IREE simplifies the likes of `n * 0`.
    """
    return not any(map(_is_stored, backward_slice(tensor, through=_holds_floats)))


def isolated_if_constant(tensor: ir.Value) -> ir.Value:
    """`tensor`, behind a barrier if IREE may find that its elements are one constant."""
    if _is_stored(tensor) or not may_need_no_input(tensor):
        return tensor
    if any(map(_gathers_by_position, backward_slice(tensor, through=_holds_floats))):
        return tensor
    return create("util.optimization_barrier", [tensor], [tensor.type]).result


def _gathers_by_position(value: ir.Value) -> bool:
    """Whether its generic reads stored floats, and asks for its own position along a long axis."""
    op = producer_of(value)
    if op is None or op.name != "linalg.generic":
        return False
    body = [inner.operation for inner in op.regions[0].blocks[0].operations]
    sources = (x.operands[0] for x in body if x.name == "tensor.extract")
    axes = (ir.IntegerAttr(x.attributes["dim"]).value for x in body if x.name == "linalg.index")
    # The loop of a reduction is no axis of the result.
    written = maps_of(op)[list(op.results).index(value) - len(op.results)]
    sizes = dict(zip(map(str, written.results), value.type.shape, strict=True))
    moves = any(sizes.get(f"d{axis}", 1) != 1 for axis in axes)
    return moves and not all(map(may_need_no_input, sources))


def backward_slice(
    tensor: ir.Value, through: Callable[[ir.Value], bool] = lambda _: True
) -> Iterator[ir.Value]:
    """`tensor`, and what it is made from by views and elementwise ops."""
    pending, seen = [tensor], set()
    while pending:
        value = pending.pop()
        if value not in seen and through(value):
            seen.add(value)
            yield value
            pending += _fusible_inputs(value) or []


def _fusible_inputs(value: ir.Value) -> list[ir.Value] | None:
    """None if `value` comes from neither a view nor an elementwise op."""
    op = producer_of(value)
    if op is None:
        return None
    if op.name in _VIEWS:
        return [op.operands[0]]
    if op.name == "linalg.fill":
        return []
    if op.name == "linalg.generic" and not (reduces(op) and _has_several_steps(op)):
        inputs = zip(
            list(op.operands)[: -len(op.results)], op.regions[0].blocks[0].arguments, strict=False
        )
        return [tensor for tensor, element in inputs if any(True for _ in element.uses)]
    return None


def producer_of(value: ir.Value) -> ir.Operation | None:
    return None if isinstance(value.owner, ir.Block) else value.owner.operation


def reduces(op: ir.Operation) -> bool:
    return op.name == "linalg.generic" and "reduction" in str(op.attributes["iterator_types"])


def maps_of(op: ir.Operation) -> list[ir.AffineMap]:
    return [ir.AffineMapAttr(access).value for access in op.attributes["indexing_maps"]]


def _has_several_steps(reduction: ir.Operation) -> bool:
    """IREE makes an elementwise op of one that has not, such as a pool of single pixels."""
    return bool(long_reducing_loops(reduction))


def long_reducing_loops(reduction: ir.Operation) -> set[str]:
    """Those that may take several steps, by their names in its maps, such as "d2"."""
    kinds = enumerate(reduction.attributes["iterator_types"])
    reducing = {f"d{index}" for index, kind in kinds if "reduction" in str(kind)}
    return reducing.intersection(
        str(index)
        for operand, access in zip(reduction.operands, maps_of(reduction), strict=True)
        for size, index in zip(operand.type.shape, access.results, strict=True)
        if size != 1
    )


def _is_stored(value: ir.Value) -> bool:
    return _fusible_inputs(value) is None


def _holds_floats(value: ir.Value) -> bool:
    return isinstance(ir.RankedTensorType(value.type).element_type, ir.FloatType)


def _is_sparse(slice_op: ir.Operation) -> bool:
    whole, part = (
        ir.RankedTensorType(x.type).shape for x in (slice_op.operands[0], slice_op.result)
    )
    long_axes = [axis for axis, size in enumerate(part) if size != 1]
    if not long_axes:
        return False
    innermost = long_axes[-1]
    step = ir.DenseI64ArrayAttr(slice_op.attributes["static_strides"])[innermost]
    return step != 1 or any(size != 1 for size in whole[innermost + 1 :])
