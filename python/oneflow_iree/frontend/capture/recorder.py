"""Calls a program on lazy tensors, once or more in one job, and gives the graph of what it ran."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Container, Iterator, Sequence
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
from oneflow_iree.frontend.capture.importer import Imported, TypeInference, import_job
from oneflow_iree.frontend.capture.job import Mark, mark
from oneflow_iree.frontend.capture.views import Guesses, StrideQueries
from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.forking import trace_lock
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, is_tracing, to_array
from oneflow_iree.frontend.sources import as_user_error, refusals_noted
from oneflow_iree.ir.records import Listing, checked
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
        """For each call that returned, its positions among the listing's inputs, and its result."""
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
        lazy = [_lazy_input(index, x) for index, x in enumerate(self._examples, first)]
        with refusals_noted():
            results, outputs = self._mode.call(self.eager, self.inputs, lazy)
        _check_results(results, outputs)
        for result in results:
            mark(Mark.OUTPUT, mark(Mark.COPY, result))  # A later call must not change it.
        self.calls.append((range(first, len(self._input_types)), outputs))
        return outputs

    def listing(self) -> tuple[Listing, dict[str, Any]]:
        """After the recording: the ops that the results need, and each variable's tensor."""
        imported = import_job(self._recording)
        listing = imported.listing
        listing.inputs = [f"{_input_name(index)}/out" for index in range(len(self._input_types))]
        listing.types.update(zip(listing.inputs, self._input_types, strict=True))
        imported = self._mode.finish(imported)
        listing = imported.listing
        tensors = _name_variables(listing, self._recording.variables, self.watcher)
        try:
            # First, so that batch norm in training mode is reported as that and not as a write.
            checked(listing.without_unused_ops().ops)
        except Error as error:
            raise Error(map(self._with_fitting_advice, error.diagnostics)) from None
        _check_windows(listing)
        writable = {name for name, tensor in tensors.items() if tensor in self._temporaries}
        return functionalize(imported, writable).without_unused_ops(), tensors

    def _with_fitting_advice(self, found: Diagnostic) -> Diagnostic:
        cause, is_about_mode, _ = found.message.partition("; call .eval()")
        if not is_about_mode or self.watcher.is_training(found.source.module_path):
            return found
        advice = "pass it training=False, or in a module training=self.training"
        return Diagnostic(f"{cause}, and .eval() does not reach this call; {advice}", found.source)


def _input_name(index: int) -> str:
    return f"input{index}"


def _check_windows(listing: Listing) -> None:
    """The trace gives a size of 0 or less where a window does not fit, and eager then aborts."""
    for op in listing.ops:
        shapes = [listing.types[name].sizes for name in op.results]
        is_window = "kernel_size" in op.attributes and not listing.types[op.operands[0]].is_empty
        sizes = [size for shape in shapes for size in shape if isinstance(size, int)]
        if any(size < int(is_window) for size in sizes):
            operand = f": {listing.types[op.operands[0]]} is too small" if op.operands else ""
            raise Error(
                f"'oneflow.{op.name}' would give the shape {shapes[0]}{operand}",
                op.source,
            )


def _lazy_input(index: int, example: Any) -> Any:
    if example.numel() == 0:
        # OneFlow aborts on an input without elements. Such an input is as good as a constant.
        return import_oneflow().zeros(example.shape, dtype=example.dtype)
    return job.feed_input(_input_name(index), example)


def _check_results(results: Sequence[Any], outputs: TreeSpec) -> None:
    others = [x for x in results if not is_oneflow_tensor(x)]
    others += [x for x in outputs.constants() if not is_plain(x)]
    if others:
        raise Error(
            f"the program returns a value of type {type(others[0]).__name__}; return tensors, "
            "numbers, strings or None, in tuples, lists or dicts"
        )


def _name_variables(
    listing: Listing, variables: dict[str, Any], watcher: ModuleWatcher
) -> dict[str, Any]:
    """Name each variable as its module does, or else `tensor#N`. Returns the tensors by name."""
    tensors: dict[str, Any] = {}
    used = {name for op in listing.ops for name in op.operands}.union(listing.outputs)
    for op in listing.ops:
        if op.name == "variable" and op.results[0] in used:
            tensor = variables[op.attributes["op_name"]]
            name = watcher.name_of(tensor)
            op.attributes["op_name"] = (
                name if name and name not in tensors else f"tensor#{len(tensors)}"
            )
            tensors[op.attributes["op_name"]] = tensor
    return tensors


class TraceMode(Protocol):
    """Follows a program through its trace, and may say more of the ops than OneFlow did."""

    def call(
        self, eager: EagerProgram, inputs: TreeSpec, lazy_tensors: Sequence[Any]
    ) -> tuple[list[Any], TreeSpec]:
        """Stands for `eager.call`, each time that the program is called inside the job."""

    def finish(self, imported: Imported) -> Imported:
        """Gets the job with its inputs and their types, before any check."""


class StaticMode:
    def __init__(self, guesses: Guesses | None = None) -> None:
        self._strides = StrideQueries(TypeInference(), guesses or Guesses())

    def call(
        self, eager: EagerProgram, inputs: TreeSpec, lazy_tensors: Sequence[Any]
    ) -> tuple[list[Any], TreeSpec]:
        with self._strides.answering():
            return eager.call(inputs, lazy_tensors)

    def finish(self, imported: Imported) -> Imported:
        return imported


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
    listing, tensors = recorder.listing()
    makers = {name: index for index, op in enumerate(listing.ops) for name in op.results}
    outputs = iter(listing.outputs)

    @functools.cache
    def settings(index: int) -> str:
        op = listing.ops[index]
        if op.name != "variable":
            return repr(sorted(op.attributes.items()))
        if id(tensor := tensors[op.attributes["op_name"]]) in lasting:
            return str(id(tensor))
        array = to_array(tensor)
        return f"{TensorType.of(array)} {hashlib.sha256(array.tobytes()).hexdigest()}"

    for positions, structure in recorder.calls:
        own = [next(outputs) for _ in structure.paths("")]
        values = {name: _digest(name) for name in listing.inputs}
        values |= {listing.inputs[x]: _digest(x - positions.start) for x in positions}
        needed, pending = set(), list(own)
        while pending:
            if (maker := makers.get(pending.pop())) is not None and maker not in needed:
                needed.add(maker)
                pending += listing.ops[maker].operands
        steps = {}
        for index in sorted(needed):
            op = listing.ops[index]
            step = _digest(op.name, settings(index), [values[name] for name in op.operands])
            steps[step] = op.source
            values.update((name, _digest(step, place)) for place, name in enumerate(op.results))
        yield Fingerprint(_digest(_outline(structure), [values[name] for name in own]), steps)


def _outline(structure: TreeSpec) -> object:
    constant = repr(structure.value) if structure.kind == "constant" else ""
    return structure.kind, structure.keys, constant, list(map(_outline, structure.children))


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()
