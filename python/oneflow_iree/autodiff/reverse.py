"""The backward pass: it applies each op's rule, from the results back to the inputs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from oneflow_iree.autodiff.rules import GRADIENTS, PIECEWISE_CONSTANT
from oneflow_iree.autodiff.terms import Term, building, current_builder, zeros_like
from oneflow_iree.ir import Op, Region, Value
from oneflow_iree.ir.type_rules import keywords_of
from oneflow_iree.ir.types import FLOAT16, FLOAT32
from oneflow_iree.support.errors import Error

_size_names: ContextVar[Iterator[str]] = ContextVar("size_names")


@contextmanager
def naming_sizes(region: Region) -> Iterator[None]:
    """Around all differentiation of one entry point."""
    taken = {name for op in region.walk() for name in op.defined_sizes}
    names = (f"_steps{number}" for number in itertools.count())
    token = _size_names.set(name for name in names if name not in taken)
    try:
        yield
    finally:
        _size_names.reset(token)


def new_size_name() -> str:
    return next(_size_names.get())


def is_differentiable(x: Value | Term) -> bool:
    return x.type.dtype.kind == "f"


def pull_back(
    ops: Sequence[Op], seeds: Iterable[tuple[Term, Term]], inputs: Sequence[Term]
) -> list[Term | None]:
    """The gradient of each of `inputs`, given those of some results. None if no path leads to it.

    `ops` are canonical and in order. `seeds` pairs a result with its gradient.
    """
    active = dependents(ops, (x.value for x in inputs))
    found: dict[Value, Term] = {}

    def accumulate(value: Value, part: Term) -> None:
        if value in active:
            part = part.sum_to(value.type.sizes).to(value.type.dtype)
            found[value] = found[value] + part if value in found else part

    for result, seed in seeds:
        accumulate(result.value, seed)
    for op in reversed(ops):
        cotangents = [found.get(x) for x in op.results]
        if any(x is not None for x in cotangents) and _passes_on(op, active):
            with building(replace(current_builder(), source=op.source)):
                for operand, part in _through(op, cotangents, active):
                    accumulate(operand, part)
    return [found.get(x.value) for x in inputs]


def or_zeros(gradients: Iterable[Term | None], like: Iterable[Term]) -> list[Term]:
    return [zeros_like(x) if g is None else g for g, x in zip(gradients, like, strict=True)]


def vjp(function: Callable[..., Term], g: Term, *inputs: Term) -> tuple[Term | None, ...]:
    """For the rule of an op that other ops can compute: the gradients of `function(*inputs)`."""
    region = Region(x.type for x in inputs)
    with building(replace(current_builder(), region=region, before=None)):
        region.outputs = [function(*map(Term, region.inputs)).value]
    return tuple(region_vjp(region, inputs, [g], range(len(inputs))))


def region_vjp(
    region: Region, inputs: Sequence[Term], cotangents: Sequence[Term | None], of: Iterable[int]
) -> list[Term | None]:
    """Runs a region again, and gives the gradients of its inputs at the positions `of`."""
    builder = current_builder()
    # One value may be passed twice, and each use must get only its own gradient.
    given = [Term(builder.add("identity", [x.value])) for x in inputs]
    copies = {own: x.value for own, x in zip(region.inputs, given, strict=True)}
    ops = [builder.clone(op, copies) for op in region.ops()]
    results = zip((Term(copies[x]) for x in region.outputs), cotangents, strict=True)
    seeds = [(y, g.reshape(y.sizes)) for y, g in results if g is not None]
    return pull_back(ops, seeds, [given[index] for index in of])


def dependents(ops: Iterable[Op], inputs: Iterable[Value]) -> set[Value]:
    """The values from which a gradient may flow to one of `inputs`."""
    active = set(filter(is_differentiable, inputs))
    for op in ops:
        if _passes_on(op, active):
            active.update(filter(is_differentiable, op.results))
    return active


def _passes_on(op: Op, active: set[Value]) -> bool:
    return op.name not in PIECEWISE_CONSTANT and not active.isdisjoint(op.operands)


def _through(
    op: Op, cotangents: Sequence[Term | None], active: set[Value]
) -> Iterator[tuple[Value, Term]]:
    """Each operand that needs a gradient, with this op's part of it."""
    rule = GRADIENTS.get(op.name)
    if rule is None:
        raise _no_rule(op, "")
    if "cotangents" not in keywords_of(rule) and any(x is not None for x in cotangents[1:]):
        raise _no_rule(op, " but for its first result")

    def widened(x: Term) -> Term:
        return x.to(FLOAT32) if x.dtype == FLOAT16 and not op.regions else x

    ports = op.named_operands
    results = [widened(Term(x)) for x in op.results]
    given = [None if x is None else widened(x) for x in cotangents]
    available: dict[str, Any] = {
        **op.attributes,
        "op": op,
        "attributes": op.attributes,
        "y": results[0],
        "results": results,
        "cotangents": given,
        "wanted": tuple(op.spec.arguments([x in active for x in xs] for xs in ports.values())),
    }
    operands = op.spec.arguments([widened(Term(x)) for x in xs] for xs in ports.values())
    parts = rule(given[0], *operands, **{x: available[x] for x in keywords_of(rule) & {*available}})
    parts = parts if isinstance(parts, tuple) else (parts,)
    for index, (port, values) in enumerate(ports.items()):
        if active.isdisjoint(values):
            continue
        if index >= len(parts):
            raise _no_rule(op, f" for its operand '{port}'")
        own = parts[index] if isinstance(parts[index], list) else [parts[index]] * len(values)
        yield from ((x, part) for x, part in zip(values, own, strict=True) if part is not None)


def _no_rule(op: Op, exception: str) -> Error:
    advice = "detach() its operands, or write it with other ops"
    return Error(f"'oneflow.{op.name}' has no gradient{exception}; {advice}", op.source)
