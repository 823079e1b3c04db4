"""Gives a graph its backward pass. `autodiff` does the work, and the ops have the rules."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from oneflow_iree.autodiff.reverse import is_differentiable, naming_sizes, or_zeros, pull_back
from oneflow_iree.autodiff.terms import Term, building
from oneflow_iree.ir import Builder, Graph, Op, Region, Trait, Value
from oneflow_iree.ir.graph import names_in
from oneflow_iree.ir.sizes import SymExpr
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import Target
from oneflow_iree.transforms.registry import Pass, canonical

_NOTES = ("stop_gradient", "straight_through", "refuse_gradient", "identity")
_ROUNDINGS = ("sign", "ceil", "floor", "rint", "round", "trunc")
_WITHOUT_OPERANDS = ("variable", "parameter", "constant")


def seed_types(graph: Graph, outputs: Iterable[int]) -> dict[int, TensorType]:
    """For each of these outputs that takes its gradient as an input of `backward_graph`."""
    known, types = names_in(graph.input_types), graph.output_types
    return {i: types[i] for i in outputs if all(x.names <= known for x in types[i].formulas)}


def backward_graph(
    graph: Graph,
    outputs: Sequence[int],
    inputs: Sequence[int],
    weights: Sequence[str],
    seeds_all: bool = False,
) -> Graph:
    """A graph that gives the gradients of `inputs` and then of `weights`, for those of `outputs`.

    It takes the graph's own inputs, and then one for each of `seed_types`. An output whose shape
    depends on data is its own gradient, as for the loss `y * y / 2`. With `seeds_all` it has an
    input too, whose sizes have new names.
    """
    graph, _ = _with_backward(graph, outputs, inputs, weights, seeds_all)
    graph.body.outputs = graph.outputs[len(outputs) :]
    remove_gradient_notes(graph)
    return graph


def forward_and_backward(
    graph: Graph, outputs: Sequence[int], inputs: Sequence[int], weights: Sequence[str]
) -> tuple[Graph, Graph]:
    """`backward_graph` as two graphs. No size may come from data.

    The first takes its inputs, and gives `outputs` and then all the inputs of the second.
    """
    graph, added = _with_backward(graph, outputs, inputs, weights, seeds_all=False)
    remove_gradient_notes(graph)
    results, gradients = graph.outputs[: len(outputs)], graph.outputs[len(outputs) :]
    later = [op for op in graph.body.ops() if op in added or op.name in _WITHOUT_OPERANDS]
    inside, read = set(later), [*graph.inputs, *(x for op in later for x in op.operands)]
    saved = [x for x in dict.fromkeys([*read, *gradients]) if x.producer not in inside]
    builder = Builder(Region(x.type for x in saved))
    copies = dict(zip(saved, builder.region.inputs, strict=True))
    for op in later:
        builder.clone(op, copies)
    builder.region.outputs = [copies[x] for x in gradients]
    graph.body.outputs = [*results, *saved]
    halves = graph, Graph({graph.name: builder.region}, graph.weights)
    for half in halves:
        half.remove_dead_code()
    return halves


def _with_backward(
    graph: Graph,
    outputs: Sequence[int],
    inputs: Sequence[int],
    weights: Sequence[str],
    seeds_all: bool,
) -> tuple[Graph, set[Op]]:
    """A copy that gives `outputs` and then the gradients, and the ops that those have added."""
    graph.require_one_function("differentiation")
    graph = canonical(graph).copy()
    body = graph.body
    wanted = [*(body.inputs[index] for index in inputs), *_hoisted(body, weights)]
    types, results, pairs = seed_types(graph, outputs), body.outputs, []
    for index in outputs:
        y = seed = results[index]
        if index in types:
            body.inputs.append(seed := Value(y.type))
        elif seeds_all:
            names = (SymExpr.named(f"_seed{index}_{axis}") for axis in range(y.type.rank))
            body.inputs.append(Value(y.type.with_shape(*names)))
            seed = Builder(body).add("reshape", body.inputs[-1:], shape=y.type.sizes)
        pairs.append((y, seed))
    with naming_sizes(body):
        gradients = _gradients(Builder(body), forward := body.ops(), pairs, wanted)
    body.outputs = [*(y for y, _ in pairs), *gradients]
    return graph, set(body.ops()).difference(forward)


class _Differentiate(Pass):
    def run(
        self, graph: Graph, target: Target | None = None, disable: Collection[str] = ()
    ) -> None:
        weights = [name for name, x in graph.variables().items() if x.dtype.kind == "f"]
        outputs, inputs = map(float_positions, (graph.outputs, graph.inputs))
        found = backward_graph(graph, outputs, inputs, weights, seeds_all=True)
        graph.entries, graph.weights = found.entries, found.weights


_Differentiate(
    "differentiate",
    "Take the float results' gradients too, and give those of the float inputs and weights.",
)


def float_positions(values: Sequence[Value]) -> list[int]:
    return [index for index, x in enumerate(values) if is_differentiable(x)]


def expand_gradients(graph: Graph, unreached: set[Value] | None = None) -> Graph:
    """In place of each `gradients` that a trace has left, the ops that compute its results.

    `unreached` gains those that are 0 where eager's are None, since no path leads to their input.
    """
    graph = canonical(graph)
    body = graph.body
    with naming_sizes(body):
        for op in [x for x in graph.ops() if x.name == "gradients"]:
            if op.parent is not body:
                advice = "take it of the result of ofi.cond, ofi.while_loop or ofi.scan"
                raise Error(f"a gradient cannot be taken inside a region; {advice}", op.source)
            reads = (x.produced_by(Trait.VARIABLE) for x in op.operands[-len(op.results) :])
            _hoisted(body, [x.attributes["op_name"] for x in reads if x])
            given, wanted = op.operands[: -len(op.results)], op.operands[-len(op.results) :]
            ops, pairs = body.ops(), zip(given[::2], given[1::2], strict=True)
            lacking, builder = set[Value](), Builder.in_front_of(op)
            found = _gradients(builder, ops[: ops.index(op)], pairs, wanted, lacking)
            lacking -= _rounded(given[::2]) if lacking else set()
            for result, x, value in zip(op.results, wanted, found, strict=True):
                # It may be one of the seeds, and a later gradient must tell the two apart.
                result.replace_with(copy := builder.add("identity", [value]))
                if unreached is not None and x in lacking:
                    unreached.add(copy)
            op.erase()
    return graph


def _rounded(outputs: Sequence[Value]) -> set[Value]:
    """What leads to them through a rounding. In eager that gives a gradient, which is 0."""

    def sources(values: Iterable[Value]) -> set[Value]:
        found, pending = set[Value](), list(values)
        while pending:
            if (x := pending.pop()) not in found and is_differentiable(x):
                found.add(x)
                if x.producer and x.producer.name != "stop_gradient":
                    pending += x.producer.operands
        return found

    roundings = filter(None, (x.producer for x in sources(outputs)))
    return sources(x for op in roundings if op.name in _ROUNDINGS for x in op.operands)


def remove_gradient_notes(graph: Graph) -> None:
    """Once no more gradients will be taken."""
    for op in graph.ops():
        if op.name in _NOTES or op.name == "custom_gradient":
            values = op.operands[op.attributes.get("inputs", 0) :]
            for result, value in zip(op.results, values, strict=False):
                result.replace_with(value)
            op.erase()
    graph.remove_dead_code()


def _gradients(
    builder: Builder,
    ops: Sequence[Op],
    seeds: Iterable[tuple[Value, Value]],
    wanted: Sequence[Value],
    lacking: set[Value] | None = None,
) -> list[Value]:
    terms = list(map(Term, wanted))
    with building(builder):
        found = pull_back(ops, [(Term(y), Term(g)) for y, g in seeds], terms)
        if lacking is not None:
            lacking.update(x for x, g in zip(wanted, found, strict=True) if g is None)
        return [x.value for x in or_zeros(found, terms)]


def _hoisted(body: Region, names: Sequence[str]) -> list[Value]:
    """One value for each of these weights. A region that read one now takes it as an operand."""
    reads: dict[str, list[Op]] = {name: [] for name in names}
    for op in body.walk():
        if op.has(Trait.VARIABLE):
            reads.get(op.attributes["op_name"], []).append(op)
    values, holders = {}, {x: op for op in body.walk() for x in op.regions}
    start = Builder(body, next(iter(body.ops()), None))
    for name, ops in reads.items():
        values[name] = start.clone(ops[0], {}).result
    for name, ops in reads.items():
        passed = {body: values[name]}
        for op in ops:
            assert op.parent
            op.result.replace_with(_passed_into(op.parent, passed, holders))
            op.erase()
    return [values[name] for name in names]


def _passed_into(region: Region, passed: dict[Region, Value], holders: dict[Region, Op]) -> Value:
    if region not in passed:
        op = holders[region]
        assert op.parent
        outer = _passed_into(op.parent, passed, holders)
        op.operands, op.segments = [*op.operands, outer], None
        for each in op.regions:
            passed[each] = Value(outer.type)
            each.inputs.append(passed[each])
    return passed[region]
