"""A graph with the values that flow through it in eager, so that any part of it can run alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from oneflow_iree.checks.compare import Tolerance, compare
from oneflow_iree.frontend.interpreter import MOST_STEPS, Interpreter
from oneflow_iree.ir import Builder, Graph, Op, Region, Role, Trait, Value
from oneflow_iree.ir.graph import MAIN, clone_at
from oneflow_iree.ir.sizes import SymExpr
from oneflow_iree.ir.types import FLOAT32, FLOAT64, Array, TensorType
from oneflow_iree.support.errors import Error

_JITTER_SEEDS = range(4)
# A kernel rounds many times, and in another order than eager; the jitter rounds once for each op.
_ROUNDING_HEADROOM = 10


@dataclass(frozen=True)
class Example:
    """The graph's inputs have fixed sizes. A value in a region has the array of its last run."""

    graph: Graph
    values: Mapping[Value, Array]
    sizes: Mapping[str, int] = field(default_factory=dict)
    """Those that come from data."""
    is_from_eager: bool = True
    """False where eager cannot run the graph: all but the inputs and weights are then made up."""
    most_steps: int = MOST_STEPS
    """For its loops, when it runs on other values."""

    @classmethod
    def of(cls, graph: Graph, inputs: Sequence[Array], most_steps: int = MOST_STEPS) -> Example:
        """Run a copy in eager. Its static types become those of the values, so they may change."""
        graph = without_dead_code(graph)
        interpreter = Interpreter(graph, most_steps=most_steps)
        frame = interpreter.call(inputs)
        for value in (*graph.inputs, *(x for op in graph.body.ops() for x in op.results)):
            if value.type.is_static:
                value.type = TensorType.of(frame.values[value])
        values = frame.values | _weights_of(graph)
        return cls(graph, values, frame.sizes, most_steps=interpreter.steps_for_others)

    @property
    def inputs(self) -> list[Array]:
        return [self.values[x] for x in self.graph.inputs]

    @property
    def results(self) -> list[Array]:
        """The outputs, and then the state."""
        return [self.values[x] for x in self.graph.results]

    @property
    def expected(self) -> list[Array] | None:
        return self.results if self.is_from_eager else None

    @cached_property
    def ops(self) -> list[Op]:
        """The ops that compute: all but the variables. A branch or a loop is one op."""
        return [op for op in self.graph.body.ops() if not op.has(Trait.VARIABLE)]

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

    def runs_inside(self, op: Op) -> Iterator[Example]:
        """The branch that `op` takes, or each test and step of a loop, as a program of its own."""
        operands = [self.values[x] for x in op.operands]
        for frame in Interpreter(self.graph).frames_of(op, operands, self.sizes):
            region, graph = frame.region, Graph({MAIN: frame.region}, self.graph.weights)
            values = frame.values | _weights_of(graph)
            run = replace(self, graph=graph, values=values, sizes=frame.sizes)
            yield run.subgraph(region.inputs, region.ops(), region.outputs)

    def subgraph(
        self, inputs: Sequence[Value], ops: Sequence[Op], outputs: Sequence[Value]
    ) -> Example:
        """A copy of `ops`. Any other value that they read becomes a constant.

        A size from data stays dynamic only if they define it, and make each tensor that has it.
        """
        ops = [*self._companions(ops), *ops]
        inside = set(ops)
        inputs = [x for x in inputs if x.producer not in inside]
        read = [x for op in ops for x in op.operands if x.producer not in inside]
        given = (size.names for x in (*inputs, *read) for size in x.type.formulas)
        dynamic = _defined_by(ops).difference(*given)
        fixed = {name: size for name, size in self.sizes.items() if name not in dynamic}
        builder = Builder(Region(x.type.at(fixed) for x in inputs))
        copies = dict(zip(inputs, builder.region.inputs, strict=True))
        for value in read:
            if value not in copies:
                copies[value] = builder.add("variable", (), value.type.at(fixed), op_name="")
        clone_at(builder, ops, copies, fixed)
        builder.region.outputs = [copies[x] for x in outputs]
        copy = replace(self, graph=Graph({MAIN: builder.region}), values={})
        for index, op in enumerate(copy.variables, len(inputs)):
            if op.name != Role.STATE.value:
                op.attributes["op_name"] = f"weight{index}"
        known = {new: self.values[old] for old, new in copies.items() if old in self.values}
        return copy.with_values(known)

    def with_values(self, values: Mapping[Value, Array]) -> Example:
        """With other arrays for some values, weights too. Nothing is computed again."""
        values = {**self.values, **values}
        weights = {op.attributes["op_name"]: values[op.result] for op in self.variables}
        return replace(self, graph=Graph(self.graph.entries, weights), values=values)

    def is_rounding(self, actual: Sequence[Array], tolerance: Tolerance) -> bool:
        """Whether `actual` is off only because the graph amplifies rounding errors.

        Eager's own results then move about as far when each op's operands move by one such error.
        """
        pairs = zip(self.graph.results, actual, strict=False)
        comparisons = {x: compare(got, self.values[x], tolerance) for x, got in pairs}
        unexplained = {x: found.severity for x, found in comparisons.items() if not found.ok}
        for seed in _JITTER_SEEDS:
            try:
                moved = Interpreter(self.graph, seed, self.most_steps).call(self.inputs).values
            except Error:
                continue  # The jitter took an operand out of its op's domain.
            for x, severity in list(unexplained.items()):
                movement = compare(moved[x], self.values[x], tolerance).severity
                if movement * _ROUNDING_HEADROOM >= severity:
                    del unexplained[x]
            if not unexplained:
                return True
        return False

    def matches_in_float64(self, actual: Sequence[Array], tolerance: Tolerance) -> bool:
        """Whether eager gives `actual` once its inputs and weights are widened."""

        def widened(array: Array) -> Array:
            return array.astype(FLOAT64) if array.dtype == FLOAT32 else array

        weights = {name: widened(x) for name, x in self.graph.weights.items()}
        interpreter = Interpreter(Graph(self.graph.entries, weights), most_steps=self.most_steps)
        try:
            wide = interpreter.call(list(map(widened, self.inputs))).values
        except Error:
            return False  # It has no such kernel, or makes float32 of its own.
        pairs = zip(self.graph.results, actual, strict=False)
        with np.errstate(over="ignore"):
            return all(compare(got, wide[x].astype(x.type.dtype), tolerance).ok for x, got in pairs)

    def _constants(self) -> set[Value]:
        constants: set[Value] = set()
        for op in self.graph.body.ops():
            varies = op.name in (Role.PARAMETER.value, Role.STATE.value) or op.size_names
            if not varies and constants.issuperset(op.operands):
                constants.update(op.results)
        return constants

    def _companions(self, ops: Sequence[Op]) -> list[Op]:
        """An update needs its state. A branch on sizes needs its test, since at fixed sizes the
        other side may be no valid program."""
        updated = {op.attributes["op_name"] for op in ops if op.name == "update_state"}
        found = [x for x in self.variables if x.attributes["op_name"] in updated]
        tests = (op.operands[0].produced_by("compare_sizes") for op in ops if op.name == "cond")
        defined = _defined_by(ops)
        found += [x for x in tests if x and defined.isdisjoint(x.size_names)]
        return [op for op in dict.fromkeys(found) if op not in ops]


