"""Reads `expected_failures.toml`, which lists the cases that fail on some device."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, get_args

import msgspec

from oneflow_iree.runtime.devices import Device
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_toml
from oneflow_iree.testing.cases import ExpectedFailure, Stage
from oneflow_iree.toolchain import Toolchain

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
        self._path, self._test = test.with_name(_FILE_NAME), test.name
        self._entries: list[tuple[str, ExpectedFailure]] = []
        for entry in self._read():
            if absent := [name for name in entry.cases if not (test.parent / name).is_file()]:
                raise Error(f"{self._path} lists {absent[0]}, which is not beside it")
            try:
                failure = ExpectedFailure(entry.stage, entry.reason, (entry.when,))
            except Error as error:
                raise Error(f"in {self._path}, {error}") from None
            self._entries += [(name, failure) for name in entry.cases.get(test.name, ())]

    def failure_of(self, case: str, features: Collection[str]) -> ExpectedFailure | None:
        return next((x for name, x in self._entries if name == case and x.applies(features)), None)

    def check_names(self, declared: Collection[str]) -> None:
        for name in (name for name, _ in self._entries if name not in declared):
            raise Error(f"{self._path} lists '{name}', but {self._test} has no such case")

    def _read(self) -> list[_Entry]:
        content = read_toml(self._path, version=1) if self._path.exists() else {}
        try:
            return msgspec.convert(content, _File).failures
        except msgspec.ValidationError as error:
            raise Error(
                f"in {self._path}: {error}. It holds only tables [[failures]], and each needs just "
                f"these: when (a feature), stage ({', '.join(get_args(Stage))}), reason, and cases "
                "(lists of names, by file)"
            ) from None


def features_of(toolchain: Toolchain, device: Device) -> set[str]:
    """The lit features of this toolchain and device. Raises if the device is not available."""
    connection = device.connection(toolchain)
    present = {
        f"target-{device.compiler_target.architecture}": True,
        "host-cpu": device.is_host_cpu,
        "llvmpipe": "llvmpipe" in connection.description,
    }
    return {*toolchain.features, *(name for name, is_present in present.items() if is_present)}
