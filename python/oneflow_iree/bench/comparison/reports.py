"""A benchmark's results as a terminal table, a comment for a pull request, and CSV."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.bench.comparison.baseline import Change
from oneflow_iree.bench.comparison.results import Case, Results
from oneflow_iree.bench.engines import ENGINES, OURS
from oneflow_iree.support.text_tables import aligned, as_markdown, csv_text, markdown_table

_HEADER = (
    *("engine", "ms (quartiles)", "per second", "our speed (quartiles)"),
    *("of matmul rate", "peak memory", "compile time"),
)
_CSV_HEADER = (
    *("model", "inputs", "engine", "version", "median_seconds", "lower_quartile_seconds"),
    *("upper_quartile_seconds", "per_second", "our_speed", "share_of_matmul_rate", "peak_bytes"),
    *("compile_seconds", "problem"),
)
_LONGEST_PROBLEM = 200
_PASS, _FAIL = "✔️", "❌"


@dataclass(frozen=True)
class Report:
    results: Results
    changes: Sequence[Change] | None = None
    """None without a baseline."""
    errors: Sequence[str] = ()
    """Why a case has no results at all."""

    @property
    def failures(self) -> list[str]:
        """A peer that fails, or is faster, is none."""
        cases = self.results.cases
        found = [f"{x.name} was not timed" for x in cases if x.engines[OURS].problem]
        found += self.errors
        found += [f"{x.case} is slower" for x in self.changes or () if x.is_regression]
        if self.changes is not None and all(x.slowdown is None for x in self.changes):
            found.append("no case has a time in both this run and the baseline")
        return found

    def terminal_text(self) -> str:
        blocks = [
            "\n".join([case.name, *(f"  {x}" for x in (*aligned(_rows(case)), *_notes(case)))])
            for case in self.results.cases
        ]
        summary = [text for _, text in self._summary()]
        return "\n\n".join([*blocks, "\n".join([self._setting(), *summary, self._verdict()])])

    def markdown(self) -> str:
        blocks = ["## Speed stats", as_markdown(self._setting())]
        for case in self.results.cases:
            speeds = [case.speed_over(name) for name, x in case.engines.items() if x.seconds]
            marks = ["", *(_mark(speed.median >= 1) if speed else "" for speed in speeds)]
            rows = [(*row, mark) for row, mark in zip(_rows(case), marks, strict=True)]
            blocks += [f"### {as_markdown(case.name)}", "\n".join(markdown_table(rows))]
            blocks += map(as_markdown, _notes(case))
        summary = [f"- {_mark(ok)} {as_markdown(text)}" for ok, text in self._summary()]
        blocks += ["\n".join(summary), f"**{as_markdown(self._verdict())}**"]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def csv(self) -> str:
        rows = [_csv_row(case, name) for case in self.results.cases for name in case.engines]
        return csv_text([_CSV_HEADER, *rows])

    def _setting(self) -> str:
        place = self.results.environment
        if device := place.get("device"):
            return f"The device {device}, IREE {place['iree']}."
        rates = [rate for case in self.results.cases for rate in case.matmul_rates]
        return (
            f"{place['cpu']}, {place['threads']} thread{'s' * (place['threads'] > 1)}, IREE "
            f"{place['iree']}; a large matmul runs at {statistics.median(rates) / 1e9:.0f} GFLOP/s."
        )

    def _summary(self) -> list[tuple[bool | None, str]]:
        lines: list[tuple[bool | None, str]] = []
        for name, (mean, count) in self.results.mean_speeds().items():
            method = f" (geometric mean of {count} cases)" * (count > 1)
            lines.append((mean >= 1, f"{mean:.2f} times as fast as {ENGINES[name].title}{method}"))
        for change in self.changes or ():
            if change.slowdown is None:
                lines.append((None, f"{change.case} is not compared with the baseline"))
            else:
                text = f"{change.case} takes {change.slowdown:.2f} of the baseline's time"
                lines.append((not change.is_regression, text))
        return lines

    def _verdict(self) -> str:
        return f"FAIL: {'; '.join(self.failures)}" if self.failures else "PASS"


def _mark(ok: bool | None) -> str:
    return "" if ok is None else _PASS if ok else _FAIL


def _rows(case: Case) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [_HEADER]
    for name, row in case.engines.items():
        if row.seconds:
            low, median, high = (milliseconds(seconds) for seconds in row.quartiles)
            share = case.share_of_matmul_rate(name)
            rows.append(
                (
                    ENGINES[name].title,
                    f"{median} ({low} to {high})",
                    f"{case.batch / row.median:,.1f}",
                    str(case.speed_over(name) or "-"),
                    "-" if share is None else f"{share:.0%}",
                    f"{row.peak_bytes / 1e6:,.0f} MB" if row.peak_bytes else "-",
                    f"{row.compile_seconds:.1f} s" if row.compile_seconds else "-",
                )
            )
    return rows


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:#.3g}".rstrip(".")


def _notes(case: Case) -> list[str]:
    notes = [
        f"{ENGINES[name].title} {' '.join(row.problem.split())[:_LONGEST_PROBLEM]}"
        for name, row in case.engines.items()
        if row.problem
    ]
    unchecked = "It has no eager form, so no output was checked."
    return notes if case.checked_against else [*notes, unchecked]


def _csv_row(case: Case, name: str) -> tuple[str | float | None, ...]:
    row, speed = case.engines[name], case.speed_over(name)
    low, median, high = row.quartiles if row.seconds else (None,) * 3
    return (
        *(case.model, case.inputs, name, row.version, median, low, high),
        *(median and case.batch / median, speed.median if speed else None),
        *(case.share_of_matmul_rate(name), row.peak_bytes, row.compile_seconds, row.problem),
    )