def _weights_of(graph: Graph) -> dict[Value, Array]:
    variables = (op for op in graph.ops() if op.has(Trait.VARIABLE))
    return {op.result: graph.weights[op.attributes["op_name"]] for op in variables}


def _defined_by(ops: Sequence[Op]) -> set[str]:
    inner = (x for op in ops for region in op.regions for x in region.walk())
    return {name for op in (*ops, *inner) for name in op.defined_sizes}


def without_dead_code(graph: Graph) -> Graph:
    """A copy, whose entry point is `main`."""
    graph = graph.copy(MAIN)
    graph.remove_dead_code()
    return graph


def side_by_side(graphs: Iterable[Graph]) -> Graph:
    """One graph that runs all of `graphs`, unconnected.

    Its inputs, its outputs and its state are theirs, each in their order.
    """
    region, weights = Region(), dict[str, Array]()
    for index, given in enumerate(graphs):
        prefix, names = f"{index:06}.", _defined_by(given.body.ops())
        graph = given.at({name: SymExpr.named(f"_{index}_{name}") for name in names})
        for op in graph.ops():
            if "op_name" in op.attributes:
                op.attributes["op_name"] = prefix + op.attributes["op_name"]
        weights |= {prefix + name: array for name, array in graph.weights.items()}
        region.inputs += (inputs := [Value(x) for x in graph.input_types])
        region.outputs += Builder(region).inline(graph.body, inputs)
    return Graph({MAIN: region}, weights)
