"""A graph as plain data, for the importers that do not use the builder yet."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.graph import Graph
from oneflow_iree.ir.operations import Builder, Region
from oneflow_iree.ir.spec import SEGMENTS
from oneflow_iree.ir.type_rules import Inferred
from oneflow_iree.ir.types import FLOAT32, Array, TensorType
from oneflow_iree.support.errors import Source


@dataclass(frozen=True)
class OpRecord:
    name: str
    operands: tuple[str, ...]
    results: tuple[str, ...]
    attributes: Attributes = field(default_factory=dict)
    source: Source = field(default_factory=Source)
    segments: tuple[int, ...] | None = None


@dataclass
class Listing:
    name: str
    inputs: list[str] = field(default_factory=list)
    ops: list[OpRecord] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    types: dict[str, TensorType] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict)

    def without_unused_ops(self) -> Listing:
        needed, kept = set(self.outputs), []
        for op in reversed(self.ops):
            if not op.results or needed.intersection(op.results):
                needed.update(op.operands)
                kept.append(op)
        return replace(self, ops=kept[::-1])


def graph_of(listing: Listing) -> Graph:
    region = Region(listing.types[name] for name in listing.inputs)
    values = dict(zip(listing.inputs, region.inputs, strict=True))
    for op in listing.ops:
        operands, types = [values[x] for x in op.operands], [listing.types[x] for x in op.results]
        made = Builder(region).unchecked(
            op.name, operands, types, op.attributes, op.segments, (), op.source
        )
        values.update(zip(op.results, made.results, strict=True))
    region.outputs = [values[name] for name in listing.outputs]
    graph = Graph({listing.name: region}, listing.weights)
    graph.check()
    return graph


def listing_of(graph: Graph) -> Listing:
    graph.require_straight_line("this")
    names = {value: str(index) for index, value in enumerate(graph.values())}
    ops = [
        OpRecord(
            op.name,
            tuple(names[x] for x in op.operands),
            tuple(names[x] for x in op.results),
            op.attributes,
            op.source,
            tuple(map(len, op.named_operands.values())),
        )
        for op in graph.ops()
    ]
    inputs, outputs = ([names[x] for x in side] for side in (graph.inputs, graph.outputs))
    types = {name: value.type for value, name in names.items()}
    return Listing(graph.name, inputs, ops, outputs, types, dict(graph.weights))


def checked(ops: list[OpRecord]) -> list[OpRecord]:
    region, any_type = Region(), TensorType((), FLOAT32)
    for op in ops:
        operands, types = Region([any_type] * len(op.operands)).inputs, [any_type] * len(op.results)
        Builder(region).unchecked(
            op.name, operands, types, op.attributes, op.segments, (), op.source
        )
    Graph({"main": region}).check()
    return [
        replace(op, attributes=x.attributes | ({SEGMENTS: x.segments} if x.segments else {}))
        for op, x in zip(ops, region.ops(), strict=True)
    ]


def inferred(op: OpRecord, types: Mapping[str, TensorType]) -> Inferred:
    region = Region(types[name] for name in op.operands)
    segments = op.attributes.get(SEGMENTS)
    made = Builder(region).unchecked(
        op.name, region.inputs, (), op.attributes, segments, (), op.source
    )
    found = made.infer()
    return replace(found, types=found.types[: len(op.results)])
