"""A program as plain data: what every importer produces, checked before it becomes MLIR."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.ops import OPS
from oneflow_iree.ir.spec import REFUSED, SEGMENTS, OpSpec
from oneflow_iree.ir.type_rules import Inferred, infer
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Diagnostic, Error, Source


@dataclass(frozen=True)
class OpRecord:
    """An op that names its operands and results. `segments` counts the tensors of each port."""

    name: str
    operands: tuple[str, ...]
    results: tuple[str, ...]
    attributes: Attributes = field(default_factory=dict)
    source: Source = field(default_factory=Source)
    segments: tuple[int, ...] | None = None


@dataclass
class Listing:
    """One function: its ops in order, the type of each named value, and its variables' values."""

    name: str
    inputs: list[str] = field(default_factory=list)
    ops: list[OpRecord] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    types: dict[str, TensorType] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict)

    def without_unused_ops(self) -> Listing:
        needed, kept = set(self.outputs), []
        for op in reversed(self.ops):
            # An op without results is there for its side effect.
            if not op.results or needed.intersection(op.results):
                needed.update(op.operands)
                kept.append(op)
        return replace(self, ops=kept[::-1])


def checked(ops: list[OpRecord]) -> list[OpRecord]:
    """Check ops against the table and complete their attributes. Reports all faults at once."""
    complete: list[OpRecord] = []
    problems: dict[str, Diagnostic] = {}
    for op in ops:
        try:
            complete.append(_checked(op, _spec_of(op.name)))
        except Error as error:
            # A model repeats its layers: the first line for each cause is enough.
            message = f"'oneflow.{op.name}' {error}"
            problems.setdefault(message, Diagnostic(message, op.source))
    if problems:
        raise Error(problems.values())
    return complete


def _spec_of(name: str) -> OpSpec:
    if name in OPS:
        return OPS[name]
    advice = "write it with other ops, or run it outside the compiled model"
    raise Error(f"is not supported: {REFUSED.get(name, advice)}")


def _checked(op: OpRecord, spec: OpSpec) -> OpRecord:
    attributes = spec.complete(op.attributes)
    ports = spec.group(op.operands, op.segments)
    given = [name for name, operands in ports.items() if operands]
    if spec.check and (problem := spec.check(attributes, given)):
        raise Error(problem)
    segments = tuple(map(len, ports.values()))
    if segments != spec.default_segments(len(op.operands)):
        attributes[SEGMENTS] = segments
    spec.check_result_count(len(op.results))
    return replace(op, attributes=attributes)


def inferred(op: OpRecord, types: Mapping[str, TensorType]) -> Inferred:
    """What the op's type rule gives. The op is `checked`, and `types` has its operands."""
    operands = [types[name] for name in op.operands]
    try:
        found = infer(OPS[op.name], operands, op.attributes, op.attributes.get(SEGMENTS))
    except Error as error:
        given = ", ".join(map(str, operands))
        raise Error(f"'oneflow.{op.name}' of ({given}) {error}", op.source) from None
    return replace(found, types=found.types[: len(op.results)])


def check_types(listing: Listing) -> None:
    """Hold the types in a static listing to the type rules."""
    for op in checked([op for op in listing.ops if op.name != "variable"]):
        found, declared = inferred(op, listing.types).types, map(listing.types.get, op.results)
        for by_rule, own in zip(found, declared, strict=True):
            if by_rule != own:
                problem = f"gives {own}, but its type rule says {by_rule}"
                raise Error(f"'oneflow.{op.name}' {problem}", op.source)
