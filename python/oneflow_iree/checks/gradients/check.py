"""Compares a program's compiled gradients with eager's.

Rounding may put a few of a large network's units on the other side of a kink, which moves its
gradients by whole percents. So where the strict comparison fails, two take its place: the whole
must be as close as eager is to itself, and the backward pass alone, given eager's own forward
values, must pass the strict one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oneflow_iree.checks.compare import Comparison, compare_across_kinks, norm
from oneflow_iree.checks.gradients.rules import find_wrong_rule
from oneflow_iree.checks.gradients.truth import Arrays, Truth, largest
from oneflow_iree.checks.localise import find_culprit
from oneflow_iree.checks.report import GradientReport, Localisation, Report
from oneflow_iree.compiler.arguments import Signature
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import static_program
from oneflow_iree.compiler.specialization import Specialization, flat_outputs
from oneflow_iree.frontend.eager_gradients import Backward
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.frontend.recorder import tracing_alone
from oneflow_iree.frontend.state.rehearsal import try_in_child
from oneflow_iree.ir import Graph, Role
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Diagnostic, Error
from oneflow_iree.transforms.differentiate import backward_graph, forward_and_backward

_LOOSEST = 0.5
"""A bound beyond this share of a gradient's size proves nothing about it."""
_NO_TRUTH = Diagnostic("so there are no gradients to compare with; verify it without gradients")
_ALL_ZERO = (
    "the check of the gradients is vacuous: in eager each is 0, or only rounding errors; if the "
    "weights are freshly initialised, load trained ones"
)
_TOO_LOOSE = (
    "the check of the gradient of {} is vacuous: rounding errors move eager's own by much of its "
    "size, so a wrong one would match too; try other inputs, or trained weights"
)
_NO_RULE = Localisation(
    "capture",
    "each op's rule agrees with eager's autograd, and the compiled gradients are those of the "
    "rules; look at the gradients of branches and loops, and for hooks on tensors, in-place writes "
    "or a detach() that the trace and eager treat differently",
)


@dataclass(frozen=True)
class _Call:
    graph: Graph
    inputs: Arrays
    actual: Arrays


@dataclass(frozen=True)
class _Mismatch:
    program: Graph
    """The forward pass, with the state that it found."""
    inputs: Arrays
    call: _Call
    wrong: Sequence[int]


