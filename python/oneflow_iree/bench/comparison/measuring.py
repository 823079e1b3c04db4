"""Runs one case: starts each engine, checks that their outputs agree, and times them in turn."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from oneflow_iree.bench.comparison.results import Case, Measurement
from oneflow_iree.bench.engines import ENGINES, OURS, yardstick
from oneflow_iree.bench.engines.job import Job
from oneflow_iree.bench.engines.serving import PEAK, TURN
from oneflow_iree.bench.engines.worker import Worker, started
from oneflow_iree.bench.timing import alternate
from oneflow_iree.ir.types import Array
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error

_TRUTH = "eager"
_WARM_UP_ROUNDS = 1


@dataclass(frozen=True)
class Method:
    peers: Sequence[str]
    rounds: int
    time_limit: float
    mismatch: Callable[[Array, Array], str | None]
    """How an output differs from the expected one, if it does."""


def measure(job: Job, method: Method) -> Case:
    """An engine's failure becomes its row. A model that eager cannot run is an `Error`."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="oneflow-iree-"))
        job = replace(job, folder=folder)
        with progress.step(f"Opening {job.model}"), started(job, method.time_limit) as worker:
            try:
                facts = worker.ask("on_oneflow.describe")
            except Error as error:
                raise Error(f"cannot open {job.model}: {error}") from None
        case = Case(job.model, facts["inputs"], facts["batch"])
        case.engines = {name: Measurement() for name in (OURS, *method.peers)}
        race = _Race(job, method, case, stack)
        if facts["runs_eagerly"]:
            race.start_and_check()
        else:
            race.start(OURS)
            for name in method.peers:
                case.engines[name].problem = "cannot run it: it has no Python source"
        race.run()
    return case


@dataclass
class _Race:
    job: Job
    method: Method
    case: Case
    stack: ExitStack
    workers: dict[str, Worker] = field(default_factory=dict)

    def start(self, name: str) -> None:
        engine, row = ENGINES[name], self.case.engines[name]
        worker = partial(
            started, self.job, self.method.time_limit, with_pytorch=engine.needs_pytorch
        )
        with self._as_row(name, "cannot run it"), progress.step(f"Starting {engine.title}"):
            built = {}
            if engine.build:
                with worker() as builder:
                    built = builder.ask(engine.build)
            self.case.flops = built.get("flops", self.case.flops)
            self.workers[name] = self.stack.enter_context(worker())
            loaded = self.workers[name].ask(engine.load)
            times = [x for step in (built, loaded) if (x := step.get("compile_seconds"))]
            row.version, row.compile_seconds = loaded["version"], sum(times) or None

    def start_and_check(self) -> None:
        """OneFlow eager gives the expected outputs, even if it is not to be timed."""
        truth = self.case.engines.setdefault(_TRUTH, Measurement())
        self.start(_TRUTH)
        if truth.problem:
            raise Error(f"{self.job.model} cannot be checked: OneFlow eager {truth.problem}")
        if _TRUTH not in self.method.peers:
            del self.case.engines[_TRUTH]
        for name in [name for name in self.case.engines if name != _TRUTH]:
            self.start(name)
        self.case.checked_against = _TRUTH
        expected = self.job.arrays(ENGINES[_TRUTH].load)
        for name in [name for name in self.workers if name != _TRUTH]:
            with self._as_row(name, "differs from OneFlow eager"):
                self._check(self.job.arrays(ENGINES[name].load), expected)

    def _check(self, actual: Sequence[Array], expected: Sequence[Array]) -> None:
        if len(actual) != len(expected):
            raise Error(f"it gives {len(actual)} outputs, not {len(expected)}")
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            if problem := self.method.mismatch(*pair):
                raise Error(f"output {index} {problem}")

    def run(self) -> None:
        names = [name for name in self.case.engines if name in self.workers]
        matmul = self.stack.enter_context(started(self.job, self.method.time_limit))
        with progress.step(f"Timing {self.case.name}"):
            matmul.ask("yardstick.load")
            timers = [partial(matmul.ask, TURN), *(partial(self._turn, name) for name in names)]
            alternate(timers, _WARM_UP_ROUNDS)
            matmul_seconds, *samples = alternate(timers, self.method.rounds)
        if find_device().is_host_cpu:
            self.case.matmul_rates = [yardstick.FLOPS / seconds for seconds in matmul_seconds]
        for name, seconds in zip(names, samples, strict=True):
            if name in self.workers:
                with self._as_row(name, "failed after it was timed"):
                    self.case.engines[name].peak_bytes = self.workers[name].ask(PEAK)
                    self.case.engines[name].seconds = seconds

    def _turn(self, name: str) -> float:
        with self._as_row(name, "failed while it was timed"):
            if name in self.workers:
                return float(self.workers[name].ask(TURN))
        return 0.0

    @contextmanager
    def _as_row(self, name: str, label: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.workers.pop(name, None)
            self.case.engines[name].problem = f"{label}: {error}"
