"""One side of a comparison: a toolchain, and the subprocesses that try it."""

from __future__ import annotations

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, cache_root
from oneflow_iree.toolchain import Toolchain, find_toolchain
from oneflow_iree.toolchain.releases import Release
from oneflow_iree.toolchain.selection import find_release

T = TypeVar("T")

_SECONDS_TO_CANCEL = 0.1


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
    toolchain: Toolchain
    release: Release | None

    @classmethod
    def of(cls, name: str) -> Side:
        if not name:  # An unset shell variable, which would stand for the default.
            raise Error("the name of the toolchain is empty")
        release = find_release(name)
        toolchain = find_toolchain(release.version if release else name)
        shown = release.version if release else name
        identity = Identity(shown, toolchain.version, toolchain.llvm_version, toolchain.commit)
        return cls(identity, toolchain, release)


@dataclass(frozen=True)
class Attempt:
    """One round of subprocesses on a side, with a folder of its own."""

    side: Side
    folder: Path
    cache: Path
    cancelled: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def start(cls, side: Side, work: Path, *, may_use_cache: bool = False) -> Attempt:
        folder = Path(tempfile.mkdtemp(dir=work))
        # A release never changes. A folder may be a script over a build that has.
        is_cached = may_use_cache and side.release is not None
        return cls(side, folder, cache_root() if is_cached else folder / "cache")

    def run(
        self,
        command: Sequence[PathName],
        variables: Mapping[str, str] | None = None,
        seconds: float | None = None,
    ) -> process.Finished:
        # lit's own variables could leave tests out.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("LIT_")}
        environment["ONEFLOW_IREE_TOOLCHAIN"] = str(self.side.toolchain.folder)
        environment["ONEFLOW_IREE_CACHE"] = str(self.cache)
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            tempfile.TemporaryFile("w+", errors="replace") as log,
        ):
            environment["TMPDIR"] = scratch  # A process that is killed cannot clear up.
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment | dict(variables or {}),
            )
            try:
                if (status := self._wait(child, seconds)) is None:
                    return process.Finished("", "", f"timed out after {seconds:g} s", "time-out")
            finally:
                if child.poll() is None:
                    process.kill_tree(child)
            log.seek(0)
            return process.Finished.of(status, log.read(), "")

    def _wait(self, child: subprocess.Popen[bytes], seconds: float | None) -> int | None:
        start = time.monotonic()
        while seconds is None or time.monotonic() - start < seconds:
            if self.cancelled.is_set():
                raise CancelledError
            with suppress(subprocess.TimeoutExpired):
                return child.wait(_SECONDS_TO_CANCEL)
        return None


def side_by_side(
    base: Attempt, candidate: Attempt, work: Callable[[Attempt], T]
) -> tuple[T, Future[T]]:
    """For work that fills only one core. An error on the base ends the candidate's turn too."""
    with ThreadPoolExecutor(1) as thread:
        try:
            later = thread.submit(work, candidate)
            result = work(base)
            wait([later])
        except BaseException:
            candidate.cancelled.set()
            raise
    return result, later
