"""Runs many programs on several workers, and reduces what they find."""

from __future__ import annotations

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from oneflow_iree.checks.fuzz.checking import (
    FuzzWorker,
    JointFailure,
    Outcome,
    check_scripts,
    outcome_of_death,
)
from oneflow_iree.checks.fuzz.dynamic.checking import DynamicOutcome, check_dynamic
from oneflow_iree.checks.fuzz.dynamic.generator import write_dynamic
from oneflow_iree.checks.fuzz.findings import Reduction, merge, reduce_script
from oneflow_iree.checks.fuzz.generator import write_script
from oneflow_iree.checks.fuzz.script import DynamicScript, Script
from oneflow_iree.checks.fuzz.summary import DynamicSummary, StaticSummary, Summary
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import scratch_folder, write_bytes
from oneflow_iree.support.worker import WorkerDiedError
from oneflow_iree.toolchain import Toolchain

S = TypeVar("S", bound=Script)
A = TypeVar("A", bound=Outcome | JointFailure | DynamicOutcome)

_PROGRAMS_IN_A_STEP = 100
_PROGRAMS_IN_A_MODULE = 25


@dataclass(frozen=True)
class Campaign:
    seed: int
    toolchain: Toolchain
    folder: Path
    """Gets each failing program at once, and then a folder of reproducers for each finding."""
    jobs: int = 1
    seconds_per_step: float = 120
    reduces: bool = True
    dynamic: bool = False
    device: Device | None = None

    def run(self, numbers: Sequence[int]) -> Summary:
        return self._run_dynamic(numbers) if self.dynamic else self._run_static(numbers)

    def script(self, number: int) -> Script:
        with self._workers(1) as (worker,):
            written = self._write(worker, write_dynamic if self.dynamic else write_script, number)
        if isinstance(written, Outcome):
            raise Error(f"there is no program {number} of seed {self.seed}: {written.cause}")
        return written

    def _run_static(self, numbers: Sequence[int]) -> Summary:
        summary = StaticSummary(self.seed, self.toolchain)
        size = min(_PROGRAMS_IN_A_STEP, -(-len(numbers) // self.jobs))
        with self._workers(self.jobs) as workers:
            failed = []
            for answer in self._spread(workers, self._check_static, numbers, size):
                summary.add(answer)
                if isinstance(answer, Outcome) and answer.failure:
                    failed.append(answer)
            findings = merge(failed, lambda script: self._reduce(workers[0], script))
        for finding in findings:
            if finding.reduction.failure:
                finding.folder = self.folder / finding.scripts[0].name
        summary.findings += findings
        return summary

    def _check_static(
        self, worker: FuzzWorker, numbers: Sequence[int]
    ) -> Iterator[Outcome | JointFailure]:
        written = [self._write(worker, write_script, number) for number in numbers]
        yield from (x for x in written if isinstance(x, Outcome))
        for optimize in (True, False):
            scripts = [x for x in written if isinstance(x, Script) and x.optimize == optimize]
            modules = -(-len(scripts) // _PROGRAMS_IN_A_MODULE)
            for index in range(modules):
                yield from check_scripts(worker, scripts[index::modules])

    def _run_dynamic(self, numbers: Sequence[int]) -> Summary:
        summary = DynamicSummary(self.seed, self.toolchain)
        with self._workers(self.jobs) as workers:
            for outcome in self._spread(workers, self._check_dynamic, numbers, 1):
                summary.add(outcome)
        return summary

    def _check_dynamic(
        self, worker: FuzzWorker, numbers: Sequence[int]
    ) -> Iterator[DynamicOutcome]:
        for number in numbers:
            if isinstance(written := self._write(worker, write_dynamic, number), Outcome):
                yield DynamicOutcome(
                    DynamicScript(self.seed, number, ""), "discarded", written.cause
                )
            else:
                yield check_dynamic(worker, written)

    @contextmanager
    def _workers(self, count: int) -> Iterator[list[FuzzWorker]]:
        """Each starts its process only once it has work."""
        with scratch_folder() as cache, ExitStack() as stack:
            settings = self.toolchain, self.seconds_per_step, cache, self.device
            yield [stack.enter_context(FuzzWorker(*settings)) for _ in range(count)]

    def _spread(
        self,
        workers: Sequence[FuzzWorker],
        check: Callable[[FuzzWorker, Sequence[int]], Iterator[A]],
        numbers: Sequence[int],
        size: int,
    ) -> list[A]:
        """Give `size` programs at a time to whichever worker is idle. The answers are in order."""
        idle: queue.SimpleQueue[FuzzWorker] = queue.SimpleQueue()
        for worker in workers:
            idle.put(worker)

        def work(part: Sequence[int]) -> list[A]:
            worker = idle.get()
            try:
                return list(map(self._saved, check(worker, part)))
            finally:
                idle.put(worker)

        answers: list[A] = []
        threads = ThreadPoolExecutor(len(workers))
        try:
            done = threads.map(work, _slices(numbers, size))
            for step in _slices(numbers, _PROGRAMS_IN_A_STEP // size * size):
                failed = sum(bool(x.failure) for x in answers if not isinstance(x, JointFailure))
                found = f" ({failed} failed so far)" if failed else ""
                with progress.step(f"Checking programs {step[0]} to {step[-1]}{found}"):
                    answers += [answer for _ in _slices(step, size) for answer in next(done)]
        finally:
            # A thread that is still at work ends when its worker is closed.
            threads.shutdown(wait=False, cancel_futures=True)
        return answers

    def _write(
        self, worker: FuzzWorker, write: Callable[[int, int], S], number: int
    ) -> S | Outcome:
        """The program, or an `Outcome` if eager crashed or hung while it was generated."""
        try:
            return worker.call(write, self.seed, number)
        except WorkerDiedError as death:
            return outcome_of_death(death, Script(self.seed, number, ""))

    def _saved(self, answer: A) -> A:
        if answer.failure and isinstance(answer, Outcome | DynamicOutcome):
            self.folder.mkdir(parents=True, exist_ok=True)
            comment = "".join(f"# {line}\n" for line in str(answer.failure).splitlines())
            script = answer.script
            write_bytes(self.folder / f"{script.name}.py", (comment + script.source).encode())
        return answer

    def _reduce(self, worker: FuzzWorker, script: Script) -> Reduction:
        if not self.reduces:
            return Reduction()
        folder = self.folder.absolute() / script.name
        try:
            with progress.step(f"Reducing program {script.number}"):
                return worker.call(reduce_script, script, worker.config, folder)
        except WorkerDiedError as death:
            return Reduction(notes=(f"not reduced: the reducer {death.with_last_words}",))


def _slices(numbers: Sequence[int], size: int) -> list[Sequence[int]]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
