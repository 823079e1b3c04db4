"""Barriers against faults that IREE has only on GPUs."""

from __future__ import annotations

from collections.abc import Iterator

from iree.compiler import ir

from oneflow_iree.lowering.builder.origins import (
    backward_slice,
    insert_barrier,
    producer_of,
    reduces,
)
from oneflow_iree.lowering.nests import inputs_of, launched_ops
from oneflow_iree.toolchain.target import Target


def isolate_for_gpu(block: ir.Block, target: Target) -> None:
    ops = list(launched_ops(block))
    values = list(_unused_loop_results(ops))
    if target.takes_spirv:
        values += [*_around_reductions(ops), *_widened_to_64_bits(ops)]
    for value in dict.fromkeys(values):
        insert_barrier(value)


def _unused_loop_results(ops: list[ir.Operation]) -> Iterator[ir.Value]:
    """IREE frees one at once, though it may share its allocation with the loop's other results."""
    results = (x for op in ops if op.name == "scf.for" for x in op.results)
    return (x for x in results if isinstance(x.type, ir.RankedTensorType) and not list(x.uses))


def _around_reductions(ops: list[ir.Operation]) -> Iterator[ir.Value]:
    """Nests that are fused with a reduction pass values between threads, and no thread waits."""
    for op in filter(reduces, ops):
        yield from filter(_is_computed, inputs_of(op))
        yield from op.results


def _widened_to_64_bits(ops: list[ir.Operation]) -> Iterator[ir.Value]:
    """IREE may hand these on through a workgroup's memory, where llvmpipe garbles them."""
    for op in (x for x in ops if x.name == "linalg.generic"):
        widths = [x.type.element_type.width for x in inputs_of(op)]
        if widths and max(widths) < 64:
            yield from (x for x in op.results if x.type.element_type.width == 64)


def _is_computed(tensor: ir.Value) -> bool:
    producers = map(producer_of, backward_slice(tensor))
    return any(x is not None and x.name == "linalg.generic" and not reduces(x) for x in producers)
