"""Runs a file's cases in a worker process, so that a crash or a hang costs only its own case."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.runtime.devices import Device, features_of
from oneflow_iree.runtime.devices.selection import DEVICE_VARIABLE
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import START, Step, Worker, WorkerDiedError, survive
from oneflow_iree.testing.cases import ExpectedFailure, Outcome, Slow
from oneflow_iree.testing.expected_failures import ListedFailures
from oneflow_iree.testing.gradients import SUFFIX, cases_of
from oneflow_iree.toolchain import Toolchain

_BATCH_SIZE = 40
_LOG_CHARACTERS = 3000
_LEAST_SECONDS_TO_LOAD = 300


@dataclass(frozen=True)
class Harness:
    file: Path
    toolchain: Toolchain
    device: Device
    seconds_per_step: float
    save: Path | None = None
    slow: Slow = "none"
    only_gradients: bool = False

    def run(self, names: Sequence[str] | None) -> Iterator[Outcome]:
        """Run the named cases, or else all that are not too slow."""
        features, listed = features_of(self.toolchain, self.device), ListedFailures(self.file)
        # These are for a file that calls `ofi.compile` itself. Under lit it has them too.
        variables = {"ONEFLOW_IREE_TOOLCHAIN": str(self.toolchain.folder)}
        variables[DEVICE_VARIABLE] = self.device.name
        with Worker(self._time_limit, environment=os.environ | variables) as worker:
            try:
                declared = worker.call(self._declared)
            except WorkerDiedError as death:
                raise self._load_error(death) from None
            listed.check_names(declared)
            if unknown := set(names or ()) - declared.keys():
                raise Error(f"{self.file} has no case named '{min(unknown)}'")
            usual = [name for name, (is_run, _) in declared.items() if is_run]
            usual = [name for name in usual if name.endswith(SUFFIX) or not self.only_gradients]
            chosen = [name for name in declared if name in names] if names else usual
            for start in range(0, len(chosen), _BATCH_SIZE):
                for outcome in self._run_batch(worker, chosen[start : start + _BATCH_SIZE]):
                    if outcome.status == "NONE":
                        continue
                    if outcome.together:
                        yield outcome
                        continue
                    xfail = listed.failure_of(outcome.name, features) or declared[outcome.name][1]
                    yield outcome.given(xfail, features)

    def _run_batch(self, worker: Worker, names: Sequence[str]) -> Iterator[Outcome]:
        def start(names: Sequence[str]) -> Iterator[tuple[str | None, Outcome]]:
            try:
                for outcome in worker.stream(self._check, names):
                    yield None if outcome.together else outcome.name, outcome
            except WorkerDiedError as death:
                raise self._load_error(death) if death.step.stage == START else death from None

        for answer in survive(names, start):
            if isinstance(answer, Outcome):
                yield answer
            elif len(answer.suspects) == 1:
                yield _outcome_of(answer)

    def _time_limit(self, step: Step) -> float:
        # The worker itself kills a compiler that hangs, so it must outlast the compiler's limit.
        compiling = 2 * self.toolchain.time_limit
        least = {START: _LEAST_SECONDS_TO_LOAD, "compile": compiling}.get(_stage_of(step), 0)
        return max(self.seconds_per_step, least) + self.device.seconds_in_queue

    def _load_error(self, death: WorkerDiedError) -> Error:
        return Error(f"loading {self.file} {death}\n{death.tail}")

    # These two run in the worker.

    def _declared(self) -> dict[str, tuple[bool, ExpectedFailure | None]]:
        """Whether each case runs without being named, and how it is marked to fail."""
        return {name: (x.is_run(self.slow), x.xfail) for name, x in cases_of(self.file).items()}

    def _check(self, names: Sequence[str]) -> None:
        # Imported here, so that only the worker waits for the compiler's modules.
        from oneflow_iree.compiler.config import Config
        from oneflow_iree.testing.checking import Batch

        cases = [cases_of(self.file)[name] for name in names]
        Batch(Config(self.toolchain, device=self.device), self.save, self.slow).run(cases)


def _outcome_of(death: WorkerDiedError) -> Outcome:
    name, detail = death.suspects[0], f"the process {death}\n{death.log[:_LOG_CHARACTERS]}"
    return Outcome(
        name, "TIMEOUT" if death.is_hang else "CRASH", _stage_of(death.step), detail, death.kind
    )


def _stage_of(step: Step) -> str:
    return "compile" if step.stage in ("lower", "load") else step.stage
