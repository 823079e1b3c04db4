"""Runs a graph op by op on OneFlow's eager kernels: the truth for any part of a model.

Branches, loops, sizes and checks have no such kernels, and are followed here.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from oneflow_iree.frontend.eager_ops import run_op
from oneflow_iree.frontend.framework import require_oneflow
from oneflow_iree.ir import Graph, Op, Region, Trait, Value
from oneflow_iree.ir.graph import attributes_at, guard_of, number_of_size
from oneflow_iree.ir.types import Array
from oneflow_iree.ops.guards import LARGEST_SIZE
from oneflow_iree.support.errors import Error

MOST_STEPS = 10_000
"""Of all `while` loops together."""
_LEAST_STEPS, _MORE_STEPS = 100, 10

_Call = Callable[[Region, Sequence[Array]], list[Array]]


class TooManyStepsError(Error):
    pass


@dataclass
class Frame:
    """One run of a region. It also has the values of the last run of each region inside it."""

    region: Region
    values: dict[Value, Array] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)

    def add(self, values: Sequence[Value], arrays: Iterable[Array]) -> None:
        self.values.update(zip(values, arrays, strict=True))

    def read_sizes(self, values: Sequence[Value]) -> None:
        for value in (x for x in values if x.type.formulas):
            pairs = zip(map(str, value.type.sizes), self.values[value].shape, strict=True)
            self.sizes.update(pair for pair in pairs if pair[0].isidentifier())


def interpret(
    graph: Graph, inputs: Sequence[Array], *, jitter_seed: int | None = None
) -> dict[Value, Array]:
    """Each value that a call computes. State is read from the graph's weights, which stay."""
    return Interpreter(graph, jitter_seed).call(inputs).values


class Interpreter:
    """Types that the graph declares are consulted only for the names of sizes, and where empty.

    With `jitter_seed`, each float that an op reads is first moved by about one rounding error.
    """

    def __init__(
        self, graph: Graph, jitter_seed: int | None = None, most_steps: int = MOST_STEPS
    ) -> None:
        graph.require_one_function("eager execution")
        require_oneflow()
        self._graph, self._seed, self._most_steps = graph, jitter_seed, most_steps
        self._steps, self._turns = 0, itertools.count()

    @property
    def steps_for_others(self) -> int:
        """A limit for inputs that we make up, on which a loop may never end."""
        return max(_LEAST_STEPS, _MORE_STEPS * self._steps)

    def call(self, inputs: Sequence[Array]) -> Frame:
        return self._run(self._graph.body, inputs, {})

    def frames_of(self, op: Op, operands: Sequence[Array], sizes: Mapping[str, int]) -> list[Frame]:
        """Each run of one of the op's regions, in order."""
        frames: list[Frame] = []
        self._control_flow(op, operands, sizes, frames.append)
        return frames

    def _run(self, region: Region, inputs: Sequence[Array], sizes: Mapping[str, int]) -> Frame:
        frame = Frame(region, sizes=dict(sizes))
        frame.add(region.inputs, inputs)
        frame.read_sizes(region.inputs)

        def absorb(inner: Frame) -> None:
            frame.values |= inner.values
            frame.sizes |= inner.sizes

        for op in region.ops():
            operands = [frame.values[x] for x in op.operands]
            if op.regions:
                frame.add(op.results, self._control_flow(op, operands, frame.sizes, absorb))
                frame.read_sizes(op.results)
                continue
            try:
                frame.add(op.results, self._results(op, operands, frame.sizes))
            except (Error, ZeroDivisionError) as error:
                raise Error(f"eager cannot run 'oneflow.{op.name}': {error}", op.source) from None
        return frame

    def _results(self, op: Op, operands: list[Array], sizes: dict[str, int]) -> list[Array]:
        if op.has(Trait.VARIABLE):
            return [self._graph.weights[op.attributes["op_name"]]]
        types = [x.type.at(sizes) for x in op.results]
        if types and all(x.is_empty and x.is_static for x in types):  # Many kernels abort on these.
            return [np.zeros(x.shape, x.dtype) for x in types]
        attributes = attributes_at(op, sizes)
        match op.name:
            case "size":
                return [np.asarray(number_of_size(attributes)).astype(attributes["dtype"])]
            case "compare_sizes":
                return [np.asarray(guard_of(op).holds(sizes))]
            case "require_size":
                _check(guard_of(op).holds(sizes), f"the program needs {guard_of(op)}")
            case "require":
                _check(bool(operands[0]), attributes["reason"])
            case "define_size":
                size = sizes[attributes["name"]] = int(operands[0])
                _check(0 <= size <= LARGEST_SIZE, f"{size} is not a size")
            case "update_state":
                pass
            case _:
                seed = None if self._seed is None else (self._seed, next(self._turns))
                return run_op(op, attributes, operands, seed)
        return []

    def _control_flow(
        self,
        op: Op,
        operands: Sequence[Array],
        sizes: Mapping[str, int],
        on_frame: Callable[[Frame], None],
    ) -> list[Array]:
        def call(region: Region, inputs: Sequence[Array]) -> list[Array]:
            on_frame(frame := self._run(region, inputs, sizes))
            return [frame.values[x] for x in region.outputs]

        if op.name == "cond":
            return call(op.regions[not operands[0]], operands[1:])
        if op.name == "scan":
            return _scan(op, operands, sizes, call)
        (keep_going, body), count, current = op.regions, len(op.results), list(operands)
        while call(keep_going, current)[0]:
            self._steps += 1
            if self._steps > self._most_steps:
                problem = f"eager follows loops for at most {self._most_steps:,} steps"
                raise TooManyStepsError(problem, op.source)
            current[:count] = call(body, current)
        return current[:count]


def _scan(op: Op, operands: Sequence[Array], sizes: Mapping[str, int], call: _Call) -> list[Array]:
    count, end = op.attributes["carried"], op.attributes["carried"] + op.attributes["scanned"]
    carried, sequences, rows = list(operands[:count]), operands[count:end], []
    for index in range(len(sequences[0])):
        given = [*carried, *(x[index, ...] for x in sequences), *operands[end:]]
        results = call(op.regions[0], given)
        carried = results[:count]
        rows.append(results[count:])
    if not rows:
        types = (x.type.at(sizes) for x in op.results[count:])
        return [*carried, *(np.zeros(x.shape, x.dtype) for x in types)]
    return [*carried, *map(np.stack, zip(*rows, strict=True))]


def _check(holds: bool, problem: str) -> None:
    if not holds:
        raise Error(problem)
