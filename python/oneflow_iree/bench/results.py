"""What a benchmark measured, the file that keeps it, and the comparison with an earlier one."""

from __future__ import annotations

import json
import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from oneflow_iree.bench.engines import OURS
from oneflow_iree.bench.timing import Ratio
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import check_version, decode_text, read_bytes

_FORMAT, _VERSION = "oneflow-iree benchmark", 2

# Rounds of one run share a process and its memory layout, so their quartiles understate the noise.
_MARGIN = 1.1


class Measurement(msgspec.Struct, forbid_unknown_fields=True):
    """One engine on one case. It has either times or a problem."""

    version: str = ""
    seconds: list[float] = msgspec.field(default_factory=list)
    """The time of a call in each round."""
    peak_bytes: int | None = None
    compile_seconds: float | None = None
    problem: str = ""
    losses: list[float] = msgspec.field(default_factory=list)
    """Of the first training steps, if they agree with eager's."""

    @property
    def quartiles(self) -> list[float]:
        return statistics.quantiles(self.seconds, n=4, method="inclusive")

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


class Case(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    inputs: str
    batch: int
    engines: dict[str, Measurement] = msgspec.field(default_factory=dict)
    flops: int | None = None
    matmul_rates: list[float] = msgspec.field(default_factory=list)
    """The FLOP/s of a large matmul in each round."""
    checked_against: str | None = None
    """The engine whose outputs the others had to match."""
    optimizer: str | None = None
    """If a call is a training step."""

    @property
    def name(self) -> str:
        step = f", a training step with {self.optimizer}" if self.optimizer else ""
        return f"{self.model} ({self.inputs}){step}"

    def speed_over(self, engine: str) -> Ratio | None:
        """How many times as fast as `engine` we are."""
        ours, theirs = self.engines[OURS].seconds, self.engines[engine].seconds
        return Ratio.of(ours, theirs) if ours and theirs and engine != OURS else None

    def matmul_equivalents(self, engine: str) -> list[float]:
        """For each round, the FLOPs that the large matmul does in the time of one call.

        On another device, where this machine's speed says nothing, they are the seconds.
        """
        if not self.matmul_rates:
            return self.engines[engine].seconds
        pairs = zip(self.engines[engine].seconds, self.matmul_rates, strict=True)
        return [seconds * rate for seconds, rate in pairs]

    def share_of_matmul_rate(self, engine: str) -> float | None:
        if not (self.flops and self.matmul_rates and self.engines[engine].seconds):
            return None
        return self.flops / statistics.median(self.matmul_equivalents(engine))


class Results(msgspec.Struct):
    environment: dict[str, Any]
    cases: list[Case]

    def mean_speeds(self) -> dict[str, tuple[float, int]]:
        """For each peer, the geometric mean of our speed over it, and the cases that both ran."""
        speeds: dict[str, list[float]] = {}
        for case in self.cases:
            for engine in case.engines:
                if ratio := case.speed_over(engine):
                    speeds.setdefault(engine, []).append(ratio.median)
        return {name: (statistics.geometric_mean(x), len(x)) for name, x in speeds.items()}

    def to_json(self) -> dict[str, Any]:
        return {"format": _FORMAT, "format_version": _VERSION, **msgspec.to_builtins(self)}


class _Header(msgspec.Struct):
    format: str
    format_version: Any


def read_results(path: Path) -> Results:
    text = decode_text(read_bytes(path), path)
    try:
        header = msgspec.convert(stored := json.loads(text), _Header)
        if header.format != _FORMAT:
            raise ValueError(f"its format is {header.format!r}")
        check_version(path, header.format_version, _VERSION)
        results = msgspec.convert(stored, Results)
        for case in results.cases:
            _check_times(case)
    except (msgspec.ValidationError, ValueError, RecursionError) as error:
        raise Error(f"{path} is not a results.json of `bench`: {error}") from None
    return results


def _check_times(case: Case) -> None:
    if OURS not in case.engines:
        raise ValueError(f"{case.name} has no engine '{OURS}'")
    series = [x for x in (case.matmul_rates, case.engines[OURS].seconds) if x]
    for samples in series:
        if not (len(samples) == len(series[0]) > 1 and all(0 < x < math.inf for x in samples)):
            raise ValueError(f"{case.name} lacks a positive time for each of two or more rounds")


@dataclass(frozen=True)
class Change:
    case: str
    slowdown: float | None
    """None if one of the runs has no time for the case."""
    is_regression: bool = False


def check_comparable(environment: Mapping[str, Any], baseline: Results) -> None:
    # Times are scaled by NumPy's matmul, and `iree-benchmark-module` leaves out a call's copies.
    of_this_machine = () if environment.get("is_remote") else ("cpu", "numpy")
    for key in ("device", "device_model", "threads", *of_this_machine, "timer", "options"):
        if (earlier := baseline.environment.get(key)) != (now := environment.get(key)):
            raise Error(
                f"the baseline has {key} {earlier!r}, and this run {now!r}, so their "
                "times cannot be compared; make a new baseline"
            )


def changes_since(baseline: Results, results: Results) -> list[Change]:
    """A machine's speed wanders, so each time is first scaled by the matmul of its round."""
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
