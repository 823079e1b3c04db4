"""What became of each case between the base and the candidate, and whether that is safe."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, TypeAlias

from oneflow_iree.bench.timing import Ratio
from oneflow_iree.checks.bump.results import BINDINGS, CaseResult
from oneflow_iree.checks.bump.sides import Identity
from oneflow_iree.checks.corpus.store import CASE_SEPARATOR
from oneflow_iree.checks.known_bugs import Finding
from oneflow_iree.checks.shards import Shard

Pair: TypeAlias = "tuple[float | None, float | None]"
"""A figure on the base and on the candidate."""
_GRAVE_KINDS = ("wrong value", "crash", "time-out")


class Status(str, Enum):
    NEWLY_FAILING = "newly failing"
    FLAKY = "flaky"
    NEWLY_EXPECTED = "newly failing as marked"
    STILL_FAILING = "failing on both"
    NOT_RUN = "not run on the candidate"
    FAILING_BEFORE = "failing before too"
    NEWLY_PASSING = "newly passing"
    EXPECTED = "failing as marked"
    PASSING = "passing"


@dataclass
class Change:
    name: str
    base: CaseResult | None
    candidate: CaseResult | None
    is_model: bool = False
    is_strict: bool = True
    """Whether it must pass. Otherwise it only must not start to fail."""
    passing_rerun: CaseResult | None = None
    drift: float = 0.0
    """The largest difference between the two toolchains' results, as a share of the tolerance."""
    dispatches: Pair = (None, None)
    module_bytes: Pair = (None, None)
    compile_seconds: Pair = (None, None)
    run_time: Ratio | None = None
    ir_diff: str = ""

    @property
    def is_flaky(self) -> bool:
        return self.passing_rerun is not None

    @property
    def is_base_doubtful(self) -> bool:
        """A case that fails on the base by chance would hide a real failure on the candidate."""
        is_open = self.is_strict and self.status in (Status.NEWLY_PASSING, Status.STILL_FAILING)
        return is_open and self.base is not None and self.base.fails_unexpectedly

    def after_rerun_of_base(self, again: CaseResult | None) -> None:
        if again and again.works and self.status is Status.NEWLY_PASSING:
            self.passing_rerun = again
        elif again and again.works:
            self.base = again

    def after_rerun_of_candidate(self, again: CaseResult | None) -> None:
        if again and again.works:
            self.passing_rerun = again
        elif again and (again.kind == "wrong value" or not self.gives_wrong_values):
            self.candidate = again

    @property
    def test(self) -> str:
        """The lit test or the model to run in order to try this case again."""
        return self.name if self.is_model else self.name.partition(CASE_SEPARATOR)[0]

    @property
    def status(self) -> Status:
        base, candidate = self.base, self.candidate
        failed_before = base is not None and not base.works
        if self.is_flaky:
            return Status.FLAKY
        if candidate is None:
            return Status.NOT_RUN
        if candidate.works:
            return Status.NEWLY_PASSING if failed_before else Status.PASSING
        if candidate.is_marked:
            return Status.EXPECTED if failed_before else Status.NEWLY_EXPECTED
        if base is None or base.works:
            return Status.NEWLY_FAILING
        if not self.is_strict:
            return Status.FAILING_BEFORE
        # An old failure must not hide a new one.
        is_graver = candidate.kind in _GRAVE_KINDS and candidate.kind != base.kind
        return Status.NEWLY_FAILING if is_graver or self.drift > 1 else Status.STILL_FAILING

    @property
    def gives_wrong_values(self) -> bool:
        return self.candidate is not None and self.candidate.kind == "wrong value"

    @property
    def is_sometimes_wrong(self) -> bool:
        """A busy machine can explain a flaky crash or hang, but not this: inputs are seeded."""
        return self.is_flaky and self.gives_wrong_values

    @property
    def is_culprit(self) -> bool:
        return self.status is Status.NEWLY_FAILING or self.is_sometimes_wrong

    @property
    def failure(self) -> CaseResult | None:
        return next((x for x in (self.candidate, self.base) if x and not x.works), None)

    @property
    def has_changed(self) -> bool:
        before, after = self.dispatches
        moved = (Status.NEWLY_FAILING, Status.NEWLY_EXPECTED, Status.NEWLY_PASSING)
        recounted = None not in self.dispatches and before != after
        has_drifted = self.drift > 0 and self.status is not Status.FAILING_BEFORE
        return self.status in moved or has_drifted or recounted


