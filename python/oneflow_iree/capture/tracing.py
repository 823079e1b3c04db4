"""Runs a program on lazy tensors, and gives the ops that it ran as the oneflow dialect."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from oneflow_iree import progress
from oneflow_iree.capture import job
from oneflow_iree.capture.aliasing import resolve_writes
from oneflow_iree.capture.eager import EagerProgram
from oneflow_iree.capture.following import DEFAULT_FOLLOWER, Follower
from oneflow_iree.capture.framework import import_oneflow, is_oneflow_tensor, is_tracing, to_array
from oneflow_iree.capture.hooks import tracing_hooks
from oneflow_iree.capture.importer import import_job
from oneflow_iree.capture.marks import Mark, mark
from oneflow_iree.capture.modules import ModuleWatcher
from oneflow_iree.capture.sources import as_user_error
from oneflow_iree.capture.state import check_stateless, stateful
from oneflow_iree.capture.temporaries import Temporaries
from oneflow_iree.dialect import Program
from oneflow_iree.dialect.records import Listing, checked
from oneflow_iree.errors import Error
from oneflow_iree.nesting import Structure, is_plain
from oneflow_iree.tensor_types import TensorType

_one_job_at_a_time = threading.RLock()


@dataclass(frozen=True)
class Trace:
    program: Program
    outputs: Structure
    module_weights: frozenset[str]
    """The variables that are a module's own tensors, whose names mean the same in every trace."""


@dataclass
class _Run:
    """What running the program on lazy tensors showed."""

    follower: Follower
    watcher: ModuleWatcher = field(default_factory=ModuleWatcher)
    temporaries: Temporaries = field(default_factory=Temporaries)
    input_types: list[TensorType] = field(default_factory=list)
    changed: str | None = None
    """An attribute that the program changed, in which case it was called a second time."""


def trace(
    eager: EagerProgram,
    inputs: Structure,
    types: Sequence[TensorType],
    *,
    with_module_weights: bool = True,
    follower: Follower | None = None,
) -> Trace:
    run = _Run(follower or DEFAULT_FOLLOWER())
    with progress.step("Tracing"), _one_job_at_a_time:
        recording, outputs = _record(eager, inputs, types, run)
        imported = import_job(recording)
        listing = imported.listing
        listing.inputs = [f"{_input_name(index)}/out" for index in range(len(run.input_types))]
        listing.types.update(zip(listing.inputs, run.input_types, strict=True))
        imported = run.follower.finish(imported)
        listing = imported.listing
        tensors = _name_variables(listing, recording.variables, run.watcher)
        # First, so that batch norm in training mode is reported as that and not as a write.
        checked(listing.without_unused_ops().ops)
        _check_windows(listing)
        writable = {name for name, tensor in tensors.items() if tensor in run.temporaries}
        listing = resolve_writes(imported, writable).without_unused_ops()
        if run.changed:
            check_stateless(listing, lambda name: _content_key(tensors[name]), run.changed)
            del listing.inputs[len(types) :], listing.outputs[len(listing.outputs) // 2 :]
        program = Program(listing.without_unused_ops())
        names = program.variables()
        named = frozenset(name for name in names if run.watcher.name_of(tensors[name]))
        copied = [name for name in names if with_module_weights or name not in named]
        program.weights = {name: to_array(tensors[name]).copy() for name in copied}
    return Trace(program, outputs, named)


def _input_name(index: int) -> str:
    return f"input{index}"


def _content_key(tensor: Any) -> object:
    array = to_array(tensor)
    return TensorType.of(array), hashlib.sha256(array.tobytes()).digest()


def _record(
    eager: EagerProgram, inputs: Structure, types: Sequence[TensorType], run: _Run
) -> tuple[job.Recording, Structure]:
    flow = import_oneflow()
    if is_tracing():
        raise Error("cannot compile while OneFlow is tracing another program")
    examples = [flow.empty(t.shape, dtype=getattr(flow, t.dtype.name)) for t in types]
    anchor = flow.zeros(1)

    def call() -> Structure:
        first = len(run.input_types)
        run.input_types += types
        lazy = [_lazy_input(index, example) for index, example in enumerate(examples, first)]
        results, outputs = run.follower.call(eager, inputs, lazy)
        _check_results(results, outputs)
        for result in results:
            mark(Mark.OUTPUT, mark(Mark.COPY, result))  # A second call must not change it.
        return outputs

    with run.watcher.restoring():
        for prefix, module in eager.modules.items():
            run.watcher.watch(module, prefix)
        run.watcher.save("", getattr(getattr(eager.function, "__self__", None), "__dict__", None))
        with (
            as_user_error(f"tracing on ({', '.join(map(str, types))})"),
            job.record() as recording,
            tracing_hooks(run.watcher, run.temporaries),
        ):
            mark(Mark.LOCATION, anchor)  # OneFlow refuses a job without ops.
            outputs = call()
            run.changed = run.watcher.changed_attribute()
            if run.changed and call() != outputs:
                raise stateful(run.changed)
    return recording, outputs


def _check_windows(listing: Listing) -> None:
    """The trace gives a size of 0 or less where a window does not fit, and eager then aborts."""
    for op in listing.ops:
        shapes = [listing.types[name].shape for name in op.results]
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


def _check_results(results: Sequence[Any], outputs: Structure) -> None:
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
