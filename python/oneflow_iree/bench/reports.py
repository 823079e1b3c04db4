"""A benchmark's results as a terminal table, a comment for a pull request, CSV and a chart."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

from oneflow_iree.bench.engines import ENGINES, OURS
from oneflow_iree.bench.results import Case, Change, Results
from oneflow_iree.support.text_tables import aligned, as_markdown, csv_text, markdown_table

_HEADER = (
    *("engine", "ms (quartiles)", "per second", "our speed (quartiles)"),
    *("of peak", "peak memory", "compile time"),
)
_CSV_HEADER = (
    *("model", "inputs", "engine", "version", "median_seconds", "lower_quartile_seconds"),
    *("upper_quartile_seconds", "per_second", "our_speed", "share_of_matmul_rate", "peak_bytes"),
    *("compile_seconds", "problem"),
)
_LONGEST_PROBLEM = 200
_PASS, _FAIL = "✔️", "❌"

_WIDTH, _LINE, _MARGIN = 760, 20, 12
_BARS_START, _LONGEST_BAR = 150, 500
_OUR_COLOUR, _PEER_COLOUR = "#1f6feb", "#9aa4b0"


@dataclass(frozen=True)
class Report:
    results: Results
    changes: Sequence[Change] | None = None
    """None without a baseline."""
    errors: Sequence[str] = ()
    """Why a case has no results at all."""

    @property
    def failures(self) -> list[str]:
        """Why the run fails. A peer that fails or is faster does not count."""
        cases = self.results.cases
        found = [f"{x.name} was not timed" for x in cases if x.engines[OURS].problem]
        found += self.errors
        found += [f"{x.case} is slower" for x in self.changes or () if x.is_regression]
        if self.changes is not None and all(x.slowdown is None for x in self.changes):
            found.append("no case has a time in both this run and the baseline")
        return found

    def terminal_text(self) -> str:
        blocks = [
            "\n".join([case.name, *(f"  {x}" for x in (*aligned(self._rows(case)), *_notes(case)))])
            for case in self.results.cases
        ]
        summary = [text for _, text in self._summary()]
        return "\n\n".join([*blocks, "\n".join([self._setting(), *summary, self._verdict()])])

    def markdown(self) -> str:
        blocks = ["## Speed stats", as_markdown(self._setting())]
        for case in self.results.cases:
            speeds = [case.speed_over(name) for name, x in case.engines.items() if x.seconds]
            marks = ["", *(_mark(speed.median >= 1) if speed else "" for speed in speeds)]
            rows = [(*row, mark) for row, mark in zip(self._rows(case), marks, strict=True)]
            blocks += [f"### {as_markdown(case.name)}", "\n".join(markdown_table(rows))]
            blocks += map(as_markdown, _notes(case))
        summary = [f"- {_mark(ok)} {as_markdown(text)}" for ok, text in self._summary()]
        blocks += ["\n".join(summary), f"**{as_markdown(self._verdict())}**"]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def csv(self) -> str:
        rows = [_csv_row(case, name) for case in self.results.cases for name in case.engines]
        return csv_text([_CSV_HEADER, *rows])

    def _rows(self, case: Case) -> list[tuple[str, ...]]:
        return _rows(case, self.results.environment.get("peak_flops"))

    def _setting(self) -> str:
        place = self.results.environment
        if device := place.get("device"):
            return f"The device {device}, IREE {place['iree']}."
        rates = [rate for case in self.results.cases for rate in case.matmul_rates]
        peaks = ""
        if flops := place.get("peak_flops"):
            bandwidth = place["peak_bandwidth"]
            peaks = f" The peaks are {flops / 1e9:.0f} GFLOP/s and {bandwidth / 1e9:.0f} GB/s."
        return (
            f"{place['cpu']}, {place['threads']} thread{'s' * (place['threads'] > 1)}, IREE "
            f"{place['iree']}; a large matmul runs at {statistics.median(rates) / 1e9:.0f} GFLOP/s."
            f"{peaks}"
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


def _rows(case: Case, peak: float | None) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [_HEADER]
    for name, row in case.engines.items():
        if row.seconds:
            low, median, high = (_milliseconds(seconds) for seconds in row.quartiles)
            share = case.flops / row.median / peak if case.flops and peak else None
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


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:#.3g}".rstrip(".")


def _notes(case: Case) -> list[str]:
    notes = [
        f"{ENGINES[name].title} {' '.join(row.problem.split())[:_LONGEST_PROBLEM]}"
        for name, row in case.engines.items()
        if row.problem
    ]
    if losses := next((row.losses for row in case.engines.values() if row.losses), None):
        listed = " and ".join(f"{loss:.5g}" for loss in losses)
        notes.append(f"The timed engines agree on the first losses, {listed}.")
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


def chart_svg(results: Results) -> str:
    """For each case, a bar of each engine's speed."""
    lines = 1 + sum(len(case.engines) + 1.5 for case in results.cases)
    size = {"width": str(_WIDTH), "height": f"{lines * _LINE + _MARGIN:g}"}
    font = {"font-family": "sans-serif", "font-size": "13"}
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", **size, **font})
    SubElement(svg, "rect", {**size, "fill": "white"})
    _text(svg, _MARGIN, _LINE, "Speed, as a share of the fastest engine's. Longer is better.")
    baseline = float(_LINE)
    for case in results.cases:
        _draw(svg, case, baseline + 1.5 * _LINE)
        baseline += (len(case.engines) + 1.5) * _LINE
    return tostring(svg, encoding="unicode") + "\n"


def _draw(svg: Element, case: Case, top: float) -> None:
    _text(svg, _MARGIN, top, case.name).set("font-weight", "bold")
    fastest = min((row.median for row in case.engines.values() if row.seconds), default=0)
    for line, (name, row) in enumerate(case.engines.items(), 1):
        baseline = top + line * _LINE
        length = _LONGEST_BAR * fastest / row.median if row.seconds else 0
        _text(svg, _MARGIN, baseline, ENGINES[name].title)
        place = {"x": str(_BARS_START), "y": f"{baseline - 12:g}", "height": "15"}
        colour = _OUR_COLOUR if name == OURS else _PEER_COLOUR
        SubElement(svg, "rect", {**place, "width": f"{length:.1f}", "fill": colour})
        label = f"{_milliseconds(row.median)} ms" if row.seconds else row.problem.partition(":")[0]
        _text(svg, _BARS_START + length + 6, baseline, label)


def _text(svg: Element, x: float, y: float, text: str) -> Element:
    element = SubElement(svg, "text", x=f"{x:.1f}", y=f"{y:g}")
    element.text = "".join(character for character in text if character.isprintable())
    return element
