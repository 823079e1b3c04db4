"""Runs a program on lazy tensors, and gives the ops that it ran as the oneflow dialect."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oneflow_iree import progress
from oneflow_iree.capture import job
from oneflow_iree.capture.aliasing import resolve_writes
from oneflow_iree.capture.eager import EagerProgram
from oneflow_iree.capture.framework import import_oneflow, is_oneflow_tensor, is_tracing, to_array
from oneflow_iree.capture.hooks import tracing_hooks
from oneflow_iree.capture.importer import import_job
from oneflow_iree.capture.marks import Mark, mark
from oneflow_iree.capture.modules import ModuleWatcher
from oneflow_iree.capture.sources import as_user_error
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


def trace(eager: EagerProgram, inputs: Structure, types: Sequence[TensorType]) -> Trace:
    watcher = ModuleWatcher()
    with progress.step("Tracing"), _one_job_at_a_time:
        recording, outputs = _record(eager, inputs, types, watcher)
        imported = import_job(recording)
        listing = imported.listing
        listing.inputs = [f"{_input_name(index)}/out" for index in range(len(types))]
        listing.types.update(zip(listing.inputs, types, strict=True))
        tensors = _name_variables(listing, recording.variables, watcher)
        # First, so that batch norm in training mode is reported as that and not as a write.
        checked(listing.without_unused_ops().ops)
        listing = resolve_writes(imported).without_unused_ops()
        program = Program(listing)
        if changed := sorted(watcher.replaced & program.variables().keys()):
            raise Error(
                f"the module replaces its tensor '{changed[0]}' when it runs, but a compiled "
                "model keeps no state; pass that tensor in, and return its new value"
            )
        program.weights = {name: to_array(tensors[name]).copy() for name in program.variables()}
    named = frozenset(name for name in program.weights if watcher.name_of(tensors[name]))
    return Trace(program, outputs, named)


def _input_name(index: int) -> str:
    return f"input{index}"


def _record(
    eager: EagerProgram, inputs: Structure, types: Sequence[TensorType], watcher: ModuleWatcher
) -> tuple[job.Recording, Structure]:
    flow = import_oneflow()
    if is_tracing():
        raise Error("cannot compile while OneFlow is tracing another program")
    examples = [flow.empty(t.shape, dtype=getattr(flow, t.dtype.name)) for t in types]
    anchor = flow.zeros(1)
    activity = f"tracing on ({', '.join(map(str, types))})"
    with watcher.restoring():
        for prefix, module in eager.modules.items():
            watcher.watch(module, prefix)
        with as_user_error(activity), job.record() as recording, tracing_hooks(watcher):
            mark(Mark.LOCATION, anchor)  # OneFlow refuses a job without ops.
            lazy = [_lazy_input(index, example) for index, example in enumerate(examples)]
            results, outputs = eager.call(inputs, lazy)
            _check_results(results, outputs)
            for result in results:
                mark(Mark.OUTPUT, result)
    return recording, outputs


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
