"""The outcome of a bump, and the rules that call it safe."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from oneflow_iree.checks.bump.bindings import BINDINGS
from oneflow_iree.checks.bump.changes import Change, Status
from oneflow_iree.checks.bump.sides import Identity


@dataclass
class Verdict:
    base: Identity
    candidate: Identity
    max_slowdown: float
    changes: list[Change] = field(default_factory=list)
    obstacle: str | None = None
    """What kept the candidate from being tried."""
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0

    def with_status(self, *statuses: Status) -> list[Change]:
        return [change for change in self.changes if change.status in statuses]

    def is_too_slow(self, change: Change) -> bool:
        return change.run_time is not None and change.run_time.low > self.max_slowdown

    @property
    def lost(self) -> list[Change]:
        """The cases that passed on the base, and about which the candidate says nothing."""
        return [x for x in self._missing if x.base and x.base.works]

    @property
    def untested(self) -> list[Change]:
        """The cases that work on neither side, and that no mark accounts for."""
        missing = [x for x in self._missing if x.base and x.base.fails_unexpectedly]
        return self.with_status(Status.STILL_FAILING) + missing

    @property
    def _missing(self) -> list[Change]:
        marked = {x.name for x in self.with_status(Status.EXPECTED, Status.NEWLY_EXPECTED)}
        return [x for x in self.with_status(Status.NOT_RUN) if x.test not in marked]

    @property
    def run_problem(self) -> str | None:
        """Why the run as a whole proves nothing."""
        cases = [change for change in self.changes if change.name != BINDINGS]
        if self.obstacle:
            return self.obstacle
        results = (x for change in cases for x in (change.base, change.candidate) if x)
        if lost := next((result for result in results if result.kind == "device"), None):
            return f"the device failed during the run: {lost.detail}"
        if not any(change.candidate for change in cases):
            return "no test ran on the candidate"
        has_passed = any(x.is_flaky or (x.candidate and x.candidate.works) for x in cases)
        if not (has_passed or self.untested):
            return "no test passed on the candidate"
        return None

    @property
    def reasons(self) -> list[str]:
        """Each reason why the bump is not safe."""
        count = len(self.untested)
        cases = "1 case passes" if count == 1 else f"{count} cases pass"
        return self._faults + [f"{cases} on neither side, with no mark"] * bool(count)

    @property
    def _faults(self) -> list[str]:
        wrong = [change for change in self.changes if change.is_sometimes_wrong]
        groups = (
            (self.with_status(Status.NEWLY_FAILING), "newly fails", "newly fail"),
            (wrong, "sometimes gives wrong values", "sometimes give wrong values"),
            (self.lost, "no longer runs", "no longer run"),
        )
        reasons = [
            f"1 case {one}" if len(cases) == 1 else f"{len(cases)} cases {many}"
            for cases, one, many in groups
            if cases
        ]
        slower = filter(self.is_too_slow, self.changes)
        reasons += [f"{x.name} takes {x.run_time} times as long to run" for x in slower]
        return reasons + ([self.run_problem] if self.run_problem else [])

    @property
    def is_safe(self) -> bool:
        return not self.reasons

    @property
    def word(self) -> Literal["safe", "unsafe", "inconclusive"]:
        return "unsafe" if self._faults else "inconclusive" if self.untested else "safe"
