"""The search: take any candidate that is smaller and still fails, until there is none."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oneflow_iree.checks.compare import MODEL_TOLERANCE, Tolerance
from oneflow_iree.checks.example import Example, without_dead_code
from oneflow_iree.checks.reduce import candidates, regions
from oneflow_iree.checks.reduce.failure import Failure, attempt, check_valid, wrong_value
from oneflow_iree.checks.reduce.portable import LinalgCall, LinalgCase
from oneflow_iree.checks.running import to_linalg
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend.framework import require_oneflow
from oneflow_iree.ir import Builder, Graph, Region
from oneflow_iree.ir.graph import MAIN
from oneflow_iree.ir.types import FLOAT32, Array, TensorType
from oneflow_iree.models.inputs import random_array
from oneflow_iree.runtime.devices import Device, find_device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import scratch_folder
from oneflow_iree.toolchain import Toolchain

Candidates = Callable[[Example], Iterable[Example]]

_MORE_PATIENCE = 3
_LEAST_LIMIT = 8.0
_MADE_UP_SIZE = 2
_LEAST_MULTIPLE, _MULTIPLE_PER_OP = 8, 0.5


@dataclass(frozen=True)
class Reduced:
    program: Graph
    inputs: list[Array]
    expected: list[Array] | None
    """Eager's outputs, and then its state. None if eager cannot run the program."""
    failure: Failure
    config: Config
    tolerance: Tolerance
    time_limit: float
    notes: tuple[str, ...]

    @property
    def op_names(self) -> list[str]:
        """Those of the ops that compute: all but the variables."""
        return [op.name for op in self.program.ops() if op.name not in ("variable", "state")]

    def as_linalg(self) -> LinalgCase:
        lowered, count = to_linalg(self.program, self.config), len(self.program.outputs)
        expected = None
        if self.expected is not None:
            state = zip(self.program.state_names, self.expected[count:], strict=True)
            expected = self.expected[:count], dict(state)
        given = self.inputs, lowered.state
        call = LinalgCall.of(MAIN, lowered.conventions[MAIN], {}, given, expected, self.tolerance)
        return LinalgCase(lowered.text(locations=True), lowered.parameters, [call])


def reduce_program(
    program: Graph,
    inputs: Sequence[Array],
    toolchain: Toolchain,
    *,
    optimize: bool,
    device: str | Device | None = None,
    tolerance: Tolerance = MODEL_TOLERANCE,
    time_limit: float | None = None,
    keep_values: bool = False,
    plain: bool = False,
    disable: Collection[str] = (),
) -> Reduced:
    """Shrink `program` while it fails the same way. Raises `Error` if it does not fail.

    Unless `keep_values`, it also does if the failure shows only with the given weights and inputs.
    """
    config = Config(toolchain, optimize, disable, device=find_device(device), plain=plain)
    check_valid(program)
    with progress.step("Running in eager"):
        example, notes = _example(program, inputs)
    config.device.connection(toolchain)  # What that installs must outlast the cache below.
    # Candidates would litter the user's cache, and a cached module would hide a slow compile.
    with scratch_folder() as cache:
        uncached = replace(config, toolchain=replace(toolchain, cache=cache))
        test = _InterestingnessTest(uncached, tolerance, time_limit)
        while not (search := _Search(test, example, notes)).run():
            test.patience *= _MORE_PATIENCE  # It was only slow.
    best = search.best
    if search.has_own_values and not keep_values:
        names = ", ".join(op.name for op in best.ops)
        raise Error(
            f"the failure ({search.failure.kind}) reduces to {names}, but random values do not "
            "show it, so a reproducer would hold values from the model's own weights or inputs; "
            "to allow that, pass --keep-values (in Python, keep_values=True)"
        )
    return Reduced(
        best.graph,
        best.inputs,
        best.expected,
        search.failure,
        config,
        tolerance,
        test.limit_for(best) * (1 if time_limit else _MORE_PATIENCE),
        tuple(search.notes),
    )


def _example(program: Graph, inputs: Sequence[Array]) -> tuple[Example, list[str]]:
    try:
        return Example.of(program, inputs), []
    except Error as error:
        note = f"no results were compared, since {error}"
    graph, rng = without_dead_code(program), np.random.default_rng(0)
    sizes = {name: _MADE_UP_SIZE for op in graph.ops() for name in op.defined_sizes}
    shapes = {x: tuple(max(size, 0) for size in x.type.at(sizes).shape) for x in graph.values()}
    values = {x: random_array(shape, x.type.dtype, rng) for x, shape in shapes.items()}
    example = Example(graph, values, sizes, is_from_eager=False)
    values.update(zip(graph.inputs, inputs, strict=True))
    values.update((op.result, graph.weights[op.attributes["op_name"]]) for op in example.variables)
    return example, [note]


