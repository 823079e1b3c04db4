"""Compares two toolchains on the recorded cases, a batch at a time."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from oneflow_iree.checks.bump import tasks
from oneflow_iree.checks.bump.causes import causes_of
from oneflow_iree.checks.bump.results import CaseResult
from oneflow_iree.checks.bump.selection import Batch
from oneflow_iree.checks.bump.sides import Journal, Side
from oneflow_iree.checks.bump.verdict import Cause, Change, Status, Verdict
from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE, compare
from oneflow_iree.checks.corpus.export import folder_name
from oneflow_iree.checks.corpus.replay import NOT_TRIED, TOGETHER, Replayed
from oneflow_iree.checks.corpus.store import Corpus, Entry, StoredArray
from oneflow_iree.checks.pool import Pool
from oneflow_iree.checks.reduce.portable import SCRIPT
from oneflow_iree.checks.reduce.reproducers import IREE_FOLDER
from oneflow_iree.support import progress
from oneflow_iree.support.errors import DeviceError, Error
from oneflow_iree.support.files import atomic_folder
from oneflow_iree.support.worker import WorkerDiedError

REPRODUCERS = "reproducers"

_MOST_HANGS = 2
_MOST_INSPECTED = 10
_MOST_REPRODUCERS = 20

_Results = dict[str, Replayed]


class ReplayComparison:
    def __init__(
        self, journals: Sequence[Journal], corpus: Corpus, pool: Pool, verdict: Verdict
    ) -> None:
        self._journals, self._corpus, self._pool, self._verdict = journals, corpus, pool, verdict
        self._sides = self._base, self._candidate = [journal.side for journal in journals]
        self._features = {side: side.features for side in self._sides}
        self._batch_of: dict[str, Batch] = {}
        self._changes: dict[str, Change] = {}
        self._kept: dict[Batch, list[_Results]] = {}
        """Both sides' results, for the batches that may be tried again or timed."""
        self._seconds: list[float] = []
        self.entries: dict[str, Entry] = {}

    def run(self, batches: Sequence[Batch], max_failures: int) -> None:
        """It stops once `max_failures` cases newly fail, unless that is 0."""
        done = failed = 0
        total = sum(len(batch.entries) for batch in batches)
        questions = ((journal, batch) for batch in batches for journal in self._journals)
        with closing(self._pool.map(self._recalled, questions)) as answers:
            for title, group in itertools.groupby(batches, key=lambda batch: batch.title):
                found = f" ({failed} newly fail so far)" * bool(failed)
                with progress.step(f"[{done}/{total}] Replaying {title}{found}"):
                    for batch in group:
                        failed += self._add(batch, next(answers), next(answers))
                        done += len(batch.entries)
                        if 0 < max_failures <= failed:
                            break
                if 0 < max_failures <= failed:
                    break
        self._verdict.untried = total - done
        self._verdict.toolchain_seconds = sum(self._seconds)

    def confirm(self, reruns: int) -> None:
        """Whole batches run again, since a case may fail only in the module that it shares."""
        changes = self._changes
        # The base comes first, since a case that then passes there is a new failure to try again.
        for _ in range(reruns):
            self._rerun(self._base, [x for x in changes.values() if x.is_base_doubtful])
        # One batch for each cause is enough, or a wide failure would take three times as long.
        tried: set[Batch] = set()
        while reruns:
            causes = causes_of([*changes.values()], self.entries)
            groups = ([self._batch_of[name] for name in cause.cases] for cause in causes)
            confirmed = {self._batch_of[x.name] for x in self._failing()} & tried
            untried = ([x for x in y if x not in tried] for y in groups if confirmed.isdisjoint(y))
            if not (batches := {group[0] for group in untried if group}):
                break
            for _ in range(reruns):
                self._rerun(
                    self._candidate,
                    [x for x in self._failing() if self._batch_of[x.name] in batches],
                )
            tried |= batches
        self._verdict.changes += changes.values()

    def time_models(self) -> None:
        """One at a time, with nothing beside it."""
        for change in (x for x in self._changes.values() if x.is_model):
            batch = self._batch_of[change.name]
            results = [side[change.name] for side in self._kept[batch]]
            if any(x.kind for x in results):
                continue
            modules = [x.module or b"" for x in results]
            recording = self._corpus.recording(batch.entries[0])
            try:
                with progress.step(f"Timing {change.name}"):
                    question = (batch.path, recording, modules, self._verdict.max_slowdown)
                    change.run_time, spent = self._pool.call(
                        tasks.time_model, self._sides, *question
                    )
                    self._verdict.toolchain_seconds += spent * self._pool.jobs  # Nothing else runs.
            except DeviceError:
                raise
            except Error as error:
                self._verdict.notes.append(f"{change.name} was not timed: {error}")

    def inspect_changed(self) -> None:
        """One case for each cause, and then those whose results moved most."""
        changed = [x for x in self._changes.values() if x.has_changed and not x.is_model]
        firsts = {cause.cases[0] for cause in self._verdict.causes}
        chosen = [
            x for x in changed if x.name in self.entries and (x.name in firsts or not x.is_culprit)
        ]
        chosen = sorted(chosen, key=lambda x: (not x.is_culprit, -x.drift, x.name))[
            :_MOST_INSPECTED
        ]
        if chosen:
            with progress.step(
                f"Comparing the IR of {len(chosen)} of {len(changed)} changed cases"
            ):
                list(self._pool.map(self._inspect, chosen))

    def write_reproducers(
        self, output: Path, reductions: int, is_public: Callable[[Batch], bool]
    ) -> None:
        """For each cause. Only the largest `reductions` of them are reduced."""

        def write(numbered: tuple[int, Cause]) -> None:
            index, cause = numbered
            batch = self._batch_of[cause.cases[0]]
            self._explain(cause, output, reduces=index < reductions, keep_values=is_public(batch))

        def is_replayable(cause: Cause) -> bool:
            change = self._changes.get(cause.cases[0])
            return bool(change and change.candidate and change.candidate.detail != NOT_TRIED)

        causes = list(filter(is_replayable, self._verdict.causes))[:_MOST_REPRODUCERS]
        with closing(self._pool.map(write, enumerate(causes))) as written:
            for cause in causes:
                with progress.step(f"Writing a reproducer for {cause.cases[0]}"):
                    next(written)

    def _recalled(self, question: tuple[Journal, Batch]) -> _Results:
        journal, batch = question
        return journal.recall(batch.key, _Results, lambda: self._replay(journal.side, batch))

    def _replay(self, side: Side, batch: Batch) -> _Results:
        cases = self._corpus.recordings(batch.named)
        hangs = _MOST_HANGS + sum(bool(x.marks) for x in batch.entries)
        # The models always get threads, so that a race in the compiler can show.
        question = (side, batch.path, cases, hangs, batch.is_model or not self._pool.fills_cores)
        results, seconds = self._pool.call(tasks.replay_batch, *question)
        self._seconds += [seconds] * (side is self._candidate)
        if not batch.is_model:
            for result in results.values():
                result.module = result.compile_seconds = None
        return {batch.joint_name if name == TOGETHER else name: x for name, x in results.items()}

    def _add(self, batch: Batch, *sides: _Results) -> int:
        """Gives the number of its cases that newly fail."""
        names, changes = dict.fromkeys([*sides[0], *sides[1]]), []
        for name in names:
            results = [side.setdefault(name, Replayed()) for side in sides]
            pair = (
                self._result(x, batch, name, y) for x, y in zip(self._sides, results, strict=True)
            )
            before, after = pair
            changes.append(Change(name, before, after, batch.is_model, batch.is_strict))
            _measure(changes[-1], *results)
        self._changes |= {change.name: change for change in changes}
        self._batch_of |= dict.fromkeys(names, batch)
        self.entries |= batch.named
        if batch.is_model or any(x.is_base_doubtful or x.is_culprit for x in changes):
            self._kept[batch] = list(sides)
        return sum(change.is_culprit for change in changes)

    def _result(self, side: Side, batch: Batch, name: str, result: Replayed) -> CaseResult:
        entry = batch.named.get(name)
        mark = entry.mark_for(self._features[side]) if entry and batch.is_strict else None
        if mark and result.kind and result.stage == mark.stage:
            return CaseResult(name, result.kind, mark.reason, is_marked=True)
        return CaseResult(name, result.kind, result.detail, bool(mark and not result.kind))

    def _failing(self) -> list[Change]:
        return [x for x in self._changes.values() if x.status is Status.NEWLY_FAILING]

    def _rerun(self, side: Side, changes: Iterable[Change]) -> None:
        by_batch: dict[Batch, list[Change]] = {}
        for change in changes:
            by_batch.setdefault(self._batch_of[change.name], []).append(change)
        if not by_batch:
            return
        count = f"{len(by_batch)} module{'s' * (len(by_batch) > 1)}"
        with progress.step(f"Trying {count} again on {side.identity.name}"):
            answers = list(self._pool.map(functools.partial(self._replay, side), by_batch))
        for (batch, group), results in zip(by_batch.items(), answers, strict=True):
            for change in group:
                again = results.get(change.name, Replayed())
                result = self._result(side, batch, change.name, again)
                if side is self._base:
                    change.after_rerun_of_base(result)
                else:
                    change.after_rerun_of_candidate(result)
                if result.works:
                    kept = self._kept[batch]
                    kept[side is self._candidate][change.name] = again
                    _measure(change, *(x[change.name] for x in kept))

    def _inspect(self, change: Change) -> None:
        path = self._batch_of[change.name].path
        recording = self._corpus.recording(self.entries[change.name])
        before, after = (
            # A compiler that hung once is not waited for again.
            tasks.Inspected()
            if result and result.kind == "time-out"
            else self._pool.call(tasks.inspect, side, path, recording)
            for side, result in zip(self._sides, (change.base, change.candidate), strict=True)
        )
        change.module_bytes = before.module_bytes, after.module_bytes
        change.compile_seconds = before.compile_seconds, after.compile_seconds
        change.ir_diff = (
            tasks.diff("linalg", before.linalg, after.linalg)
            + tasks.diff("dispatches", before.dispatches, after.dispatches)
            + tasks.diff("LLVM IR", before.llvm_ir, after.llvm_ir)
        )

    def _explain(self, cause: Cause, output: Path, *, reduces: bool, keep_values: bool) -> None:
        name = cause.cases[0]
        batch, base = self._batch_of[name], self._changes[name].base
        right = self._base if base and base.works else None
        case = name if name in batch.named else TOGETHER
        question = (self._candidate, right, batch.path, case, self._corpus.recordings(batch.named))
        try:
            found, files = self._pool.call(tasks.explain, *question, reduces, keep_values)
        except WorkerDiedError as death:
            cause.notes = [f"There is no reproducer: its worker {death.with_last_words}"]
            return
        cause.ops, cause.notes = found.ops, found.notes
        if files:
            cause.folder = f"{REPRODUCERS}/{folder_name(name)}"
            write_files(files, output / cause.folder)
            script = (output / cause.folder / IREE_FOLDER / SCRIPT).absolute()
            for change in (self._changes[x] for x in cause.cases):
                assert change.candidate is not None
                detail = f"{change.candidate.detail}\nreproducer: {script}"
                change.candidate = replace(change.candidate, detail=detail)


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    with atomic_folder(folder) as staging:
        for name, content in files.items():
            (path := staging / name).parent.mkdir(exist_ok=True)
            path.write_bytes(content)
            if path.name == SCRIPT:
                path.chmod(0o755)


def _measure(change: Change, before: Replayed, after: Replayed) -> None:
    change.dispatches = before.dispatches, after.dispatches
    change.drift = _drift(before.outputs or (), after.outputs or (), change.is_model)
    if change.is_model:
        change.module_bytes = len(before.module or "") or None, len(after.module or "") or None
        change.compile_seconds = before.compile_seconds, after.compile_seconds


def _drift(before: Sequence[StoredArray], after: Sequence[StoredArray], is_model: bool) -> float:
    tolerance = MODEL_TOLERANCE if is_model else OP_TOLERANCE
    pairs = ((x, y) for x, y in zip(after, before, strict=False) if x != y)
    return max((compare(x.array, y.array, tolerance).severity for x, y in pairs), default=0.0)