def changes_between(base: Iterable[CaseResult], candidate: Iterable[CaseResult]) -> list[Change]:
    before, after = ({result.name: result for result in side} for side in (base, candidate))
    # A lit test whose cases fail has no result of its own.
    after_tests = {name.partition(CASE_SEPARATOR)[0] for name in after}
    names = (before.keys() - after_tests) | after.keys()
    return [Change(name, before.get(name), after.get(name)) for name in sorted(names)]


def first_cause(detail: str) -> str:
    lines = detail.splitlines()
    telling = (x for x in lines if "error:" in x and "error: command" not in x)
    return next(telling, lines[0] if lines else "").strip()


@dataclass
class Cause:
    """Cases that newly fail in the same way."""

    kind: str
    title: str
    cases: list[str]
    """The first is the one that the reproducer comes from."""
    folder: str | None = None
    """Of the reproducer, from the folder of the reports."""
    ops: list[str] = field(default_factory=list)
    """Those of the reproducer, if it was reduced."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BugChange:
    """A known bug of IREE, tried without its workaround on both sides."""

    name: str
    base: Finding
    candidate: Finding

    @property
    def status(self) -> str:
        before, after = (x.status in ("present", "UNFIXED") for x in (self.base, self.candidate))
        if self.candidate.status == "UNFIXED" and self.base.status != "UNFIXED":
            return "workaround fails"
        if before != after:
            return "fixed" if before else "brought back"
        return "in both" if before else "in neither"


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
    toolchain_seconds: float = 0.0
    """The processor time of the candidate's compiler and runtime in the replay and the timing."""
    untried: int = 0
    """The cases that were left out once enough had failed."""
    causes: list[Cause] = field(default_factory=list)
    bugs: list[BugChange] = field(default_factory=list)
    shard: Shard | None = None

    def with_status(self, *statuses: Status) -> list[Change]:
        return [change for change in self.changes if change.status in statuses]

    def is_too_slow(self, change: Change) -> bool:
        return change.run_time is not None and change.run_time.low > self.max_slowdown

    @property
    def lost(self) -> list[Change]:
        """The cases that passed on the base, but did not run on the candidate."""
        return [x for x in self._missing if x.base and x.base.works]

    @property
    def untested(self) -> list[Change]:
        """The cases that pass on neither side, and are not marked as expected failures."""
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
        if self.shard:  # The other shards may have all the tests.
            return None
        if not (self.bugs or any(change.candidate for change in cases)):
            return "no test ran on the candidate"
        has_passed = any(x.is_flaky or (x.candidate and x.candidate.works) for x in cases)
        if cases and not (has_passed or self.untested):
            return "no test passed on the candidate"
        return None

    @property
    def reasons(self) -> list[str]:
        """Each reason why the bump is not safe."""
        count = len(self.untested)
        cases = "1 case passes" if count == 1 else f"{count} cases pass"
        untried = [f"it stopped with {self.untried} more to try"] * bool(self.untried)
        return self._faults + [f"{cases} on neither side, with no mark"] * bool(count) + untried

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
        broken = (bug for bug in self.bugs if bug.status == "workaround fails")
        reasons += [f"the reproducer of {bug.name} fails despite its workaround" for bug in broken]
        slower = filter(self.is_too_slow, self.changes)
        reasons += [f"{x.name} takes {x.run_time} times as long to run" for x in slower]
        return reasons + ([self.run_problem] if self.run_problem else [])

    @property
    def is_safe(self) -> bool:
        return not self.reasons

    @property
    def word(self) -> Literal["safe", "unsafe", "inconclusive"]:
        return "unsafe" if self._faults else "inconclusive" if self.reasons else "safe"
