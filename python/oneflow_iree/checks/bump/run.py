"""The steps of a bump: try both toolchains, try again what differs, and explain what changed."""

from __future__ import annotations

import re
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from oneflow_iree.backend.iree import cache
from oneflow_iree.backend.iree.workarounds import KNOWN_BUGS
from oneflow_iree.checks.bump import tasks
from oneflow_iree.checks.bump.bindings import covering, try_bindings
from oneflow_iree.checks.bump.causes import causes_of
from oneflow_iree.checks.bump.lit_comparison import compare_tests
from oneflow_iree.checks.bump.replay_comparison import ReplayComparison
from oneflow_iree.checks.bump.results import BINDINGS, CaseResult
from oneflow_iree.checks.bump.selection import (
    Batch,
    TestFile,
    batches_of,
    is_replayed,
    on_other_instruction_sets,
    recorded,
)
from oneflow_iree.checks.bump.sides import Identity, Journal, Side
from oneflow_iree.checks.bump.suite import LitRun, seconds_per_test
from oneflow_iree.checks.bump.verdict import BugChange, Change, Verdict
from oneflow_iree.checks.corpus.capture import Source, current_listing
from oneflow_iree.checks.corpus.sources import BugReproducers, FuzzedPrograms, ModelChoice
from oneflow_iree.checks.corpus.store import GRADIENT_SUFFIX, Corpus, Entry, Listing
from oneflow_iree.checks.known_bugs import Finding
from oneflow_iree.checks.pool import Pool, open_pool
from oneflow_iree.checks.shards import Shard
from oneflow_iree.frontend.framework import has_oneflow
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import DeviceError, Error
from oneflow_iree.support.files import digest
from oneflow_iree.support.worker import WorkerDiedError

T = TypeVar("T")

_UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Scope:
    """What there is to try."""

    suite: Path
    corpus: Corpus
    models: Sequence[ModelChoice]
    fuzzed: FuzzedPrograms
    filter: re.Pattern[str] | None
    jobs: int

    def keeps(self, name: str) -> bool:
        return not self.filter or self.filter.search(name) is not None


@dataclass(frozen=True)
class Plan:
    scope: Scope
    paths: Collection[str]
    device: Device
    time_limit: float
    """The seconds for one compile or run."""
    reruns: int
    max_slowdown: float
    max_failures: int
    reductions: int
    public: Collection[str] | None
    """The models whose values may go into a reproducer. None allows those of any case."""
    is_suite_public: bool
    shard: tuple[int, int] | None = None
    workers: str | None = None
    explains: bool = True
    """Whether to compare the IR of changed cases, and to write reproducers."""


@dataclass(frozen=True)
class Selection:
    listings: dict[str, Listing]
    lit_tests: list[str]
    notes: list[str]


def select(scope: Scope, sides: Sequence[Side], work: Path) -> Selection:
    """Records what is to be replayed. The other tests run under lit."""
    lit = LitRun(sides[0], work)
    tests = list(filter(scope.keeps, lit.list_tests(scope.suite, as_bump=False)))
    chosen = tests if scope.filter else lit.list_tests(scope.suite, as_bump=True)
    features = [side.features for side in sides]
    files = [TestFile(scope.suite / x, x) for x in tests if (scope.suite / x).is_file()]
    # Models come first, so that a mistyped name is reported before the long suite.
    sources: list[Source | TestFile] = [x for x in scope.models if scope.keeps(x.test)]
    sources += (x for x in files if is_replayed(x.file, features))
    notes = []
    extras: list[Source] = [scope.fuzzed] if scope.fuzzed.count else []
    for extra in (*extras, BugReproducers()):
        if not scope.keeps(extra.test):
            continue
        if has_oneflow() or current_listing(extra.test, extra.folder, scope.corpus):
            sources.append(extra)
        else:
            notes.append(f"'{extra.test}' was left out: it is not recorded, and needs OneFlow.")
    found = recorded(sources, scope.corpus, scope.jobs)
    for test, problem in found.problems.items():
        notes.append(
            f"{test} runs under lit, since it cannot be recorded: {problem.splitlines()[0]}"
        )
    under_lit = [
        x for x in tests if x in found.problems or (x in chosen and x not in found.listings)
    ]
    return Selection(found.listings, under_lit, notes)


def bump(base_name: str, candidate_name: str, plan: Plan, output: Path) -> Verdict:
    """Failures leave their reproducers under `output`."""
    start, scope = time.monotonic(), plan.scope
    seconds = seconds_per_test(plan.time_limit) + plan.device.seconds_in_queue
    with open_pool(scope.jobs, plan.workers, plan.device, seconds) as pool:
        device = pool.device
        base = Side.of(base_name, device, plan.time_limit)
        verdict = Verdict(base.identity, Identity(candidate_name), plan.max_slowdown)
        if not device.is_host_cpu:
            device.connection(base.toolchain)
            verdict.notes.append(f"The device is {device.name}, for {device.compiler_target}.")
        if scope.filter:
            verdict.notes.append(
                f"Only tests and models that match {scope.filter.pattern} were run."
            )
        try:
            candidate = Side.of(candidate_name, device, plan.time_limit)
            candidate.toolchain.program("iree-opt")
            device.connection(candidate.toolchain)
        except Error as error:
            verdict.obstacle = f"the candidate cannot be used: {error}"
        else:
            verdict.candidate = candidate.identity
            journals = Journal(base, scope.corpus.folder), Journal(candidate, output / _UNFINISHED)
            with _work_folder(output) as work:
                try:
                    _Bump(journals, plan, pool, verdict, output, work).run()
                except DeviceError as error:
                    verdict.obstacle = f"the device failed during the run: {error}"
                except WorkerDiedError as death:
                    verdict.obstacle = f"a worker {death.with_last_words}"
    if not verdict.obstacle:
        cache.clear(output / _UNFINISHED)
        for folder in (*output.glob(f"{_UNFINISHED}/*"), output / _UNFINISHED):
            with suppress(OSError):
                folder.rmdir()
    verdict.changes.sort(key=lambda change: change.name)
    verdict.seconds = time.monotonic() - start
    return verdict


