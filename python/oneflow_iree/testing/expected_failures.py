"""The cases that fail on some device, as listed beside the tests and not in them."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any, get_args

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_toml
from oneflow_iree.testing.cases import ExpectedFailure, Stage

_FILE_NAME = "expected_failures.toml"
_KEYS = {"when": str, "stage": str, "reason": str, "cases": dict}


class Listed:
    """What the folder's `expected_failures.toml` says of one test."""

    def __init__(self, test: Path) -> None:
        self._path, self._test = test.with_name(_FILE_NAME), test.name
        self._entries: list[tuple[str, ExpectedFailure]] = []
        content = read_toml(self._path, version=1) if self._path.exists() else {}
        entries = content.pop("failures", [])
        if content or not isinstance(entries, list):
            raise Error(f"{self._path} must hold only tables [[failures]]")
        for entry in entries:
            self._check(entry)
            try:
                failure = ExpectedFailure(entry["stage"], entry["reason"], (entry["when"],))
            except Error as error:
                raise Error(f"in {self._path}, {error}") from None
            self._entries += [(name, failure) for name in entry["cases"].get(test.name, ())]

    def failure_of(self, case: str, features: Collection[str]) -> ExpectedFailure | None:
        return next((x for name, x in self._entries if name == case and x.applies(features)), None)

    def check_names(self, declared: Collection[str]) -> None:
        for name in (name for name, _ in self._entries if name not in declared):
            raise Error(f"{self._path} lists '{name}', but {self._test} has no such case")

    def _check(self, entry: Any) -> None:
        types = {key: type(x) for key, x in entry.items() if x} if isinstance(entry, dict) else {}
        if types != _KEYS or entry["stage"] not in get_args(Stage):
            raise Error(
                f"each failure in {self._path} needs just these: when (a feature), stage "
                f"({', '.join(get_args(Stage))}), reason, and cases (lists of names, by file)"
            )
        for test, names in entry["cases"].items():
            if not (self._path.parent / test).is_file():
                raise Error(f"{self._path} lists {test}, which is not beside it")
            if not isinstance(names, list):
                raise Error(f"{self._path} must give a list of names for {test}")
