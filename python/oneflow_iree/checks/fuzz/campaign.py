"""Runs many programs on several workers, and reduces what they find."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.checks.fuzz.checking import check_numbers, write_script
from oneflow_iree.checks.fuzz.findings import Finding, merge
from oneflow_iree.checks.fuzz.messages import JointFailure, Outcome, Reduce, Reduction
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.fuzz.summary import Summary
from oneflow_iree.checks.fuzz.supervisor import Supervisor, WorkerDiedError, supervisors
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import write_bytes
from oneflow_iree.toolchain import Toolchain

_PROGRAMS_IN_A_SLICE = 100


@dataclass(frozen=True)
class Campaign:
    seed: int
    toolchain: Toolchain
    folder: Path
    """Gets each failing program at once, and then a folder of reproducers for each finding."""
    jobs: int = 1
    seconds_per_step: float = 120
    reduces: bool = True

    def run(self, numbers: Sequence[int]) -> Summary:
        size = min(_PROGRAMS_IN_A_SLICE, -(-len(numbers) // self.jobs))
        slices = [numbers[start : start + size] for start in range(0, len(numbers), size)]
        summary, count = Summary(self.seed, self.toolchain), min(self.jobs, len(slices))
        with supervisors(count, self.toolchain, self.seconds_per_step) as (idle, threads):

            def check(numbers: Sequence[int]) -> list[Outcome | JointFailure]:
                supervisor = idle.get()
                try:
                    return list(map(self._saved, check_numbers(supervisor, self.seed, numbers)))
                finally:
                    idle.put(supervisor)

            failed: list[Outcome] = []
            answers = threads.map(check, slices)
            for part in slices:
                found = f" ({len(failed)} failed so far)" if failed else ""
                with progress.step(f"Checking programs {part[0]} to {part[-1]}{found}"):
                    for answer in next(answers):
                        summary.add(answer)
                        if isinstance(answer, Outcome) and answer.failure:
                            failed.append(answer)
            supervisor = idle.get()
            findings = merge(failed, lambda script: self._reduce(supervisor, script))
        summary.findings += map(self._with_folder, findings)
        return summary

    def script(self, number: int) -> Script:
        with supervisors(1, self.toolchain, self.seconds_per_step) as (idle, _):
            written = write_script(idle.get(), self.seed, number)
        if isinstance(written, Outcome):
            raise Error(f"there is no program {number} of seed {self.seed}: {written.cause}")
        return written

    def _saved(self, answer: Outcome | JointFailure) -> Outcome | JointFailure:
        if isinstance(answer, Outcome) and answer.failure:
            self.folder.mkdir(parents=True, exist_ok=True)
            script = answer.script
            write_bytes(
                self.folder / f"{script.name}.py", f"# {answer.failure}\n{script.source}".encode()
            )
        return answer

    def _reduce(self, supervisor: Supervisor, script: Script) -> Reduction:
        if not self.reduces:
            return Reduction()
        try:
            with progress.step(f"Reducing program {script.number}"):
                (reduction,) = supervisor.run(Reduce(script, self.folder.absolute() / script.name))
        except WorkerDiedError as death:
            return Reduction(notes=(f"not reduced: the reducer {death}",))
        assert isinstance(reduction, Reduction)
        return reduction

    def _with_folder(self, finding: Finding) -> Finding:
        if finding.reduction.failure:
            finding.folder = self.folder / finding.scripts[0].name
        return finding
