"""Runs a program on lazy tensors, and gives the ops that it ran as the oneflow dialect."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext

from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.following import Follower, StaticFollower
from oneflow_iree.frontend.framework import to_array
from oneflow_iree.frontend.noticing import noticing
from oneflow_iree.frontend.reach import Reach
from oneflow_iree.frontend.recording import Recorder, tracing_alone, tracing_on
from oneflow_iree.frontend.rehearsal import rehearse_call, try_in_child
from oneflow_iree.frontend.strides import Guesses, for_any_strides
from oneflow_iree.frontend.traces import Trace, first_difference, summary
from oneflow_iree.frontend.undoing import undone
from oneflow_iree.ir.records import graph_of
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import TreeSpec


def trace(
    eager: EagerProgram,
    inputs: TreeSpec,
    types: Sequence[TensorType],
    follower: Callable[[Guesses], Follower] = StaticFollower,
    notices: Mapping[str, str] | None = None,
) -> Trace:
    """One call. Only a program from `rehearsed` is known to have no state, and cannot crash.

    `notices` from an earlier trace down the same path save looking for them, which is slow.
    """
    contested: list[str] = []

    def run() -> Trace:
        return for_any_strides(
            lambda x: _trace(eager, inputs, types, follower(x), notices, contested),
            first_difference,
        )

    found = run()
    if contested:
        with tracing_alone():
            alone = try_in_child(lambda: summary(run()), tracing_on(types))
        if alone not in (None, summary(found)):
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
    follower: Follower,
    known: Mapping[str, str] | None,
    contested: list[str],
) -> Trace:
    with progress.step("Tracing"), tracing_alone():
        recorder, reach = Recorder(eager, inputs, types, follower), Reach(eager.roots(inputs))
        recorder.watcher.on_new_module = lambda path, module: reach.add([(path, module)])
        with (
            undone(reach, rehearse_call(eager, inputs, types)) as shared,
            recorder.recording(),
            noticing(inputs) if known is None else nullcontext(known) as notices,
        ):
            outputs = recorder.call()
        contested += shared
        listing, tensors = recorder.listing()
        program = graph_of(listing)
        names = program.variables()
        named = frozenset(name for name in names if recorder.watcher.name_of(tensors[name]))
        for name in names:
            copy = eager.values.get(id(tensors[name]))
            program.weights[name] = to_array(tensors[name]).copy() if copy is None else copy
    return Trace(program, outputs, named, notices, any(tensors[x].requires_grad for x in names))
