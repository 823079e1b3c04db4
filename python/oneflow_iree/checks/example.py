"""A graph with the values that flow through it in eager, so that any part of it can run alone."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from oneflow_iree.checks.compare import Tolerance, compare
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.ir import Builder, Graph, Op, Region, Role, Trait, Value
from oneflow_iree.ir.graph import MAIN
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Error

_JITTER_SEEDS = range(4)
# A kernel rounds many times, and in another order than eager; the jitter rounds once for each op.
_ROUNDING_HEADROOM = 10


@dataclass(frozen=True)
class Example:
    graph: Graph
    values: Mapping[Value, Array]
    is_from_eager: bool = True
    """False where eager cannot run the graph: all but the inputs and weights are then made up."""

    @classmethod
    def of(cls, graph: Graph, inputs: Sequence[Array]) -> Example:
        """Run a copy in eager. Its types become those of the values, so its sizes may change."""
        graph = without_dead_code(graph)
        values = interpret(graph, inputs)
        for value, array in values.items():
            value.type = TensorType.of(array)
        return cls(graph, values)

    @property
    def inputs(self) -> list[Array]:
        return [self.values[x] for x in self.graph.inputs]

    @property
    def outputs(self) -> list[Array]:
        return [self.values[x] for x in self.graph.outputs]

    @property
    def expected(self) -> list[Array] | None:
        return self.outputs if self.is_from_eager else None

    @cached_property
    def ops(self) -> list[Op]:
        """The ops that compute: all but the variables."""
        return [op for op in self.graph.ops() if not op.has(Trait.VARIABLE)]

    @property
    def variables(self) -> list[Op]:
        return [op for op in self.graph.ops() if op.has(Trait.VARIABLE)]

    def part(self, ops: Sequence[Op]) -> Example:
        """Just `ops`, given the right value of all that they read.

        What they read stays a constant or an input, as it was, and what the other ops read of
        theirs is an output. Inputs that nothing reads stay. So the compiler meets what it did.
        """
        inside, constants = set(ops), self._constants()
        read = {x: None for op in ops for x in op.operands if x.producer not in inside}
        read |= {x: None for x in self.graph.inputs if not x.is_used}
        outputs = [x for op in ops for x in op.results if not inside.issuperset(x.users)]
        return self.subgraph([x for x in read if x not in constants], ops, outputs)

    def subgraph(
        self, inputs: Sequence[Value], ops: Sequence[Op], outputs: Sequence[Value]
    ) -> Example:
        """A copy of `ops`. Any other value that they read becomes a constant."""
        builder, inside = Builder(Region(x.type for x in inputs)), set(ops)
        copies = dict(zip(inputs, builder.region.inputs, strict=True))
        for value in (x for op in ops for x in op.operands):
            if value not in copies and value.producer not in inside:
                name = f"weight{len(copies)}"
                copies[value] = builder.add("variable", (), value.type, op_name=name)
        for op in ops:
            builder.clone(op, copies)
        builder.region.outputs = [copies[x] for x in outputs]
        copy = replace(self, graph=Graph({MAIN: builder.region}), values={})
        return copy.with_values({new: self.values[old] for old, new in copies.items()})

    def with_values(self, values: Mapping[Value, Array]) -> Example:
        """With other arrays for some values, weights too. Nothing is computed again."""
        values = {**self.values, **values}
        weights = {op.attributes["op_name"]: values[op.result] for op in self.variables}
        return replace(self, graph=Graph(self.graph.entries, weights), values=values)

    def is_rounding(self, actual: Sequence[Array], tolerance: Tolerance) -> bool:
        """Whether `actual` is off only because the graph amplifies rounding errors.

        Eager's own results then move about as far when each op's operands move by one such error.
        """
        pairs = zip(self.graph.outputs, actual, strict=True)
        comparisons = {x: compare(got, self.values[x], tolerance) for x, got in pairs}
        unexplained = {x: found.severity for x, found in comparisons.items() if not found.ok}
        for seed in _JITTER_SEEDS:
            try:
                moved = interpret(self.graph, self.inputs, jitter_seed=seed)
            except Error:
                continue  # The jitter took an operand out of its op's domain.
            for x, severity in list(unexplained.items()):
                movement = compare(moved[x], self.values[x], tolerance).severity
                if movement * _ROUNDING_HEADROOM >= severity:
                    del unexplained[x]
            if not unexplained:
                return True
        return False

    def _constants(self) -> set[Value]:
        constants: set[Value] = set()
        for op in self.graph.ops():
            if op.name != Role.PARAMETER.value and constants.issuperset(op.operands):
                constants.update(op.results)
        return constants


def without_dead_code(graph: Graph) -> Graph:
    """A copy, whose entry point is `main`."""
    graph = graph.copy(MAIN)
    graph.remove_dead_code()
    return graph


def side_by_side(graphs: Iterable[Graph]) -> Graph:
    """One graph that runs all of `graphs`, unconnected. Its inputs and outputs are theirs."""
    region, weights = Region(), dict[str, Array]()
    for index, graph in enumerate(x.copy() for x in graphs):
        for op in graph.ops():
            if op.has(Trait.VARIABLE):
                op.attributes["op_name"] = f"{index}.{op.attributes['op_name']}"
        weights |= {f"{index}.{name}": array for name, array in graph.weights.items()}
        region.inputs += (inputs := [Value(x) for x in graph.input_types])
        region.outputs += Builder(region).inline(graph.body, inputs)
    return Graph({MAIN: region}, weights)
