"""One side of a comparison: a toolchain, and the processes that try it."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from oneflow_iree.compiler.config import Config
from oneflow_iree.runtime.devices import DEVICE_VARIABLE, Device
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName
from oneflow_iree.support.process import Finished
from oneflow_iree.support.worker import Worker, WorkerDiedError
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.releases import find_release

T = TypeVar("T")

# Finding the wrong op of a model takes many compiles, and so do the cases of a test.
_COMPILES_PER_TEST = 30
_LEAST_SECONDS_PER_TEST = 600


@dataclass(frozen=True)
class Identity:
    name: str
    version: str = "unknown"
    llvm_version: str = "unknown"
    iree_commit: str = "unknown"

    def __str__(self) -> str:
        release = "" if self.name == self.version else f"IREE {self.version}, "
        return f"{self.name} ({release}LLVM {self.llvm_version}, commit {self.iree_commit})"


@dataclass(frozen=True)
class Side:
    identity: Identity
    config: Config
    is_release: bool

    @classmethod
    def of(cls, name: str, device: Device, time_limit: float) -> Side:
        """`time_limit` is the seconds for one compile or run."""
        if not name:  # Probably an unset shell variable. It must not mean the default.
            raise Error("the name of the toolchain is empty")
        release = find_release(name)
        shown = release.version if release else name
        toolchain = replace(find_toolchain(shown), time_limit=time_limit)
        identity = Identity(shown, toolchain.version, toolchain.llvm_version, toolchain.commit)
        return cls(identity, Config(toolchain, device=device), release is not None)


@dataclass
class Attempt:
    """One round of processes on a side, with a folder of its own."""

    side: Side
    folder: Path
    config: Config
    """The side's config, with the cache that this attempt may use."""
    _workers: list[Worker] = field(default_factory=list)
    _is_cancelled: bool = False

    @classmethod
    def start(cls, side: Side, work: Path, *, may_use_cache: bool = False) -> Attempt:
        folder, toolchain = Path(tempfile.mkdtemp(dir=work)), side.config.toolchain
        # A release never changes, but a folder may hold wrapper scripts for a build that has.
        if not (may_use_cache and side.is_release):
            toolchain = replace(toolchain, cache=folder / "cache")
        return cls(side, folder, replace(side.config, toolchain=toolchain))

    @property
    def seconds_per_test(self) -> float:
        """The time limit of a lit test or a model."""
        return max(self.config.toolchain.time_limit * _COMPILES_PER_TEST, _LEAST_SECONDS_PER_TEST)

    @contextmanager
    def worker(
        self, seconds: float, environment: Mapping[str, str] | None = None
    ) -> Iterator[Worker]:
        with Worker(seconds, environment=environment) as worker:
            self._workers.append(worker)
            if self._is_cancelled:
                raise CancelledError
            yield worker

    def run(self, command: Sequence[PathName], tests: int = 1) -> Finished:
        """Run lit or the differential harness, with time for that many tests. Its log is `stdout`.

        These are separate programs, which take their settings from the documented variables.
        """
        toolchain = self.config.toolchain
        # lit's own variables could leave tests out.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("LIT_")} | {
            "ONEFLOW_IREE_TOOLCHAIN": str(toolchain.folder),
            "ONEFLOW_IREE_CACHE": str(toolchain.cache),
            "ONEFLOW_IREE_TIME_LIMIT": str(toolchain.time_limit),
            DEVICE_VARIABLE: self.config.device.name,
        }
        try:
            # Allow time for one more test, so that lit's own time limit fires first.
            with self.worker(self.seconds_per_test * (tests + 1), environment) as worker:
                return worker.call(_run_with_log, command)
        except WorkerDiedError as death:
            return Finished(death.tail, "", str(death), death.kind)

    def cancel(self) -> None:
        """End its processes, from another thread."""
        self._is_cancelled = True
        for worker in self._workers:
            worker.close()


def _run_with_log(command: Sequence[PathName]) -> Finished:
    # Not a pipe, which a process that the command leaves behind would hold open.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        status = subprocess.call(command, stdout=log, stderr=log)
        log.seek(0)
        return Finished.of(status, log.read(), "")


def side_by_side(
    base: Attempt, candidate: Attempt, work: Callable[[Attempt], T]
) -> tuple[T, Future[T]]:
    """Run single-core `work` on both at once. An error on the base cancels the candidate."""
    with ThreadPoolExecutor(1) as thread:
        try:
            later = thread.submit(work, candidate)
            result = work(base)
            wait([later])
        except BaseException:
            candidate.cancel()
            raise
    return result, later
