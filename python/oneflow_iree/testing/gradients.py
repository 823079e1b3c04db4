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

from oneflow_iree.checks.corpus.store import GRADIENT_SUFFIX
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_toml
from oneflow_iree.testing.cases import Case, Truth, load_cases
from oneflow_iree.testing.inputs import float_dtypes

SUFFIX = GRADIENT_SUFFIX
_FOLDER = "gradients"
_ONE_IN = 12
"""So many gradient cases give one that is not slow."""
_SLACK_OF_DIFFERENCES = 1e4
"""For float64. A step of 1e-6 turns results' rounding errors of 1e-16 into 1e-10 of their size, and
a result may be 100 times its slope. So the bound is 1e-8 of the largest slope, and not 1e-12."""


class Difference(msgspec.Struct, forbid_unknown_fields=True):
    reason: Annotated[str, msgspec.Meta(min_length=1)]
    cases: Annotated[list[str], msgspec.Meta(min_length=1)]
    truth: Truth = "finite differences"
    raises: str | None = None
    cancels: bool = False
    """A gradient's terms sum to 0, so only the other gradients can tell how large an error is."""
    is_undefined: bool = False
    """Eager may give the truth by chance, as when it reads memory that it never wrote."""


class _File(msgspec.Struct, forbid_unknown_fields=True):
    differences: list[Difference] = []


def list_of(file: Path) -> Path:
    return file.parent / _FOLDER / f"{file.stem}.toml"


@functools.lru_cache(maxsize=1)
def cases_of(file: Path) -> dict[str, Case]:
    """With the gradient cases. A worker is asked for them by name, and runs the file only once."""
    cases = {case.name: case for case in load_cases(file)}
    return cases | {case.name: case for case in _gradient_cases(file, cases)}


def _gradient_cases(file: Path, cases: Mapping[str, Case]) -> Iterator[Case]:
    """Whether one has anything to differentiate is known only once it is traced."""
    if not list_of(file).parent.is_dir():
        return
    listed = differences_of(file, cases)
    for name, case in cases.items():
        difference = listed.get(name)
        has_no_truth = case.expected is not None or case.xfail
        if case.is_model or case.raises is not None or (has_no_truth and not difference):
            continue
        is_chosen = difference and difference.truth == "autograd"
        yield replace(
            case,
            name=name + SUFFIX,
            gradient=difference.truth if difference else "autograd",
            raises=difference.raises if difference else None,
            joins_gradients=bool(difference and difference.cancels),
            slack=_slack(case, difference),
            expected=None,
            xfail=None,
            slow=case.slow or not (is_chosen or zlib.crc32(name.encode()) % _ONE_IN == 0),
        )


def _slack(case: Case, difference: Difference | None) -> tuple[float, str] | None:
    is_by_differences = difference and difference.truth == "finite differences"
    if not is_by_differences or float_dtypes((case.inputs, case.kwargs)) != {"float64"}:
        return case.slack
    factor = max(_SLACK_OF_DIFFERENCES, case.slack[0] if case.slack else 1)
    return factor, "finite differences keep about half of float64's digits"


def differences_of(file: Path, cases: Mapping[str, Case]) -> dict[str, Difference]:
    """By the name of each listed case, the first entry that has it."""
    path, listed = list_of(file), dict[str, Difference]()
    own = [name for name, case in cases.items() if not case.gradient]
    for entry in _read(path):
        for pattern in entry.cases:
            names = [pattern] if pattern in own else fnmatch.filter(own, pattern)
            if not names:
                raise Error(f"{path} lists '{pattern}', but {file.name} has no such case")
            listed = dict.fromkeys(names, entry) | listed
    return listed


def _read(path: Path) -> list[Difference]:
    try:
        content = read_toml(path, version=1) if path.exists() else {}
        return msgspec.convert(content, _File).differences
    except msgspec.ValidationError as error:
        raise Error(f"in {path}: {error}") from None
