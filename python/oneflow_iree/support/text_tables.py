"""Rows of text as a terminal table, as Markdown and as CSV. A cell always stays text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]


def aligned(rows: Rows) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def markdown_table(rows: Rows) -> list[str]:
    """The first row is the header."""
    ruled = [rows[0], ("---",) * len(rows[0]), *rows[1:]]
    return [f"| {' | '.join(map(as_markdown, row))} |" for row in ruled]


def as_markdown(text: str) -> str:
    """No markup, and no cell border."""
    escaped = re.sub(r"[\\`*\[\]<|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return one_line(escaped.replace("->", "→"))


def one_line(escaped: str) -> str:
    """It mentions no user of GitHub either."""
    return " ".join(escaped.replace("@", "@&#8203;").split())


def csv_text(rows: Sequence[Sequence[str | float | None]]) -> str:
    file = io.StringIO()
    csv.writer(file).writerows([map(_not_a_formula, row) for row in rows])
    return file.getvalue()


def _not_a_formula(cell: str | float | None) -> str | float | None:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell
