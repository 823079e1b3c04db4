"""Stops fusions of elementwise ops that IREE gets wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from iree.compiler import ir

from oneflow_iree.lowering.builder.origins import backward_slice, insert_barrier, producer_of
from oneflow_iree.lowering.crossed_reads import crossed_reductions
from oneflow_iree.lowering.nests import inputs_of, is_elementwise, is_product
from oneflow_iree.lowering.repeated_sizes import distinguish_sizes


def isolate_fusions(block: ir.Block) -> None:
    ops = [view.operation for view in block.operations]
    for value in dict.fromkeys(
        [
            *_regrouped_transposes(ops),
            *_narrow_forks(ops),
            *_stepped_over(ops),
            *crossed_reductions(ops),
        ]
    ):
        insert_barrier(value)
    distinguish_sizes(ops)


def _regrouped_transposes(ops: Sequence[ir.Operation]) -> Iterator[ir.Value]:
    """Transposed tensors whose axes are merged and then split, on their way into a product.

    The dispatch that packs such an operand puts its elements in the wrong places.
    """
    operands = (x for op in ops if is_product(op) for x in inputs_of(op))
    for split in (x for operand in operands for x in backward_slice(operand)):
        merged = _reshaped(split, "tensor.expand_shape")
        source = None if merged is None else _reshaped(merged, "tensor.collapse_shape")
        if source is not None and any(map(_is_transposed, backward_slice(source))):
            yield source


def _reshaped(value: ir.Value, name: str) -> ir.Value | None:
    """What the op `name` made `value` from, if it changed more than axes of size 1."""
    if (op := producer_of(value)) is None or op.name != name:
        return None
    source = op.operands[0]
    before, after = ([size for size in x.type.shape if size != 1] for x in (source, value))
    return source if before != after else None


def _is_transposed(value: ir.Value) -> bool:
    if (op := producer_of(value)) is None or not _is_map(op):
        return False
    maps = [ir.AffineMapAttr(x).value for x in op.attributes["indexing_maps"]]
    return any(access.is_permutation and access != maps[-1] for access in maps)


def _narrow_forks(ops: Sequence[ir.Operation]) -> Iterator[ir.Value]:
    """Narrowed values with several uses, of which one may turn out to be a copy.

    IREE fuses both into a reduction before them, and fails if they are one value.
    """
    for op in filter(_is_map, ops):
        value = op.results[0]
        users = {use.owner.operation for use in value.uses}
        is_narrowed = _width(value) == 8 or any(_width(x) > _width(value) for x in inputs_of(op))
        if is_narrowed and len(users) > 1 and any(map(_is_map, users)):
            yield value


def _stepped_over(ops: Sequence[ir.Operation]) -> Iterator[ir.Value]:
    """Computed tensors that a slice takes steps through.

    IREE may compute one inside the dispatch that reads the slice, and then loses the step.
    """
    for op in (op for op in ops if op.name == "tensor.extract_slice"):
        if set(ir.DenseI64ArrayAttr(op.attributes["static_strides"])) - {1}:
            producers = map(producer_of, backward_slice(op.operands[0]))
            if any(x is not None and _is_map(x) for x in producers):
                yield op.operands[0]


def _is_map(op: ir.Operation) -> bool:
    return bool(op.name == "linalg.generic" and is_elementwise(op))


def _width(tensor: ir.Value) -> int:
    return int(tensor.type.element_type.width)
