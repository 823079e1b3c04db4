"""Decides whether a candidate still fails as the original program did."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from oneflow_iree.checks.compare import Tolerance
from oneflow_iree.checks.example import Example
from oneflow_iree.checks.reduce.failure import Failure, attempt, wrong_value
from oneflow_iree.checks.rounding import is_rounding
from oneflow_iree.checks.trial import Trial
from oneflow_iree.ir.records import Listing, OpRecord, graph_of
from oneflow_iree.ir.types import FLOAT32, Array, TensorType
from oneflow_iree.lowering import lower
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error

TIME_LIMIT_VARIABLE = "ONEFLOW_IREE_TIME_LIMIT"
_LEAST_LIMIT = 8.0
_LEAST_MULTIPLE, _MULTIPLE_PER_OP = 8, 0.5


class InterestingnessTest:
    """Without a `time_limit`, a program may take a multiple of the time that the toolchain takes
    for a trivial one. That follows a debug build, and the machine's load."""

    def __init__(self, trial: Trial, tolerance: Tolerance, time_limit: float | None) -> None:
        self.trial = trial
        self.patience = 1.0
        """A factor on the limits that were not given."""
        self._tolerance = tolerance
        self._time_limit = time_limit
        # Twice, since the first time also probes and hashes the toolchain.
        self._unit = 0.0 if time_limit else min(_time_trivial_program(trial, n) for n in (4, 8))

    def limit_for(self, example: Example) -> float:
        multiple = _LEAST_MULTIPLE + _MULTIPLE_PER_OP * len(example.ops)
        scaled = max(_LEAST_LIMIT, self._unit * multiple)
        return self._time_limit or min(round(scaled * self.patience), process.time_limit())

    def failure_of(self, example: Example) -> Failure | None:
        outcome = self._attempt(example)
        if isinstance(outcome, Failure):
            return outcome
        return wrong_value(example.listing, outcome, example.expected, self._tolerance)

    def is_rounding(self, example: Example) -> bool:
        outcome = self._attempt(example)
        return not isinstance(outcome, Failure) and is_rounding(example, outcome, self._tolerance)

    def is_valid(self, example: Example) -> bool:
        try:
            lower([graph_of(example.listing)])
        except Error:
            return False
        return True

    def _attempt(self, example: Example) -> Failure | list[Array]:
        with variable_set(TIME_LIMIT_VARIABLE, str(self.limit_for(example))):
            return attempt(self.trial, example.listing, example.inputs)


@contextmanager
def variable_set(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


def brief_time_limit() -> AbstractContextManager[None]:
    """For tiny modules, such as those with which lowering tries the toolchain for known faults."""
    return variable_set(TIME_LIMIT_VARIABLE, str(min(process.time_limit(), 4 * _LEAST_LIMIT)))


def _time_trivial_program(trial: Trial, size: int) -> float:
    types = dict.fromkeys("xy", TensorType((size,), FLOAT32))
    listing = Listing("main", ["x"], [OpRecord("negative", ("x",), ("y",))], ["y"], types)
    start = time.monotonic()
    with brief_time_limit():
        outcome = attempt(trial, listing, [np.ones(size, FLOAT32)])
    # A toolchain that fails even on this says nothing of its speed.
    return 0.0 if isinstance(outcome, Failure) else time.monotonic() - start
