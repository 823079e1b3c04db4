"""Checks many programs with one compile, since starting the compiler costs more than a program."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.checks.fuzz.compiling import compile_once
from oneflow_iree.checks.fuzz.messages import JointFailure, Outcome, Step, only_together
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.reduce import Failure
from oneflow_iree.checks.reduce.failure import attempt, failure_of, to_linalg, wrong_value
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend import trace
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array
from oneflow_iree.lowering import Lowered, lower
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.support.errors import CompilerError, Error, ExecutionError, FailureKind
from oneflow_iree.toolchain import Toolchain


@dataclass(frozen=True)
class _Traced:
    script: Script
    graph: Graph
    inputs: list[Array]
    expected: list[Array]


class Batch:
    def __init__(
        self, toolchain: Toolchain, send: Callable[[Step | Outcome | JointFailure], None]
    ) -> None:
        self._toolchain, self._send = toolchain, send
        self._programs: dict[int, Graph] = {}
        self._troubles = 0

    def run(self, scripts: Sequence[Script]) -> None:
        """The scripts agree on `optimize`."""
        self._check([traced for traced in map(self._trace, scripts) if traced])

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
        except Error as error:
            self._send(Outcome(script, "refused", error.diagnostics[0].message))
            return None
        graph = program.copy(script.name)
        return _Traced(script, graph, arguments.arrays, expected)

    def _check(self, group: Sequence[_Traced]) -> None:
        if len(group) > 1:
            self._check_together(group)
        elif group:
            self._check_alone(group[0])

    def _check_together(self, group: Sequence[_Traced]) -> None:
        options = Config(self._toolchain, group[0].script.optimize)
        try:
            lowered = self._lower(group, options)
        except Exception as error:
            self._blame(group, "crash", f"oneflow-iree raised {type(error).__name__}: {error}")
            return
        self._send(Step("toolchain"))
        try:
            module = compile_once(lowered, options)
            self._send(Step("run"))
            executable = Executable(options.connection, module, lowered.parameters)
        except (CompilerError, ExecutionError) as error:
            self._blame(group, error.kind, str(error))
            return
        for traced in group:
            if failure := self._run(traced, executable):
                self._check_alone(traced, otherwise=only_together(failure))
            else:
                self._end(traced, None)

    def _lower(self, group: Sequence[_Traced], options: Config) -> Lowered:
        for traced in group:
            if (script := traced.script).number not in self._programs:
                self._send(Step("lowering", script.number))
                program = driver.tune(driver.optimize(traced.graph, options), options)
                self._programs[script.number] = program
        self._send(Step("lowering"))
        programs = [self._programs[traced.script.number] for traced in group]
        return driver.lower(programs, options)

    def _blame(self, group: Sequence[_Traced], kind: FailureKind, message: str) -> None:
        """Split the group until the programs at fault stand alone."""
        troubles = self._troubles
        if kind == "time-out":  # Each module that holds a hang costs a whole time limit.
            for traced in group:
                self._check_alone(traced)
        else:
            named = [x for x in group if re.search(rf"{x.script.name}(?!\d)", message)]
            first = named[:1] or group[: len(group) // 2]
            self._check(first)
            self._check([x for x in group if all(x is not y for y in first)])
        if self._troubles == troubles:
            self._troubles += 1
            failure = only_together(failure_of(kind, message))
            self._send(JointFailure(tuple(x.script for x in group), failure))

    def _run(self, traced: _Traced, executable: Executable) -> Failure | None:
        self._send(Step("run", traced.script.number))
        graph = traced.graph
        try:
            types = graph.output_types
            actual = executable.call(graph.name, traced.inputs, types)
        except ExecutionError as error:
            return failure_of(error.kind, error.diagnostics[0].message, graph)
        return wrong_value(graph, actual, traced.expected, OP_TOLERANCE)

    def _check_alone(self, traced: _Traced, otherwise: Failure | None = None) -> None:
        """With exactly the flags that `compile` uses, and in the way that the reducer will."""
        script, graph = traced.script, traced.graph
        self._send(Step("lowering", script.number))
        try:
            lower([graph])
        except Error as error:
            self._troubles += 1
            self._send(Outcome(script, "refused", error.diagnostics[0].message))
            return
        config = Config(self._toolchain, script.optimize)
        rehearse(graph, config)
        self._send(Step("toolchain", script.number))
        outcome = attempt(graph.copy("main"), traced.inputs, config)
        if isinstance(outcome, Failure):
            self._end(traced, outcome)
        else:
            self._end(
                traced, wrong_value(graph, outcome, traced.expected, OP_TOLERANCE) or otherwise
            )

    def _end(self, traced: _Traced, failure: Failure | None) -> None:
        self._troubles += failure is not None
        ops = frozenset(op.name for op in traced.graph.ops()) - {"variable"}
        self._send(Outcome(traced.script, "failed" if failure else "matched", "", failure, ops))


def rehearse(graph: Graph, config: Config) -> None:
    """Meet any hang of our passes now, since the supervisor does not time the toolchain's step."""
    with suppress(Exception):  # That step meets it again, and reports it.
        to_linalg(graph, config)
