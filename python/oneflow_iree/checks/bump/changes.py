"""What became of each case between the base and the candidate."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

from oneflow_iree.bench.timing import Ratio
from oneflow_iree.checks.bump.results import CASE_SEPARATOR, CaseResult
from oneflow_iree.checks.bump.specimens import Artifacts
from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE, compare

Pair: TypeAlias = "tuple[float | None, float | None]"
"""A figure on the base and on the candidate."""
_GRAVE_KINDS = ("wrong value", "crash", "time-out")


class Status(str, Enum):
    NEWLY_FAILING = "newly failing"
    FLAKY = "flaky"
    NEWLY_EXPECTED = "newly failing as marked"
    STILL_FAILING = "failing on both"
    NOT_RUN = "not run on the candidate"
    NEWLY_PASSING = "newly passing"
    EXPECTED = "failing as marked"
    PASSING = "passing"


@dataclass
class Change:
    name: str
    base: CaseResult | None
    candidate: CaseResult | None
    is_model: bool = False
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
    def measured(self) -> list[CaseResult | None]:
        """The base's result and the candidate's, with a rerun in place of a chance failure."""
        if self.passing_rerun and self.candidate and self.candidate.works:
            return [self.passing_rerun, self.candidate]
        return [self.base, self.passing_rerun or self.candidate]

    def replace_base(self, passing_rerun: CaseResult) -> None:
        self.base = passing_rerun
        _compare_specimens(self)

    def mark_flaky(self, passing_rerun: CaseResult) -> None:
        self.passing_rerun = passing_rerun
        _compare_specimens(self)

    @property
    def test(self) -> str:
        """What must be run to try it again."""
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
        # An old failure must not hide a new one.
        is_graver = candidate.kind in _GRAVE_KINDS and candidate.kind != base.kind
        return Status.NEWLY_FAILING if is_graver or self.drift > 1 else Status.STILL_FAILING

    @property
    def gives_wrong_values(self) -> bool:
        return self.candidate is not None and self.candidate.kind == "wrong value"

    @property
    def is_sometimes_wrong(self) -> bool:
        """Inputs are seeded, so a busy machine cannot explain this as it can a crash or a hang."""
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
        return self.status in moved or self.drift > 0 or recounted


def changes_between(
    base: Iterable[CaseResult], candidate: Iterable[CaseResult], models: Iterable[str]
) -> list[Change]:
    before, after = ({result.name: result for result in side} for side in (base, candidate))
    model_names = set(models)
    # A lit test whose cases fail has no result of its own.
    after_tests = {name.partition(CASE_SEPARATOR)[0] for name in after}
    names = (before.keys() - after_tests) | after.keys()
    changes = [Change(x, before.get(x), after.get(x), x in model_names) for x in sorted(names)]
    for change in changes:
        _compare_specimens(change)
    return changes


def _compare_specimens(change: Change) -> None:
    places = [result.evidence for result in change.measured if result and result.evidence]
    if len(places) < 2:
        return
    before, after = map(Artifacts, places)
    change.dispatches = before.dispatches, after.dispatches
    tolerance = MODEL_TOLERANCE if change.is_model else OP_TOLERANCE
    pairs = zip(after.outputs or (), before.outputs or (), strict=False)
    change.drift = max((compare(*pair, tolerance).severity for pair in pairs), default=0.0)
