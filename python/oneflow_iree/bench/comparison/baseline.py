"""Compares our times with those of an earlier run.

A machine's speed wanders between runs, so each time is first scaled by the matmul of its round.
"""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from oneflow_iree.bench.comparison.results import Results
from oneflow_iree.bench.engines import OURS
from oneflow_iree.support.errors import Error

# Rounds of one run share a process and its memory layout, so their quartiles understate the noise.
_MARGIN = 1.1


@dataclass(frozen=True)
class Change:
    case: str
    slowdown: float | None
    """None if one of the runs has no time for the case."""
    is_regression: bool = False


def check_comparable(environment: Mapping[str, Any], baseline: Results) -> None:
    # NumPy's matmul scales the times, and one timer leaves out the copies of a call.
    of_this_machine = () if environment.get("is_remote") else ("cpu", "numpy")
    for key in ("device", "device_model", "threads", *of_this_machine, "timer", "options"):
        if (earlier := baseline.environment.get(key)) != (now := environment.get(key)):
            raise Error(
                f"the baseline has {key} {earlier!r}, and this run {now!r}, so their "
                "times cannot be compared; make a new baseline"
            )


def changes_since(baseline: Results, results: Results) -> list[Change]:
    earlier = {case.name: case for case in baseline.cases if case.engines[OURS].seconds}
    changes = []
    for case in results.cases:
        if case.name not in earlier or not case.engines[OURS].seconds:
            changes.append(Change(case.name, None))
            continue
        (_, before, before_high), (after_low, after, _) = (
            statistics.quantiles(x.matmul_equivalents(OURS), n=4, method="inclusive")
            for x in (earlier[case.name], case)
        )
        changes.append(Change(case.name, after / before, after_low > before_high * _MARGIN))
    return changes
