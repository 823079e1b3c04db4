"""Tells a program that has state, or is nondeterministic, from one that keeps a cache or a record.

The program is called until it changes nothing more, or the same places each time. If it still
changes something, or asks for the time or random numbers, it is called again with `Unknown` values
for those, and each branch on them goes each way. All these calls must compute the same.
"""

from __future__ import annotations

import collections
import dis
import random
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np

from oneflow_iree.frontend.fingerprints import fingerprints
from oneflow_iree.frontend.forking import if_crashed
from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.frontend.recorder import Recorder
from oneflow_iree.frontend.sources import failing_lines, source_of, source_of_error
from oneflow_iree.frontend.state.external_io import OUTSIDE, ExternalIO
from oneflow_iree.frontend.state.holders import (
    MISSING,
    Change,
    ClassAttributes,
    Definition,
    Generator,
    Opaque,
    Table,
)
from oneflow_iree.frontend.state.libraries import (
    LibraryWatch,
    Use,
    hide_variable,
    is_library,
    is_native,
    only_reports,
)
from oneflow_iree.frontend.state.nondeterminism import (
    CLOCK,
    NATIVE,
    RANDOM,
    CallProfile,
    NondeterminismMonitor,
    lift_builtins,
    named_by,
    profiled,
)
from oneflow_iree.frontend.state.reach import Reach, TensorMemory, opaque_state_of, parts_of
from oneflow_iree.frontend.state.undo import Writes, must_undo, writes_of
from oneflow_iree.frontend.state.unknowns import (
    IN_A_LIBRARY,
    Unknown,
    begin_exploration,
    check_known,
)
from oneflow_iree.support.errors import Error, Source

_MOST_CALLS_TO_SETTLE = 8
_MOST_EXPLORATIONS = 32
_CALLS_FOR_LIBRARIES = 8
_HIDDEN = "keeps state, or depends on chance, in a library or outside Python"
_DRAWS_ONCE = "draws random numbers at its first call, and keeps them"
_ADVICE = {
    CLOCK: "a compiled model has no clock; pass the time in as a tensor",
    RANDOM: "a compiled model draws only OneFlow's; use flow.rand, or pass them in as a tensor",
    OUTSIDE: "a compiled model reads nothing; read it yourself, and pass it in as a tensor",
    NATIVE: "a compiled model calls none; call it yourself, and keep its result or pass that in",
    _DRAWS_ONCE: "call it once before you compile it",
}
_STATE_ADVICE = "a compiled model keeps only tensors; keep the state in a buffer, or pass it in"

Place = tuple[object, Any]
"""A holder's identity and a key, or `WHOLE`."""

WHOLE = "<whole>"


@dataclass
class Findings:
    writes: Writes | None = None
    fingerprint: bytes | None = None
    """Of the first call, unless that reads the clock or draws random numbers."""
    records: set[Place] = field(default_factory=set)
    """The places that change with each call, and do not matter to the result."""
    failing: list[Source] = field(default_factory=list)
    """The lines at which the program caught an error of OneFlow's."""
    mutated: dict[str, str] = field(default_factory=dict)
    """Notices of the arguments' containers in which it keeps state."""
    to_adopt: set[str] = field(default_factory=set)
    """The libraries that have state or read the clock, and must be followed value by value."""


