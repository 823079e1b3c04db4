"""The programs of one seed, and what a pool's worker does with some of them."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from oneflow_iree.backend.iree.cache import fingerprint
from oneflow_iree.checks.fuzz.checking import (
    FuzzWorker,
    JointFailure,
    Outcome,
    check_scripts,
    outcome_of_death,
)
from oneflow_iree.checks.fuzz.dynamic.checking import DynamicOutcome, check_dynamic
from oneflow_iree.checks.fuzz.dynamic.generator import write_dynamic
from oneflow_iree.checks.fuzz.generator import write_script
from oneflow_iree.checks.fuzz.script import DynamicScript, Script
from oneflow_iree.frontend.framework import require_oneflow
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import WorkerDiedError
from oneflow_iree.toolchain import find_toolchain

S = TypeVar("S", bound=Script)

_PROGRAMS_IN_A_MODULE = 45


@dataclass
class Answers:
    static: list[Outcome] = field(default_factory=list)
    joint: list[JointFailure] = field(default_factory=list)
    dynamic: list[DynamicOutcome] = field(default_factory=list)

    def extend(self, more: Answers) -> None:
        self.static += more.static
        self.joint += more.joint
        self.dynamic += more.dynamic

    @property
    def failed(self) -> list[Outcome | DynamicOutcome]:
        return [x for outcomes in (self.static, self.dynamic) for x in outcomes if x.failure]


@dataclass(frozen=True)
class Series:
    seed: int
    is_dynamic: bool
    toolchain: str
    """A release's version, or a folder's whole path."""
    build: str
    """The toolchain's fingerprint, which another machine's must match."""
    device: Device
    seconds_per_step: float
    checks_gradients: bool = True

    def worker(self, cache: Path) -> FuzzWorker:
        require_oneflow()
        if fingerprint(toolchain := find_toolchain(self.toolchain)) != self.build:
            raise Error(f"a worker finds another build of IREE at {self.toolchain}")
        return FuzzWorker(toolchain, self.seconds_per_step, cache, self.device)

    def script(self, worker: FuzzWorker, number: int) -> Script:
        written = self._write(worker, write_dynamic if self.is_dynamic else write_script, number)
        if isinstance(written, Outcome):
            raise Error(f"there is no program {number} of seed {self.seed}: {written.cause}")
        return written

    def check(self, numbers: Sequence[int]) -> Answers:
        """Runs in a pool's worker."""
        worker = _lasting_worker(self)
        if self.is_dynamic:
            return Answers(dynamic=[x for k in numbers for x in self._check_dynamic(worker, k)])
        answers = Answers()
        for answer in self._check_static(worker, numbers):
            if isinstance(answer, Outcome):
                answers.static.append(replace(answer, script=_light(answer.script)))
            else:
                answers.joint.append(replace(answer, scripts=tuple(map(_light, answer.scripts))))
        return answers

    def _check_static(
        self, worker: FuzzWorker, numbers: Sequence[int]
    ) -> Iterator[Outcome | JointFailure]:
        written = [self._write(worker, write_script, number) for number in numbers]
        yield from (x for x in written if isinstance(x, Outcome))
        matched = []
        for answer in _in_modules(worker, [x for x in written if isinstance(x, Script)]):
            if isinstance(answer, Outcome) and answer.status == "matched":
                matched.append(answer.script)
            yield answer
        if self.checks_gradients:
            yield from _in_modules(worker, [script.backward() for script in matched])

    def _check_dynamic(self, worker: FuzzWorker, number: int) -> Iterator[DynamicOutcome]:
        if isinstance(written := self._write(worker, write_dynamic, number), Outcome):
            yield DynamicOutcome(DynamicScript(self.seed, number, ""), "discarded", written.cause)
            return
        yield (outcome := check_dynamic(worker, written))
        if self.checks_gradients and outcome.status == "compiled" and not outcome.failure:
            yield check_dynamic(worker, written.backward())

    def _write(
        self, worker: FuzzWorker, write: Callable[[int, int], S], number: int
    ) -> S | Outcome:
        """The program, or an `Outcome` if eager crashed or hung while it was generated."""
        try:
            return worker.call(write, self.seed, number)
        except WorkerDiedError as death:
            return outcome_of_death(death, Script(self.seed, number, ""))


def _in_modules(worker: FuzzWorker, all_scripts: list[Script]) -> Iterator[Outcome | JointFailure]:
    for optimize in (True, False):
        scripts = [x for x in all_scripts if x.optimize == optimize]
        modules = -(-len(scripts) // _PROGRAMS_IN_A_MODULE)
        for index in range(modules):
            yield from check_scripts(worker, scripts[index::modules])


_workers: dict[Series, FuzzWorker] = {}


def _lasting_worker(series: Series) -> FuzzWorker:
    """Importing OneFlow takes seconds. It and its folder go with the pool's worker."""
    if series not in _workers:
        while _workers:
            _workers.popitem()[1].close()
        _workers[series] = series.worker(Path(tempfile.mkdtemp()))
    return _workers[series]


def _light(script: Script) -> Script:
    """A long run cannot keep every program's results."""
    return replace(script, expected=None)
