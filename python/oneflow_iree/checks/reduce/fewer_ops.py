"""Candidates with fewer ops or fewer outputs, the most promising first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from oneflow_iree.checks.example import Example
from oneflow_iree.dialect.records import OpRecord

_SMALL_WINDOW = 8


def with_fewer_ops(example: Example, *, small_first: bool) -> Iterator[Example]:
    """If none of them fails, no single op can go.

    `small_first` is for a hang: a candidate that passes ends soon, while one that fails takes its
    whole time limit. So it pays to try many small ones before a large one.
    """
    ops, tried = example.ops, set()
    for chosen in _choices(ops, small_first):
        key = tuple(op.results for op in chosen)
        if len(chosen) < len(ops) and key not in tried:
            tried.add(key)
            yield example.part(chosen)


def _choices(ops: Sequence[OpRecord], small_first: bool) -> Iterator[Sequence[OpRecord]]:
    if not ops:
        return
    widths = [len(ops)]
    while widths[-1] > 1:
        widths.append((widths[-1] + 1) // 2)
    del widths[0]
    # Most faults need one op, and a model has few kinds of op. Halving is faster for many kinds.
    kinds = {op.name: op for op in reversed(ops)}
    if small_first or len(kinds) <= 2 * len(widths):
        yield from ([op] for op in ops if kinds[op.name] is op)
    small = [width for width in widths if width <= _SMALL_WINDOW]
    # Windows overlap, so that ops which fail only together are together in one of them.
    for width in [*small[:1], *widths[::-1]] if small_first and len(ops) > 16 else widths[:2]:
        starts = [*range(0, len(ops) - width, (width + 1) // 2), len(ops) - width]
        yield from (ops[start : start + width] for start in starts)
    for width in widths:
        for start in reversed(range(0, len(ops), width)):
            yield [*ops[:start], *ops[start + width :]]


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
