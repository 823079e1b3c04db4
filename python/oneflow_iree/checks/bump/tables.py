"""A verdict as titled tables of plain text, which the terminal and Markdown both show."""

from __future__ import annotations

import collections
from collections.abc import Callable
from dataclasses import dataclass

from oneflow_iree.checks.bump.changes import Change, Pair, Status
from oneflow_iree.checks.bump.verdict import Verdict
from oneflow_iree.support.text_tables import aligned

_LONGEST_CAUSE = 160
_FIGURES = ("drift", "dispatches", "module size", "compile time")


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


def headline(verdict: Verdict) -> str:
    if verdict.is_safe:
        return "SAFE"
    advice = "; fix each, mark it as an expected failure, or leave it out with --filter"
    reasons = "; ".join(verdict.reasons) + advice * (verdict.word == "inconclusive")
    return f"{verdict.word.upper()}: {reasons}"


def tally(verdict: Verdict) -> str:
    counts = collections.Counter(change.status for change in verdict.changes)
    parts = [f"{counts[status]} {status.value}" for status in Status if counts[status]]
    minutes, seconds = divmod(round(verdict.seconds), 60)
    return f"{', '.join(parts) or 'Nothing ran'}, in {minutes} min {seconds} s."


def tables(verdict: Verdict) -> list[Table]:
    found = [
        Table(
            status.value.capitalize(),
            ("case", "failure", "cause"),
            [_failure_row(change) for change in verdict.with_status(status)],
        )
        for status in Status
        if status not in (Status.PASSING, Status.EXPECTED)
    ]
    models = [
        (x.name, *_figures(x), _run_time(x), str(x.run_time or "-"))
        for x in verdict.changes
        if x.is_model
    ]
    found.append(Table("Models", ("model", *_FIGURES, "run time", "ratio (quartiles)"), models))
    changed = [x for x in verdict.changes if x.has_changed and not x.is_model and not x.failure]
    changed.sort(key=lambda change: -change.drift)
    rows = [(change.name, *_figures(change)) for change in changed]
    found.append(Table("Passing, with other results or dispatches", ("case", *_FIGURES), rows))
    return [table for table in found if table.rows]


def terminal_text(verdict: Verdict, most_rows: int = 15) -> str:
    lines = [f"base       {verdict.base}", f"candidate  {verdict.candidate}"]
    for table in tables(verdict):
        lines += ["", f"{table.title} ({len(table.rows)})"]
        lines += [f"  {line}" for line in aligned([table.header, *table.rows[:most_rows]])]
        if len(table.rows) > most_rows:
            lines.append(f"  and {len(table.rows) - most_rows} more")
    return "\n".join([*lines, "", *verdict.notes, tally(verdict), headline(verdict)])


def _failure_row(change: Change) -> tuple[str, ...]:
    failure = change.failure
    if change.candidate and change.candidate.works and change.candidate.is_marked:
        cause = "remove its mark as an expected failure"
    elif change.candidate is None:
        cause = "lit left its test out, or the test ended before it"
    else:
        lines = failure.detail.splitlines() if failure else []
        telling = (x for x in lines if "error:" in x and "error: command" not in x)
        cause = next(telling, lines[0] if lines else "").strip()
        cause = cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}..."
    return change.name, (failure and failure.kind) or "-", cause


def _figures(change: Change) -> tuple[str, ...]:
    return (
        f"{change.drift:.2g}",
        _before_and_after(change.dispatches, "{:.0f}".format),
        _before_and_after(change.module_bytes, lambda size: f"{size / 1000:.1f} kB"),
        _before_and_after(change.compile_seconds, "{:.1f} s".format),
    )


def _run_time(change: Change) -> str:
    ratio = change.run_time
    seconds = (ratio.first_seconds, ratio.second_seconds) if ratio else (None, None)
    return _before_and_after(seconds, lambda value: f"{value * 1e3:.1f} ms")


def _before_and_after(pair: Pair, show: Callable[[float], str]) -> str:
    before, after = ("-" if value is None else show(value) for value in pair)
    return before if before == after else f"{before} -> {after}"
