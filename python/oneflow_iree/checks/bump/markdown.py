"""A verdict as the body of a pull request."""

from __future__ import annotations

import html
import re

from oneflow_iree.checks.bump.changes import Change
from oneflow_iree.checks.bump.tables import Table, headline, tables, tally
from oneflow_iree.checks.bump.verdict import Verdict
from oneflow_iree.support.text_tables import as_markdown, markdown_table, one_line

# GitHub refuses a body of over 65,536 characters.
_MOST_CHARACTERS = 60_000
_MOST_ROWS = 20
_MOST_DIFF_LINES = 40
_LONGEST_LINE = 200
_LEGEND = (
    "Drift is the largest difference between the two toolchains' results, as a share of the "
    "tolerance. A ratio is the candidate's run time over the base's."
)


def markdown_text(verdict: Verdict) -> str:
    title = f"IREE {verdict.base.name} to {verdict.candidate.name}"
    sides = (f"Base: {verdict.base}", f"Candidate: {verdict.candidate}")
    blocks = [
        f"## {as_markdown(title)}: {verdict.word}",
        *([] if verdict.is_safe else [f"**{as_markdown(headline(verdict))}**"]),
        "\n".join(f"- {as_markdown(side)}" for side in sides),
        *map(as_markdown, [tally(verdict), *verdict.notes]),
        *map(_table, tables(verdict)),
        _LEGEND,
    ]
    shown = [change for change in verdict.changes if change.ir_diff or change.is_culprit]
    shown.sort(key=lambda change: (not change.is_culprit, -change.drift))
    for index, change in enumerate(shown):
        details = _details(change)
        if index == _MOST_ROWS or sum(map(len, blocks)) + len(details) > _MOST_CHARACTERS:
            blocks.append(f"{len(shown) - index} more cases are in `report.json` and `diffs/`.")
            break
        blocks.append(details)
    return "\n\n".join(blocks) + "\n"


def _table(table: Table) -> str:
    lines = [f"### {table.title} ({len(table.rows)})", ""]
    lines += markdown_table([table.header, *table.rows[:_MOST_ROWS]])
    if len(table.rows) > _MOST_ROWS:
        lines += ["", f"{len(table.rows) - _MOST_ROWS} more are in `report.json`."]
    return "\n".join(lines)


def _details(change: Change) -> str:
    blocks = [f"<details><summary>{one_line(html.escape(change.name))}</summary>"]
    if change.failure:
        blocks.append(_fenced("text", change.failure.detail))
    if change.ir_diff:
        blocks.append(_fenced("diff", change.ir_diff))
    return "\n\n".join([*blocks, "</details>"])


def _fenced(language: str, text: str) -> str:
    lines = [line[:_LONGEST_LINE] for line in text.splitlines()]
    body = "\n".join(lines[:_MOST_DIFF_LINES] + ["..."] * (len(lines) > _MOST_DIFF_LINES))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"
