"""The gradients of `cond`, `scan` and `while`.

Nothing inside a region is kept for the backward pass, which runs the region again. A loop keeps
only its carried values, for each step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

from oneflow_iree.autodiff.reverse import is_differentiable, new_size_name, or_zeros, region_vjp
from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, arange, building, current_builder, full, zeros_like
from oneflow_iree.ir import Op, Region
from oneflow_iree.ir.graph import clone_at
from oneflow_iree.ir.sizes import SymExpr
from oneflow_iree.ir.type_rules import with_size
from oneflow_iree.ir.types import INT64, TensorType
from oneflow_iree.ops import control_flow  # noqa: F401

Terms = Sequence[Term]
Gradients = list[Term | None]


@gradient("cond")
def _cond(
    _: Term | None,
    predicate: Term,
    operands: list[Term],
    *,
    cotangents: Gradients,
    wanted: tuple[bool, list[bool]],
    op: Op,
) -> tuple[None, Gradients]:
    count, needed = len(operands), _positions(wanted[1])
    seeded = _positions(x is not None for x in cotangents)
    given = [*operands, *(x for x in cotangents if x is not None)]

    def backward(branch: Region, inputs: Terms) -> Terms:
        seeds = _placed(inputs[count:], seeded, len(cotangents))
        found = region_vjp(branch, inputs[:count], seeds, needed)
        return or_zeros(found, (inputs[index] for index in needed))

    branches = [_region([x.type for x in given], partial(backward, x)) for x in _regions_of(op)]
    return None, _placed(_op("cond", [predicate, *given], branches, defines=()), needed, count)


@gradient("scan")
def _scan(
    _: Term | None,
    operands: list[Term],
    *,
    carried: int,
    scanned: int,
    cotangents: Gradients,
    wanted: tuple[list[bool]],
    op: Op,
) -> Gradients:
    return _through_steps(_regions_of(op)[0], operands, carried, scanned, cotangents, wanted[0])


@gradient("while")
def _while(
    _: Term | None,
    operands: list[Term],
    *,
    cotangents: Gradients,
    wanted: tuple[list[bool]],
    op: Op,
) -> Gradients:
    """Once its steps are counted, it is a scan."""
    (keep_going, body), carried = _regions_of(op), len(cotangents)
    counted = [full((), 0, INT64), *operands]
    types = [x.type for x in counted]
    regions = [
        _region(types, lambda xs: _inlined(keep_going, xs[1:])),
        _region(types, lambda xs: [xs[0] + 1, *_inlined(body, xs[1:])]),
    ]
    name = new_size_name()
    current_builder().op("define_size", [_op("while", counted, regions)[0].value], (), name=name)
    step = _region(
        [*types[1 : carried + 1], types[0], *types[carried + 1 :]],
        lambda xs: _inlined(body, [*xs[:carried], *xs[carried + 1 :]]),
    )
    with_steps = [*operands[:carried], arange(SymExpr.named(name)), *operands[carried:]]
    needed = [*wanted[0][:carried], False, *wanted[0][carried:]]
    found = _through_steps(step, with_steps, carried, 1, cotangents, needed)
    return [*found[:carried], *found[carried + 1 :]]


def _through_steps(
    body: Region,
    operands: Terms,
    carried: int,
    scanned: int,
    cotangents: Gradients,
    wanted: Sequence[bool],
) -> Gradients:
    """A scan from the last step to the first. It carries gradients, and sums those of the rest."""
    end = carried + scanned
    recording = _region(body.input_types, lambda xs: [*_inlined(body, xs)[:carried], *xs[:carried]])
    histories = (
        _op("scan", operands, [recording], carried=carried, scanned=scanned)[carried:]
        if carried
        else []
    )
    carries = _positions(map(is_differentiable, operands[:carried]))
    rows = [index for index in range(carried, end) if wanted[index]]
    fixed = [index for index in range(end, len(operands)) if wanted[index]]
    seeded = [i for i in range(carried, len(cotangents)) if cotangents[i] is not None]
    starts = or_zeros((cotangents[i] for i in carries), (operands[i] for i in carries))
    starts += (zeros_like(operands[i]) for i in fixed)
    of_rows = (x for x in cotangents[carried:] if x is not None)
    sequences = [x.flip(0) for x in (*of_rows, *histories, *operands[carried:end])]

    def step(given: Terms) -> Terms:
        later, totals = given[: len(carries)], given[len(carries) : len(starts)]
        first_input = len(starts) + len(seeded)
        inputs, needed = given[first_input:], [*carries, *fixed, *rows]
        seeds = [*later, *given[len(starts) : first_input]]
        found = region_vjp(body, inputs, _placed(seeds, carries + seeded, len(cotangents)), needed)
        parts = or_zeros(found, (inputs[index] for index in needed))
        sums = [x + y for x, y in zip(totals, parts[len(carries) :], strict=False)]
        return [*parts[: len(carries)], *sums, *parts[len(starts) :]]

    types = [x.type for x in starts] + [with_size(x.type, 0) for x in sequences]
    backward = _region([*types, *(x.type for x in operands[end:])], step)
    counts = {"carried": len(starts), "scanned": len(sequences)}
    found = _op("scan", [*starts, *sequences, *operands[end:]], [backward], **counts)
    found[len(starts) :] = (x.flip(0) for x in found[len(starts) :])
    return _placed(found, [*carries, *fixed, *rows], len(operands))


def _regions_of(op: Op) -> list[Region]:
    """With new names for the sizes that they define. Later ops may have taken the old ones."""

    def renamed(region: Region, inputs: Terms) -> Terms:
        defined = dict.fromkeys(name for x in region.walk() for name in x.defined_sizes)
        names = {name: SymExpr.named(new_size_name()) for name in defined}
        copies = {own: x.value for own, x in zip(region.inputs, inputs, strict=True)}
        clone_at(current_builder(), region.ops(), copies, names)
        return [Term(copies[x]) for x in region.outputs]

    return [_region(x.input_types, partial(renamed, x)) for x in op.regions]


def _region(types: Iterable[TensorType], body: Callable[[Terms], Terms]) -> Region:
    region = Region(types)
    with building(replace(current_builder(), region=region, before=None)):
        region.outputs = [x.value for x in body(list(map(Term, region.inputs)))]
    return region


def _inlined(region: Region, inputs: Terms) -> list[Term]:
    return list(map(Term, current_builder().inline(region, [x.value for x in inputs])))


def _op(name: str, operands: Terms, regions: Sequence[Region], **attributes: Any) -> list[Term]:
    op = current_builder().op(name, [x.value for x in operands], None, regions, **attributes)
    return list(map(Term, op.results))


def _positions(flags: Iterable[bool]) -> list[int]:
    flags = list(flags)
    return list(compress(range(len(flags)), flags))


def _placed(terms: Terms, positions: Sequence[int], count: int) -> Gradients:
    by_position = dict(zip(positions, terms, strict=True))
    return [by_position.get(index) for index in range(count)]
