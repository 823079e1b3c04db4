"""The gradient case that each case gets, if a folder `gradients` is beside its file.

`gradients/NAME.toml` lists the cases of `NAME.py` for which eager's autograd is not the truth.
"""

from __future__ import annotations

import fnmatch
import functools
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_toml
from oneflow_iree.testing.cases import Case, Truth, load_cases

SUFFIX = ":gradient"
_FOLDER = "gradients"
_ONE_IN = 6
"""So many gradient cases give one that is not slow."""


class _Difference(msgspec.Struct, forbid_unknown_fields=True):
    reason: Annotated[str, msgspec.Meta(min_length=1)]
    cases: Annotated[list[str], msgspec.Meta(min_length=1)]
    truth: Truth = "finite differences"
    raises: str | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    differences: list[_Difference] = []


def list_of(file: Path) -> Path:
    return file.parent / _FOLDER / f"{file.stem}.toml"


@functools.lru_cache(maxsize=1)
def cases_of(file: Path) -> dict[str, Case]:
    """With the gradient cases. A worker is asked for them by name, and runs the file only once."""
    cases = {case.name: case for case in load_cases(file)}
    return cases | {case.name: case for case in _gradient_cases(file, cases)}


def _gradient_cases(file: Path, cases: Mapping[str, Case]) -> Iterator[Case]:
    """Whether one has anything to differentiate is known only once it is traced."""
    if not (path := list_of(file)).parent.is_dir():
        return
    listed: dict[str, _Difference] = {}
    for entry in _read(path):
        for pattern in entry.cases:
            names = [pattern] if pattern in cases else fnmatch.filter(cases, pattern)
            if not names:
                raise Error(f"{path} lists '{pattern}', but {file.name} has no such case")
            listed = dict.fromkeys(names, entry) | listed
    for name, case in cases.items():
        difference = listed.get(name)
        has_no_truth = case.expected is not None or case.xfail
        if case.is_model or case.raises is not None or (has_no_truth and not difference):
            continue
        yield replace(
            case,
            name=name + SUFFIX,
            gradient=difference.truth if difference else "autograd",
            raises=difference.raises if difference else None,
            expected=None,
            xfail=None,
            slow=case.slow or zlib.crc32(name.encode()) % _ONE_IN > 0,
        )


def _read(path: Path) -> list[_Difference]:
    try:
        content = read_toml(path, version=1) if path.exists() else {}
        return msgspec.convert(content, _File).differences
    except msgspec.ValidationError as error:
        raise Error(f"in {path}: {error}") from None
