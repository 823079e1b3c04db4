"""A verdict as the body of a pull request."""

from __future__ import annotations

import html
import re

from oneflow_iree.checks.bump.changes import Change, Status
from oneflow_iree.checks.bump.tables import Table, headline, tables, tally
from oneflow_iree.checks.bump.verdict import Verdict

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
    blocks = [
        f"## {_text(title)}: {'safe' if verdict.is_safe else 'unsafe'}",
        *([] if headline(verdict) == "SAFE" else [f"**{_text(headline(verdict))}**"]),
        f"- Base: {_text(str(verdict.base))}\n- Candidate: {_text(str(verdict.candidate))}",
        *map(_text, [tally(verdict), *verdict.notes]),
        *map(_table, tables(verdict)),
        _LEGEND,
    ]
    shown = [change for change in verdict.changes if change.ir_diff or _is_culprit(change)]
    shown.sort(key=lambda change: (not _is_culprit(change), -change.drift))
    for index, change in enumerate(shown):
        details = _details(change)
        if index == _MOST_ROWS or sum(map(len, blocks)) + len(details) > _MOST_CHARACTERS:
            blocks.append(f"{len(shown) - index} more cases are in `report.json` and `diffs/`.")
            break
        blocks.append(details)
    return "\n\n".join(blocks) + "\n"


def _is_culprit(change: Change) -> bool:
    return change.status is Status.NEWLY_FAILING or change.is_sometimes_wrong


def _table(table: Table) -> str:
    rows = [table.header, ("---",) * len(table.header), *table.rows[:_MOST_ROWS]]
    lines = [f"### {table.title} ({len(table.rows)})", ""]
    lines += [f"| {' | '.join(map(_text, row))} |" for row in rows]
    if len(table.rows) > _MOST_ROWS:
        lines += ["", f"{len(table.rows) - _MOST_ROWS} more are in `report.json`."]
    return "\n".join(lines)


def _details(change: Change) -> str:
    blocks = [f"<details><summary>{_one_line(html.escape(change.name))}</summary>"]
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


def _text(text: str) -> str:
    """Names and messages stay text: no markup, and no cell border."""
    escaped = re.sub(r"[\\`*\[\]<|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return _one_line(escaped.replace("->", "→"))


def _one_line(escaped: str) -> str:
    """It mentions no user of GitHub either."""
    return " ".join(escaped.replace("@", "@&#8203;").split())
