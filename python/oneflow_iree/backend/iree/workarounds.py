"""Changes to a lowered function that only toolchains with a known fault need."""

from __future__ import annotations

from collections.abc import Iterator

from iree.compiler import ir

from oneflow_iree.backend.iree import faults
from oneflow_iree.backend.iree.flattened_operands import flattened_before_packing
from oneflow_iree.backend.iree.options import Options
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.origins import (
    backward_slice,
    insert_barrier,
    reduces,
    slices_behind,
    weight_name,
)
from oneflow_iree.lowering.builder.scalars import constant

_EXTREMES = ("arith.maximumf", "arith.minimumf")


def avoid_faults(block: ir.Block, options: Options) -> None:
    toolchain = options.toolchain
    if options.target.is_interpreted:
        _hide_zeros(block)
    slices = dict.fromkeys(x for source in _gathered(block) for x in slices_behind(source))
    if slices and faults.is_present(faults.GATHER_FROM_SLICE, toolchain):
        for value in slices:
            insert_barrier(value)
    weights = dict.fromkeys(_sliced_weights(block))
    if weights and faults.is_present(faults.SLICE_OF_PARAMETER, toolchain):
        for value in weights:
            insert_barrier(value)
    flattened = flattened_before_packing(block)
    if flattened and faults.is_present(faults.PACKING_OF_MERGED_BATCHES, toolchain):
        for value in flattened:
            insert_barrier(value)
    extremes = list(_reducing_extremes(block))
    if extremes and faults.is_present(faults.MASKED_EXTREMES, toolchain):
        for op in extremes:
            _disguise(op)
    # IREE may simplify away any other use of an argument, as in `n * 0`.
    not_returned = [x for x in block.arguments if not _is_returned(x)]
    if not_returned and faults.is_present(faults.UNUSED_ARGUMENT, toolchain):
        with ir.InsertionPoint.at_block_begin(block):
            for argument in not_returned:
                create("util.optimization_barrier", [argument], [argument.type])


def _hide_zeros(block: ir.Block) -> None:
    """For IREE's interpreter, whose compiler takes `x * 0` and `0 / x` for 0."""
    constants = (op for op in _nested_ops(block) if op.name == "arith.constant")
    floats = (op for op in constants if isinstance(op.result.type, ir.F32Type))
    if zeros := [op for op in floats if str(op.attributes["value"]).startswith("0.000000e+00")]:
        with ir.InsertionPoint.at_block_begin(block):
            zero = constant(0, FLOAT32).mlir
            hidden = create("util.optimization_barrier", [zero], [zero.type]).result
        for op in zeros:
            op.result.replace_all_uses_with(hidden)


def _is_returned(value: ir.Value) -> bool:
    return any(use.owner.operation.name == "func.return" for use in value.uses)


def _gathered(block: ir.Block) -> Iterator[ir.Value]:
    return (op.operands[0] for op in _nested_ops(block) if op.name == "tensor.extract")


def _sliced_weights(block: ir.Block) -> Iterator[ir.Value]:
    sliced = (op.operands[0] for op in _nested_ops(block) if op.name == "tensor.extract_slice")
    return (x for source in sliced for x in backward_slice(source) if weight_name(x))


def _reducing_extremes(block: ir.Block) -> Iterator[ir.Operation]:
    for op in filter(reduces, _nested_ops(block)):
        yield from (x for x in _nested_ops(op.regions[0].blocks[0]) if x.name in _EXTREMES)


def _disguise(op: ir.Operation) -> None:
    """Give the result its own sign. IREE then sees no maximum, and does not vectorise the nest."""
    value = op.result
    with ir.InsertionPoint.after(op), op.location:
        same = create("math.copysign", [value, value], [value.type])
    value.replace_all_uses_except(same.result, same)


def _nested_ops(block: ir.Block) -> Iterator[ir.Operation]:
    for op in (view.operation for view in block.operations):
        yield op
        for region in op.regions:
            for inner in region.blocks:
                yield from _nested_ops(inner)
