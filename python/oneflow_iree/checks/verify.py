"""Compiles a program, and checks and times it against eager execution.

The check must be able to fail: some other input has to move the outputs far past the tolerance.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from oneflow_iree.bench.timing import alternate, seconds_of
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.checks.example import Example
from oneflow_iree.checks.localise import find_culprit
from oneflow_iree.checks.report import Localisation, OutputReport, Report
from oneflow_iree.compiler import CompiledModel, compile, to_program
from oneflow_iree.compiler.arguments import Arguments, trace_call
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import Axes, named_sizes, refuse_dynamic, static_program, traced
from oneflow_iree.compiler.entry import is_stored
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.frontend import EagerProgram, to_array
from oneflow_iree.frontend.state.rehearsal import rehearse_eagerly
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.models.inputs import random_array
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error, InputError, SizeError
from oneflow_iree.support.files import PathName
from oneflow_iree.toolchain import Toolchain

Results = Sequence[Array]

_ENOUGH_TIMING_SECONDS = 15
_LEAST_MOVEMENT = 100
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

_CAPTURE = Localisation(
    "capture",
    "the compiled results are those of the traced ops, so the trace differs from what the program "
    "does in eager; look for randomness, state, or code that tells lazy tensors from eager ones",
)


@dataclass(frozen=True)
class _Subject:
    """A program, ready to run both ways on flat arrays."""

    program: Graph
    inputs: Results
    output_names: Sequence[str]
    compiled: Callable[[Results], Results]
    eager: Callable[[Results], Results]
    is_eager_timed: bool
    reference: str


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
) -> Report:
    """Compare the compiled program with eager, on the given inputs and on seeded other ones.

    The arguments are those of `compile`. The timings are medians of `repeats` calls. With
    `localise`, a mismatch is traced to its op, which takes a few more compiles.
    """
    _check_repeats(repeats)
    config = Config.connected(toolchain, device, optimize, disable)
    arguments = Arguments.of(inputs, kwargs)
    if is_stored(program):
        refuse_dynamic(dynamic)
        return _report(_stored(program, arguments, config), config, repeats, localise)
    with _traced(program, arguments, config, dynamic) as subject:
        return _report(subject, config, repeats, localise)


def _report(subject: _Subject, config: Config, repeats: int, localise: bool) -> Report:
    names, arrays = subject.output_names, subject.inputs
    with progress.step("Comparing with eager"):
        tried, runs = [arrays], [(subject.compiled(arrays), subject.eager(arrays))]
        unmoved = set(range(len(names)))
        for other in other_inputs(arrays):
            try:
                runs.append((subject.compiled(other), subject.eager(other)))
            except InputError:
                continue
            tried.append(other)
            unmoved &= unmoved_outputs(subject.program, runs[0][1], runs[-1][1])
            if not unmoved:
                break
        for other in _resized_inputs(arrays, subject.program.input_types):
            # The program may not take these sizes, or an index may now be out of range.
            with suppress(SizeError, InputError):
                runs.append((subject.compiled(other), subject.eager(other)))
                tried.append(other)
    outputs = _compare_runs(names, runs)
    problems = _problems(outputs) + [VACUOUS.format(names[index]) for index in sorted(unmoved)]
    engines = [subject.compiled, subject.eager][: 1 + subject.is_eager_timed]
    compiled_seconds, *eager = _median_seconds([partial(x, arrays) for x in engines], repeats)
    report = Report(
        outputs, tuple(problems), compiled_seconds, next(iter(eager), None), subject.reference
    )
    for given, run in zip(tried, runs, strict=True):
        if localise and not all(x.comparison.ok for x in _compare_runs(names, [run])):
            static = static_program(subject.program, given)
            found = find_culprit(static, given, run[0], config, if_ops_agree=_CAPTURE)
            return replace(report, localisation=found)
    return report


@contextmanager
def _traced(
    program: Any, arguments: Arguments, config: Config, dynamic: Axes | None
) -> Iterator[_Subject]:
    """The inputs that it changes and its state count as results. That state is put back."""
    eager = EagerProgram.of(program)
    arguments.check_against(eager)
    signature, trace = trace_call(partial(traced, eager, dynamic=dynamic), arguments.signature)
    variant = Specialization.compile(trace.program, signature, trace.outputs, config)
    state = list(variant.state.initial)
    rehearse = cache(partial(rehearse_eagerly, eager, signature.structure, arguments.arrays))

    def run_compiled(values: Results) -> list[Array]:
        return [*variant.call(values), *map(variant.state.read().__getitem__, state)]

    def run_eager(values: Results) -> list[Array]:
        rehearse()
        results = trace.run_eagerly(eager, signature.structure, values)
        return [*results, *map(read_state().__getitem__, state)]

    names = trace.outputs.paths("output")
    names += [*(f"input {x}" for x in trace.written_inputs), *(f"state '{x}'" for x in state)]
    with state_restored(eager) as read_state:
        yield _Subject(
            trace.program, arguments.arrays, names, run_compiled, run_eager, True, _PROGRAM
        )


def _stored(source: Any, arguments: Arguments, config: Config) -> _Subject:
    """Eager here is op by op in another process, so its time would mean nothing."""
    if arguments.signature.structure.fill(arguments.arrays)[1]:
        raise Error("a saved graph or a .mlir file takes its inputs by position, not by keyword")
    program = to_program(source)
    program.require_straight_line("verify")
    model = compile(
        program,
        optimize=config.optimize,
        disable=config.disable,
        toolchain=config.toolchain,
        device=config.device,
    )

    def run_eager(values: Results) -> list[Array]:
        return Example.of(static_program(program, values), values).outputs

    names = _numbered(len(program.outputs))
    return _Subject(program, arguments.arrays, names, model.call_flat, run_eager, False, _FILE)


def verify_against(
    model: CompiledModel,
    inputs: Results,
    expected: Results,
    repeats: int = 5,
    source: str = "the arrays given",
) -> Report:
    """Compare a model that has no eager form with the results that it should give."""
    _check_repeats(repeats)
    actual = model.call_flat(inputs)
    if len(actual) != len(expected):
        raise Error(f"the model has {len(actual)} outputs, but {len(expected)} are expected")
    names = _numbered(len(actual))
    outputs = _compare_runs(names, [(actual, [to_array(array) for array in expected])])
    (seconds,) = _median_seconds([lambda: model.call_flat(inputs)], repeats)
    return Report(outputs, tuple(_problems(outputs)), seconds, None, source)


def _numbered(count: int) -> list[str]:
    return ["output"] if count == 1 else [f"output[{index}]" for index in range(count)]


def _check_repeats(repeats: int) -> None:
    if repeats < 1:
        raise Error(f"repeats must be at least 1, not {repeats}")


def _compare_runs(
    names: Sequence[str], runs: Sequence[tuple[Results, Results]]
) -> tuple[OutputReport, ...]:
    """For each output, its worst run."""
    reports = []
    for index, name in enumerate(names):
        comparisons = [compare(got[index], wanted[index], MODEL_TOLERANCE) for got, wanted in runs]
        worst = max(comparisons, key=lambda comparison: comparison.severity)
        reports.append(OutputReport(name, TensorType.of(runs[0][0][index]), worst))
    return tuple(reports)


def _problems(outputs: Sequence[OutputReport]) -> list[str]:
    if not outputs:
        return ["the check is vacuous: the program returns no tensor"]
    return [f"{x.name} {x.comparison.problem}" for x in outputs if not x.comparison.ok]


def _median_seconds(engines: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    with progress.step("Timing"):
        timers = [partial(seconds_of, engine) for engine in engines]
        samples = alternate(timers, repeats, enough_seconds=_ENOUGH_TIMING_SECONDS)
    return [statistics.median(seconds) for seconds in samples]


def other_inputs(arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """Inputs to try in turn. The first keep to the range of the given ones, which is valid."""
    rng = np.random.default_rng(20260101)
    for _ in range(2):
        yield [_within_range_of(array, rng) for array in arrays]
    fresh = [random_array(array.shape, array.dtype, rng) for array in arrays]
    yield fresh
    if len(arrays) > 1:  # That may have put an index out of range.
        yield from ([*arrays[:i], array, *arrays[i + 1 :]] for i, array in enumerate(fresh))


def _resized_inputs(arrays: Sequence[Array], types: Sequence[TensorType]) -> Iterator[list[Array]]:
    """The inputs, repeated or cut short along their dynamic axes."""
    sizes = named_sizes(types, [TensorType.of(array) for array in arrays])
    if not sizes or 0 in sizes.values():
        return
    for times, more in ((1, 1), (2, 0), (0.5, 0.5)):
        other = {name: int(size * times + more) for name, size in sizes.items()}
        yield [_repeated(x, t.at(other).shape) for x, t in zip(arrays, types, strict=True)]


def _repeated(array: Array, shape: Sequence[int]) -> Array:
    for axis, size in enumerate(shape):
        array = array.take(np.arange(size), axis, mode="wrap")
    return array


def _within_range_of(array: Array, rng: np.random.Generator) -> Array:
    finite = array[np.isfinite(array)]
    if not finite.size:
        return array
    if array.dtype.kind != "f" or finite.size < array.size:
        return np.asarray(rng.choice(array.ravel(), array.shape))
    noise = random_array(array.shape, np.dtype(np.float64), rng)
    values = noise * finite.std(dtype=np.float64) + finite.mean(dtype=np.float64)
    return np.asarray(np.clip(values, finite.min(), finite.max()), array.dtype)


def unmoved_outputs(program: Graph, first: Sequence[Array], second: Sequence[Array]) -> set[int]:
    """The outputs on which a comparison proves nothing.

    Those that no input reaches are exempt, and so are integers, which may rightly stay the same,
    as long as some other output moves.
    """
    reached = set(program.inputs)
    for op in program.ops():
        if not reached.isdisjoint(op.operands):
            reached.update(op.results)
    unmoved = {
        index
        for index, (before, after) in enumerate(zip(first, second, strict=True))
        if before.shape == after.shape
        and compare(after, before, MODEL_TOLERANCE).severity <= _LEAST_MOVEMENT
    }
    if len(unmoved) == len(first):
        return unmoved
    outputs = program.outputs
    must_move = (i for i in unmoved if first[i].size and first[i].dtype.kind == "f")
    return {index for index in must_move if index < len(outputs) and outputs[index] in reached}
