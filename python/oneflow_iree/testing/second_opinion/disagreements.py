"""How the two frameworks disagree on a case, and the record of the known disagreements.

Every disagreement must be in the record, and every entry of the record must still disagree.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from oneflow_iree.checks.compare import Tolerance, compare
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_toml
from oneflow_iree.testing.cases import Case
from oneflow_iree.testing.gradients import SUFFIX
from oneflow_iree.testing.inputs import generator_for, with_values
from oneflow_iree.testing.second_opinion.answers import Answer

KINDS = ("values", "dtype", "shape", "count", "OneFlow fails", "PyTorch fails", "expected")
"""The kind "expected" means that PyTorch agrees with OneFlow, but not with `expected=`."""
SIDES = ("OneFlow", "PyTorch", "neither")


@dataclass(frozen=True)
class Disagreement:
    kind: str
    follows: str
    """Whose result the compiled program must give."""
    detail: str


Findings = Mapping[tuple[str, str], Sequence[Disagreement]]
"""For each case that was compared, by its file's stem and its name."""


class Cause(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`cases` has, for each file's stem, names in which `*` stands for any text.

    `is_undefined` is for values that the op does not define, and which may agree by chance.
    """

    title: str
    reason: str
    differs: Sequence[str]
    follows: str
    cases: Mapping[str, Sequence[str]]
    is_undefined: bool = False

    def __post_init__(self) -> None:
        if not set(self.differs) <= set(KINDS) or self.follows not in SIDES:
            raise ValueError(f"differs must list some of {KINDS}, and follows be one of {SIDES}")

    def explains(self, found: Disagreement) -> bool:
        return found.kind in self.differs and (self.is_undefined or found.follows == self.follows)


def read_record(path: Path) -> list[Cause]:
    causes = []
    for title, table in read_toml(path, version=1).items():
        try:
            causes.append(msgspec.convert({"title": title} | table, Cause))
        except (msgspec.ValidationError, TypeError) as error:
            raise Error(f"{path} is not a record of disagreements: in '{title}', {error}") from None
    return causes


def problems(causes: Sequence[Cause], findings: Findings, files: Sequence[str]) -> Iterator[str]:
    """Where the record and the findings differ, within the files of these stems."""
    recorded = set()
    for cause in causes:
        entries = [(file, pattern) for file in files for pattern in cause.cases.get(file, ())]
        for file, pattern in entries:
            matches = _matches(findings, file, pattern)
            if not matches:
                yield f"STALE: {file}: {pattern} matches no compared case ({cause.title})"
            for key in matches:
                explained = [found for found in findings[key] if cause.explains(found)]
                recorded |= {(key, found.kind) for found in explained}
                if not explained and not cause.is_undefined:
                    yield f"STALE: {file}: {key[1]} does not differ as recorded ({cause.title})"
    for key, all_found in findings.items():
        for found in all_found:
            if (key, found.kind) not in recorded:
                how = f"{found.kind}; follows {found.follows}"
                yield f"UNRECORDED: {key[0]}: {key[1]} [{how}] {found.detail}"


def _matches(findings: Findings, file: str, pattern: str) -> list[tuple[str, str]]:
    regex = re.compile(".*".join(map(re.escape, pattern.split("*"))))
    keys = (key for key in findings if key[1].endswith(SUFFIX) == pattern.endswith(SUFFIX))
    return [key for key in keys if key[0] == file and regex.fullmatch(key[1])]


def disagreements(case: Case, oneflow: Answer, pytorch: Answer) -> list[Disagreement]:
    """At most one of each kind."""
    tolerance = case.tolerance
    between = differences(pytorch, oneflow, tolerance)
    if case.expected is None:
        return [Disagreement(kind, "OneFlow", detail) for kind, detail in between.items()]
    expected = _expected(case)
    unlike_pytorch = differences(pytorch, expected, tolerance)
    unlike_oneflow = differences(expected, oneflow, tolerance)
    found = []
    for kind, detail in between.items():
        if kind not in unlike_pytorch:
            found.append(Disagreement(kind, "PyTorch", detail))
        else:
            is_neither = kind in unlike_oneflow or (pytorch.failure and unlike_oneflow)
            found.append(Disagreement(kind, "neither" if is_neither else "OneFlow", detail))
    if others := [detail for kind, detail in unlike_pytorch.items() if kind not in between]:
        found.append(Disagreement("expected", "neither", others[0]))
    return found


def _expected(case: Case) -> Answer:
    args, _ = with_values((case.inputs, case.kwargs), generator_for(case.name), case.sizes[0])
    with np.errstate(all="ignore"):
        return Answer(case.given_results(args))


def differences(pytorch: Answer, other: Answer, tolerance: Tolerance) -> dict[str, str]:
    """The first difference of each kind."""
    if pytorch.failure and other.failure:
        return {}
    if pytorch.failure:
        return {"PyTorch fails": pytorch.failure}
    if other.failure:
        return {"OneFlow fails": other.failure}
    if len(pytorch.arrays) != len(other.arrays):
        return {"count": f"PyTorch gives {len(pytorch.arrays)} tensors, not {len(other.arrays)}"}
    found: dict[str, str] = {}
    for index, (actual, wanted) in enumerate(zip(pytorch.arrays, other.arrays, strict=True)):
        subject = f"PyTorch's output {index}"
        if actual.dtype != wanted.dtype:
            found.setdefault("dtype", f"{subject} is {actual.dtype}, not {wanted.dtype}")
        if actual.shape != wanted.shape:
            found.setdefault("shape", f"{subject} has shape {actual.shape}, not {wanted.shape}")
        if actual.shape != wanted.shape and actual.squeeze().shape != wanted.squeeze().shape:
            continue
        if problem := compare(*_alike(actual, wanted), tolerance).problem:
            found.setdefault("values", f"{subject} {problem}")
    return found


def _alike(actual: Array, wanted: Array) -> tuple[Array, Array]:
    """Give both one dtype and shape, so that a difference in those cannot hide wrong values."""
    is_coarser = actual.dtype.kind == wanted.dtype.kind == "f" and actual.itemsize < wanted.itemsize
    dtype = actual.dtype if is_coarser else wanted.dtype
    with np.errstate(over="ignore", invalid="ignore"):
        return actual.reshape(wanted.shape).astype(dtype), wanted.astype(dtype)
