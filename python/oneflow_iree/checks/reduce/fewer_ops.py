"""Candidates with fewer ops or fewer outputs, the most promising first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from oneflow_iree.checks.example import Example
from oneflow_iree.ir.records import OpRecord

_SMALL_WINDOW = 8


def small_parts(example: Example) -> Iterator[Example]:
    """One op of each kind, then each few neighbours.

    They suit a hang: a candidate that passes ends soon, while one that fails takes its whole time
    limit, so it pays to try many small ones before a large one.
    """
    ops = example.ops
    yield from _parts(example, [*_one_of_each_kind(ops), *_windows(ops, _SMALL_WINDOW)])


def with_fewer_ops(example: Example) -> Iterator[Example]:
    """If none of them fails, no single op can go."""
    ops, widths = example.ops, []
    width = len(ops)
    while width > 1:
        width = (width + 1) // 2
        widths.append(width)
    # Most faults need one op, and a model has few kinds of op. Halving is faster for many kinds.
    if len(singles := _one_of_each_kind(ops)) <= 2 * len(widths):
        yield from _parts(example, singles)
    for width in widths[:2]:
        yield from _parts(example, _windows(ops, width))
    for width in widths:
        starts = reversed(range(0, len(ops), width))
        yield from _parts(example, (ops[:start] + ops[start + width :] for start in starts))


def _parts(example: Example, choices: Iterable[Sequence[OpRecord]]) -> Iterator[Example]:
    return (example.part(ops) for ops in choices if 0 < len(ops) < len(example.ops))


def _one_of_each_kind(ops: Sequence[OpRecord]) -> list[Sequence[OpRecord]]:
    first = {op.name: op for op in reversed(ops)}
    return [[op] for op in ops if first[op.name] is op]


def _windows(ops: Sequence[OpRecord], width: int) -> list[Sequence[OpRecord]]:
    """They overlap, so that ops which fail only together are together in one of them."""
    last = max(len(ops) - width, 0)
    return [ops[start : start + width] for start in (*range(0, last, (width + 1) // 2), last)]


def with_fewer_outputs(example: Example) -> Iterator[Example]:
    outputs = example.listing.outputs
    alone = [[name] for name in outputs] if len(outputs) > 1 else []
    without = [outputs[:i] + outputs[i + 1 :] for i in range(len(outputs)) if len(outputs) > 2]
    for kept in alone + without:
        yield replace(example, listing=replace(example.listing, outputs=kept).without_unused_ops())


def without_unused_inputs(example: Example) -> Iterator[Example]:
    listing = example.listing
    used = {*listing.outputs, *(name for op in listing.ops for name in op.operands)}
    if not used.issuperset(listing.inputs):
        inputs = [name for name in listing.inputs if name in used]
        yield replace(example, listing=replace(listing, inputs=inputs))
