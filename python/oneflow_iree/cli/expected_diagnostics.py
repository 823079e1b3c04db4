"""Checks errors against `// expected-error {{text}}` comments, as `mlir-opt` does."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from oneflow_iree.support.errors import Diagnostic, Source

_EXPECTATION = re.compile(r"expected-error\s*(?:@\s*([+-]\d+|above|below))?\s*\{\{(.*)\}\}")


def mismatches(text: str, file: str, found: Sequence[Diagnostic]) -> list[Diagnostic]:
    """The expected errors that are not among those found, and the found ones not expected."""
    unexpected, missing = list(found), []
    for line, wanted in _expectations(text):
        matching = (d for d in unexpected if d.source.line == line and wanted in d.message)
        if (match := next(matching, None)) is None:
            missing.append(
                Diagnostic(f'expected error "{wanted}" was not produced', Source(file, line))
            )
        else:
            unexpected.remove(match)
    return missing + [Diagnostic(f"unexpected error: {d.message}", d.source) for d in unexpected]


def _expectations(text: str) -> Iterator[tuple[int, str]]:
    matches = [_EXPECTATION.search(line) for line in text.split("\n")]
    for index, match in enumerate(matches):
        if match is None:
            continue
        target = index
        if match[1] in ("above", "below"):
            while 0 <= target < len(matches) and matches[target]:
                target += 1 if match[1] == "below" else -1
        else:
            target += int(match[1] or 0)
        yield target + 1, match[2]