@dataclass(frozen=True)
class _Bump:
    journals: tuple[Journal, Journal]
    plan: Plan
    pool: Pool
    verdict: Verdict
    output: Path
    work: Path

    def run(self) -> None:
        plan, scope, verdict = self.plan, self.plan.scope, self.verdict
        selection = select(scope, [x.side for x in self.journals], self.work)
        verdict.notes += selection.notes
        listings = dict(selection.listings)
        bugs = listings.pop(BugReproducers.test, None)
        batches = list(self._batches(listings))
        if plan.shard:
            whole = [x.key for x in batches], selection.lit_tests, bool(bugs)
            verdict.shard = Shard(*plan.shard, digest(*(x.side.key for x in self.journals), *whole))
        if fuzzed := listings.get(scope.fuzzed.test):
            backward = sum(x.name.endswith(GRADIENT_SUFFIX) for x in fuzzed.entries)
            count = len(fuzzed.entries) - backward
            verdict.notes.append(
                f"The fuzzer's part was {count} program{'s' * (count != 1)} of seed "
                f"{scope.fuzzed.seed}, and the gradients of {backward}."
            )
        replays = ReplayComparison(self.journals, scope.corpus, self.pool, verdict)
        replays.run(self._share(batches), plan.max_failures)
        replays.confirm(plan.reruns)
        entries = [x for listing in listings.values() for x in listing.entries]
        verdict.changes += self._share([self._ended(x) for x in entries if not x.file])
        if not verdict.untried:
            tests = self._share(selection.lit_tests)
            if tests:
                compare_tests(self.journals, scope.suite, tests, plan.reruns, self.work, verdict)
            if (listings or selection.lit_tests) and self._share([BINDINGS]):
                self._try_bindings(listings.values())
            if bugs:
                self._examine_bugs(bugs)
            replays.time_models()
        verdict.causes = causes_of(verdict.changes, replays.entries)
        if plan.explains:
            replays.inspect_changed()
            replays.write_reproducers(self.output, plan.reductions, self._is_public)

    def _batches(self, listings: dict[str, Listing]) -> Iterator[Batch]:
        scope, paths = self.plan.scope, self.plan.paths
        models = {x.test for x in scope.models}
        for test, listing in listings.items():
            is_model, is_strict = test in models, test != scope.fuzzed.test
            yield from batches_of(listing, paths, is_model=is_model, is_strict=is_strict)
        if self.plan.device.is_host_cpu:
            files = (x for test, x in listings.items() if test not in (*models, scope.fuzzed.test))
            yield from on_other_instruction_sets(files, paths)

    def _share(self, items: list[T]) -> list[T]:
        number, count = self.plan.shard or (1, 1)
        return items[number - 1 :: count]

    def _ended(self, entry: Entry) -> Change:
        """A case that ended as it was captured, before any toolchain had a part in it."""
        marks = (entry.mark_for(journal.side.features) for journal in self.journals)
        kind = "capture" if entry.problem else None
        before, after = (
            CaseResult(entry.name, kind, entry.problem, bool(x and x.stage == "capture"))
            for x in marks
        )
        return Change(entry.name, before, after)

    def _is_public(self, batch: Batch) -> bool:
        plan = self.plan
        if plan.public is None or batch.title == plan.scope.fuzzed.test:
            return True
        return batch.title in plan.public if batch.is_model else plan.is_suite_public

    def _try_bindings(self, listings: Collection[Listing]) -> None:
        corpus = self.plan.scope.corpus
        entries = covering(x for listing in listings for x in listing.entries if not x.marks)
        question = digest(BINDINGS, [x.key for x in entries])

        def ask(journal: Journal) -> list[CaseResult]:
            def tried() -> list[CaseResult]:
                return list(filter(None, [try_bindings(journal.side, entries, corpus)]))

            return journal.recall(digest(question, journal.side.location), list[CaseResult], tried)

        with progress.step("Trying the Python bindings"):
            if after := ask(self.journals[1]):
                before = ask(self.journals[0])
                self.verdict.changes.append(Change(BINDINGS, next(iter(before), None), after[0]))
            else:
                self.verdict.notes.append("The candidate has no bindings for this Python to try.")

    def _examine_bugs(self, listing: Listing) -> None:
        """One with a caveat is left out: that its reproducer passes would mean nothing."""
        corpus = self.plan.scope.corpus
        kind, entries = self.pool.device.compiler_target.kind, {x.name: x for x in listing.entries}
        bugs = (x for x in KNOWN_BUGS.values() if kind in x.devices and not x.caveat)
        names = self._share(
            [x.name for x in bugs if x.name in entries or not isinstance(x.reproducer, str)]
        )

        def examine(name: str) -> BugChange:
            return BugChange(name, *(finding(name, journal) for journal in self.journals))

        def finding(name: str, journal: Journal) -> Finding:
            def ask() -> Finding:
                recording = corpus.recording(entries[name]) if name in entries else None
                return self.pool.call(tasks.examine_bug, journal.side, name, recording)

            return journal.recall(digest(name, name in entries and entries[name].key), Finding, ask)

        with (
            progress.step(f"Trying {len(names)} known bugs"),
            closing(self.pool.map(examine, names)) as found,
        ):
            self.verdict.bugs = sorted(found, key=lambda bug: bug.name)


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
