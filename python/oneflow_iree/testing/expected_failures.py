"""Reads `expected_failures.toml`, which lists the cases that fail on some device."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, get_args

import msgspec

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_toml
from oneflow_iree.testing.cases import ExpectedFailure, Stage

_FILE_NAME = "expected_failures.toml"


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    when: str
    stage: Stage
    reason: Annotated[str, msgspec.Meta(min_length=1)]
    cases: Annotated[dict[str, list[str]], msgspec.Meta(min_length=1)]


class _File(msgspec.Struct, forbid_unknown_fields=True):
    failures: list[_Entry] = []


class ListedFailures:
    """What the folder's `expected_failures.toml` says of one test."""

    def __init__(self, test: Path) -> None:
        self.path, self._test = test.with_name(_FILE_NAME), test.name
        self._entries: list[tuple[str, ExpectedFailure]] = []
        for entry in self._read():
            if absent := [name for name in entry.cases if not (test.parent / name).is_file()]:
                raise Error(f"{self.path} lists {absent[0]}, which is not beside it")
            try:
                failure = ExpectedFailure(entry.stage, entry.reason, (entry.when,))
            except Error as error:
                raise Error(f"in {self.path}, {error}") from None
            self._entries += [(name, failure) for name in entry.cases.get(test.name, ())]

    def failure_of(self, case: str, features: Collection[str]) -> ExpectedFailure | None:
        return next((x for x in self.failures_of(case) if x.applies(features)), None)

    def failures_of(self, case: str) -> list[ExpectedFailure]:
        return [failure for name, failure in self._entries if name == case]

    def check_names(self, declared: Collection[str]) -> None:
        for name in (name for name, _ in self._entries if name not in declared):
            raise Error(f"{self.path} lists '{name}', but {self._test} has no such case")

    def _read(self) -> list[_Entry]:
        content = read_toml(self.path, version=1) if self.path.exists() else {}
        try:
            return msgspec.convert(content, _File).failures
        except msgspec.ValidationError as error:
            raise Error(
                f"in {self.path}: {error}. It holds only tables [[failures]], and each needs just "
                f"these: when (a feature), stage ({', '.join(get_args(Stage))}), reason, and cases "
                "(lists of names, by file)"
            ) from None
