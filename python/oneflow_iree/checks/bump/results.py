"""The result of one case on one toolchain.

A case is a lit test, a differential case on one path, a model, or the Python bindings.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path

BINDINGS = "Python bindings"
_JOURNAL = "results.jsonl"


@dataclass(frozen=True)
class CaseResult:
    name: str
    kind: str | None = None
    """How it failed, or None if it did not. An expected failure has a kind too."""
    detail: str = ""
    is_marked: bool = False
    """Whether it is marked as expected to fail on this toolchain."""
    checked: str = ""
    """What a lit test gave to FileCheck."""

    @property
    def works(self) -> bool:
        return self.kind is None

    @property
    def fails_unexpectedly(self) -> bool:
        return not self.works and not self.is_marked


def append_result(record: Path, result: CaseResult) -> None:
    record.mkdir(parents=True, exist_ok=True)
    with (record / _JOURNAL).open("a", encoding="utf-8") as journal:
        journal.write(json.dumps(vars(result)) + "\n")


def read_results(record: Path, prefix: str = "") -> list[CaseResult]:
    """The results of a run, which may have been killed in the middle of a line."""
    journal = record / _JOURNAL
    lines = journal.read_text(encoding="utf-8").split("\n")[:-1] if journal.exists() else []
    results = (CaseResult(**json.loads(line)) for line in lines)
    return [replace(result, name=prefix + result.name) for result in results]