class GradientCheck:
    """`backward` comes from a program that keeps its gradients."""

    def __init__(self, backward: Backward, example: Arrays, config: Config) -> None:
        if not backward.outputs:
            raise Error("there are no gradients to check: the program returns no float tensor")
        if not (backward.inputs or backward.weights):
            raise Error(
                "there are no gradients to check: the program has no float input, and uses no "
                "parameter that requires a gradient"
            )
        self._backward, self._config = backward, config
        self._wanted = backward.outputs, backward.inputs, backward.weights
        self._names = [f"input {x}" for x in backward.inputs] + [f"'{x}'" for x in backward.weights]
        self._program = as_in_training(backward)
        self._rehearse(example)
        self._graph = backward_graph(self._program, *self._wanted)

    def _rehearse(self, inputs: Arrays) -> None:
        """Raises an `Error` if eager has no backward pass, even if trying it ends the process."""

        def attempt() -> Error | int:
            try:
                return len(Truth.of_program(self._backward, inputs, {}).gradients)
            except Error as error:
                return error

        with progress.step("Trying eager's backward pass"), _without_truth(), tracing_alone():
            try_in_child(attempt, "eager's backward pass")

    def added_to(self, report: Report, calls: Iterable[Arrays], localise: bool) -> Report:
        """Each call finds the state that the one before it left. It stops at a wrong one."""
        compiled, runs, mismatch = self._compiled(self._graph), [], None
        with progress.step("Comparing gradients with eager"):
            for inputs in calls:
                truth = Truth.of_program(self._backward, inputs, state := compiled.state.read())
                given = [*inputs, *truth.seeds.values()]
                whole = _Call(self._graph.with_state(state), given, compiled.call(given))
                with _without_truth():
                    found, call = self._compare(whole, truth, state)
                runs.append(found)
                if wrong := [i for i, x in enumerate(found) if not x.comparison.ok]:
                    mismatch = _Mismatch(self._program.with_state(state), inputs, call, wrong)
                    break
        by_gradient = list(zip(*runs, strict=True))
        worst = tuple(max(x, key=_badness) for x in by_gradient)
        problems = (*report.problems, *(_wrong(worst) if mismatch else _vacuous(by_gradient)))
        report = replace(report, gradients=worst, problems=problems)
        if localise and mismatch and not report.localisation:
            return replace(report, localisation=self._localised(mismatch))
        return report

    def _compare(
        self, whole: _Call, truth: Truth, state: Mapping[str, Array]
    ) -> tuple[list[GradientReport], _Call]:
        """Also gives the call that is wrong, if any is."""
        strict = truth.compare(whole.actual)
        reports = [self._report(index, found, truth) for index, found in enumerate(strict)]
        if all(found.ok for found in strict):
            return reports, whole
        sensitive = [index for index, found in enumerate(strict) if not found.ok]
        loose = {
            i: compare_across_kinks(whole.actual[i], truth.gradients[i], truth.movement[i])
            for i in sensitive
        }
        if not all(found.ok for found in loose.values()):
            return reports, whole
        alone = self._on_eagers_values(whole.inputs, truth, state)
        tight = truth.compare(alone.actual) if alone else []
        for index, found in loose.items():
            report = replace(reports[index], comparison=found, size=norm(truth.gradients[index]))
            report = self._report(index, tight[index], truth) if alone else report
            reports[index] = replace(report, across_kinks=found)
        return reports, alone or whole

    def _report(self, index: int, found: Comparison, truth: Truth) -> GradientReport:
        size, tensor_type = largest(truth.gradients[index]), TensorType.of(truth.gradients[index])
        is_zero = size * _LOOSEST <= found.allowed
        return GradientReport(self._names[index], tensor_type, found, size, is_zero)

    def _on_eagers_values(
        self, given: Arrays, truth: Truth, state: Mapping[str, Array]
    ) -> _Call | None:
        """None where the backward pass makes its own forward values, or eager's cannot be had."""
        if any(
            op.name in ("cond", "while", "scan") or op.defined_sizes for op in self._program.ops()
        ):
            return None
        forward, backward = self._halves
        try:
            values = interpret(forward.with_state(state), given)
        except Error:
            return None
        results, saved = truth.results_at(truth.point), [values[x] for x in forward.outputs]
        pairs = zip(results.values(), saved, strict=False)
        if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
            return None
        saved = saved[len(results) :]
        return _Call(backward, saved, self._compiled_half.call(saved))

    @cached_property
    def _halves(self) -> tuple[Graph, Graph]:
        return forward_and_backward(self._program, *self._wanted)

    @cached_property
    def _compiled_half(self) -> Specialization:
        return self._compiled(self._halves[1])

    def _compiled(self, graph: Graph) -> Specialization:
        signature = Signature.positional(graph.input_types)
        return Specialization.compile(
            graph, signature, flat_outputs(len(graph.outputs)), self._config
        )

    def _localised(self, mismatch: _Mismatch) -> Localisation:
        try:
            with progress.step("Looking for a wrong gradient rule"):
                program = static_program(mismatch.program, mismatch.inputs)
                found = find_wrong_rule(program, mismatch.inputs, self._backward.weights)
        except Error as error:
            return Localisation("unknown", str(error), is_backward=True)
        if found and found.localisation.cause == "rule":
            return found.localisation
        call, otherwise = mismatch.call, found.localisation if found else _NO_RULE
        graph = static_program(call.graph, call.inputs).copy()
        graph.body.outputs = [graph.outputs[index] for index in mismatch.wrong]
        actual = [call.actual[index] for index in mismatch.wrong]
        culprit = find_culprit(graph, call.inputs, actual, self._config, if_ops_agree=otherwise)
        is_compiled_wrongly = culprit.cause in ("op", "ops together")
        return replace(
            otherwise if found and not is_compiled_wrongly else culprit, is_backward=True
        )


def as_in_training(backward: Backward) -> Graph:
    """A copy of the forward pass, in which no pass may count on a trainable weight's value."""
    program, weights = backward.trace.program.copy(), set(backward.weights)
    for op in program.ops():
        if op.name == Role.CONSTANT.value and op.attributes["op_name"] in weights:
            op.name = Role.PARAMETER.value
    return program


@contextmanager
def _without_truth() -> Iterator[None]:
    try:
        yield
    except Error as error:
        if type(error) is not Error:
            raise
        raise Error([*error.diagnostics, _NO_TRUTH]) from error


def _badness(report: GradientReport) -> tuple[float, ...]:
    found = report.comparison
    return not found.ok, report.across_kinks is not None, not report.is_zero, found.severity


def _wrong(gradients: Sequence[GradientReport]) -> list[str]:
    """Those of the layers in front follow from the last."""
    *others, last = (x for x in gradients if not x.comparison.ok)
    problems = [f"the gradient of {last.name} {last.comparison.problem}"]
    more = f"{len(others)} more of the {len(gradients)} gradients differ from eager's"
    return problems + [more] * bool(others)


def _vacuous(by_gradient: Sequence[Sequence[GradientReport]]) -> list[str]:
    def proves(report: GradientReport) -> bool:
        return report.comparison.allowed < report.size * _LOOSEST

    unproven = [runs for runs in by_gradient if not any(map(proves, runs))]
    if loose := [runs[0].name for runs in unproven if not all(x.is_zero for x in runs)]:
        return [_TOO_LOOSE.format(loose[0] + f" and {len(loose) - 1} more" * (len(loose) > 1))]
    return [_ALL_ZERO] * (len(unproven) == len(by_gradient))
