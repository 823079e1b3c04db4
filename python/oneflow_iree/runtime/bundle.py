"""The `.ofi` file: a zip archive of a manifest and of the files that it names by their SHA-256.

`docs/python-api.md` describes the format.
"""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from oneflow_iree.ir import Graph
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.support.errors import Error
from oneflow_iree.support.field_types import typed
from oneflow_iree.support.files import FileWithOwnPosition, PathName, atomic_write, check_version
from oneflow_iree.support.trees import TreeSpec
from oneflow_iree.toolchain.target import Target

FORMAT_VERSION = 2
_FORMAT_NAME = "oneflow-iree bundle"
_MANIFEST = "manifest.json"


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

    program: Graph
    inputs: TreeSpec
    outputs: TreeSpec
    optimize: bool
    binary: Binary
    notices: Mapping[str, str] = field(default_factory=dict)
    """Which of `nesting.MANNERS` its program may depend on, and where."""


def write_bundle(path: PathName, variants: Sequence[StoredSpecialization]) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        writer = _Writer(archive)
        described = [writer.describe(variant) for variant in variants]
        manifest = {"format": _FORMAT_NAME, "version": FORMAT_VERSION, "variants": described}
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))


class Bundle:
    """An open bundle. It can be read again after its path is deleted, or saved over."""

    def __init__(self, path: PathName) -> None:
        self._path = path
        with self._reading():
            self._archive = zipfile.ZipFile(io.BufferedReader(FileWithOwnPosition(path)))
            manifest = json.loads(_Reader(self._archive).member(_MANIFEST))
            if manifest["format"] != _FORMAT_NAME or not manifest["variants"]:
                raise ValueError("its manifest is not a bundle's")
            check_version(path, manifest["version"], FORMAT_VERSION)
            self._described = list(manifest["variants"])

    def variants(self) -> list[StoredSpecialization]:
        with self._reading():
            return list(map(_Reader(self._archive).variant, self._described))

    def program_again(self, index: int) -> Graph:
        with self._reading("has changed since it was loaded; load it again"):
            return _Reader(self._archive).variant(self._described[index]).program

    @contextmanager
    def _reading(self, problem: str = "is not a bundle, or is damaged") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Error(f"cannot read {self._path}: {error.strerror or error}") from error
        except (
            zipfile.BadZipFile,
            AttributeError,
            EOFError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise Error(f"{self._path} {problem}: {error}") from error


class _Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._written: set[str] = set()

    def describe(self, variant: StoredSpecialization) -> dict[str, Any]:
        program, binary = variant.program, variant.binary
        weights = {name: program.weights[name] for name in program.variables()}
        return {
            "inputs": variant.inputs.to_json(),
            "outputs": variant.outputs.to_json(),
            "input_types": list(map(str, program.input_types)),
            "output_types": list(map(str, program.output_types)),
            "notices": dict(variant.notices),
            "optimize": variant.optimize,
            "program": self._store("programs", program.text(locations=True).encode()),
            "weights": {name: self._store("weights", x.tobytes()) for name, x in weights.items()},
            "module": self._store("modules", binary.module),
            "target": asdict(binary.target),
            "toolchain": {"iree": binary.iree_version, "llvm": binary.llvm_version},
            "linalg_digest": binary.linalg_digest,
        }

    def _store(self, folder: str, content: bytes) -> str:
        name = f"{folder}/{hashlib.sha256(content).hexdigest()}"
        if name not in self._written:
            self._written.add(name)
            self._archive.writestr(zipfile.ZipInfo(name), content)
        return name


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._read: dict[str, bytes] = {}

    def member(self, name: str) -> bytes:
        # Nothing is written compressed, so a member is never larger than the file.
        if self._archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed")
        return self._archive.read(name)

    def variant(self, described: dict[str, Any]) -> StoredSpecialization:
        program = parse_graph(self._checked(described["program"]).decode(), described["program"])
        for name, tensor_type in program.variables().items():
            content = self._checked(described["weights"][name])
            value = np.frombuffer(content, tensor_type.dtype)
            program.weights[name] = value.reshape(tensor_type.shape)
        inputs, outputs = (TreeSpec.from_json(described[side]) for side in ("inputs", "outputs"))
        if inputs.kind != "tuple" or [x.kind for x in inputs.children] != ["tuple", "dict"]:
            raise ValueError("its inputs are not those of a call")
        counts = [len(structure.paths("")) for structure in (inputs, outputs)]
        if counts != [len(program.inputs), len(program.outputs)]:
            raise ValueError("its signature does not fit its program")
        target, toolchain = described["target"], described["toolchain"]
        flags = tuple(target.get("flags", ()))
        binary = Binary(
            self._checked(described["module"]),
            Target(target["triple"], target["cpu"], tuple(target["features"]), flags),
            toolchain["iree"],
            toolchain["llvm"],
            described["linalg_digest"],
        )
        optimize, notices = bool(described["optimize"]), dict(described.get("notices", {}))
        return StoredSpecialization(program, inputs, outputs, optimize, typed(binary), notices)

    def _checked(self, name: str) -> bytes:
        if name not in self._read:
            self._read[name] = self.member(name)
            if hashlib.sha256(self._read[name]).hexdigest() != name.partition("/")[2]:
                raise ValueError(f"{name} does not match its checksum")
        return self._read[name]
