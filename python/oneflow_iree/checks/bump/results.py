"""What one toolchain made of one case: a lit test, a case inside one, a model or the bindings."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from oneflow_iree.support.files import digest

CASE_SEPARATOR = "::"
_JOURNAL = "results.jsonl"


@dataclass(frozen=True)
class CaseResult:
    name: str
    kind: str | None = None
    """How it failed, or None if it did not. An expected failure has a kind too."""
    detail: str = ""
    is_marked: bool = False
    """Whether it is marked as expected to fail on this toolchain."""
    evidence: Path | None = None
    """The folder of a case's specimens, or the file of what a lit test gave to FileCheck."""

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