class PurityCheck:
    """With `monitor`, it changes the program and Python's own modules for good."""

    def __init__(self, recorder: Recorder, monitor: NondeterminismMonitor | None) -> None:
        self.findings = Findings()
        self.has_traced = False
        self._recorder, self._monitor = recorder, monitor
        self._roots = recorder.eager.roots(recorder.inputs)
        self._reach = Reach(self._roots)
        self.lasting = {id(tensor): tensor for tensor in self._reach.tensors}
        self._opaque = list(opaque_state_of(self._reach, is_in_child=monitor is not None))
        self._memories = TensorMemory(self._reach if monitor else Reach([]))
        self._external = monitor.external if monitor else ExternalIO()
        self._profile = CallProfile()
        self._causes: list[tuple[str, Source | None]] = []
        """For each call after the first, why it might differ."""
        self._doubt: tuple[str, Source] | None = None
        """What the program does whose effect cannot be followed, and where."""
        self._libraries: list[Use] = []
        """What goes on changing in libraries that do not import OneFlow."""
        recorder.watcher.on_new_module = self._add_module
        recorder.check_operands = check_known

    def run(self) -> None:
        """Raises an `Error` unless each call will compute what the first does."""
        with self._recorder.recording():
            is_drawn = self._call_all()
        first, *later = fingerprints(self._recorder, self.lasting)
        self._recorder.note_state(self._recorder.written)
        for fingerprint, (cause, source) in zip(later, self._causes, strict=True):
            if fingerprint != first:
                blamed = self._doubt[0] if self._doubt and not source else cause
                raise _differing(blamed, source or fingerprint.departure_from(first))
        if not self._doubt and (reads := self._external.changing()):
            self._doubt = (OUTSIDE, reads[0].source)
        if self._doubt:
            raise _doubtful(*self._doubt)
        self.findings.fingerprint = None if is_drawn else first.digest

    def _add_module(self, path: str, module: Any) -> None:
        if id(module) not in self._reach.seen:
            self._roots.append((path, module))
            self._reach.add([(path, module)])

    def _look(self) -> Reach:
        self._reach = Reach(self._roots)
        for opaque in self._opaque:
            self._reach.hold(opaque)
        return self._reach

    def _call_all(self) -> bool:
        """Returns whether the first call keeps a value from the clock or a random draw."""
        monitor = self._monitor
        if monitor:
            monitor.watch(self._reach)
        start = self._look()
        with self._memories.watching():
            failing = self._call_watching_failures(start)
        self.has_traced = True
        first = changes = start.changes()
        self.findings.failing, self.findings.writes = failing, writes_of(first)
        first_cause, is_undone = self._cause(first), must_undo(start, first)
        for opaque in self._memories.opaque_state():
            self._opaque.append(opaque)
            start.hold(opaque)
        unsteady: list[Change] = []
        libraries = LibraryWatch(self._look() if changes else start)
        for _ in range(_MOST_CALLS_TO_SETTLE):
            cause, earlier = self._cause(changes), changes
            is_fresh = not changes or changes is first
            reach = self._reach if is_fresh else self._look()
            changes = self._call(reach, cause, is_profiled=libraries.has_libraries or not monitor)
            unsteady = _unsteady(earlier, changes)
            if all(change.holder.is_container for change in unsteady):
                break
        else:
            self._doubt = (self._cause(unsteady), self._source())
            return False
        if (uses := libraries.changed()) or (libraries.is_partial and self._profile.ran):
            self._follow_libraries(uses)
        is_timed = monitor is not None and self._note_external_reads(monitor)
        is_drawn = first_cause in (CLOCK, RANDOM) and any(x.holder.is_writable for x in first)
        is_moving = bool(unsteady) or any(map(_changed_values, changes))
        if not monitor:
            self._doubt = (
                (self._cause(changes), self._source()) if is_moving else self._unfollowed()
            )
        elif is_moving or is_timed or self._reach.streams or self._libraries:
            self._explore(monitor, changes, unsteady)
        if is_drawn and is_undone and not self._doubt:
            for change in start.changes():
                if change.holder.is_writable:
                    change.holder.restore(change.before)
            if monitor:
                monitor.gives_unknowns = False
            with suppress(Exception):  # Where it meets an unknown value, that was examined above.
                self._call(self._look(), _DRAWS_ONCE)
        return is_drawn

    def _note_external_reads(self, monitor: NondeterminismMonitor) -> bool:
        """Whether anything has asked for the time, for randomness or for what is outside."""
        external, profile = self._external, self._profile
        for entry in profile.native:
            monitor.note(entry, NATIVE)
        for read in (reads := external.changing()):
            if read.entry:
                monitor.note(read.entry, OUTSIDE)
        external.read_back = {x.path for x in reads if x.path in external.written}
        external.reads.clear()
        askers = {
            (x["__name__"].partition(".")[0], why) for x, why in monitor.of_libraries.values()
        }
        changing = {x for x, _ in askers} | {use.package for use in self._libraries}
        timed = {x for x, why in askers if why in (CLOCK, RANDOM)}
        suspects = (changing & profile.handlers) | (timed & profile.makers)
        self.findings.to_adopt = {x for x in suspects if is_library(x) and not only_reports(x)}
        may_count = external.adds_files or (external.measures and external.written)
        return bool(monitor.used or askers or reads or may_count)

    def _unfollowed(self) -> tuple[str, Source] | None:
        """Without unknown values, nothing that changes can be shown harmless."""
        uses = [x for x in self._libraries if is_library(x.package) or is_native(x.value)]
        causes = [_in_library(x) for x in uses if not only_reports(x.package)]
        causes += filter(None, [NATIVE if self._profile.native else None, named_by(self._reach)])
        return next(iter([*self._profile.reads, *((x, self._source()) for x in causes)]), None)

    def _follow_libraries(self, uses: list[Use]) -> None:
        """A cache in one may take some calls to settle."""
        if not self._monitor:  # The caller would see the calls.
            self._libraries = uses
            return
        cause = _in_library(uses[0]) if uses else _HIDDEN
        while uses and len(self._recorder.calls) < _CALLS_FOR_LIBRARIES - 1:
            self._call(self._reach, cause)
        watch = LibraryWatch(self._look(), ran=self._profile.ran)
        self._call(self._reach, cause)
        self._libraries = watch.changed()

    def _call(self, reach: Reach, cause: str, is_profiled: bool = False) -> list[Change]:
        if self._monitor:
            self._monitor.used = None
        with self._external.listening(reach), ExitStack() as stack:
            if is_profiled:
                self._profile = stack.enter_context(profiled(reach))
            self._recorder.call()
        self._causes.append((cause, None))
        return reach.changes()

    def _call_watching_failures(self, reach: Reach) -> list[Source]:
        with ExitStack() as stack:
            lines = stack.enter_context(failing_lines()) if self._monitor and reach.catches else []
            self._recorder.call()
        return lines

    def _cause(self, changes: Sequence[Change]) -> str:
        if any(isinstance(change.holder, Generator) for change in changes):
            return RANDOM
        if self._monitor and self._monitor.used:
            return self._monitor.used
        if changes:
            return _changing(changes[0].name)
        if self._libraries:
            return _in_library(self._libraries[0])
        return _changing(self._reach.streams[0][0]) if self._reach.streams else _HIDDEN

    def _source(self) -> Source:
        return self._recorder.eager.source()

    def _explore(
        self, monitor: NondeterminismMonitor, changes: list[Change], unsteady: list[Change]
    ) -> None:
        usual = self._cause(changes)
        if_crashed(str(_doubtful(usual, Source())))
        monitor.give_unknowns(self._look())
        self._make_unknown(changes, unsteady, is_first=True)
        plans: collections.deque[tuple[dict[object, bool], Any]] = collections.deque([({}, None)])
        covered: set[tuple[object, bool]] = set()
        for _ in range(_MOST_EXPLORATIONS):
            plan, branch = plans.popleft()
            reach, exploration, failure = self._look(), begin_exploration(plan), None
            failing: list[Source] = []
            try:
                with self._external.listening(reach):
                    failing = self._call_watching_failures(reach)
                cause = branch.origin if branch else exploration.last_origin or usual
                self._causes.append((cause, branch.source if branch else None))
            except Exception as error:
                failure = None if plan and _is_raised_by_program(error) else error
            self._make_unknown(reach.changes(), [], is_first=False)
            if [use for use in exploration.escapes if lift_builtins(use.frame)]:
                plans.appendleft((plan, branch))
                continue
            if exploration.escapes:
                self._doubt = (exploration.escapes[0].origin, exploration.escapes[0].source)
                return
            if failure:
                source = source_of_error(failure)
                cause = exploration.last_origin or usual
                self._doubt = (cause, source if source.file else self._source())
                return
            if hidden := [line for line in failing if line not in self.findings.failing]:
                self._doubt = (exploration.last_origin or usual, hidden[0])
                return
            fresh = {x: use for x, use in exploration.branches.items() if x not in covered}
            covered |= exploration.branches.keys()
            for (place, way), use in exploration.branches.items():
                if (place, not way) not in covered:
                    covered.add((place, not way))
                    plans.append(({**plan, place: not way}, use))
            if len(fresh) > 1:  # Two conditions may matter only together.
                together = {place: not way for place, way in fresh}
                plans.append(({**together, **plan}, next(iter(fresh.values()))))
            if not plans and not plan:
                return
            if not plans:
                plans.append(({}, None))  # What a branch has written shows in the next call.
        self._doubt = (usual, self._source())

    def _make_unknown(
        self, changes: Sequence[Change], unsteady: Sequence[Change], is_first: bool
    ) -> None:
        """Put `Unknown` values wherever something has changed, or could have."""
        reach = self._look()
        wholes = {id(x): _changing(name) for name, x in reach.streams} if is_first else {}
        for use in self._libraries if is_first else ():
            if use.variable:
                hide_variable(*use.variable, _in_library(use))
            else:
                wholes[id(use.value)] = _in_library(use)
        for change in changes:
            holder = change.holder
            if holder.is_container and (
                change.is_resized
                or any(change is x for x in unsteady)
                or not isinstance(holder.target, dict | list)
            ):
                is_random = isinstance(holder, Generator)
                wholes[id(holder.target)] = RANDOM if is_random else _changing(holder.name)
                self.findings.records |= {(holder.identity, WHOLE)} if is_first else set()
                continue
            for key in _changed_values(change):
                value = change.after[key]
                if type(value) is not Unknown and (is_first or not _is_tensor(value)):
                    holder.put(key, Unknown(value, _changing(holder.name_of(key))))
            if is_first:
                keys = (key for key in change.keys if type(key) in (int, str))
                self.findings.records.update((holder.identity, key) for key in keys)
        holders = [x for x in reach.contents if not isinstance(x, Opaque)] if wholes else []
        for holder in (*holders, Table(vars(random), ""), Table(vars(np.random), "")):
            for key, value in holder.read().items():
                is_method = isinstance(holder, ClassAttributes) and type(value) is FunctionType
                if isinstance(holder, Definition) and key == "__defaults__" and value:
                    # A function takes only a real tuple there.
                    holder.put(key, tuple(_unknown_if_in(x, wholes) for x in value))
                elif (origin := _origin_of(value, wholes)) and key != "_inst" and not is_method:
                    holder.put(key, Unknown(value, origin))
        self._recorder.inputs = self._recorder.inputs.with_constants(
            lambda x: _unknown_if_in(x, wholes)
        )


