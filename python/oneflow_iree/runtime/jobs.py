"""What every device offers: a connection, which runs one of IREE's programs as a job."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from oneflow_iree.support import process
from oneflow_iree.support.files import naming_full_tmpdir
from oneflow_iree.toolchain import Toolchain

DAYS_KEPT = 7
"""How long another machine keeps a shared file that no job uses."""
DEVICE_LOST = re.compile(r"VK_ERROR_DEVICE_LOST|DATA_LOSS; while invoking .*hal\.fence\.await")
"""In the error of a Vulkan device that has to be opened again. A waiter may get only the code."""

_CHUNK_BYTES = 16 << 20
_HAS_PROC = os.path.isdir("/proc/self/fd")


class SharedFile:
    """A file that many jobs read, and so goes to a device once. It can be read once deleted."""

    def __init__(self, path: Path, digest: str = "") -> None:
        self.path = path.absolute()
        self._known_digest = digest
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    @property
    def local_path(self) -> Path:
        """Where another process of this machine can open it."""
        return Path(f"/proc/{os.getpid()}/fd/{self._descriptor}") if _HAS_PROC else self.path

    def __iter__(self) -> Iterator[bytes]:
        """Its content, in chunks."""
        for start in range(0, self.size, _CHUNK_BYTES):
            yield os.pread(self._descriptor, _CHUNK_BYTES, start)

    @functools.cached_property
    def digest(self) -> str:
        if self._known_digest:
            return self._known_digest
        checksum = hashlib.sha256()
        for chunk in self:
            checksum.update(chunk)
        return checksum.hexdigest()


@dataclass(frozen=True)
class Job:
    """The program runs in an empty folder that has been given these files, by their names."""

    program: str
    flags: Sequence[str]
    shared: Mapping[str, SharedFile] = field(default_factory=dict)
    inputs: Mapping[str, bytes] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    seconds: float = field(default_factory=process.time_limit)


@dataclass(frozen=True)
class Reply:
    finished: process.Finished
    outputs: Mapping[str, bytes] = field(default_factory=dict)
    """Those of the job's outputs that the program wrote."""


class Launcher(Protocol):
    @property
    def is_remote(self) -> bool: ...

    def run(self, job: Job, is_cancelled: Callable[[], bool] = bool) -> Reply:
        """The program's failure is in the reply. The device's own is a `DeviceError`."""


@dataclass(frozen=True)
class Connection:
    """A device that has answered, and that has the runtime of one toolchain."""

    launcher: Launcher
    description: str = ""
    """What IREE's driver calls the processor."""
    driver_in_process: str | None = None
    """Set if the runtime that this Python imports can drive the device."""
    time_limit: float = field(default_factory=process.time_limit)
    """The seconds that a call in another process may take."""


@dataclass(frozen=True)
class Revision:
    """The IREE that a device's runtime must be."""

    version: str
    commit: str

    @classmethod
    def of(cls, toolchain: Toolchain) -> Revision:
        return cls(toolchain.version, toolchain.commit)


def shared_files(launcher: Launcher, fill: Callable[[Path], object]) -> dict[str, SharedFile]:
    """The files that `fill` writes to a folder. They are removed once nothing refers to them."""
    files = _Files()
    with naming_full_tmpdir():
        folder = Path(tempfile.mkdtemp(prefix="oneflow-iree-"))
        remove = weakref.finalize(files, _remove, folder, os.getpid())
        fill(folder)
    files.update((path.name, SharedFile(path)) for path in folder.iterdir())
    if launcher.is_remote or _HAS_PROC:
        remove()  # So not even a process that is killed leaves them behind.
    return files


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a child that it forked
        shutil.rmtree(folder, ignore_errors=True)


class _Files(dict[str, SharedFile]):
    """A plain dictionary takes no finalizer."""