class _Search:
    def __init__(self, test: _InterestingnessTest, example: Example, notes: Sequence[str]) -> None:
        with progress.step(f"Trying all {_op_count(example)} ops"):
            failure = test.failure_of(example)
        if failure is None:
            require_oneflow()  # Only with it can a wrong value show.
            outcome = "; ".join(notes) or "its results match eager's"
            raise Error(f"there is nothing to reduce: the program compiles and runs, and {outcome}")
        self.best, self.failure, self.notes = example, failure, list(notes)
        self.has_own_values = True
        self._test = test
        self._tried: set[object] = set()
        self._may_be_rounding = False

    def run(self) -> bool:
        """False if what looked like a hang ends, given more time."""
        is_hang = self.failure.kind == "time-out"
        with progress.step(f"Removing ops ({self.failure.kind})"):
            if self.failure.kind == "wrong value":
                self._may_be_rounding = self._test.is_rounding(self.best)
            if is_hang:
                whole = self.best
                self._exhaust(candidates.small_parts)
                # What follows is long, and would be wasted on a program that is only slow.
                if self.best is whole and len(whole.ops) > 1 and not self._still_hangs():
                    return False
            self._exhaust(
                candidates.with_fewer_ops,
                candidates.with_fewer_outputs,
                candidates.without_unused_inputs,
                regions.one_run_alone,
                regions.with_fewer_values_passed,
                regions.with_fewer_inner_ops,
            )
        with progress.step("Simplifying the data"):
            self._make_up_values()
            if self.best.is_from_eager:
                self._exhaust(candidates.simplest)
            self._exhaust(candidates.with_weights_as_inputs)
            if self.best.is_from_eager:
                self._simplify_values(is_hang)
            self._make_up_values()  # A few random values may hit what many did not.
        if self._may_be_rounding and self._test.is_rounding(self.best):
            self.notes.append(
                "this may be no fault: eager's own results move as far when each op's operands "
                "move by one rounding error"
            )
        if self.has_own_values:
            self.notes.append(
                "random values did not show the failure, so the files hold values from the model's "
                "own weights or inputs; look at them before you share them"
            )
        return not is_hang or self._still_hangs()

    def _make_up_values(self) -> None:
        if self.has_own_values:
            has_data = bool(self.best.inputs or self.best.graph.weights)
            made_up = candidates.with_made_up_values(self.best)
            self.has_own_values = has_data and not any(map(self._take, made_up))

    def _simplify_values(self, is_hang: bool) -> None:
        self._exhaust(candidates.with_all_sizes_capped)
        if not is_hang:  # There, each small gain would cost a whole time limit.
            self._exhaust(candidates.with_one_size_smaller)
        if self.failure.kind == "wrong value":
            self._exhaust(candidates.with_rounder_numbers)

    def _exhaust(self, *sources: Candidates) -> None:
        while any(self._take(candidate) for source in sources for candidate in source(self.best)):
            pass

    def _take(self, candidate: Example) -> bool:
        if (identity := _identity(candidate)) in self._tried:
            return False
        self._tried.add(identity)
        test = self._test
        failure = test.failure_of(candidate) if test.is_valid(candidate) else None
        if failure is None or not failure.is_like(self.failure):
            return False
        # A few elements that cancel are "wrong" on any toolchain: the search must not slip there.
        is_strict = failure.kind == "wrong value" and not self._may_be_rounding
        if is_strict and test.is_rounding(candidate):
            return False
        self.best, self.failure = candidate, failure
        return True

    def _still_hangs(self) -> bool:
        test, limit = self._test, self._test.limit_for(self.best)
        test.patience *= _MORE_PATIENCE
        try:
            if test.limit_for(self.best) == limit:
                return True
            with progress.step("Confirming the hang"):
                failure = test.failure_of(self.best)
        finally:
            test.patience /= _MORE_PATIENCE
        if failure is None or not failure.is_like(self.failure):
            return False
        self.failure = failure
        return True


def _op_count(example: Example) -> int:
    return len(example.graph.ops()) - len(example.variables)


def _identity(example: Example) -> object:
    arrays = (*example.inputs, *example.graph.weights.values())
    return example.graph.text(), *(hash(x.tobytes()) for x in arrays)


class _InterestingnessTest:
    """Tells how a candidate fails.

    Without a `time_limit`, a program may take a multiple of the time that the toolchain takes for
    a trivial one. That follows a debug build, and the machine's load.
    """

    def __init__(self, config: Config, tolerance: Tolerance, time_limit: float | None) -> None:
        self._config = config
        self.patience = 1.0
        """A factor on the limits that were not given."""
        self._tolerance = tolerance
        self._time_limit = time_limit
        # Twice, since the first time also probes and hashes the toolchain.
        self._unit = 0.0 if time_limit else min(_time_trivial_program(config, n) for n in (4, 8))

    def limit_for(self, example: Example) -> float:
        multiple = _LEAST_MULTIPLE + _MULTIPLE_PER_OP * _op_count(example)
        scaled = max(_LEAST_LIMIT, self._unit * multiple)
        most = self._config.toolchain.time_limit
        return self._time_limit or min(round(scaled * self.patience), most)

    def failure_of(self, example: Example) -> Failure | None:
        outcome = self._attempt(example)
        if isinstance(outcome, Failure):
            return outcome
        return wrong_value(example.graph, outcome, example.expected, self._tolerance)

    def is_rounding(self, example: Example) -> bool:
        outcome = self._attempt(example)
        return not isinstance(outcome, Failure) and example.is_rounding(outcome, self._tolerance)

    def is_valid(self, example: Example) -> bool:
        try:
            example.graph.check()
            check_valid(example.graph)
        except Error:
            return False
        return True

    def _attempt(self, example: Example) -> Failure | list[Array]:
        config = _limited(self._config, self.limit_for(example))
        return attempt(example.graph, example.inputs, config)


def _limited(config: Config, seconds: float) -> Config:
    return replace(config, toolchain=replace(config.toolchain, time_limit=seconds))


def _time_trivial_program(config: Config, size: int) -> float:
    body = Region([TensorType((size,), FLOAT32)])
    body.outputs = [Builder(body).add("negative", body.inputs)]
    config = _limited(config, min(config.toolchain.time_limit, 4 * _LEAST_LIMIT))
    start = time.monotonic()
    outcome = attempt(Graph({MAIN: body}), [np.ones(size, FLOAT32)], config)
    # A toolchain that fails even on this says nothing of its speed.
    return 0.0 if isinstance(outcome, Failure) else time.monotonic() - start
