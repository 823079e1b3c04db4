"""The `.ofi` file: a zip archive of a manifest and of the files that it names by their SHA-256.

A program is only text here; the compiler parses it. `docs/python-api.md` describes the format.
"""

from __future__ import annotations

import hashlib
import io
import json
import struct
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import FileWithOwnPosition, PathName, atomic_write, check_version
from oneflow_iree.support.memory import forget_mapped_pages, mapped
from oneflow_iree.support.subclasses import Subclass
from oneflow_iree.support.trees import Kind, TreeSpec, is_plain
from oneflow_iree.toolchain.target import Target

FORMAT_VERSION = 4
"""Version 4 may hold `scan`, sizes that come from data and written inputs, which 3 lacks."""
_FORMAT_NAME = "oneflow-iree bundle"
_MANIFEST = "manifest.json"
_DAMAGE = (
    *(zipfile.BadZipFile, struct.error),
    *(EOFError, LookupError, RuntimeError, TypeError, ValueError),
)
_LOCAL_HEADER = struct.Struct("<26xHH")
"""In front of each member. It ends in the lengths of the two fields that follow it."""


@dataclass(frozen=True)
class Binary:
    """A compiled module, and what decides whether it can be used again."""

    module: bytes
    target: Target
    iree_version: str
    llvm_version: str
    linalg_digest: str


@dataclass(frozen=True)
class StoredSpecialization:
    """The model for one set of input shapes and non-tensor arguments."""

    program: str
    """The oneflow dialect, after the passes that suit any target."""
    weights: Mapping[str, Array]
    """They are read back as flat bytes, since only the program has their types."""
    input_types: Sequence[str]
    output_types: Sequence[str]
    inputs: TreeSpec
    outputs: TreeSpec
    optimize: bool
    binary: Binary
    notices: Mapping[str, str]
    """Which of `trees.MANNERS` its program may depend on, and where."""
    disabled_kernels: Sequence[str] = ()
    """Loading chooses the kernels again, so it must know which were turned off."""
    written_inputs: Sequence[int] = ()
    source: str = ""
    """The program before any pass. New weights go through the passes with it."""
    source_weights: Mapping[str, Array] = field(default_factory=dict)
    """Its constants, and the first value of its state. The module's folded weights are left out."""
    names: Mapping[str, str] = field(default_factory=dict)
    """From each name in the module's `state_dict` to the one that `source` uses."""
    frozen: Sequence[str] = ()
    """The weights that cannot be replaced."""
    bfloat16: Sequence[str] = ()
    """The weights that are bfloat16 in the module, and float32 here."""


def program_file(text: str) -> str:
    return _member_name("programs", text.encode())


def write_bundle(
    path: PathName,
    specializations: Sequence[StoredSpecialization],
    attachments: Mapping[str, bytes],
) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        writer = _Writer(archive)
        entries = list(map(writer.add, specializations))
        attached = {name: writer.store("attachments", x) for name, x in attachments.items()}
        manifest = _Manifest(_FORMAT_NAME, FORMAT_VERSION, entries, attached)
        text = json.dumps(msgspec.to_builtins(manifest), indent=1)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)


class Bundle:
    """An open bundle. It can be read again after its path is deleted, or saved over."""

    def __init__(self, path: PathName) -> None:
        self._path = path
        with self.reading():
            self._file = FileWithOwnPosition(path)
            self._archive = zipfile.ZipFile(io.BufferedReader(self._file))
            # Python's own parser, since a constant may be NaN, which msgspec's does not take.
            content = json.loads(_Reader(self._archive).member(_MANIFEST).tobytes())
            header = msgspec.convert(content, _Header)
            if header.format != _FORMAT_NAME or not content.get("variants"):
                raise ValueError("its manifest is not a bundle's")
            check_version(path, header.version, FORMAT_VERSION)
            manifest = msgspec.convert(content, _Manifest)
            self._entries, self._attached = manifest.variants, manifest.attachments

    def specializations(self) -> list[StoredSpecialization]:
        """Their weights are mapped, and would change with the file: copy what is to be kept."""
        with self.reading():
            reader = _Reader(self._archive, mapped(self._file.fileno()))
            return list(map(reader.specialization, self._entries))

    def attachments(self) -> dict[str, bytes]:
        with self.reading():
            reader = _Reader(self._archive)
            return {name: reader.checked(x).tobytes() for name, x in self._attached.items()}

    def read_again(self, index: int) -> StoredSpecialization:
        with self.reading("has changed since it was loaded; load it again"):
            return _Reader(self._archive).specialization(self._entries[index])

    @contextmanager
    def reading(self, problem: str = "is not a bundle, or is damaged") -> Iterator[None]:
        """What the block finds wrong with the content becomes an error that names the file."""
        try:
            yield
        except OSError as error:
            raise Error(f"cannot read {self._path}: {error.strerror or error}") from error
        except _DAMAGE as error:
            raise Error(f"{self._path} {problem}: {error}") from error


class _Tree(msgspec.Struct, omit_defaults=True):
    """A `TreeSpec`. Only the root of a call has the last three."""

    kind: Kind
    children: tuple[_Tree, ...]
    keys: tuple[Any, ...]
    value: Any
    repeats: tuple[tuple[int, int], ...] = ()
    order: tuple[str, ...] = ()
    classes: tuple[tuple[int, str, bool, str], ...] = ()


class _Toolchain(msgspec.Struct):
    iree: str
    llvm: str


