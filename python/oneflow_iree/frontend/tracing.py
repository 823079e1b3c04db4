"""Runs a program on lazy tensors, and gives the ops that it ran as a graph."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from oneflow_iree.frontend.capture.argument_use import watch_argument_use
from oneflow_iree.frontend.capture.recorder import (
    Recorder,
    StaticMode,
    TraceMode,
    tracing_alone,
    tracing_on,
)
from oneflow_iree.frontend.capture.views import Guesses, for_any_strides
from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.framework import to_array
from oneflow_iree.frontend.state.reach import Reach
from oneflow_iree.frontend.state.rehearsal import rehearse_call, try_in_child
from oneflow_iree.frontend.state.undo import undone
from oneflow_iree.ir import Graph, Op
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Diagnostic, Error, Source
from oneflow_iree.support.trees import TreeSpec

# OneFlow picks the first of each pair where two shapes happen to be equal.
OF_EQUAL_SHAPES = {
    "add_n": "broadcast_add",
    "pow": "broadcast_pow",
    "batch_matmul": "broadcast_matmul",
    "elementwise_maximum": "broadcast_maximum",
    "elementwise_minimum": "broadcast_minimum",
}


@dataclass(frozen=True)
class Trace:
    program: Graph
    outputs: TreeSpec
    module_weights: frozenset[str]
    """The variables that are a module's own tensors, whose names mean the same in every trace."""
    notices: Mapping[str, str]
    """Which of `trees.MANNERS` the program may depend on, and where."""
    has_trainable_weights: bool


def trace(
    eager: EagerProgram,
    inputs: TreeSpec,
    types: Sequence[TensorType],
    mode: Callable[[Guesses], TraceMode] = StaticMode,
    notices: Mapping[str, str] | None = None,
) -> Trace:
    """One call. Only a program from `rehearsed` is known to have no state, and cannot crash.

    `notices` from an earlier trace down the same path save looking for them, which is slow.
    """
    contested: list[str] = []

    def run() -> Trace:
        return for_any_strides(
            lambda x: _trace(eager, inputs, types, mode(x), notices, contested), first_difference
        )

    found = run()
    if contested:
        with tracing_alone():
            alone = try_in_child(lambda: _summary(run()), tracing_on(types))
        if alone not in (None, _summary(found)):
            raise Error(
                f"another thread wrote to '{contested[0]}' while the program was being traced, "
                "and the trace may have read that; compile while no other thread calls the "
                "program, or compile a copy of it",
                eager.source(),
            )
    return found


def _trace(
    eager: EagerProgram,
    inputs: TreeSpec,
    types: Sequence[TensorType],
    mode: TraceMode,
    known: Mapping[str, str] | None,
    contested: list[str],
) -> Trace:
    with progress.step("Tracing"), tracing_alone():
        recorder, reach = Recorder(eager, inputs, types, mode), Reach(eager.roots(inputs))
        recorder.watcher.on_new_module = lambda path, module: reach.add([(path, module)])
        with (
            undone(reach, rehearse_call(eager, inputs, types)) as shared,
            recorder.recording(),
            watch_argument_use(inputs) if known is None else nullcontext(known) as notices,
        ):
            outputs = recorder.call()
        contested += shared
        program, tensors = recorder.graph()
        program.check()
        names = program.variables()
        named = frozenset(name for name in names if recorder.watcher.name_of(tensors[name]))
        for name in names:
            copy = eager.values.get(id(tensors[name]))
            program.weights[name] = to_array(tensors[name]).copy() if copy is None else copy
    return Trace(program, outputs, named, notices, any(tensors[x].requires_grad for x in names))


def first_difference(first: Trace, second: Trace) -> Diagnostic | None:
    """What they require of dynamic sizes is left out."""
    ours, theirs = first.program.weights, second.program.weights
    for own, other in zip_longest(_steps(first.program), _steps(second.program)):
        op = (own or other)[0]
        name = op.attributes["op_name"] if op.name == "variable" else ""
        is_made = name in ours and name not in first.module_weights
        if not (own and other and own[1] == other[1]) or (
            is_made and not np.array_equal(ours[name], theirs[name], equal_nan=True)
        ):
            return Diagnostic(f"'oneflow.{op.name}' differs", op.source)
    return None if first.outputs == second.outputs else Diagnostic("the results differ")


def _summary(found: Trace) -> object:
    """It is equal for two traces of one program, in any process."""
    made = [x for name, x in found.program.weights.items() if name not in found.module_weights]
    digests = [hashlib.sha256(x.tobytes()).digest() for x in made]
    return [step for _, step in _steps(found.program)], digests


def _steps(graph: Graph) -> Iterator[tuple[Op, str]]:
    """Each op, and all that it does as text."""
    numbers = {value: index for index, value in enumerate(graph.values())}
    for op in graph.ops():
        if op.name != "require_size":
            name, types = OF_EQUAL_SHAPES.get(op.name, op.name), [x.type for x in op.results]
            yield op, repr((name, [numbers[x] for x in op.operands], op.attributes, types))
    yield Op("return", {}, Source()), repr([numbers[x] for x in graph.outputs])
