"""Records a source's cases in a worker, and tells when a recording is out of date."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

import msgspec

from oneflow_iree.checks.compare import Tolerance
from oneflow_iree.checks.corpus.paths import paths_of
from oneflow_iree.checks.corpus.store import (
    FORMAT_VERSION,
    Call,
    Corpus,
    Entry,
    Listing,
    Mark,
    Recording,
)
from oneflow_iree.checks.reduce.reproducers import without_folders
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend.framework import has_oneflow
from oneflow_iree.ir import Graph
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import cache_root, digest, is_library_code, package_digest
from oneflow_iree.support.worker import START, Worker, WorkerDiedError, announce, send, survive
from oneflow_iree.toolchain import find_toolchain

_SECONDS_FOR_A_CASE = 900
_AUTOLOAD = "_oneflow_iree_autoload"
_LIBRARIES = ("oneflow", "flowvision", "numpy")
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", sys.base_prefix, sys.prefix)


@dataclass(frozen=True)
class Captured:
    graph: Graph
    calls: list[Call]
    tolerance: Tolerance
    raises: str | None = None
    paths: tuple[str, ...] | None = None
    """By default, the users' and those that change its linalg."""


class Source(Protocol):
    """Cases that are recorded together. The methods run in a worker."""

    @property
    def test(self) -> str: ...

    @property
    def folder(self) -> Path:
        """What the files that it reads are named from."""

    def declared(self) -> dict[str, tuple[Mark, ...]]:
        """The whole name of each case, with its marks."""

    def capture(self, name: str) -> Captured | str | None:
        """A text ends the case here: it passes if that is empty. None leaves the case out."""

    def of_death(self, death: WorkerDiedError) -> str | None:
        """As `capture`, for a case that ended the worker. This runs outside it."""


def record(source: Source, corpus: Corpus) -> Listing:
    """Raises `Error` if the source cannot be loaded."""
    files: dict[str, str] = {}
    entries: dict[str, Entry] = {}
    # Threads only spin on small tensors, and other sources are recorded at the same time.
    with Worker(_SECONDS_FOR_A_CASE, environment=os.environ | {"OMP_NUM_THREADS": "1"}) as worker:

        def start(names: Sequence[str]) -> Iterator[tuple[str | None, tuple[str, Entry | None]]]:
            try:
                for answer in worker.stream(_capture, source, names, corpus):
                    yield answer[0], answer
            except WorkerDiedError as death:
                raise _load_error(source, death) if death.step.stage == START else death from None

        try:
            declared = worker.call(_declared, source)
            files |= worker.call(_files_read, source.folder)
        except WorkerDiedError as death:
            raise _load_error(source, death) from None
        for answer in survive(declared, start):
            if not isinstance(answer, WorkerDiedError):
                entries |= {answer[0]: answer[1]} if answer[1] else {}
            elif (problem := source.of_death(answer)) is not None:
                entries |= {name: Entry(name, problem=problem) for name in answer.suspects}
        files |= worker.call(_files_read, source.folder)
    marked = (msgspec.structs.replace(x, marks=declared[name]) for name, x in entries.items())
    listing = Listing(FORMAT_VERSION, source.test, files, software_digest(), [*marked])
    corpus.add_listing(listing)
    return listing


def current_listing(test: str, folder: Path, corpus: Corpus) -> Listing | None:
    """Without OneFlow, one that other software recorded will do, since no better can be made."""
    listing = corpus.listing(test)
    if listing is None or (has_oneflow() and listing.software != software_digest()):
        return None
    is_current = all(_checksum(folder / name) == known for name, known in listing.files.items())
    return listing if is_current else None


@functools.cache
def software_digest() -> str:
    versions = (x.version for name in _LIBRARIES for x in metadata.distributions(name=name))
    return digest(package_digest(), *versions)


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def _load_error(source: Source, death: WorkerDiedError) -> Error:
    return Error(f"loading {source.test} {death.with_last_words}\n{death.tail}")


# The rest runs in the worker.


@functools.cache
def _opened() -> set[str]:
    """The files that Python opens from the first call on."""
    paths: set[str] = set()

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            is_read = not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            paths.update([os.path.abspath(arguments[0])] * is_read)

    sys.addaudithook(note)
    return paths


def depends_on(path: Path) -> None:
    """For a file whose absence matters too."""
    _opened().add(os.path.abspath(path))


def _files_read(folder: Path) -> dict[str, str]:
    modules = (vars(x).get("__file__") for x in [*sys.modules.values()] if hasattr(x, "__dict__"))
    paths = {*_opened(), *(x for x in modules if isinstance(x, str) and os.path.isabs(x))}
    others = [*_SYSTEM, tempfile.gettempdir(), str(cache_root())]
    return {
        os.path.relpath(path, folder): _checksum(path)
        for path in sorted(map(Path, paths))
        if path.suffix != ".pyc" and not is_library_code(path) and path.parent.name != _AUTOLOAD
        if path.is_relative_to(folder) or not any(map(path.is_relative_to, others))
    }


def _declared(source: Source) -> dict[str, tuple[Mark, ...]]:
    _opened()
    return source.declared()


def _capture(source: Source, names: Sequence[str], corpus: Corpus) -> None:
    _declared(source)
    config = Config(find_toolchain("default"), device=find_device("cpu"))
    for name in names:
        announce("capture", name)
        found = source.capture(name)
        if isinstance(found, Captured):
            send((name, _stored(name, found, config, corpus)))
        else:
            send((name, None if found is None else Entry(name, problem=found)))


def _stored(name: str, captured: Captured, config: Config, corpus: Corpus) -> Entry:
    graph = without_folders(captured.graph)
    recording = Recording.of(graph, captured.calls, captured.tolerance, captured.raises)
    unplaced = msgspec.msgpack.encode(msgspec.structs.replace(recording, program=graph.text()))
    paths, uses_kernels = (captured.paths, False) if captured.paths else paths_of(graph, config)
    ops = [op.name for op in graph.ops() if op.name not in ("variable", "state")]
    return Entry(
        name,
        corpus.add_recording(recording),
        hashlib.sha256(unplaced).hexdigest(),
        ops=tuple(sorted({*ops})),
        size=len(ops),
        paths=paths,
        uses_kernels=uses_kernels,
    )
