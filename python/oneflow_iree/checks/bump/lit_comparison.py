"""Compares two toolchains on the tests that are not replayed, by running lit on each."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from oneflow_iree.checks.bump.results import CaseResult
from oneflow_iree.checks.bump.sides import Journal, Side
from oneflow_iree.checks.bump.suite import LitRun
from oneflow_iree.checks.bump.tasks import diff
from oneflow_iree.checks.bump.verdict import Change, Status, Verdict, changes_between
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import digest


def compare_tests(
    journals: Sequence[Journal],
    suite: Path,
    tests: Sequence[str],
    reruns: int,
    work: Path,
    verdict: Verdict,
) -> None:
    base, candidate = (journal.side for journal in journals)
    fresh = set()

    def run(side: Side, names: Sequence[str]) -> list[CaseResult]:
        if not names:
            return []
        title = f"{len(names)} lit test{'s' * (len(names) > 1)} on {side.identity.name}"
        with progress.step(f"Running {title}"):
            fresh.add(side)
            return LitRun(side, work).run_tests([suite / name for name in names])

    def rerun(side: Side, failures: Sequence[Change]) -> dict[str, CaseResult]:
        """Whole tests run again, since a case may fail only in the module that it shares."""
        return {x.name: x for x in run(side, sorted({change.test for change in failures}))}

    question = digest(tests, _content_of(suite))
    before = journals[0].recall(question, list[CaseResult], lambda: run(base, tests))
    try:
        after = journals[1].recall(question, list[CaseResult], lambda: run(candidate, tests))
        changes = changes_between(before, after)
        # A test may read files outside the suite, which have changed since the base's run.
        if base not in fresh and any(x.status is not Status.PASSING for x in changes):
            changes = changes_between(before := run(base, tests), after)
        # The base comes first, since a case that then passes there is a new failure to try again.
        for _ in range(reruns):
            results = rerun(base, doubtful := [x for x in changes if x.is_base_doubtful])
            for change in doubtful:
                change.after_rerun_of_base(results.get(change.name))
        for _ in range(reruns):
            failing = [x for x in changes if x.status is Status.NEWLY_FAILING]
            results = rerun(candidate, failing)
            for change in failing:
                change.after_rerun_of_candidate(results.get(change.name))
            # A test stops at its first failure, so the cases after a flaky one have only now run.
            late = results.keys() - {x.name for x in changes if x.candidate}
            changes = [x for x in changes if x.name not in late]
            earlier = [result for result in before if result.name in late]
            changes += changes_between(earlier, [results[name] for name in late])
    except Error as error:
        verdict.obstacle = f"the candidate cannot be tested: {error}"
        return
    for change in changes:
        if change.has_changed and change.base and change.candidate:
            change.ir_diff = diff(
                "FileCheck's input", change.base.checked, change.candidate.checked
            )
    verdict.changes += changes


def _content_of(suite: Path) -> str:
    checksum = hashlib.sha256()
    for path in sorted(x for x in suite.rglob("*") if x.is_file() and x.suffix != ".pyc"):
        checksum.update(bytes(path.relative_to(suite)) + hashlib.sha256(path.read_bytes()).digest())
    return checksum.hexdigest()
