"""Calls a program on lazy tensors, once or more in one job, and gives the graph of what it ran."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from oneflow_iree.frontend.capture import job
from oneflow_iree.frontend.capture.functionalize import functionalize
from oneflow_iree.frontend.capture.hooks import (
    ModuleWatcher,
    OperandCheck,
    Temporaries,
    tracing_hooks,
)
from oneflow_iree.frontend.capture.importer import Imported, Importer, TypeInference, check
from oneflow_iree.frontend.capture.job import Mark, mark
from oneflow_iree.frontend.capture.views import Guesses, StrideQueries
from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.forking import trace_lock
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, is_tracing, to_array
from oneflow_iree.frontend.sources import as_user_error, refusals_noted
from oneflow_iree.ir import Graph, Op
from oneflow_iree.ir.graph import MAIN
from oneflow_iree.ir.operations import backward_slice
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Diagnostic, Error, Source
from oneflow_iree.support.trees import TreeSpec, is_plain


@contextmanager
def tracing_alone() -> Iterator[None]:
    """OneFlow builds one job at a time, and a child must not be forked in the middle of one."""
    import_oneflow()
    if is_tracing():
        raise Error("cannot compile while OneFlow is tracing another program")
    with trace_lock():
        job.start_session()
        yield


def tracing_on(types: Sequence[TensorType]) -> str:
    return f"tracing on ({', '.join(map(str, types))})"


class TraceMode(Protocol):
    """Follows a program through its trace, and may say more of the ops than OneFlow did."""

    def call(
        self, eager: EagerProgram, inputs: TreeSpec, lazy_tensors: Sequence[Any]
    ) -> tuple[list[Any], TreeSpec]:
        """Stands for `eager.call`, each time that the program is called inside the job."""

    def finish(self, recording: job.Recording, input_types: Sequence[TensorType]) -> Imported:
        """The complete job, with the type of each value."""


class StaticMode:
    def __init__(self, guesses: Guesses | None = None) -> None:
        self._strides = StrideQueries(TypeInference(), guesses or Guesses())

    def call(
        self, eager: EagerProgram, inputs: TreeSpec, lazy_tensors: Sequence[Any]
    ) -> tuple[list[Any], TreeSpec]:
        with self._strides.answering():
            return eager.call(inputs, lazy_tensors)

    def finish(self, recording: job.Recording, input_types: Sequence[TensorType]) -> Imported:
        (importer := Importer()).finish(recording, input_types)
        return importer.imported


class Recorder:
    def __init__(
        self,
        eager: EagerProgram,
        inputs: TreeSpec,
        types: Sequence[TensorType],
        mode: TraceMode | None = None,
    ) -> None:
        self.eager, self.inputs, self.types = eager, inputs, types
        self.watcher = ModuleWatcher()
        self.calls: list[tuple[range, TreeSpec]] = []
        """For each call that returned, its positions among the graph's inputs, and its result."""
        self.check_operands: OperandCheck | None = None
        self._mode = mode or StaticMode()
        self._temporaries = Temporaries()
        self._input_types: list[TensorType] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        flow = import_oneflow()
        self._examples = [
            flow.empty(x.shape, dtype=getattr(flow, x.dtype.name)) for x in self.types
        ]
        anchor = flow.zeros(1)
        with self.watcher.restoring():
            for prefix, module in self.eager.modules.items():
                self.watcher.watch(module, prefix)
            with (
                as_user_error(tracing_on(self.types)),
                job.record() as self._recording,
                tracing_hooks(self.watcher, self._temporaries, self.check_operands),
            ):
                mark(Mark.LOCATION, anchor)  # OneFlow refuses a job without ops.
                yield

    def call(self) -> TreeSpec:
        first = len(self._input_types)
        self._input_types += self.types
        lazy = [job.lazy_input(index, x) for index, x in enumerate(self._examples, first)]
        with refusals_noted():
            results, outputs = self._mode.call(self.eager, self.inputs, lazy)
        _check_results(results, outputs)
        for result in results:
            mark(Mark.OUTPUT, mark(Mark.COPY, result))  # A later call must not change it.
        self.calls.append((range(first, len(self._input_types)), outputs))
        return outputs

    def graph(self) -> tuple[Graph, dict[str, Any]]:
        """After the recording: the ops that the results need, and each variable's tensor.

        The graph has no weights yet, and its attributes are OneFlow's until `Graph.check`.
        """
        imported = self._mode.finish(self._recording, self._input_types)
        ops = imported.region.ops()
        tensors = _name_variables(ops, self._recording.variables, self.watcher)
        try:
            # First, so that batch norm in training mode is reported as that and not as a write.
            check(backward_slice(ops, imported.region.outputs))
        except Error as error:
            raise Error(map(self._with_fitting_advice, error.diagnostics)) from None
        _check_windows(ops)
        writable = {name for name, tensor in tensors.items() if tensor in self._temporaries}
        graph = Graph({MAIN: functionalize(imported, writable)})
        graph.remove_dead_code()
        return graph, tensors

    def _with_fitting_advice(self, found: Diagnostic) -> Diagnostic:
        cause, is_about_mode, _ = found.message.partition("; call .eval()")
        if not is_about_mode or self.watcher.is_training(found.source.module_path):
            return found
        advice = "pass it training=False, or in a module training=self.training"
        return Diagnostic(f"{cause}, and .eval() does not reach this call; {advice}", found.source)


