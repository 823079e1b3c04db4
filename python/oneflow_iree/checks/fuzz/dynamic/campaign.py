"""Runs many dynamic programs on several workers, however often a worker dies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from oneflow_iree.checks.fuzz.checking import failure_of_death
from oneflow_iree.checks.fuzz.dynamic.messages import (
    CheckDynamic,
    DynamicOutcome,
    DynamicScript,
    WriteDynamic,
)
from oneflow_iree.checks.fuzz.dynamic.summary import DynamicSummary
from oneflow_iree.checks.fuzz.supervisor import Supervisor, WorkerDiedError, supervisors
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import write_bytes
from oneflow_iree.toolchain import Toolchain

_PROGRAMS_IN_A_STEP = 100


@dataclass(frozen=True)
class DynamicCampaign:
    seed: int
    toolchain: Toolchain
    folder: Path
    """Gets each failing program at once."""
    jobs: int = 1
    seconds_per_step: float = 120

    def run(self, numbers: Sequence[int]) -> DynamicSummary:
        summary, count = DynamicSummary(self.seed, self.toolchain), min(self.jobs, len(numbers))
        with supervisors(count, self.toolchain, self.seconds_per_step) as (idle, threads):

            def check(number: int) -> DynamicOutcome:
                supervisor = idle.get()
                try:
                    written = self._write(supervisor, number)
                    if isinstance(written, DynamicOutcome):
                        return written
                    return self._saved(check_script(supervisor, written))
                finally:
                    idle.put(supervisor)

            outcomes = threads.map(check, numbers)
            for start in range(0, len(numbers), _PROGRAMS_IN_A_STEP):
                part, failed = numbers[start : start + _PROGRAMS_IN_A_STEP], len(summary.failed)
                found = f" ({failed} failed so far)" if failed else ""
                with progress.step(f"Checking programs {part[0]} to {part[-1]}{found}"):
                    summary.outcomes += [next(outcomes) for _ in part]
        return summary

    def script(self, number: int) -> DynamicScript:
        with supervisors(1, self.toolchain, self.seconds_per_step) as (idle, _):
            written = self._write(idle.get(), number)
        if isinstance(written, DynamicOutcome):
            raise Error(f"there is no program {number} of seed {self.seed}: {written.cause}")
        return written

    def _write(self, supervisor: Supervisor, number: int) -> DynamicScript | DynamicOutcome:
        try:
            (script,) = supervisor.run(WriteDynamic(self.seed, number))
        except WorkerDiedError as death:
            cause = f"eager {death} on the example"
            return DynamicOutcome(DynamicScript(self.seed, number, ""), "discarded", cause)
        assert isinstance(script, DynamicScript)
        return script

    def _saved(self, outcome: DynamicOutcome) -> DynamicOutcome:
        if outcome.failure:
            self.folder.mkdir(parents=True, exist_ok=True)
            comment = "".join(f"# {line}\n" for line in str(outcome.failure).splitlines())
            script = outcome.script
            write_bytes(self.folder / f"{script.name}.py", (comment + script.source).encode())
        return outcome


def check_script(supervisor: Supervisor, script: DynamicScript) -> DynamicOutcome:
    """A call that ends eager's process is still made on the compiled model."""
    task = CheckDynamic(script)
    while True:
        try:
            (outcome,) = supervisor.run(task)
        except WorkerDiedError as death:
            call = death.step.detail
            if death.step.stage == "eager" and call not in task.fatal_calls:
                task = replace(task, fatal_calls=task.fatal_calls | {call})
                continue
            if death.step.stage == "eager":
                return DynamicOutcome(script, "discarded", f"eager {death}")
            failure = failure_of_death(death)
            if death.step.stage == "capture":
                return DynamicOutcome(script, "failed", failure=failure)
            failure = replace(failure, detail=f"at {call}, {failure.detail}")
            outcome = DynamicOutcome(script, "compiled", failure=failure)
            outcome.calls["failed", ""] += 1
        assert isinstance(outcome, DynamicOutcome)
        return outcome
