"""The outcome of a bump, and the rules that call it safe."""

from __future__ import annotations

from dataclasses import dataclass, field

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
    def run_problem(self) -> str | None:
        """Why the run as a whole proves nothing."""
        cases = [change for change in self.changes if change.name != BINDINGS]
        if self.obstacle:
            return self.obstacle
        if not any(change.candidate for change in cases):
            return "no test ran on the candidate"
        if not any(x.is_flaky or (x.candidate and x.candidate.works) for x in cases):
            return "no test passed on the candidate"
        return None

    @property
    def reasons(self) -> list[str]:
        """Each reason why the bump is not safe."""
        reasons = []
        if count := len(self.with_status(Status.NEWLY_FAILING)):
            reasons.append(f"{count} {'case newly fails' if count == 1 else 'cases newly fail'}")
        slower = filter(self.is_too_slow, self.changes)
        reasons += [f"{x.name} takes {x.run_time} times as long to run" for x in slower]
        return reasons + ([self.run_problem] if self.run_problem else [])

    @property
    def is_safe(self) -> bool:
        return not self.reasons
