"""The result of one case on one toolchain, and the files that are kept to compare it later.

A case is a lit test, a differential case inside one, a model, or the Python bindings.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array
from oneflow_iree.lowering import Lowered
from oneflow_iree.support.files import digest

CASE_SEPARATOR = "::"
BINDINGS = "Python bindings"
_JOURNAL = "results.jsonl"

_PROGRAM, _LINALG, _OUTPUTS, _DISPATCHES = "oneflow.mlir", "linalg.mlir", "outputs.npz", "count"


@dataclass(frozen=True)
class CaseResult:
    name: str
    kind: str | None = None
    """How it failed, or None if it did not. An expected failure has a kind too."""
    detail: str = ""
    is_marked: bool = False
    """Whether it is marked as expected to fail on this toolchain."""
    evidence: Path | None = None
    """The folder of a case's `Artifacts`, or the file of what a lit test gave to FileCheck."""

    @property
    def works(self) -> bool:
        return self.kind is None

    @property
    def fails_unexpectedly(self) -> bool:
        return not self.works and not self.is_marked


def evidence_folder(record: Path, name: str) -> Path:
    # A case's name can be any text.
    return record / digest(name)[:20]


def append_result(record: Path, result: CaseResult) -> None:
    record.mkdir(parents=True, exist_ok=True)
    with (record / _JOURNAL).open("a", encoding="utf-8") as journal:
        journal.write(json.dumps(asdict(result)) + "\n")


def read_results(record: Path, prefix: str = "") -> list[CaseResult]:
    """The results of a run, which may have been killed in the middle of a line."""
    journal = record / _JOURNAL
    lines = journal.read_text(encoding="utf-8").split("\n")[:-1] if journal.exists() else []
    return [
        CaseResult(
            **x | {"name": prefix + x["name"], "evidence": evidence_folder(record, x["name"])}
        )
        for x in map(json.loads, lines)
    ]


@dataclass(frozen=True)
class Artifacts:
    """The files needed to compare a case between toolchains, and to compile it again alone.

    Each part is None if the case did not get that far.
    """

    case_folder: Path
    optimize: bool = True

    @property
    def folder(self) -> Path:
        return self.case_folder / ("tuned" if self.optimize else "plain")

    @property
    def call_folder(self) -> Path:
        """Where a model's weights and inputs are kept, as IREE's programs read them."""
        return self.case_folder / "call"

    def save_ir(self, program: Graph, lowered: Lowered) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / _PROGRAM).write_text(program.text(), encoding="utf-8")
        (self.folder / _LINALG).write_text(lowered.text(), encoding="utf-8")

    def save_run(self, outputs: Sequence[Array], dispatches: int | None) -> None:
        np.savez(self.folder / "partial.npz", *outputs)
        (self.folder / "partial.npz").rename(self.folder / _OUTPUTS)
        if dispatches is not None:
            (self.folder / _DISPATCHES).write_text(str(dispatches))

    @property
    def program(self) -> str | None:
        """The oneflow dialect after our passes."""
        return self._text(_PROGRAM)

    @property
    def linalg(self) -> str | None:
        return self._text(_LINALG)

    @property
    def dispatches(self) -> int | None:
        return int(text) if (text := self._text(_DISPATCHES)) else None

    @property
    def outputs(self) -> list[Array] | None:
        if not (self.folder / _OUTPUTS).exists():
            return None
        with np.load(self.folder / _OUTPUTS) as archive:
            return [archive[name] for name in archive.files]

    def _text(self, name: str) -> str | None:
        path = self.folder / name
        return path.read_text(encoding="utf-8") if path.exists() else None
