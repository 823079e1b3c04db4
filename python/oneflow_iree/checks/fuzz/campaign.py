"""Spreads many programs over workers or shards, and reduces what they find."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from oneflow_iree.checks.fuzz.checking import FuzzWorker, Outcome
from oneflow_iree.checks.fuzz.dynamic.checking import DynamicOutcome
from oneflow_iree.checks.fuzz.findings import Reduction, merge, reduce_script
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.fuzz.series import Answers, Series
from oneflow_iree.checks.fuzz.summary import DynamicSummary, StaticSummary, Summary
from oneflow_iree.checks.pool import Pool
from oneflow_iree.checks.reduce import Failure
from oneflow_iree.checks.shards import Shard, check_whole, read_shard, write_shard
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import digest, package_digest, scratch_folder, write_bytes
from oneflow_iree.support.worker import WorkerDiedError
from oneflow_iree.toolchain import find_toolchain

_PROGRAMS_IN_A_STEP = 100


class _Part(msgspec.Struct):
    shard: Shard
    answers: Answers


@dataclass(frozen=True)
class Campaign:
    series: Series
    numbers: Sequence[int]
    folder: Path
    """Gets each failing program at once, and then a folder of reproducers for each finding."""

    def run(self, pool: Pool, shard: tuple[int, int] | None = None) -> Answers:
        number, count = shard or (1, 1)
        try:
            answers = self._spread(pool, self.numbers[number - 1 :: count])
        except WorkerDiedError as death:
            raise Error(f"the fuzzer's worker {death.with_last_words}") from None
        if shard:
            write_shard(_Part(Shard(number, count, self._key), answers), self.folder)
        return answers

    def merged(self, folders: Sequence[Path]) -> Answers:
        parts = [read_shard(x, _Part, lambda _, counts: Counter(counts)) for x in folders]
        for folder, part in zip(folders, parts, strict=True):
            if part.shard.key != self._key:
                raise Error(
                    f"the shard in {folder} is of another run: repeat its command, with --merge in "
                    "place of --shard"
                )
        check_whole([part.shard for part in parts])
        answers = Answers()
        for part in parts:
            answers.extend(part.answers)
        self._save(answers.failed)
        return answers

    def summary(self, answers: Answers, *, reduces: bool) -> Summary:
        settings = self.series.seed, find_toolchain(self.series.toolchain)
        if self.series.is_dynamic:
            dynamic, backward = DynamicSummary(*settings), DynamicSummary(*settings)
            for outcome in sorted(answers.dynamic, key=lambda x: x.script.number):
                (backward if outcome.script.is_backward else dynamic).add(outcome)
            dynamic.findings += backward.findings
            dynamic.gradients = backward if self.series.checks_gradients else None
            return dynamic
        summary, gradients = StaticSummary(*settings), StaticSummary(*settings)
        summary.gradients = gradients if self.series.checks_gradients else None
        for answer in sorted(answers.static, key=lambda x: x.script.number):
            (gradients if answer.script.is_backward else summary).add(answer)
        for joint in answers.joint:
            summary.add(joint)
        with scratch_folder() as cache, self.series.worker(cache) as worker:
            failures = {x.script: x.failure for x in answers.failed}
            reduce = functools.partial(self._reduce, worker, failures)
            findings = merge(answers.static, reduce if reduces else lambda _: Reduction())
        for finding in findings:
            if finding.reduction.failure:
                finding.folder = self.folder / finding.scripts[0].name
        summary.findings += findings
        return summary

    @property
    def _key(self) -> str:
        series = self.series
        programs = series.seed, series.is_dynamic, series.checks_gradients, repr(self.numbers)
        return digest(*programs, series.build, series.device.name, package_digest())

    def _spread(self, pool: Pool, numbers: Sequence[int]) -> Answers:
        for_each_job = max(-(-len(numbers) // pool.jobs), 1)
        size = 1 if self.series.is_dynamic else min(_PROGRAMS_IN_A_STEP, for_each_job)

        def check(part: Sequence[int]) -> Answers:
            self._save((found := pool.call(self.series.check, part)).failed)
            return found

        answers = Answers()
        with closing(pool.map(check, _slices(numbers, size))) as done:
            for step in _slices(numbers, _PROGRAMS_IN_A_STEP // size * size):
                found = f" ({len(answers.failed)} failed so far)" if answers.failed else ""
                with progress.step(f"Checking programs {step[0]} to {step[-1]}{found}"):
                    for _ in _slices(step, size):
                        answers.extend(next(done))
        return answers

    def _save(self, failed: Iterable[Outcome | DynamicOutcome]) -> None:
        for outcome in failed:
            self.folder.mkdir(parents=True, exist_ok=True)
            comment = "".join(f"# {line}\n" for line in str(outcome.failure).splitlines())
            script = outcome.script
            write_bytes(self.folder / f"{script.name}.py", (comment + script.source).encode())

    def _reduce(
        self, worker: FuzzWorker, failures: Mapping[Script, Failure | None], script: Script
    ) -> Reduction:
        folder = self.folder.absolute() / script.name
        try:
            with progress.step(f"Reducing program {script.number}"):
                return worker.call(reduce_script, script, worker.config, folder, failures[script])
        except WorkerDiedError as death:
            return Reduction(notes=(f"not reduced: the reducer {death.with_last_words}",))


def _slices(numbers: Sequence[int], size: int) -> list[Sequence[int]]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