def _check_windows(ops: Iterable[Op]) -> None:
    """The trace gives a size of 0 or less where a window does not fit, and eager then aborts."""
    for op in ops:
        shapes = [result.type.sizes for result in op.results]
        is_window = "kernel_size" in op.attributes and not op.operands[0].type.is_empty
        sizes = [size for shape in shapes for size in shape if isinstance(size, int)]
        if any(size < int(is_window) for size in sizes):
            operand = f": {op.operands[0].type} is too small" if op.operands else ""
            raise Error(f"'oneflow.{op.name}' would give the shape {shapes[0]}{operand}", op.source)


def _check_results(results: Sequence[Any], outputs: TreeSpec) -> None:
    others = [x for x in results if not is_oneflow_tensor(x)]
    others += [x for x in outputs.constants() if not is_plain(x)]
    if others:
        raise Error(
            f"the program returns a value of type {type(others[0]).__name__}; return tensors, "
            "numbers, strings or None, in tuples, lists or dicts"
        )


def _name_variables(
    ops: Iterable[Op], variables: dict[str, Any], watcher: ModuleWatcher
) -> dict[str, Any]:
    """Name each variable as its module does, or else `tensor#N`. Returns the tensors by name."""
    tensors: dict[str, Any] = {}
    for op in ops:
        if op.name == "variable" and op.is_used:
            tensor = variables[op.attributes["op_name"]]
            name = watcher.name_of(tensor)
            op.attributes["op_name"] = (
                name if name and name not in tensors else f"tensor#{len(tensors)}"
            )
            tensors[op.attributes["op_name"]] = tensor
    return tensors


@dataclass(frozen=True)
class Fingerprint:
    """Equal for two calls that compute the same from their inputs."""

    digest: bytes
    steps: dict[bytes, Source] = field(compare=False, default_factory=dict)

    def departure_from(self, other: Fingerprint) -> Source:
        """The first line that computes something which the other call does not."""
        new = (source for step, source in self.steps.items() if step not in other.steps)
        lost = (source for step, source in other.steps.items() if step not in self.steps)
        return next((x for x in (*new, *lost, *self.steps.values()) if x.file), Source())


def fingerprints(recorder: Recorder, lasting: Container[int]) -> Iterator[Fingerprint]:
    """One for each call. A tensor whose id is in `lasting` counts by that, any other by value."""
    graph, tensors = recorder.graph()
    order, outputs = {op: index for index, op in enumerate(graph.ops())}, iter(graph.outputs)

    @functools.cache
    def settings(op: Op) -> str:
        if op.name != "variable":
            return repr(sorted(op.attributes.items()))
        if id(tensor := tensors[op.attributes["op_name"]]) in lasting:
            return str(id(tensor))
        array = to_array(tensor)
        return f"{TensorType.of(array)} {hashlib.sha256(array.tobytes()).hexdigest()}"

    for positions, structure in recorder.calls:
        own = [next(outputs) for _ in structure.paths("")]
        digests = {x: _digest("input", index) for index, x in enumerate(graph.inputs)}
        digests |= {graph.inputs[x]: _digest(x - positions.start) for x in positions}
        needed, pending = set(), list(own)
        while pending:
            if (op := pending.pop().producer) and op not in needed:
                needed.add(op)
                pending += op.operands
        steps = {}
        for op in sorted(needed, key=order.__getitem__):
            step = _digest(op.name, settings(op), [digests[x] for x in op.operands])
            steps[step] = op.source
            digests.update((x, _digest(step, place)) for place, x in enumerate(op.results))
        yield Fingerprint(_digest(_outline(structure), [digests[x] for x in own]), steps)


def _outline(structure: TreeSpec) -> object:
    constant = repr(structure.value) if structure.kind == "constant" else ""
    return structure.kind, structure.keys, constant, list(map(_outline, structure.children))


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()