class _Entry(msgspec.Struct, kw_only=True):
    """A specialization. `program`, `source`, `module` and the values of weights name members."""

    inputs: _Tree
    outputs: _Tree
    input_types: tuple[str, ...] = ()
    output_types: tuple[str, ...] = ()
    notices: dict[str, str] = {}
    optimize: bool
    disabled_kernels: tuple[str, ...] = ()
    program: str
    weights: dict[str, str]
    module: str
    target: Target
    toolchain: _Toolchain
    linalg_digest: str
    written_inputs: tuple[int, ...] = ()
    source: str = ""
    source_weights: dict[str, str] = {}
    names: dict[str, str] = {}
    frozen: tuple[str, ...] = ()
    bfloat16: tuple[str, ...] = ()


class _Header(msgspec.Struct):
    """What every version has. It is checked first, since a later one may change the rest."""

    format: str
    version: Any


class _Manifest(_Header):
    variants: list[_Entry]
    attachments: dict[str, str] = {}


class _Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._written: set[str] = set()
        self._members: dict[int, str] = {}

    def add(self, stored: StoredSpecialization) -> _Entry:
        binary = stored.binary
        return _Entry(
            inputs=_stored_tree(stored.inputs),
            outputs=_stored_tree(stored.outputs),
            input_types=tuple(stored.input_types),
            output_types=tuple(stored.output_types),
            notices=dict(stored.notices),
            optimize=bool(stored.optimize),
            disabled_kernels=tuple(stored.disabled_kernels),
            program=self.store("programs", stored.program.encode()),
            weights=self._store_weights(stored.weights),
            module=self.store("modules", binary.module),
            target=binary.target,
            toolchain=_Toolchain(binary.iree_version, binary.llvm_version),
            linalg_digest=binary.linalg_digest,
            written_inputs=tuple(stored.written_inputs),
            source=self.store("programs", stored.source.encode()),
            source_weights=self._store_weights(stored.source_weights),
            names=dict(stored.names),
            frozen=tuple(stored.frozen),
            bfloat16=tuple(stored.bfloat16),
        )

    def _store_weights(self, weights: Mapping[str, Array]) -> dict[str, str]:
        for array in weights.values():
            if id(array) not in self._members:
                self._members[id(array)] = self.store("weights", array.tobytes())
        return {name: self._members[id(array)] for name, array in weights.items()}

    def store(self, folder: str, content: bytes) -> str:
        name = _member_name(folder, content)
        if name not in self._written:
            self._written.add(name)
            self._archive.writestr(zipfile.ZipInfo(name), content)
        return name


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, mapping: Array | None = None) -> None:
        self._archive, self._mapping = archive, mapping
        self._read: dict[str, Array] = {}

    def member(self, name: str) -> Array:
        info = self._archive.getinfo(name)
        # Nothing is written compressed, so a member is never larger than the file.
        if info.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed")
        if self._mapping is None:
            return np.frombuffer(self._archive.read(name), np.uint8)
        header = self._mapping[info.header_offset :]
        start = _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(header.data))
        return header[start : start + info.file_size]

    def specialization(self, entry: _Entry) -> StoredSpecialization:
        inputs, toolchain = _tree_spec(entry.inputs), entry.toolchain
        if inputs.kind != "tuple" or [x.kind for x in inputs.children] != ["tuple", "dict"]:
            raise ValueError("its inputs are not those of a call")
        module = self.checked(entry.module).tobytes()
        return StoredSpecialization(
            self.checked(entry.program).tobytes().decode(),
            {name: self.checked(x) for name, x in entry.weights.items()},
            entry.input_types,
            entry.output_types,
            inputs,
            _tree_spec(entry.outputs),
            entry.optimize,
            Binary(module, entry.target, toolchain.iree, toolchain.llvm, entry.linalg_digest),
            entry.notices,
            entry.disabled_kernels,
            entry.written_inputs,
            entry.source and self.checked(entry.source).tobytes().decode(),
            {name: self.checked(x) for name, x in entry.source_weights.items()},
            entry.names,
            entry.frozen,
            entry.bfloat16,
        )

    def checked(self, name: str) -> Array:
        if name not in self._read:
            self._read[name] = self.member(name)
            if _member_name(name.partition("/")[0], self._read[name].data) != name:
                raise ValueError(f"{name} does not match its checksum")
            forget_mapped_pages()
        return self._read[name]


def _member_name(folder: str, content: bytes | memoryview) -> str:
    return f"{folder}/{hashlib.sha256(content).hexdigest()}"


def _stored_tree(spec: TreeSpec) -> _Tree:
    value = spec.value.__name__ if spec.kind == "namedtuple" else spec.value
    for stored in (value, *spec.keys):
        if not is_plain(stored):
            raise Error(f"a bundle cannot store {stored!r}: only numbers, strings and None")
    children = tuple(map(_stored_tree, spec.children))
    classes = tuple((place, x.name, x.overrides, x.digest()) for place, x in spec.classes)
    return _Tree(spec.kind, children, spec.keys, value, spec.repeats, spec.order, classes)


def _tree_spec(tree: _Tree) -> TreeSpec:
    kind, keys, children = tree.kind, tree.keys, tuple(map(_tree_spec, tree.children))
    has_keys = kind in ("namedtuple", "dict", "ordered_dict")
    if len(set(keys)) != len(keys) or len(keys) != (len(children) if has_keys else 0):
        raise ValueError(f"a {kind} has {len(children)} items and the keys {keys}")
    spec = TreeSpec.rebuilt(kind, children, keys, tree.value)
    if not all(0 <= first < place < len(spec.nodes()) for place, first in tree.repeats) or (
        tree.order and tuple(sorted(tree.order)) != children[1].keys
    ):
        raise ValueError("a call's repeats or keywords do not fit its arguments")
    classes = tuple((x[0], Subclass(*x[1:])) for x in tree.classes)
    return replace(spec, repeats=tree.repeats, order=tree.order, classes=classes)
