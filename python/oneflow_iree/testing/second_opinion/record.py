"""The recorded disagreements, grouped by cause. Each entry is strict in both directions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_toml
from oneflow_iree.testing.second_opinion.disagreements import KINDS, SIDES, Disagreement

Findings = Mapping[tuple[str, str], Sequence[Disagreement]]
"""For each case that was compared, by its file's stem and its name."""


@dataclass(frozen=True)
class Cause:
    """`cases` has, for each file's stem, names in which `*` stands for any text.

    `is_undefined` is for values that the op does not define, and which may agree by chance.
    """

    title: str
    reason: str
    differs: Sequence[str]
    follows: str
    cases: Mapping[str, Sequence[str]]
    is_undefined: bool = False

    def explains(self, found: Disagreement) -> bool:
        return found.kind in self.differs and (self.is_undefined or found.follows == self.follows)


def read_record(path: Path) -> list[Cause]:
    try:
        causes = [Cause(title, **table) for title, table in read_toml(path, version=1).items()]
    except TypeError as error:
        raise Error(f"{path} is not a record of disagreements: {error}") from error
    for cause in causes:
        if not set(cause.differs) <= set(KINDS) or cause.follows not in SIDES:
            raise Error(
                f"{path}: in '{cause.title}', differs must list some of {KINDS}, "
                f"and follows must be one of {SIDES}"
            )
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
    return [key for key in findings if key[0] == file and regex.fullmatch(key[1])]
