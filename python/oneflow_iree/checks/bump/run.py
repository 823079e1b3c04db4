"""The steps of a bump: try both toolchains, try again what differs, and measure what changed."""

from __future__ import annotations

import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from oneflow_iree.backend.iree.compilation import Inspection
from oneflow_iree.bench.module_timer import module_timer
from oneflow_iree.bench.timing import Ratio, alternate
from oneflow_iree.checks.bump.results import BINDINGS, Artifacts, CaseResult
from oneflow_iree.checks.bump.sides import Attempt, Identity, Side, side_by_side
from oneflow_iree.checks.bump.suite import list_tests, run_tests
from oneflow_iree.checks.bump.verdict import Change, Status, Verdict, changes_between
from oneflow_iree.checks.bump.workers import ModelChoice, try_bindings, try_model
from oneflow_iree.compiler.config import Config
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support import process, progress
from oneflow_iree.support.errors import Error

_TIMED_ROUNDS = 9
_NUMBERED_NAME = re.compile(r"(?<=[%!#])\d+\b")


@dataclass(frozen=True)
class Plan:
    suite: Path
    models: Sequence[ModelChoice]
    filter: re.Pattern[str] | None
    reruns: int
    max_slowdown: float
    device: Device
    time_limit: float
    """The seconds for one compile or run."""


def bump(base_name: str, candidate_name: str, plan: Plan, output: Path) -> Verdict:
    """Compiler failures leave their reproducers under `output`."""
    start, device = time.monotonic(), plan.device
    base = Side.of(base_name, device, plan.time_limit)
    verdict = Verdict(base.identity, Identity(candidate_name), plan.max_slowdown)
    if not device.is_host_cpu:
        device.connection(base.config.toolchain)
        verdict.notes.append(f"The device is {device.name}, for {device.compiler_target}.")
    if plan.filter:
        verdict.notes.append(f"Only tests and models that match {plan.filter.pattern} were run.")
    try:
        candidate = Side.of(candidate_name, device, plan.time_limit)
        for program in ("iree-opt", "iree-run-module"):
            candidate.config.toolchain.program(program)
        device.connection(candidate.config.toolchain)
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
        # Models come first, so that a mistyped name is reported before the long suite.
        for name, model in models.items():
            with progress.step(f"Verifying {name} on both"):
                verified.append(side_by_side(base, candidate, partial(try_model, choice=model)))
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
        self._measure_all([x for x in self.verdict.changes if x.has_changed or x.is_model])

    def _try(self, attempt: Attempt, names: Sequence[str]) -> list[CaseResult]:
        models, side = {x.name: x for x in self.plan.models}, attempt.side.identity.name
        results = []
        for name in (name for name in names if name in models):
            with progress.step(f"Verifying {name} on {side}"):
                results.append(try_model(attempt, models[name]))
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
        # A test stops at its first failure, so the cases after a flaky one have only now run.
        late = results.keys() - {x.name for x in self.verdict.changes if x.candidate}
        changes = [x for x in self.verdict.changes if x.name not in late]
        earlier = [result for result in before if result.name in late]
        changes += changes_between(earlier, [results[name] for name in late], models=())
        self.verdict.changes = sorted(changes, key=lambda change: change.name)

    def _rerun(self, side: Side, failures: Sequence[Change]) -> dict[str, CaseResult]:
        """Whole tests run again, since a case may fail only in the module that it shares."""
        names = sorted({change.test for change in failures} - {BINDINGS})
        return {x.name: x for x in self._try(Attempt.start(side, self.work), names)}

    def _measure_all(self, changes: Sequence[Change]) -> None:
        configs = (self.base.config, self.candidate.config)
        cases = [change for change in changes if not change.is_model]
        groups = {f"Measuring {x.name}": [x] for x in changes if x.is_model}
        groups |= {f"Comparing the IR of {len(cases)} changed cases": cases} if cases else {}
        for step, group in groups.items():
            with progress.step(step):
                self.verdict.notes += filter(None, (_measure(x, configs) for x in group))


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


def _measure(change: Change, configs: Sequence[Config]) -> str | None:
    """Compile the case alone on both sides, without the cache, for its figures and its diff.

    Gives the reason if a model cannot be timed.
    """
    results = change.measured
    places = [result.evidence for result in results if result and result.evidence]
    if len(places) < len(results):
        return None
    if any(place.is_file() for place in places):
        texts = [x.read_text(errors="replace") if x.is_file() else "" for x in places]
        change.ir_diff = _diff("FileCheck's input", *texts)
        return None
    optimize = not (change.failure and "optimize=False" in change.failure.detail)
    linalg = [Artifacts(place, optimize).linalg for place in places]
    inspections = [
        # A compiler that hung once is not waited for again.
        Inspection(text, replace(config, optimize=optimize).iree)
        if text and x and x.kind != "time-out"
        else None
        for text, config, x in zip(linalg, configs, results, strict=True)
    ]
    before, after = (x and x.timed_module() for x in inspections)
    change.module_bytes = (len(before[0]) if before else None, len(after[0]) if after else None)
    change.compile_seconds = (before[1] if before else None, after[1] if after else None)
    if change.has_changed:
        change.ir_diff = _diff("linalg", *linalg) + _compilers_diff(inspections)
    if change.is_model and all(result and result.works for result in results):
        if not (before and after):
            side = "candidate" if before else "base"
            return f"{change.name} was not timed: the {side} did not compile it a second time"
        try:
            connections = [config.connection for config in configs]
            calls = [Artifacts(place).call_folder for place in places]
            sides = zip((before[0], after[0]), calls, connections, strict=True)
            change.run_time = Ratio.of(*alternate([module_timer(*x) for x in sides], _TIMED_ROUNDS))
        except Error as error:
            return f"{change.name} was not timed: {error}"
    return None


def _compilers_diff(inspections: Sequence[Inspection | None]) -> str:
    before, after = inspections
    if not (before and after):
        return ""
    dispatches = _diff("dispatches", before.ir_after("flow"), after.ir_after("flow"))
    return dispatches + _diff("LLVM IR", before.optimized_llvm_ir(), after.optimized_llvm_ir())


def _diff(stage: str, before: str | None, after: str | None) -> str:
    if before == after:
        return ""
    if before is None or after is None:
        return f"# {stage}: the {'base' if before is None else 'candidate'} did not get this far\n"
    # One new value renumbers all that follow, which would bury the change.
    blanked = [_NUMBERED_NAME.sub("_", text) for text in (before, after)]
    texts = blanked if blanked[0] != blanked[1] else [before, after]
    # difflib takes minutes on a model's LLVM IR.
    with tempfile.TemporaryDirectory() as scratch, suppress(Error):
        for side, text in zip(("base", "candidate"), texts, strict=True):
            Path(scratch, side).write_text(text, encoding="utf-8")
        labels = (f"--label=base: {stage}", f"--label=candidate: {stage}")
        return process.run(["diff", "-u", *labels, "base", "candidate"], cwd=scratch).stdout
    return f"# {stage}: it differs, and `diff` is not installed to show how\n"
