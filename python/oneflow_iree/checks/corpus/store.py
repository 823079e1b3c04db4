"""The corpus on disk: a listing for each test, and a file for each of its cases.

tests/HASH.json     a `Listing`
cases/HASH.msgpack  a `Recording`, named by its SHA-256
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from oneflow_iree.checks.compare import Tolerance
from oneflow_iree.ir import Graph
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import check_version, digest, read_bytes, write_bytes

FORMAT_VERSION = 2
CASE_SEPARATOR = "::"
GRADIENT_SUFFIX = ":gradient"

_HASH = "[0-9a-f]" * 64


class StoredArray(msgspec.Struct, frozen=True, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    content: bytes

    @classmethod
    def of(cls, array: Array) -> StoredArray:
        return cls(array.dtype.str, array.shape, array.tobytes())

    @property
    def array(self) -> Array:
        return np.frombuffer(self.content, self.dtype).reshape(self.shape).copy()


def stored(arrays: Sequence[Array]) -> list[StoredArray]:
    return [StoredArray.of(x) for x in arrays]


def arrays(held: Sequence[StoredArray]) -> list[Array]:
    return [x.array for x in held]


class Call(msgspec.Struct, frozen=True):
    sizes: dict[str, int]
    inputs: list[StoredArray]
    expected: list[StoredArray]
    state: dict[str, StoredArray] = {}
    """What the call should leave, if that is known."""

    @classmethod
    def of(
        cls,
        sizes: Mapping[str, int],
        inputs: Sequence[Array],
        expected: Sequence[Array],
        state: Mapping[str, Array],
    ) -> Call:
        held = {name: StoredArray.of(x) for name, x in state.items()}
        whole = {name: int(size) for name, size in sizes.items()}  # NumPy's cannot be stored.
        return cls(whole, stored(inputs), stored(expected), held)

    @property
    def state_after(self) -> dict[str, Array]:
        return {name: x.array for name, x in self.state.items()}


class Recording(msgspec.Struct, frozen=True):
    program: str
    """As it was captured, in the oneflow dialect."""
    weights: dict[str, StoredArray]
    calls: list[Call]
    """Each finds the state that the one before it left."""
    tolerance: Tolerance
    raises: str | None = None
    """What the error must match, if compiling or calling it should fail."""

    @classmethod
    def of(
        cls, graph: Graph, calls: list[Call], tolerance: Tolerance, raises: str | None = None
    ) -> Recording:
        weights = {name: StoredArray.of(x) for name, x in graph.weights.items()}
        return cls(graph.text(locations=True), weights, calls, tolerance, raises)

    def graph(self) -> Graph:
        graph = parse_graph(self.program, "recording.mlir")
        graph.weights = {name: x.array for name, x in self.weights.items()}
        return graph

    def state_before(self, index: int) -> dict[str, Array]:
        """Empty where the weights give it, or if it was not recorded."""
        return self.calls[index - 1].state_after if index else {}


class Mark(msgspec.Struct, frozen=True):
    """An expected failure. It applies with any of the features `when`, or always without any."""

    stage: str
    reason: str
    when: tuple[str, ...] = ()

    def applies(self, features: Collection[str]) -> bool:
        return not self.when or any(name in features for name in self.when)


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """A case. One without a `file` ended as it was captured, as `problem` says if it failed."""

    name: str
    file: Annotated[str, msgspec.Meta(pattern="^([0-9a-f]{64})?$")] = ""
    key: str = ""
    """Stands for all that its results depend on, which source locations are not part of."""
    problem: str = ""
    marks: tuple[Mark, ...] = ()
    ops: tuple[str, ...] = ()
    size: int = 0
    """The number of its ops."""
    paths: tuple[str, ...] = ()
    """Those of the ways to compile it that test something new."""
    uses_kernels: bool = False

    def mark_for(self, features: Collection[str]) -> Mark | None:
        return next((mark for mark in self.marks if mark.applies(features)), None)


class Listing(msgspec.Struct, frozen=True):
    format_version: int
    test: str
    files: dict[str, str]
    """The SHA-256 of each file that the test read, by its path from the test's folder."""
    software: str
    """Stands for the code that captured it: ours and OneFlow's."""
    entries: list[Entry]


class _Versioned(msgspec.Struct):
    format_version: object


@dataclass(frozen=True)
class Corpus:
    folder: Path

    def listing(self, test: str) -> Listing | None:
        path = self._listing_file(test)
        if not path.exists():
            return None
        try:
            versioned = msgspec.json.decode(content := read_bytes(path), type=_Versioned)
            check_version(path, versioned.format_version, FORMAT_VERSION)
            listing = msgspec.json.decode(content, type=Listing)
        except msgspec.DecodeError as error:
            raise Error(f"{path} is damaged ({error}); delete it to record {test} again") from None
        is_whole = all(self._case_file(x.file).is_file() for x in listing.entries if x.file)
        return listing if is_whole else None

    def add_listing(self, listing: Listing) -> None:
        content = msgspec.json.format(msgspec.json.encode(listing)) + b"\n"
        _write(self._listing_file(listing.test), content)

    def recording(self, entry: Entry) -> Recording:
        content = read_bytes(path := self._case_file(entry.file))
        if hashlib.sha256(content).hexdigest() != entry.file:
            raise Error(f"{path} is damaged; delete it to record {entry.name} again")
        return msgspec.msgpack.decode(content, type=Recording)

    def recordings(self, entries: Mapping[str, Entry]) -> dict[str, Recording]:
        return {name: self.recording(entry) for name, entry in entries.items()}

    def add_recording(self, recording: Recording) -> str:
        content = msgspec.msgpack.encode(recording)
        _write(self._case_file(name := hashlib.sha256(content).hexdigest()), content)
        return name

    def remove_unlisted(self) -> None:
        listed = b"".join(map(read_bytes, self.folder.glob(f"tests/{_HASH}.json")))
        names = set(listed.split(b'"'))
        for path in self.folder.glob(f"cases/{_HASH}.msgpack"):
            if path.stem.encode() not in names:
                path.unlink()

    def _listing_file(self, test: str) -> Path:
        return self.folder / "tests" / f"{digest(test)}.json"  # A model's name can be any text.

    def _case_file(self, name: str) -> Path:
        return self.folder / "cases" / f"{name}.msgpack"


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, content)
