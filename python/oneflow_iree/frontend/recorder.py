"""Calls a program on lazy tensors, once or more in one job, and gives the graph of what it ran."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from oneflow_iree.frontend.capture import job
from oneflow_iree.frontend.capture.bfloat16 import flag_roundings, insert_roundings
from oneflow_iree.frontend.capture.call import Path, SideEffectCheck, Sizing, TracedCall
from oneflow_iree.frontend.capture.functionalize import functionalize
from oneflow_iree.frontend.capture.hooks import (
    ModuleWatcher,
    OperandCheck,
    Temporaries,
    tracing_hooks,
)
from oneflow_iree.frontend.capture.importer import Imported, Importer, TypeInference, check
from oneflow_iree.frontend.capture.job import Mark, mark
from oneflow_iree.frontend.capture.numbers import TEXT_MARK
from oneflow_iree.frontend.capture.placements import doubt_reshapes
from oneflow_iree.frontend.capture.random_keys import add_random_keys
from oneflow_iree.frontend.capture.regions import with_regions
from oneflow_iree.frontend.capture.scalars import replace_stand_ins
from oneflow_iree.frontend.capture.views import Guesses, StrideQueries
from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.forking import trace_lock
from oneflow_iree.frontend.forms import BFLOAT16, form_of, forms_in
from oneflow_iree.frontend.framework import (
    import_oneflow,
    is_global,
    is_oneflow_tensor,
    is_tracing,
    to_array,
)
from oneflow_iree.frontend.sources import (
    as_user_error,
    is_about_tracing,
    refusals_noted,
    source_of_error,
    summary_of,
)
from oneflow_iree.ir import Builder, Graph, Op, Region, Value
from oneflow_iree.ir.graph import MAIN
from oneflow_iree.ir.operations import backward_slice
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import TensorType
from oneflow_iree.ops.random import RANDOM_STATE
from oneflow_iree.support.errors import Diagnostic, Error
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


class TraceMode(Sizing, Protocol):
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

    def resolved(self, tensor: Any) -> tuple[Value, Sequence[Op]]:
        return self._strides.resolved(tensor)

    def new_size(self, name: str, hint: int) -> Extent:
        return hint

    def number(self, size: Extent) -> Any:
        return size

    def hint(self, size: Extent) -> int:
        assert isinstance(size, int)
        return size

    def catch_up(self) -> None:
        """It has no guards to place."""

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
        self.without_side_effects: SideEffectCheck | None = None
        self.temporaries = Temporaries()
        self.written: dict[int, Any] = {}
        """After `graph`: the tensors that the program keeps and changes, by their ids."""
        self.rebound: set[int] = set()
        """The buffers that it gives another tensor. That is state if a later call reads them."""
        self.regions: dict[int, Region] = {}
        self._mode = mode or StaticMode()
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
                tracing_hooks(self.watcher, self.temporaries, self.check_operands),
            ):
                mark(Mark.LOCATION, anchor)  # OneFlow refuses a job without ops.
                yield

    def call(self) -> TreeSpec:
        first = len(self._input_types)
        outputs = self._call_along(self.eager.path, counts=True)
        self.calls.append((range(first, first + len(self.types)), outputs))
        for path in self.eager.other_paths:
            self._call_along(path, counts=False)
        return outputs

    def _call_along(self, path: Path, counts: bool) -> TreeSpec:
        first, is_done = len(self._input_types), False
        self._input_types += self.types
        lazy = [job.lazy_input(index, x) for index, x in enumerate(self._examples, first)]
        try:
            results, outputs = self._results(path, lazy)
            _check_results(results, outputs)
            for result in results if counts else ():
                mark(Mark.OUTPUT, mark(Mark.COPY, result))  # A later call must not change it.
            is_done = True
        finally:
            self._end_call(first, counts and is_done)
        return outputs

    def _results(self, path: Path, lazy: Sequence[Any]) -> tuple[list[Any], TreeSpec]:
        eager, origin_of = self.eager, self.temporaries.origin_of
        call = TracedCall(
            self._mode,
            path,
            lambda tensor: id(origin_of(tensor)) in eager.state,
            eager.is_straight,
            self.without_side_effects,
        )
        with refusals_noted(), call.running():
            try:
                return self._mode.call(eager, self.inputs, lazy)
            except Exception as error:
                if not call.asked or call.refusal or not _is_raised_in_eager_too(error):
                    raise
                reason, source = f"the program raises {summary_of(error)}", source_of_error(error)
                reason = re.sub(rf"[\d.]+{TEXT_MARK}", "?", reason)  # Each trace has its own.
                job.add_op("fail", (), (), source, reason=reason.removesuffix(": "))
                return [], TreeSpec("tuple")

    def _end_call(self, first_input: int, counts: bool) -> None:
        source = self.eager.source()
        for table, name, old in list(self.watcher.rebound()):
            self.rebound.add(id(old))
            if id(old) in self.eager.state:
                job.add_op("rebind", [old, table[name]], (), source)
                table[name] = old
        job.add_op("end_call", (), (), source, first_input=first_input, counts=counts)

    def graph(self, lasting: Container[int]) -> tuple[Graph, dict[str, Any]]:
        """After the recording: the ops that the results need, and each variable's tensor.

        `lasting` has the ids of the tensors that the program had before. The graph has no weights
        yet, and its attributes are OneFlow's until `Graph.check`.
        """
        imported = self._mode.finish(self._recording, self._input_types)
        ops = imported.region.ops()
        tensors = self._name_variables(ops)
        try:
            # First, so that an observer in training mode is reported as that and not as a write.
            check(backward_slice(ops, imported.region.outputs))
        except Error as error:
            raise Error(map(self._with_fitting_advice, error.diagnostics)) from None
        _check_windows(ops)
        writable = {name for name, tensor in tensors.items() if tensor in self.temporaries}
        kept = {name for name, tensor in tensors.items() if id(tensor) in lasting}
        flag_roundings(imported)
        if imported.passed_on or any(map(is_global, tensors.values())):
            doubt_reshapes(imported)
        graph = Graph({MAIN: functionalize(imported, writable, kept, self.eager.has_gradients)})
        if imported.bfloat16:
            forms = forms_in(self.inputs)
            inputs = {i for i in range(len(graph.inputs)) if BFLOAT16 in forms[i % len(forms)]}
            narrow = {name for name, x in tensors.items() if BFLOAT16 in form_of(x)}
            insert_roundings(graph.body, inputs, narrow)
        replace_stand_ins(graph.body)
        add_random_keys(graph.body)
        graph.remove_dead_code()
        updated = {op.attributes["op_name"] for op in graph.ops() if op.name == "update_state"}
        updated.discard(RANDOM_STATE)
        self.written = {id(tensors[name]): tensors[name] for name in updated}
        unread = set(updated)
        for op in (x for x in graph.ops() if x.name == "variable"):
            name = op.attributes["op_name"]
            op.name = (
                "state" if name in updated or id(tensors[name]) in self.eager.state else op.name
            )
            unread.discard(name)
        for name in sorted(unread):
            builder = Builder(graph.body, graph.body.ops()[0])
            builder.unchecked(
                "state", (), [TensorType.of(to_array(tensors[name]))], {"op_name": name}
            )
        if any(op.name == "enter_region" for op in graph.ops()):
            graph.entries[MAIN], self.regions = with_regions(graph.body)
            graph.remove_dead_code()
        return graph, tensors

    def _name_variables(self, ops: Iterable[Op]) -> dict[str, Any]:
        """Name each variable as its module does, or else `tensor#N`. Gives the tensors by name."""
        tensors: dict[str, Any] = {}
        names, state = dict[int, str](), self.eager.state
        for op in (x for x in ops if x.name == "variable" and x.is_used):
            tensor = self.temporaries.origin_of(self._recording.variables[op.attributes["op_name"]])
            if id(tensor) not in names:
                name = self.watcher.name_of(tensor)
                is_free = name and name not in tensors and name not in state.values()
                own = name if name and is_free else f"tensor#{len(tensors)}"
                names[id(tensor)] = state.get(id(tensor), own)
            op.attributes["op_name"] = names[id(tensor)]
            tensors[names[id(tensor)]] = tensor
        return tensors

    def note_state(self, tensors: Iterable[int]) -> None:
        """Each gets a name that holds in all the program's traces."""
        state = self.eager.state
        for key in (x for x in tensors if x not in state):
            name = self.watcher.name_by_id(key)
            state[key] = name if name and name not in state.values() else f"state#{len(state)}"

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


def _is_raised_in_eager_too(error: Exception) -> bool:
    return not isinstance(error, Error) and not is_about_tracing(error)
