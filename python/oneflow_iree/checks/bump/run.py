"""The steps of a bump: try both toolchains, try again what differs, and measure what changed."""

from __future__ import annotations

import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from oneflow_iree.checks.bump.bindings import try_bindings
from oneflow_iree.checks.bump.measuring import measure
from oneflow_iree.checks.bump.models import ModelChoice, run_model
from oneflow_iree.checks.bump.results import BINDINGS, CaseResult
from oneflow_iree.checks.bump.sides import Attempt, Identity, Side, side_by_side
from oneflow_iree.checks.bump.suite import list_tests, run_tests
from oneflow_iree.checks.bump.verdict import Change, Status, Verdict, changes_between
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error


@dataclass(frozen=True)
class Plan:
    suite: Path
    models: Sequence[ModelChoice]
    filter: re.Pattern[str] | None
    reruns: int
    max_slowdown: float


def bump(base_name: str, candidate_name: str, plan: Plan, output: Path) -> Verdict:
    """Compiler failures leave their reproducers under `output`."""
    start, base = time.monotonic(), Side.of(base_name)
    verdict = Verdict(base.identity, Identity(candidate_name), plan.max_slowdown)
    if not (device := find_device()).is_host_cpu:
        device.connection(base.toolchain)
        verdict.notes.append(f"The device is {device.name}, for {device.compiler_target}.")
    if plan.filter:
        verdict.notes.append(f"Only tests and models that match {plan.filter.pattern} were run.")
    try:
        candidate = Side.of(candidate_name)
        for program in ("iree-opt", "iree-run-module"):
            candidate.toolchain.program(program)
        device.connection(candidate.toolchain)
    except Error as error:
        verdict.obstacle = f"the candidate cannot be used: {error}"
    else:
        verdict.candidate = candidate.identity
        with _work_folder(output) as work:
            _Comparison(base, candidate, plan, work, verdict).run()
    verdict.seconds = time.monotonic() - start
    return verdict


@dataclass(frozen=True)
class _Comparison:
    base: Side
    candidate: Side
    plan: Plan
    work: Path
    verdict: Verdict

    def run(self) -> None:
        tests = list_tests(Attempt.start(self.base, self.work), self.plan.suite)
        names = [*(model.name for model in self.plan.models), *tests]
        names = [x for x in names if not self.plan.filter or self.plan.filter.search(x)]
        if not names:
            return
        base, candidate = (
            Attempt.start(side, self.work, may_use_cache=True)
            for side in (self.base, self.candidate)
        )
        models = {x.name: x for x in self.plan.models if x.name in names}
        tests, verified = [name for name in names if name not in models], []
        # Models come first, so that a slip in the name of one is found before the long step.
        for name, model in models.items():
            with progress.step(f"Verifying {name} on both"):
                verified.append(side_by_side(base, candidate, partial(run_model, choice=model)))
        before = [result for result, _ in verified] + self._try(base, tests)
        try:
            after = [later.result() for _, later in verified] + self._try(candidate, tests)
            self._compare(*self._with_bindings(before, after))
        except Error as error:
            self.verdict.obstacle = f"the candidate cannot be tested: {error}"

    def _with_bindings(
        self, before: list[CaseResult], after: list[CaseResult]
    ) -> tuple[list[CaseResult], list[CaseResult]]:
        base, candidate = (Attempt.start(side, self.work) for side in (self.base, self.candidate))
        with progress.step("Trying the Python bindings of both"):
            tried, later = side_by_side(
                base, candidate, lambda x: try_bindings(x, before if x is base else after)
            )
        if not later.result():
            self.verdict.notes.append("The candidate has no bindings for this Python to try.")
            return before, after
        return before + tried, after + later.result()

    def _compare(self, before: Sequence[CaseResult], after: Sequence[CaseResult]) -> None:
        self.verdict.changes = changes_between(before, after, (x.name for x in self.plan.models))
        # The base comes first, since a case that then passes there is a new failure to try again.
        for _ in range(self.plan.reruns):
            self._rerun_base()
        for _ in range(self.plan.reruns):
            self._rerun_candidate(before)
        self._measure([x for x in self.verdict.changes if x.has_changed or x.is_model])

    def _try(self, attempt: Attempt, names: Sequence[str]) -> list[CaseResult]:
        models, side = {x.name: x for x in self.plan.models}, attempt.side.identity.name
        results = []
        for name in (name for name in names if name in models):
            with progress.step(f"Verifying {name} on {side}"):
                results.append(run_model(attempt, models[name]))
        if paths := [self.plan.suite / name for name in names if name not in models]:
            with progress.step(f"Running {len(paths)} lit test{'s' * (len(paths) > 1)} on {side}"):
                results += run_tests(attempt, paths)
        return results

    def _rerun_base(self) -> None:
        """A case that fails on the base by chance would hide a real failure on the candidate."""
        doubtful = self.verdict.with_status(Status.NEWLY_PASSING, Status.STILL_FAILING)
        doubtful = [x for x in doubtful if x.base and x.base.fails_unexpectedly]
        results = self._rerun(self.base, doubtful)
        for change in doubtful:
            if (again := results.get(change.name)) and again.works:
                if change.status is Status.NEWLY_PASSING:
                    change.mark_flaky(again)
                else:
                    change.replace_base(again)

    def _rerun_candidate(self, before: Sequence[CaseResult]) -> None:
        failing = self.verdict.with_status(Status.NEWLY_FAILING)
        results = self._rerun(self.candidate, failing)
        for change in failing:
            if (again := results.get(change.name)) and again.works:
                change.mark_flaky(again)
            elif again and (again.kind == "wrong value" or not change.gives_wrong_values):
                change.candidate = again  # Its reproducer is beside the reports, not in the cache.
        # A test stops at a failure, so what comes after a flaky one has only now been run.
        late = results.keys() - {x.name for x in self.verdict.changes if x.candidate}
        changes = [x for x in self.verdict.changes if x.name not in late]
        earlier = [result for result in before if result.name in late]
        changes += changes_between(earlier, [results[name] for name in late], models=())
        self.verdict.changes = sorted(changes, key=lambda change: change.name)

    def _rerun(self, side: Side, failures: Sequence[Change]) -> dict[str, CaseResult]:
        """Whole tests run again, since a case may fail only in the module that it shares."""
        names = sorted({change.test for change in failures} - {BINDINGS})
        return {x.name: x for x in self._try(Attempt.start(side, self.work), names)}

    def _measure(self, changes: Sequence[Change]) -> None:
        toolchains = (self.base.toolchain, self.candidate.toolchain)
        cases = [change for change in changes if not change.is_model]
        groups = {f"Measuring {x.name}": [x] for x in changes if x.is_model}
        groups |= {f"Comparing the IR of {len(cases)} changed cases": cases} if cases else {}
        for step, group in groups.items():
            with progress.step(step):
                self.verdict.notes += filter(None, (measure(x, toolchains) for x in group))


@contextmanager
def _work_folder(output: Path) -> Iterator[Path]:
    """Afterwards it holds only the reproducers that failures name, or is gone."""
    work = Path(tempfile.mkdtemp(prefix="work-", dir=output)).resolve()
    try:
        yield work
    finally:
        for path in [*work.glob("*/*"), *work.glob("*/cache/*")]:
            if path.is_file():
                path.unlink()
            elif path.name not in ("cache", "reproducers"):
                shutil.rmtree(path, ignore_errors=True)
        for folder in [*work.glob("*/cache"), *work.glob("*"), work]:
            with suppress(OSError):
                folder.rmdir()
