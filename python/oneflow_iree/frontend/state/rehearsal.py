"""Tries a program in a forked child before it is traced for real.

There OneFlow may abort, and the program may be called often and lied to, at no cost to the caller.
The trace itself runs in the caller's process, so that its logs and its other threads work.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from oneflow_iree.frontend.capture.hooks import ModuleWatcher, Temporaries, tracing_hooks
from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.fingerprints import fingerprints
from oneflow_iree.frontend.forking import in_child
from oneflow_iree.frontend.framework import to_tensor
from oneflow_iree.frontend.recorder import Recorder, tracing_alone, tracing_on
from oneflow_iree.frontend.sources import caught, failing_lines
from oneflow_iree.frontend.state.input_mutation import held_fixed, noting_mutations
from oneflow_iree.frontend.state.libraries import adopt
from oneflow_iree.frontend.state.nondeterminism import NondeterminismMonitor
from oneflow_iree.frontend.state.purity import Findings, PurityCheck
from oneflow_iree.frontend.state.reach import Reach
from oneflow_iree.frontend.state.undo import Writes, undone, writes_of
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error, Source
from oneflow_iree.support.trees import TreeSpec

Preparation = Callable[[], object]
"""Runs first in each child."""


def rehearsed(eager: EagerProgram, inputs: TreeSpec, types: Sequence[TensorType]) -> EagerProgram:
    """The program, ready for `trace`, unless it has state or is nondeterministic."""
    writes = check_purity(eager, inputs, types).writes
    return replace(eager, rehearsed={(inputs, eager.path, *types): writes})


def check_purity(
    eager: EagerProgram,
    inputs: TreeSpec,
    types: Sequence[TensorType],
    prepare: Preparation | None = None,
) -> Findings:
    """It also adds the tensors that the program keeps and changes to `eager.state`."""
    written: set[str] = set()
    watched = replace(eager, around_call=partial(noting_mutations, inputs, written))

    def work() -> Findings | Error | dict[int, str] | None:
        recorder, known = Recorder(watched, inputs, types), len(eager.state)
        check = PurityCheck(recorder, NondeterminismMonitor())
        try:
            check.run()
        except Error as error:
            recorder.note_state(recorder.rebound & check.lasting.keys())
            if len(eager.state) == known:
                # The first call may have failed only for want of the caller's threads or sockets.
                return error if check.has_traced or prepare else None
        if len(eager.state) > known:
            return eager.state
        return replace(check.findings, mutated=dict.fromkeys(written, ""))

    with progress.step("Looking for state"), tracing_alone():
        while isinstance(findings := try_in_child(work, tracing_on(types), prepare), dict):
            eager.state.update(findings)
        if findings is None and prepare:
            raise unforkable()
        if findings is None:
            check = PurityCheck(Recorder(watched, inputs, types), None)
            with undone(Reach(eager.roots(inputs)), None):
                check.run()
            mutated = dict.fromkeys(written, "it writes to it")
            return replace(check.findings, writes=None, mutated=mutated)
        follow_up = _FollowUp(eager, inputs, types, prepare)
        if findings.to_adopt:
            follow_up.check_with_libraries(findings.to_adopt)
        if findings.failing:
            follow_up.check_caught_errors(findings.failing)
        if findings.mutated:
            line = follow_up.line_reading_back()
            findings.mutated = dict.fromkeys(findings.mutated, line) if line else {}
    assert isinstance(findings, Findings)
    return findings


def rehearse_call(
    eager: EagerProgram, inputs: TreeSpec, types: Sequence[TensorType]
) -> Writes | None:
    """Raises an `Error` if the call would kill this process."""

    def work() -> Writes:
        recorder, reach = Recorder(eager, inputs, types), Reach(eager.roots(inputs))
        with suppress(Error), recorder.recording():
            recorder.call()
        return writes_of(reach.changes())

    if eager.rehearsed is None:
        return None
    if (key := (inputs, eager.path, *types)) not in eager.rehearsed:
        eager.rehearsed[key] = try_in_child(work, tracing_on(types))
    return eager.rehearsed[key]


def rehearse_eagerly(eager: EagerProgram, inputs: TreeSpec, arrays: Sequence[Array]) -> None:
    """Raises an `Error` if running eagerly would kill this process."""
    with tracing_alone():
        try_in_child(lambda: len(eager.run(inputs, arrays)), "eager execution")


def fingerprint_of(
    eager: EagerProgram,
    inputs: TreeSpec,
    types: Sequence[TensorType],
    lasting: Container[int],
    prepare: Preparation | None,
) -> bytes | None:
    def work() -> bytes:
        recorder = Recorder(eager, inputs, types)
        with recorder.recording():
            recorder.call()
        return next(fingerprints(recorder, lasting)).digest

    digest: bytes | None = try_in_child(work, tracing_on(types), prepare)
    return digest


def unforkable() -> Error:
    return Error(
        "the program has changed since it was compiled, and it waits for another thread, so it "
        "cannot be traced as it was for these inputs; compile it again"
    )


@dataclass(frozen=True)
class _FollowUp:
    """The questions that a first check may leave open. Each takes a fresh child."""

    eager: EagerProgram
    inputs: TreeSpec
    types: Sequence[TensorType]
    prepare: Preparation | None

    def check_with_libraries(self, packages: set[str]) -> None:
        """Raises an `Error` unless the program is also free of state with these as a part of it."""

        def work() -> set[str] | Error:
            adopt(packages)
            recorder = Recorder(self.eager, self.inputs, self.types)
            check = PurityCheck(recorder, NondeterminismMonitor())
            try:
                check.run()
            except Error as error:
                return error
            return check.findings.to_adopt

        more = try_in_child(work, tracing_on(self.types), self.prepare)
        if more is None:
            raise Error(
                f"the program uses {', '.join(sorted(packages))}, which keeps state or reads the "
                "clock in a way that cannot be followed; move that use out of the model"
            )
        if more - packages:
            self.check_with_libraries(packages | more)

    def line_reading_back(self) -> str | None:
        """Where what it writes to its arguments may change the result of a call with the same."""

        def work() -> str | None:
            try:
                recorder = Recorder(self.eager, held_fixed(self.inputs, self.types), ())
                PurityCheck(recorder, NondeterminismMonitor()).run()
            except Error as error:
                source = error.diagnostics[0].source
                # A call that raises, as a second pop() does, gives no other result.
                if not isinstance(error.__cause__, LookupError):
                    return f"{source.file}:{source.line}" if source.file else "it writes to it"
            return None

        line: str | None = try_in_child(work, tracing_on(self.types), self.prepare)
        return line

    def check_caught_errors(self, traced: Sequence[Source]) -> None:
        """Each line at which the trace caught an error must fail in eager too."""

        def work() -> object:
            rng = np.random.default_rng(0)
            tensors = [to_tensor(rng.random(x.shape).astype(x.dtype)) for x in self.types]
            # The hooks do nothing in eager, but let the errors of operators be seen.
            hooks = tracing_hooks(ModuleWatcher(), Temporaries())
            with hooks, failing_lines() as lines, suppress(Exception):
                self.eager.call(self.inputs, tensors)
            return lines

        in_eager = try_in_child(work, "eager execution", self.prepare) or []
        if only_traced := [line for line in traced if line not in in_eager]:
            raise caught(only_traced[0])


def try_in_child(
    work: Callable[[], object], activity: str, prepare: Preparation | None = None
) -> Any:
    def pickled() -> bytes:
        kept = prepare and prepare()  # noqa: F841
        return pickle.dumps(work())

    answer = in_child(pickled, activity)
    result = None if answer is None else pickle.loads(answer)
    if isinstance(result, Error):
        raise result
    return result
