"""Compiles a program, and checks and times it against eager execution."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oneflow_iree import progress
from oneflow_iree.capture import EagerProgram, to_array, trace
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.checks.report import OutputReport, Report
from oneflow_iree.checks.sensitivity import other_inputs, unmoved_outputs
from oneflow_iree.compiler import CompiledModel
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.variant import Options, Variant
from oneflow_iree.errors import Error
from oneflow_iree.files import PathName
from oneflow_iree.tensor_types import Array, TensorType
from oneflow_iree.toolchain import find_toolchain

Results = Sequence[Array]


def verify(
    program: Any,
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    optimize: bool = True,
    toolchain: PathName | None = None,
    repeats: int = 5,
) -> Report:
    """Compare the compiled program with eager, on the given inputs and on seeded other ones.

    The arguments are those of `compile`. The timings are medians of `repeats` calls.
    """
    _check_repeats(repeats)
    options = Options(find_toolchain(toolchain), optimize)
    eager, arguments = EagerProgram.of(program), Arguments.of(inputs, kwargs)
    signature, arrays = arguments.signature, arguments.arrays
    traced = trace(eager, signature.structure, signature.types)
    variant = Variant.compile(traced.program, signature, traced.outputs, options)
    names = traced.outputs.paths("output")

    def run_eager(values: Results) -> list[Array]:
        results, structure = eager.run(signature.structure, values)
        if structure != traced.outputs:
            raise Error("the program's results are nested differently in eager and in its trace")
        return results

    with progress.step("Comparing with eager"):
        actual, expected = variant.call(arrays), run_eager(arrays)
        runs, unmoved = [(actual, expected)], set(range(len(names)))
        for other in other_inputs(arrays):
            runs.append((variant.call(other), run_eager(other)))
            unmoved &= unmoved_outputs(traced.program, expected, runs[-1][1])
            if not unmoved:
                break
    outputs = _compare_runs(names, runs)
    problems = _problems(outputs) + [
        f"the check of {names[index]} is vacuous: other inputs move it by less than 100 times the "
        "tolerance; use trained or conditioned weights"
        for index in sorted(unmoved)
    ]
    timings = _median_seconds([lambda: variant.call(arrays), lambda: run_eager(arrays)], repeats)
    return Report(outputs, tuple(problems), *timings)


def verify_against(
    model: CompiledModel, inputs: Results, expected: Results, repeats: int = 5
) -> Report:
    """Compare a model that has no eager form with the results that it should give."""
    _check_repeats(repeats)
    actual = model.call_flat(inputs)
    if len(actual) != len(expected):
        raise Error(f"the model has {len(actual)} outputs, but {len(expected)} are expected")
    names = ["output"] if len(actual) == 1 else [f"output[{i}]" for i in range(len(actual))]
    outputs = _compare_runs(names, [(actual, [to_array(array) for array in expected])])
    (seconds,) = _median_seconds([lambda: model.call_flat(inputs)], repeats)
    return Report(outputs, tuple(_problems(outputs)), seconds, None)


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
    """The engines take turns, so that a change in the machine's load slows them alike."""
    samples: list[list[float]] = [[] for _ in engines]
    with progress.step("Timing"):
        for _ in range(repeats):
            for engine, times in zip(engines, samples, strict=True):
                start = time.perf_counter()
                engine()
                times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in samples]
