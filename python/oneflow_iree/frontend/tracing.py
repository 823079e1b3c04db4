"""Runs a program on lazy tensors, and gives the ops that it ran as a graph."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from oneflow_iree.frontend.capture.argument_use import watch_argument_use
from oneflow_iree.frontend.capture.digests import OF_EQUAL_SHAPES
from oneflow_iree.frontend.capture.views import Guesses, for_any_strides
from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.forms import BFLOAT16, form_of
from oneflow_iree.frontend.framework import to_array
from oneflow_iree.frontend.recorder import (
    Recorder,
    StaticMode,
    TraceMode,
    tracing_alone,
    tracing_on,
)
from oneflow_iree.frontend.state.reach import Reach
from oneflow_iree.frontend.state.rehearsal import rehearse_call, try_in_child
from oneflow_iree.frontend.state.tensors import check_state, own_tensors, sharing_memory
from oneflow_iree.frontend.state.undo import undo_everything, undone, without_side_effects
from oneflow_iree.ir import Graph, Op, Region
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.ops.random import RANDOM_STATE
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Diagnostic, Error, Source
from oneflow_iree.support.trees import TreeSpec


@dataclass(frozen=True)
class Trace:
    program: Graph
    outputs: TreeSpec
    module_weights: frozenset[str]
    """The variables that are a module's own tensors, whose names mean the same in every trace."""
    notices: Mapping[str, str]
    """Which of `trees.MANNERS` the program may depend on, and where."""
    has_trainable_weights: bool
    written_inputs: tuple[int, ...] = ()
    """The inputs that it changes in place. Their new values follow the program's results."""
    state: Mapping[int, str] = field(default_factory=dict)
    """The name of each tensor that it changes in place and keeps, by the tensor's id."""
    names: Mapping[str, str] = field(default_factory=dict)
    """From each name in its modules' `state_dict` to the one name that the program uses."""
    values: Mapping[str, Array] = field(default_factory=dict)
    """Of those tensors, whether it uses them or not."""
    frozen: frozenset[str] = frozenset()
    """Those whose values also got into the program in another way, such as `numpy()`."""
    bfloat16: frozenset[str] = frozenset()
    """Those that the program holds as float32."""
    trainable: Mapping[str, int] = field(default_factory=dict)
    """The id of each of its tensors that requires a gradient, by name."""
    regions: Mapping[int, Region] = field(default_factory=dict)
    """Until its guards are placed: each branch and loop body, by its number."""

    def run_eagerly(
        self, eager: EagerProgram, inputs: TreeSpec, arrays: Sequence[Array]
    ) -> list[Array]:
        """What the program's outputs should be. A call may change the state in `eager`."""
        results, structure = eager.run(inputs, arrays, self.written_inputs)
        tensors, found, leaves = iter(results), list[Array](), []
        dtypes = [x.dtype for x in self.program.output_types]
        for own, traced in zip(structure.leaves(), self.outputs.leaves(), strict=False):
            if is_number := traced.kind == "number" and type(own.value) in (int, float):
                found.append(np.asarray(own.value, dtypes[len(found)]))
            found += islice(tensors, own.kind == "tensor")
            leaves.append(traced if is_number else own)
        is_alike = len(leaves) == len(structure.leaves())
        if not is_alike or structure.with_leaves(iter(leaves)) != self.outputs:
            raise Error("the program's results are nested differently in eager and in its trace")
        return [*found, *tensors]


def trace_path(
    eager: EagerProgram,
    inputs: TreeSpec,
    types: Sequence[TensorType],
    mode: Callable[[Guesses], TraceMode] = StaticMode,
    notices: Mapping[str, str] | None = None,
) -> Trace:
    """One call, down the path that `eager` has. Markers show where it branched.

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
        lasting, state = own_tensors(eager, inputs, reach), dict(eager.state)
        recorder.without_side_effects = without_side_effects
        recorder.watcher.on_new_module = lambda path, module: reach.add([(path, module)])
        with undone(reach, rehearse_call(eager, inputs, types)) as raced:
            with (
                recorder.recording(),
                watch_argument_use(inputs) if known is None else nullcontext(known) as notices,
            ):
                outputs = recorder.call()
            program, tensors = recorder.graph(lasting)
            # No call may ever take this path, so it must leave no mark for the next trace to find.
            has_branched = any(op.name == "branch_on" for op in program.ops())
            if has_branched or needs_symbols(program) or not isinstance(mode, StaticMode):
                undo_everything(reach)
        contested += raced
        recorder.note_state(recorder.written)
        is_partial = isinstance(mode, StaticMode) and needs_symbols(program)
        done = ("end_call",) if is_partial else ("end_call", "read_value")
        for op in (x for x in program.ops() if x.name in done):
            op.erase()
        if not is_partial:
            program.check()
        watcher, names = recorder.watcher, program.variables()
        if names.pop(RANDOM_STATE, None):
            program.weights[RANDOM_STATE] = eager.random.key()
        named = frozenset(name for name in names if watcher.name_of(tensors[name]) == name)
        for name in names:
            copy = eager.values.get(id(tensors[name]))
            program.weights[name] = to_array(tensors[name]).copy() if copy is None else copy
        read = recorder.temporaries.read.keys()
        shared = sharing_memory(reach.tensors) if eager.state or eager.values else set()
        for key, name in state.items():
            check_state(name, key in read, key in shared, eager.source())
        saved = {
            name: (x, eager.state.get(id(x)) or watcher.name_of(x))
            for name, x in watcher.state_dict.items()
        }
        saved |= {name: (tensors[name], name) for name in named}
    return Trace(
        program,
        outputs,
        named,
        notices,
        not eager.training and any(tensors[x].requires_grad for x in names),
        state=dict(eager.state),
        names={name: own for name, (_, own) in saved.items() if own},
        values={
            own: eager.values[id(x)] for x, own in saved.values() if own and id(x) in eager.values
        },
        frozen=frozenset(
            own for x, own in saved.values() if own and (id(x) in read or id(x) in shared)
        ),
        bfloat16=frozenset(own for x, own in saved.values() if own and BFLOAT16 in form_of(x)),
        trainable={x: id(tensors[x]) for x in names if _is_trainable(tensors[x], lasting)},
        regions=recorder.regions,
    )


def _is_trainable(tensor: Any, lasting: Container[int]) -> bool:
    return bool(tensor.requires_grad and tensor.is_leaf and id(tensor) in lasting)


def needs_symbols(program: Graph) -> bool:
    """Whether a trace without them has met a size or a number that comes from data."""
    return any(op.defined_sizes or op.name == "read_value" for op in program.ops())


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
            used = [*op.operands, *(x for region in op.regions for x in region.outputs)]
            yield op, repr((name, [numbers[x] for x in used], op.attributes, types))
    yield Op("return", {}, Source()), repr([numbers[x] for x in graph.outputs])
