"""The search: take any candidate that is smaller and still fails, until there is none."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oneflow_iree.checks.compare import MODEL_TOLERANCE, Tolerance
from oneflow_iree.checks.example import Example
from oneflow_iree.checks.reduce import fewer_ops, simpler_data
from oneflow_iree.checks.reduce.failure import Failure, check_valid
from oneflow_iree.checks.reduce.judge import InterestingnessTest, brief_time_limit, variable_set
from oneflow_iree.checks.trial import Trial
from oneflow_iree.frontend.framework import require_oneflow
from oneflow_iree.ir import Graph
from oneflow_iree.ir.records import graph_of, listing_of
from oneflow_iree.ir.types import Array
from oneflow_iree.models.inputs import random_array
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import Toolchain

_MORE_PATIENCE = 3

Candidates = Callable[[Example], Iterable[Example]]


@dataclass(frozen=True)
class Reduced:
    program: Graph
    inputs: list[Array]
    expected: list[Array] | None
    """Eager's results. None if eager cannot run the program."""
    failure: Failure
    toolchain: Toolchain
    optimize: bool
    tolerance: Tolerance
    time_limit: float
    notes: tuple[str, ...]

    @property
    def op_names(self) -> list[str]:
        """Those of the ops that compute: all but the variables."""
        return [op.name for op in self.program.ops() if op.name != "variable"]


def reduce_program(
    program: Graph,
    inputs: Sequence[Array],
    toolchain: Toolchain,
    *,
    optimize: bool,
    tolerance: Tolerance = MODEL_TOLERANCE,
    time_limit: float | None = None,
    keep_values: bool = False,
) -> Reduced:
    """Shrink `program` while it fails the same way. Raises `Error` if it does not fail.

    Unless `keep_values`, it also does if the failure shows only with the given weights and inputs.
    """
    with brief_time_limit():
        check_valid(program, toolchain)
    with progress.step("Running in eager"):
        example, notes = _example(program, inputs)
    trial = Trial.of(toolchain, optimize=optimize)
    trial.device.connection(toolchain)  # What that installs must outlast the cache below.
    # Candidates would litter the user's cache, and a cached module would hide a slow compile.
    scratch = tempfile.TemporaryDirectory(prefix="oneflow-iree-")
    with scratch as cache, variable_set("ONEFLOW_IREE_CACHE", cache):
        judge = InterestingnessTest(trial, tolerance, time_limit)
        while not (search := _Search(judge, example, notes)).run():
            judge.patience *= _MORE_PATIENCE  # It was only slow.
    best = search.best
    if search.has_own_values and not keep_values:
        names = ", ".join(op.name for op in best.ops)
        raise Error(
            f"the failure ({search.failure.kind}) reduces to {names}, but random values do not "
            "show it, so a reproducer would hold values from the model's own weights or inputs; "
            "to allow that, pass --keep-values (in Python, keep_values=True)"
        )
    return Reduced(
        graph_of(best.listing),
        best.inputs,
        best.expected,
        search.failure,
        toolchain,
        optimize,
        tolerance,
        judge.limit_for(best) * (1 if time_limit else _MORE_PATIENCE),
        tuple(search.notes),
    )


def _example(program: Graph, inputs: Sequence[Array]) -> tuple[Example, list[str]]:
    listing = replace(listing_of(program), name="main").without_unused_ops()
    try:
        return Example.of(listing, inputs), []
    except Error as error:
        note = f"no results were compared, since {error}"
    rng = np.random.default_rng(0)
    values = {name: random_array(x.shape, x.dtype, rng) for name, x in listing.types.items()}
    values.update(zip(listing.inputs, inputs, strict=True))
    variables = (op for op in listing.ops if op.name == "variable")
    values.update((op.results[0], listing.weights[op.attributes["op_name"]]) for op in variables)
    return Example(listing, values, is_from_eager=False), [note]


class _Search:
    def __init__(self, judge: InterestingnessTest, example: Example, notes: Sequence[str]) -> None:
        with progress.step(f"Trying all {len(example.ops)} ops"):
            failure = judge.failure_of(example)
        if failure is None:
            require_oneflow()  # Only with it can a wrong value show.
            outcome = "; ".join(notes) or "its results match eager's"
            raise Error(f"there is nothing to reduce: the program compiles and runs, and {outcome}")
        self.best, self.failure, self.notes = example, failure, list(notes)
        self.has_own_values = True
        self._judge = judge
        self._tried: set[object] = set()
        self._may_be_rounding = False

    def run(self) -> bool:
        """False if what looked like a hang ends, given more time."""
        is_hang = self.failure.kind == "time-out"
        with progress.step(f"Removing ops ({self.failure.kind})"):
            if self.failure.kind == "wrong value":
                self._may_be_rounding = self._judge.is_rounding(self.best)
            if is_hang:
                whole = self.best
                self._exhaust(fewer_ops.small_parts)
                # What follows is long, and would be wasted on a program that is only slow.
                if self.best is whole and len(whole.ops) > 1 and not self._still_hangs():
                    return False
            self._exhaust(
                fewer_ops.with_fewer_ops,
                fewer_ops.with_fewer_outputs,
                fewer_ops.without_unused_inputs,
            )
        with progress.step("Simplifying the data"):
            self._make_up_values()
            if self.best.is_from_eager:
                self._exhaust(simpler_data.simplest)
            self._exhaust(simpler_data.with_weights_as_inputs)
            if self.best.is_from_eager:
                self._simplify_values(is_hang)
            self._make_up_values()  # A few random values may hit what many did not.
        if self._may_be_rounding and self._judge.is_rounding(self.best):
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
            has_data = bool(self.best.inputs or self.best.listing.weights)
            candidates = simpler_data.with_made_up_values(self.best)
            self.has_own_values = has_data and not any(map(self._take, candidates))

    def _simplify_values(self, is_hang: bool) -> None:
        self._exhaust(simpler_data.with_all_sizes_capped)
        if not is_hang:  # There, each small gain would cost a whole time limit.
            self._exhaust(simpler_data.with_one_size_smaller)
        if self.failure.kind == "wrong value":
            self._exhaust(simpler_data.with_rounder_numbers)

    def _exhaust(self, *sources: Candidates) -> None:
        while any(self._take(candidate) for source in sources for candidate in source(self.best)):
            pass

    def _take(self, candidate: Example) -> bool:
        if (identity := _identity(candidate)) in self._tried:
            return False
        self._tried.add(identity)
        judge = self._judge
        failure = judge.failure_of(candidate) if judge.is_valid(candidate) else None
        if failure is None or not failure.is_like(self.failure):
            return False
        # A few elements that cancel are "wrong" on any toolchain: the search must not slip there.
        is_strict = failure.kind == "wrong value" and not self._may_be_rounding
        if is_strict and judge.is_rounding(candidate):
            return False
        self.best, self.failure = candidate, failure
        return True

    def _still_hangs(self) -> bool:
        judge, limit = self._judge, self._judge.limit_for(self.best)
        judge.patience *= _MORE_PATIENCE
        try:
            if judge.limit_for(self.best) == limit:
                return True
            with progress.step("Confirming the hang"):
                failure = judge.failure_of(self.best)
        finally:
            judge.patience /= _MORE_PATIENCE
        if failure is None or not failure.is_like(self.failure):
            return False
        self.failure = failure
        return True


def _identity(example: Example) -> object:
    listing = example.listing
    data = (hash(x.tobytes()) for x in (*example.inputs, *listing.weights.values()))
    return repr((listing.inputs, listing.ops, listing.outputs, listing.types)), *data