def _unsteady(earlier: Sequence[Change], later: Sequence[Change]) -> list[Change]:
    """The changes that reach places which the call before left alone."""
    keys = {change.holder.identity: set(change.keys) for change in earlier}
    return [x for x in later if not keys.get(x.holder.identity, set()).issuperset(x.keys)]


def _changed_values(change: Change) -> list[Any]:
    """The keys where Python can see a difference. Of a traced tensor it sees only the type."""

    def is_alike(old: Any, new: Any) -> bool:
        return all(_is_tensor(x) and x.is_lazy for x in (old, new)) and (
            (tuple(old.shape), old.dtype) == (tuple(new.shape), new.dtype)
        )

    news = ((key, change.after.get(key)) for key in change.keys)
    return [
        key
        for key, new in news
        if new is not None and new is not MISSING and not is_alike(change.before.get(key), new)
    ]


def _origin_of(value: Any, wholes: dict[int, str]) -> str | None:
    parts = (_origin_of(part, wholes) for part in parts_of(value))
    return wholes.get(id(value)) or next(filter(None, parts), None)


def _unknown_if_in(value: Any, wholes: dict[int, str]) -> Any:
    return Unknown(value, origin) if (origin := _origin_of(value, wholes)) else value


def _is_tensor(value: Any) -> bool:
    return issubclass(type(value), import_oneflow().Tensor)


def _is_raised_by_program(error: Exception) -> bool:
    """As by an assertion or a time-out. Such a call gives no result, and so no other result."""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    is_users = source_of([("", frame.f_code.co_filename, 0)]).file
    return bool(is_users) and dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"


def _changing(name: str) -> str:
    return f"changes '{name}'" if name else "changes itself"


def _in_library(use: Use) -> str:
    if is_native(use.value):
        return NATIVE
    return f"{IN_A_LIBRARY} '{use.name or _name_of(use.value)}'"


def _name_of(value: Any) -> str:
    return value.__qualname__ if type(value) is FunctionType else type(value).__name__


def _differing(cause: str, source: Source) -> Error:
    advice = _ADVICE.get(cause, _STATE_ADVICE)
    joint = "; " if cause is _DRAWS_ONCE else ", but "
    return Error(
        f"the program {cause}, so that its next call gives another result{joint}{advice}", source
    )


def _doubtful(cause: str, source: Source) -> Error:
    return Error(
        f"the program {cause}, so that its next call may give another result, but "
        f"{_ADVICE.get(cause, _STATE_ADVICE)}; what is only for a log can move out of the model",
        source,
    )
