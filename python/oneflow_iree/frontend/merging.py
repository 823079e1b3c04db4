"""Joins the traces of the two sides of a branch in Python into one graph with a `cond`.

Each trace is of the whole program. What both compute alike comes before the `cond`, and what both
do alike with its results comes after it. Only the rest is in its branches.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from oneflow_iree.frontend.capture.digests import Digests
from oneflow_iree.frontend.tracing import Trace
from oneflow_iree.ir import Builder, Graph, Op, Region, Value
from oneflow_iree.ir.graph import MAIN, names_in
from oneflow_iree.ir.sizes import Extent, ShapeGuard, SymExpr
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Error, Source

_UPDATES = {"update_state": "op_name", "update_input": "index"}
_NUMBERED = "tensor#"
_Pair = tuple[Value, Value]


@dataclass
class _Side:
    graph: Graph
    digests: Digests
    own: list[Op]
    """Those that the other side lacks."""


def merged(
    if_true: Graph,
    if_false: Graph,
    condition: ShapeGuard | None,
    names: Iterator[str],
    source: Source,
) -> Graph:
    """Without `condition`, it is that of the last `branch_on` in each. `names` name new sizes.

    A weight's name must mean the same in both, as `with_common_names` makes it.
    """
    graphs = [if_true.copy(), if_false.copy()]
    updates = _updates_as_outputs(*graphs)
    asked = [[op for op in x.body.ops() if op.name == "branch_on"] for x in graphs]
    tested = [] if condition else [each[-1].operands[0] for each in asked]
    for each in () if condition else asked:
        each.pop().erase()
    found = [Digests.of(x.body, lambda op: op.attributes["op_name"]) for x in graphs]
    earlier = [[x.ops[op] for op in ops] for x, ops in zip(found, asked, strict=True)]
    if (
        earlier[0] != earlier[1]
        or len({x.values[y] for x, y in zip(found, tested, strict=False)}) > 1
    ):
        raise Error(
            "the program does something else before this branch, when it runs again", source
        )
    common = set(found[0].ops.values()) & set(found[1].ops.values())
    sides = [
        _Side(graph, x, [op for op, own in x.ops.items() if own not in common])
        for graph, x in zip(graphs, found, strict=True)
    ]
    joiner = _Joiner(sides[0], sides[1], names, source)
    outputs = joiner.join(condition or tested[0])
    count = len(outputs) - len(updates)
    for (name, key), value in zip(updates, outputs[count:], strict=True):
        joiner.builder.op(name, [value], (), **{_UPDATES[name]: key})
    joiner.builder.region.outputs = outputs[:count]
    graph = Graph({MAIN: joiner.builder.region}, graphs[0].weights | graphs[1].weights)
    graph.remove_dead_code()
    return graph


def with_common_names(first: Trace, second: Trace) -> tuple[Trace, Trace]:
    """Each trace numbers the tensors that have no name of their own, so these go by value.

    Two that have gradients of their own stay apart, though.
    """
    # The first may have several names for one value.
    first = replace(first, program=_with_names_of(first, first).program)
    return first, _with_names_of(first, second)


def _with_names_of(first: Trace, second: Trace) -> Trace:
    def content(trace: Trace, name: str) -> object:
        array = trace.program.weights[name]
        values = hashlib.sha256(array.tobytes()).digest()
        return TensorType.of(array), values, trace.trainable.get(name)

    taken, graph = {*first.program.weights, *first.trainable}, second.program.copy()
    numbered = {content(first, x): x for x in first.program.weights if x.startswith(_NUMBERED)}
    free = (x for n in itertools.count() if (x := f"{_NUMBERED}{n}") not in taken)
    renamed = {
        name: numbered.get(content(second, name)) or next(free)
        for name in graph.weights
        if name.startswith(_NUMBERED)
    }
    for op in (x for x in graph.ops() if x.name == "variable"):
        name = op.attributes["op_name"]
        op.attributes["op_name"] = renamed.get(name, name)
    graph.weights = {renamed.get(name, name): x for name, x in graph.weights.items()}
    trainable = {
        renamed.get(name, name): key
        for name, key in second.trainable.items()
        if name in second.program.weights
    }
    return replace(second, program=graph, trainable=trainable)


def _updates_as_outputs(*graphs: Graph) -> list[tuple[str, Any]]:
    """What only one side changes, the other gives as it was."""
    found = [
        {
            (op.name, op.attributes[_UPDATES[op.name]]): op
            for op in x.body.ops()
            if op.name in _UPDATES
        }
        for x in graphs
    ]
    types = {key: op.operands[0].type for each in found for key, op in each.items()}
    for graph, own in zip(graphs, found, strict=True):
        builder, values = Builder(graph.body), []
        for (name, key), tensor_type in types.items():
            if op := own.get((name, key)):
                values += op.operands
                op.erase()
            elif name == "update_input":
                values.append(graph.inputs[key])
            else:
                values.append(builder.add("state", (), tensor_type, op_name=key))
        graph.body.outputs += values
    return list(types)


class _Joiner:
    def __init__(self, first: _Side, second: _Side, names: Iterator[str], source: Source) -> None:
        self._sides, self._names, self._source = (first, second), names, source
        self.builder = Builder(Region(first.graph.input_types), source=source)
        self._shared: dict[bytes, Value] = {}
        """The copy of each value that comes before the `cond`, by its digest."""
        self._constants: set[Value] = set()
        for side in self._sides:
            inputs = map(side.digests.values.__getitem__, side.graph.inputs)
            self._shared.update(zip(inputs, self.builder.region.inputs, strict=True))
            for op in side.graph.body.ops():
                is_plain = op.name != "state" and not op.regions and not op.size_names
                if is_plain and self._constants.issuperset(op.operands):
                    self._constants.update(op.results)

    def join(self, condition: ShapeGuard | Value) -> list[Value]:
        first, second = self._sides
        known = self._add_common_ops()
        if isinstance(condition, Value):
            predicate = self._shared[first.digests.values[condition]]
        elif condition.names <= known:
            predicate = self.builder.add("compare_sizes", (), **vars(condition))
        else:
            raise Error("the size comes from inside a branch or a loop", self._source)
        outputs = list(zip(first.graph.outputs, second.graph.outputs, strict=True))
        later, differing = self._split(outputs, known)
        values = dict(zip(differing, self._add_cond(predicate, differing, known), strict=True))

        def joined(pair: _Pair) -> Value:
            return values.get(pair) or self._shared[first.digests.values[pair[0]]]

        for op, other in later:
            operands = map(joined, zip(op.operands, other.operands, strict=True))
            copy = self.builder.unchecked(
                op.name,
                operands,
                [x.type for x in op.results],
                op.attributes,
                op.segments,
                [x.copy() for x in op.regions],
                op.source,
            )
            values.update(
                zip(zip(op.results, other.results, strict=True), copy.results, strict=True)
            )
        return list(map(joined, outputs))

    def _add_common_ops(self) -> frozenset[str]:
        """Gives the names of the sizes that are known after them."""
        known, done = names_in(self.builder.region.input_types), set()
        for side in self._sides:
            own, digests = set(side.own), side.digests
            for op in side.graph.body.ops():
                # No region may read state.
                if (op not in own or op.name == "state") and digests.ops[op] not in done:
                    done.add(digests.ops[op])
                    copies = {x: self._shared[digests.values[x]] for x in op.operands}
                    self.builder.clone(op, copies)
                    self._shared.update((digests.values[x], copies[x]) for x in op.results)
                    known |= set(op.defined_sizes)
            side.own = [op for op in side.own if op.name != "state"]
        return known

    def _is_shared(self, pair: _Pair) -> bool:
        ours, theirs = (x.digests.values[y] for x, y in zip(self._sides, pair, strict=True))
        return ours == theirs

    def _split(
        self, outputs: Sequence[_Pair], known: frozenset[str]
    ) -> tuple[list[tuple[Op, Op]], list[_Pair]]:
        """The pairs of ops that can come after the `cond`, and the values that it must give."""
        first, second = self._sides
        theirs = set(second.own)
        wanted: dict[Value, dict[Value, None]] = {}
        later: list[tuple[Op, Op]] = []
        inside: set[Value] = set()

        def want(pairs: Iterable[_Pair]) -> None:
            for pair in (x for x in pairs if not self._is_shared(x)):
                wanted.setdefault(pair[0], {})[pair[1]] = None

        want(outputs)
        for op in reversed(first.own):
            places = [(i, y) for i, x in enumerate(op.results) for y in wanted.get(x, ())]
            other = places[0][1].producer if places else None
            is_alike = (
                other in theirs
                and first.digests.forms[op] == second.digests.forms[other]
                and all(other.results[index] is value for index, value in places)
            )
            if (
                other
                and is_alike
                and inside.isdisjoint(op.results)
                and self._may_follow(op, other, known)
            ):
                later.append((op, other))
                for result in op.results:
                    wanted.pop(result, None)
                want(zip(op.operands, other.operands, strict=True))
            else:
                inside.update(op.operands)
        return later[::-1], [(x, y) for x, others in wanted.items() for y in others]

    def _may_follow(self, op: Op, other: Op, known: frozenset[str]) -> bool:
        """A weight that came out of a `cond` could no longer be laid out for its layer."""
        inner = (x for region in op.regions for x in region.walk())
        pairs = list(zip(op.operands, other.operands, strict=False))
        return (
            op.results[0] not in self._constants
            and len(op.operands) == len(other.operands)
            and all(x.size_names <= known for x in (op, *inner))
            and all(x.type == y.type for x, y in pairs)
            and all(self._is_shared(x) or self._constants.isdisjoint(x) for x in pairs)
        )

    def _add_cond(
        self, predicate: Value, pairs: Sequence[_Pair], known: frozenset[str]
    ) -> list[Value]:
        defined: dict[tuple[Extent, Extent], str] = {}

        def size_of(ours: Extent, theirs: Extent) -> Extent:
            if ours == theirs and (isinstance(ours, int) or ours.names <= known):
                return ours
            if (ours, theirs) not in defined:
                defined[ours, theirs] = next(self._names)
            return SymExpr.named(defined[ours, theirs])

        types = []
        for x, y in ((x.type, y.type) for x, y in pairs):
            if (x.rank, x.dtype) != (y.rank, y.dtype):
                raise Error(f"one side of this branch gives {x}, and the other {y}", self._source)
            types.append(x.with_shape(*map(size_of, x.sizes, y.sizes)))
        captured: list[dict[Value, Value]] = [{}, {}]
        regions = [
            self._branch(side, [pair[index] for pair in pairs], captured[index])
            for index, side in enumerate(self._sides)
        ]
        operands = list(captured[0] | captured[1])
        for region, own in zip(regions, captured, strict=True):
            region.inputs = [own.get(x) or Value(x.type) for x in operands]
        if not pairs and not any(x.ops() for x in regions):
            return []
        defines = tuple(defined.values())
        return self.builder.op(
            "cond", [predicate, *operands], types, regions, defines=defines
        ).results

    def _branch(self, side: _Side, outputs: list[Value], captured: dict[Value, Value]) -> Region:
        builder, own = Builder(Region()), set(side.own)
        needed, ops = set(outputs), []
        for op in reversed(side.graph.body.ops()):
            is_inside = op in own or (op.results and op.result in self._constants)
            is_effect = op.has_effect or op.defined_sizes
            if is_inside and (is_effect or not needed.isdisjoint(op.results)):
                needed.update(op.operands)
                ops.append(op)
        copies: dict[Value, Value] = {}

        def copy_of(value: Value) -> Value:
            if value not in copies:
                outer = self._shared[side.digests.values[value]]
                copies[value] = captured.setdefault(outer, Value(outer.type))
            return copies[value]

        for op in reversed(ops):
            for operand in op.operands:
                copy_of(operand)
            builder.clone(op, copies)
        builder.region.outputs = map(copy_of, outputs)
        return builder.region
