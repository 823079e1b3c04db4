"""Checks many programs with one compile, since starting the compiler costs more than a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from oneflow_iree.capture import trace
from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.checks.fuzz.messages import JointFailure, Outcome, Step
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.reduce import Failure
from oneflow_iree.checks.reduce.failure import _failure, attempt, wrong_value
from oneflow_iree.checks.trial import Trial
from oneflow_iree.compiler.variant import Options
from oneflow_iree.dialect import Program
from oneflow_iree.dialect.records import Listing
from oneflow_iree.errors import CompilerError, Error, ExecutionError
from oneflow_iree.lowering import lower
from oneflow_iree.runtime import Executable, load_executable
from oneflow_iree.tensor_types import Array
from oneflow_iree.toolchain import Toolchain

_ONLY_TOGETHER = "only in a module with other programs"


@dataclass(frozen=True)
class _Traced:
    script: Script
    listing: Listing
    inputs: list[Array]
    expected: list[Array]


class Batch:
    def __init__(
        self, toolchain: Toolchain, send: Callable[[Step | Outcome | JointFailure], None]
    ) -> None:
        self._toolchain, self._send = toolchain, send
        self._programs: dict[int, Program] = {}
        self._failures = 0

    def run(self, scripts: Sequence[Script]) -> None:
        """The scripts agree on `optimize`."""
        traced = filter(None, map(self._trace, scripts))
        self._check([x for x in traced if self._prepare(x)])

    def _trace(self, script: Script) -> _Traced | None:
        self._send(Step("eager", script.number, "the whole program"))
        eager, arguments = script.load()
        signature = arguments.signature
        try:
            expected, _ = eager.run(signature.structure, arguments.arrays)
        except Error as error:
            self._send(Outcome(script, "discarded", error.diagnostics[0].message))
            return None
        pairs = zip(expected, script.expected or expected, strict=True)
        if not all(compare(*pair, OP_TOLERANCE).ok for pair in pairs):
            cause = "eager gives other results when each step runs on copies of its operands"
            self._send(Outcome(script, "discarded", cause))
            return None
        self._send(Step("capture", script.number))
        try:
            program = trace(eager, signature.structure, signature.types).program
            lower([program], self._toolchain.capabilities)
        except Error as error:
            self._send(Outcome(script, "refused", error.diagnostics[0].message))
            return None
        listing = replace(program.listing(), name=script.name)
        return _Traced(script, listing, arguments.arrays, expected)

    def _prepare(self, traced: _Traced) -> bool:
        """Run the passes. They must not turn a valid program into one that is refused."""
        self._send(Step("lowering", traced.script.number))
        options = Options(self._toolchain, traced.script.optimize)
        try:
            program = options.for_target(options.portable(Program(traced.listing)))
            lower([program], self._toolchain.capabilities)
        except Exception:
            self._end(traced, self._failure_alone(traced))
            return False
        self._programs[traced.script.number] = program
        return True

    def _check(self, group: Sequence[_Traced]) -> None:
        if not group:
            return
        self._send(Step("toolchain"))
        lowered = lower(
            [self._programs[x.script.number] for x in group], self._toolchain.capabilities
        )
        try:
            module = Options(self._toolchain, group[0].script.optimize).compile(lowered)
            self._send(Step("run", group[0].script.number if len(group) == 1 else None))
            executable = load_executable(module, lowered.parameters, self._toolchain)
        except (CompilerError, ExecutionError) as error:
            self._blame(group, error)
        else:
            for traced in group:
                self._run(traced, executable, is_alone=len(group) == 1)

    def _blame(self, group: Sequence[_Traced], error: CompilerError | ExecutionError) -> None:
        """Split the group until the programs at fault stand alone."""
        diagnostic, failures = error.diagnostics[0], self._failures
        failure = _failure(error.kind, diagnostic.message, group[0].listing)
        if len(group) == 1:
            self._end(group[0], failure)
            return
        named = [x for x in group if diagnostic.source.file == f"{x.script.name}.py"]
        first = named or group[: len(group) // 2]
        parts = [first, [x for x in group if all(x is not y for y in first)]]
        # Each module that holds a hang costs a whole time limit.
        for part in [[x] for x in group] if error.kind == "time-out" else parts:
            self._check(part)
        if self._failures == failures and error.kind != "time-out":
            self._failures += 1
            self._send(JointFailure(tuple(x.script for x in group), _noted(failure)))

    def _run(self, traced: _Traced, executable: Executable, is_alone: bool) -> None:
        self._send(Step("run", traced.script.number))
        listing = traced.listing
        try:
            types = [listing.types[name] for name in listing.outputs]
            actual = executable.call(listing.name, traced.inputs, types)
            failure = wrong_value(listing, actual, traced.expected, OP_TOLERANCE)
        except ExecutionError as error:
            failure = _failure(error.kind, error.diagnostics[0].message, listing)
        if failure and not is_alone:
            failure = self._failure_alone(traced) or _noted(failure)
        self._end(traced, failure)

    def _failure_alone(self, traced: _Traced) -> Failure | None:
        self._send(Step("toolchain", traced.script.number))
        trial = Trial.of(self._toolchain, optimize=traced.script.optimize)
        outcome = attempt(trial, traced.listing, traced.inputs)
        if isinstance(outcome, Failure):
            return outcome
        return wrong_value(traced.listing, outcome, traced.expected, OP_TOLERANCE)

    def _end(self, traced: _Traced, failure: Failure | None) -> None:
        self._failures += failure is not None
        ops = frozenset(op.name for op in traced.listing.ops) - {"variable"}
        self._send(Outcome(traced.script, "failed" if failure else "matched", "", failure, ops))


def _noted(failure: Failure) -> Failure:
    detail, signature = (f"{x} ({_ONLY_TOGETHER})" for x in (failure.detail, failure.signature))
    return Failure(failure.kind, detail, signature)
