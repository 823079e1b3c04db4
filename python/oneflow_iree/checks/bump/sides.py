"""One side of a comparison: a toolchain, as any process can find it, and what it has answered."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import msgspec

from oneflow_iree.backend.iree import cache
from oneflow_iree.compiler.config import Config
from oneflow_iree.runtime.devices import Device, features_of
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import digest, package_digest
from oneflow_iree.toolchain import Toolchain, find_toolchain
from oneflow_iree.toolchain.releases import find_release, portable_name

T = TypeVar("T")

_PROGRAMS = ("iree-compile", "iree-run-module")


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
    location: str
    """A release's version, or a folder's whole path."""
    build: str
    """Stands for its compiler and its runtime."""
    device: Device
    time_limit: float
    """The seconds for one compile or run."""

    @classmethod
    def of(cls, name: str, device: Device, time_limit: float) -> Side:
        if not name:  # Probably an unset shell variable. It must not mean the default.
            raise Error("the name of the toolchain is empty")
        release = find_release(name)
        shown = release.version if release else name
        toolchain = find_toolchain(shown)
        identity = Identity(shown, toolchain.version, toolchain.llvm_version, toolchain.commit)
        return cls(identity, portable_name(shown), _build_of(toolchain), device, time_limit)

    @property
    def toolchain(self) -> Toolchain:
        return _toolchain(self)

    @property
    def features(self) -> set[str]:
        return features_of(self.toolchain, self.device)

    @property
    def is_known_by_content(self) -> bool:
        """A script may stand for a build that has changed behind it."""
        return not any(_is_script(self.toolchain.program(name)) for name in _PROGRAMS)

    @property
    def key(self) -> str:
        """Stands for all that a result depends on, but the case."""
        place = repr((self.device, self.device.compiler_target))
        return digest(self.build, place, self.time_limit, package_digest())


def _build_of(toolchain: Toolchain) -> str:
    runtime = cache.content_hash(toolchain.program("iree-run-module"), toolchain.cache)
    return digest(cache.fingerprint(toolchain), runtime)


def _is_script(program: Path) -> bool:
    with program.open("rb") as file:
        return file.read(2) == b"#!"


@functools.cache
def _toolchain(side: Side) -> Toolchain:
    return replace(find_toolchain(side.location), time_limit=side.time_limit)


@functools.cache
def config_in_worker(side: Side) -> Config:
    """Its cache starts empty, and goes with the worker."""
    if _build_of(toolchain := side.toolchain) != side.build:
        raise Error(f"a worker finds another build of IREE at {side.location}")
    side.device.connection(toolchain)  # What that installs must outlast the worker.
    return Config(replace(toolchain, cache=Path(tempfile.mkdtemp())), device=side.device)


@dataclass(frozen=True)
class Journal:
    """Keeps a side's answers in `folder`, so that none is asked for twice."""

    side: Side
    folder: Path

    def recall(self, question: str, kind: type[T], ask: Callable[[], T]) -> T:
        if not self.side.is_known_by_content:
            return ask()
        key = digest(self.side.key, question)
        content = cache.cached(self.folder, "results", key, lambda: msgspec.msgpack.encode(ask()))
        return msgspec.msgpack.decode(content, type=kind)
