"""Calls a program on lazy tensors, once or more in one job, and lists the ops that it ran."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from oneflow_iree.frontend import job
from oneflow_iree.frontend.aliasing import resolve_writes
from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.following import Follower, StaticFollower
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, is_tracing
from oneflow_iree.frontend.hooks import tracing_hooks
from oneflow_iree.frontend.importer import import_job
from oneflow_iree.frontend.marks import Mark, mark
from oneflow_iree.frontend.modules import ModuleWatcher
from oneflow_iree.frontend.sources import as_user_error
from oneflow_iree.frontend.swallowed import refusals_noted
from oneflow_iree.frontend.temporaries import Temporaries
from oneflow_iree.frontend.turns import turn_to_trace
from oneflow_iree.ir.records import Listing, checked
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Diagnostic, Error
from oneflow_iree.support.trees import TreeSpec, is_plain


@contextmanager
def tracing_alone() -> Iterator[None]:
    """OneFlow builds one job at a time, and a child must not be forked in the middle of one."""
    import_oneflow()
    if is_tracing():
        raise Error("cannot compile while OneFlow is tracing another program")
    with turn_to_trace():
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
        follower: Follower | None = None,
    ) -> None:
        self.eager, self.inputs, self.types = eager, inputs, types
        self.watcher = ModuleWatcher()
        self.calls: list[tuple[range, TreeSpec]] = []
        """For each call that returned, its positions among the listing's inputs, and its result."""
        self._follower = follower or StaticFollower()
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
                tracing_hooks(self.watcher, self._temporaries),
            ):
                mark(Mark.LOCATION, anchor)  # OneFlow refuses a job without ops.
                yield

    def call(self) -> TreeSpec:
        first = len(self._input_types)
        self._input_types += self.types
        lazy = [_lazy_input(index, x) for index, x in enumerate(self._examples, first)]
        with refusals_noted():
            results, outputs = self._follower.call(self.eager, self.inputs, lazy)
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
        imported = self._follower.finish(imported)
        listing = imported.listing
        tensors = _name_variables(listing, self._recording.variables, self.watcher)
        try:
            # First, so that batch norm in training mode is reported as that and not as a write.
            checked(listing.without_unused_ops().ops)
        except Error as error:
            raise Error(map(self._with_fitting_advice, error.diagnostics)) from None
        _check_windows(listing)
        writable = {name for name, tensor in tensors.items() if tensor in self._temporaries}
        return resolve_writes(imported, writable).without_unused_ops(), tensors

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
