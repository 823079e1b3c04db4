"""Compiles a program, and checks and times it against eager execution.

The check must be able to fail: some other input has to move the outputs far past the tolerance.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from oneflow_iree.bench.timing import alternate, seconds_of
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.checks.example import Example
from oneflow_iree.checks.gradients.check import GradientCheck
from oneflow_iree.checks.localise import find_culprit
from oneflow_iree.checks.other_inputs import (
    ends_as_for,
    other_inputs,
    resized_inputs,
    unmoved_outputs,
)
from oneflow_iree.checks.report import Localisation, OutputReport, Report, UpdateReport
from oneflow_iree.checks.training_steps import EagerStep, States
from oneflow_iree.compiler import CompiledModel, to_program
from oneflow_iree.compiler.arguments import Arguments, Signature, trace_call
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import Axes, refuse_dynamic, static_program, traced
from oneflow_iree.compiler.entry import is_stored, stored_trace
from oneflow_iree.compiler.specialization import Specialization, watching_calls
from oneflow_iree.frontend import EagerProgram, Trace, to_array
from oneflow_iree.frontend.eager_gradients import Backward
from oneflow_iree.frontend.state.rehearsal import rehearse_eagerly
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.runtime.devices import Device
from oneflow_iree.runtime.state import State
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error, InputError, SizeError
from oneflow_iree.support.files import PathName
from oneflow_iree.toolchain import Toolchain

Results = Sequence[Array]

_ENOUGH_TIMING_SECONDS = 15
_PROGRAM = "the program itself, run in OneFlow eager"
_FILE = (
    "the file's own ops, run one by one in OneFlow eager, and not with the program that wrote it; "
    "for that, verify the program, or give its results with --expect"
)
VACUOUS = (
    "the check of {} is vacuous: other inputs move it by less than 100 times the tolerance, so a "
    "wrong model would match too; if the weights are freshly initialised, load trained ones, or "
    "verify oneflow_iree.conditioned(module, *inputs) (on the command line, --weights random)"
)
NO_AUTOGRAD = (
    "gradients are compared with eager's autograd, so they need a module, a graph or a function, "
    "and not a saved program or expected arrays"
)

_CAPTURE = Localisation(
    "capture",
    "the compiled results are those of the traced ops, so the trace differs from what the program "
    "does in eager; look for randomness, state, or code that tells lazy tensors from eager ones",
)


@dataclass(frozen=True)
class _Engine:
    call: Callable[[Results], Results]
    session: Callable[[], AbstractContextManager[Callable[[], Mapping[str, Array]]]]
    """It gives what reads the state, and puts that back at its end."""
    write_state: Callable[[States], None] | None = None

    def seconds(self, inputs: Results) -> float:
        """Each call finds the same state, since a program may take only so many in a row."""
        with self.session():
            return seconds_of(partial(self.call, inputs))


@dataclass(frozen=True)
class _Subject:
    """A program, ready to run both ways on flat arrays."""

    program: Graph
    inputs: Results
    output_names: Sequence[str]
    compiled: _Engine
    eager: _Engine
    is_eager_timed: bool
    reference: str
    step: EagerStep | None = None
    """If it has an optimizer."""


@dataclass(frozen=True)
class _Run:
    """The results are the outputs, and then the state."""

    inputs: Results
    actual: Results
    expected: Results
    state_before: Mapping[str, Array]
    sensitive: Mapping[int, UpdateReport] = field(default_factory=dict)
    """By their places. They count instead of the strict comparison."""


def verify(
    program: Any,
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic: Axes | None = None,
    optimize: bool = True,
    disable: Collection[str] = (),
    toolchain: PathName | Toolchain | None = None,
    device: str | Device | None = None,
    repeats: int = 5,
    localise: bool = True,
    gradients: bool = False,
) -> Report:
    """Compare the compiled program with eager, on the given inputs and on seeded other ones.

    The arguments are those of `compile`. The timings are medians of `repeats` calls. With
    `localise`, a mismatch is traced to its op, which takes a few more compiles. With `gradients`,
    those of each float input and each trainable parameter are compared with eager's autograd too.
    """
    _check_repeats(repeats)
    config = Config.connected(toolchain, device, optimize, disable)
    arguments = Arguments.of(inputs, kwargs)
    if is_stored(program):
        refuse_dynamic(dynamic)
        if gradients:
            raise Error(NO_AUTOGRAD)
        return _report(_stored(program, arguments, config), config, repeats, localise)[0]
    check = _gradient_check(program, arguments, config, dynamic) if gradients else None
    report, calls = _report(_traced(program, arguments, config, dynamic), config, repeats, localise)
    return check.added_to(report, calls, localise) if check else report


def _gradient_check(
    program: Any, arguments: Arguments, config: Config, dynamic: Axes | None
) -> GradientCheck:
    eager = replace(EagerProgram.of(program), keeps_gradients=True)
    if eager.training:
        raise Error(
            "a graph with an optimizer uses its gradients up; verify it without gradients, which "
            "compares the new weights, or verify its module with them"
        )
    arguments.check_against(eager)
    signature, trace = trace_call(partial(traced, eager, dynamic=dynamic), arguments.signature)
    return GradientCheck(Backward(eager, signature.structure, trace), arguments.arrays, config)


def _report(
    subject: _Subject, config: Config, repeats: int, localise: bool
) -> tuple[Report, list[Results]]:
    """Also gives the inputs that it has found the program to take."""
    names = [*subject.output_names, *_state_names(subject.program.state_names)]
    with progress.step("Comparing with eager"):
        runs, unmoved = _runs(subject)
    calls = [run.inputs for run in runs]
    outputs = _compare_runs(names, runs)
    problems = _problems(outputs) + [VACUOUS.format(names[index]) for index in sorted(unmoved)]
    problems += subject.step.vacuous(runs[0].sensitive.values()) if subject.step else []
    engines = [subject.compiled, subject.eager][: 1 + subject.is_eager_timed]
    timers = [partial(engine.seconds, subject.inputs) for engine in engines]
    compiled_seconds, *eager = _median_seconds(timers, repeats)
    report = Report(
        outputs, tuple(problems), compiled_seconds, next(iter(eager), None), subject.reference
    )
    for run in runs:
        if localise and not all(x.comparison.ok for x in _compare_runs(names, [run])):
            static = static_program(subject.program.with_state(run.state_before), run.inputs)
            found = find_culprit(static, run.inputs, run.actual, config, if_ops_agree=_CAPTURE)
            return replace(report, localisation=found), calls
    return report, calls


def _runs(subject: _Subject) -> tuple[list[_Run], set[int]]:
    """Each finds the state that the one before it left. Also gives the results that none moved."""
    program, arrays, state = subject.program, subject.inputs, subject.program.state_names
    with subject.compiled.session() as ours, subject.eager.session() as theirs:

        def run(inputs: Results) -> _Run:
            before = ours()
            actual = [*subject.compiled.call(inputs), *map(ours().__getitem__, state)]
            expected = [*subject.eager.call(inputs), *map(theirs().__getitem__, state)]
            if not (subject.step and subject.compiled.write_state):
                return _Run(inputs, actual, expected, before)
            count = len(actual) - len(state)
            found, wanted = (dict(zip(state, x[count:], strict=True)) for x in (actual, expected))
            sensitive = subject.step.sensitive(inputs, before, found, wanted)
            # Training magnifies rounding errors from step to step.
            subject.compiled.write_state(wanted)
            places = {count + i: sensitive[x] for i, x in enumerate(state) if x in sensitive}
            return _Run(inputs, actual, expected, before, places)

        runs, ends = [run(arrays)], ends_as_for(program, arrays)
        unmoved = set(range(len(runs[0].expected)))
        for other in filter(ends, other_inputs(arrays)):
            try:
                runs.append(run(other))
            except InputError:
                continue
            unmoved &= unmoved_outputs(program, runs[0].expected, runs[-1].expected)
            if not unmoved:
                break
        for other in filter(ends, resized_inputs(arrays, program.input_types)):
            # The program may not take these sizes, or an index may now be out of range.
            with suppress(SizeError, InputError):
                runs.append(run(other))
    return runs, unmoved


def _traced(program: Any, arguments: Arguments, config: Config, dynamic: Axes | None) -> _Subject:
    eager = EagerProgram.of(program)
    arguments.check_against(eager)
    signature, trace = trace_call(partial(traced, eager, dynamic=dynamic), arguments.signature)
    variant = Specialization.compile(trace.program, signature, trace.outputs, config)
    rehearse = cache(partial(rehearse_eagerly, eager, signature.structure, arguments.arrays))

    def run_eager(values: Results) -> list[Array]:
        rehearse()
        return trace.run_eagerly(eager, signature.structure, values)

    def state_after(values: Results, start: States) -> States:
        with state_restored(eager, start) as read:
            run_eager(values)
            return read()

    engines = (
        _Engine(variant.call, partial(_session, variant.state), variant.state.write),
        _Engine(run_eager, partial(state_restored, eager)),
    )
    names, step = result_names(trace), None
    if eager.training:
        trained = [x for x in eager.training.parameter_names if x in trace.program.state_names]
        step = EagerStep(trained, state_after)
    return _Subject(trace.program, arguments.arrays, names, *engines, True, _PROGRAM, step)


def result_names(trace: Trace) -> list[str]:
    """The inputs that it changes count as results."""
    return [*trace.outputs.paths("output"), *(f"input {x}" for x in trace.written_inputs)]


def _stored(source: Any, arguments: Arguments, config: Config) -> _Subject:
    """Eager here is op by op in another process, so its time would mean nothing."""
    if arguments.signature.structure.fill(arguments.arrays)[1]:
        raise Error("a saved graph or a .mlir file takes its inputs by position, not by keyword")
    program = to_program(source)
    program.require_one_function("verify")
    signature, ours, theirs = Signature.positional(program.input_types), State(), State()
    trace = stored_trace(program, signature)
    model = CompiledModel([Specialization.of_trace(signature, trace, config, ours)])
    theirs.declare(ours.initial)

    def run_eager(values: Results) -> list[Array]:
        static = static_program(program.with_state(theirs.read()), values)
        results, count = Example.of(static, values).results, len(program.outputs)
        theirs.write(dict(zip(program.state_names, results[count:], strict=True)))
        return results[:count]

    engines = (
        _Engine(model.call_flat, partial(_session, ours)),
        _Engine(run_eager, partial(_session, theirs)),
    )
    names = _numbered(len(program.outputs))
    return _Subject(program, arguments.arrays, names, *engines, False, _FILE)


@contextmanager
def _session(state: State) -> Iterator[Callable[[], Mapping[str, Array]]]:
    try:
        yield state.read
    finally:
        state.reset()


def verify_against(
    model: CompiledModel,
    inputs: Results,
    expected: Results,
    repeats: int = 5,
    source: str = "the arrays given",
) -> Report:
    """Compare a model that has no eager form with the results that it should give.

    Those may end with the state that the call leaves, in the order of its names. It is then reset.
    """
    _check_repeats(repeats)
    actual, state = call_once(model, inputs)
    names = _numbered(len(actual))
    if state and len(expected) == len(actual) + len(state):
        actual, names = [*actual, *state.values()], [*names, *_state_names(state)]
    if len(actual) != len(expected):
        raise Error(f"the model has {len(actual)} outputs, but {len(expected)} are expected")
    outputs = _compare_runs(names, [_Run(inputs, actual, [*map(to_array, expected)], {})])

    def timer() -> float:
        model.reset()
        return seconds_of(partial(model.call_flat, [x.copy() for x in inputs]))

    (seconds,) = _median_seconds([timer], repeats)
    model.reset()
    return Report(outputs, tuple(_problems(outputs)), seconds, None, source)


def call_once(model: CompiledModel, inputs: Results) -> tuple[list[Array], dict[str, Array]]:
    """Its outputs, and the state that it leaves. The inputs stay as they are."""
    called: list[Specialization] = []
    with watching_calls(lambda specialization, _: called.append(specialization)):
        outputs = model.call_flat([x.copy() for x in inputs])
    return outputs, dict(sorted(called[0].state.read().items()))


def _state_names(names: Iterable[str]) -> list[str]:
    return [f"state '{name}'" for name in names]


def _numbered(count: int) -> list[str]:
    return ["output"] if count == 1 else [f"output[{index}]" for index in range(count)]


def _check_repeats(repeats: int) -> None:
    if repeats < 1:
        raise Error(f"repeats must be at least 1, not {repeats}")


def _compare_runs(names: Sequence[str], runs: Sequence[_Run]) -> tuple[OutputReport, ...]:
    """For each output, its worst run."""

    def report(index: int, name: str, run: _Run) -> OutputReport:
        if index in run.sensitive:
            return replace(run.sensitive[index], name=name)
        found = compare(run.actual[index], run.expected[index], MODEL_TOLERANCE)
        return OutputReport(name, TensorType.of(runs[0].actual[index]), found)

    return tuple(
        max((report(*named, run) for run in runs), key=lambda x: x.comparison.severity)
        for named in enumerate(names)
    )


def _problems(outputs: Sequence[OutputReport]) -> list[str]:
    if not outputs:
        return ["the check is vacuous: the program returns no tensor"]
    return [f"{x.name} {x.comparison.problem}" for x in outputs if not x.comparison.ok]


def _median_seconds(timers: Sequence[Callable[[], float]], repeats: int) -> list[float]:
    with progress.step("Timing"):
        samples = alternate(timers, repeats, enough_seconds=_ENOUGH_TIMING_SECONDS)
    return [statistics.median(seconds) for seconds in samples]
