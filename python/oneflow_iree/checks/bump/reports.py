"""A verdict as terminal text, the body of a pull request, JSON and JUnit."""

from __future__ import annotations

import collections
import html
import json
import math
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from oneflow_iree.checks.bump.replay_comparison import REPRODUCERS
from oneflow_iree.checks.bump.results import CaseResult
from oneflow_iree.checks.bump.verdict import Change, Pair, Status, Verdict, first_cause
from oneflow_iree.checks.corpus.export import folder_name
from oneflow_iree.checks.shards import SHARD_FILE
from oneflow_iree.support.files import write_bytes
from oneflow_iree.support.text_tables import aligned, as_markdown, markdown_table, one_line

_FORMAT_VERSION = 3
_REPORTS = ("report.md", "report.json", "report.xml")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

_LONGEST_CAUSE = 160
_ADVICE = {
    "fixed": "its workaround can go, once no pin has the bug",
    "brought back": "nothing: its workaround covers it",
    "workaround fails": "find another workaround",
}
_FIGURES = ("drift", "dispatches", "module size", "compile time")

# GitHub refuses a body of over 65,536 characters.
_MOST_CHARACTERS = 60_000
_MOST_ROWS = 20
_MOST_DIFF_LINES = 40
_LONGEST_LINE = 200
_LONGEST_FINDING = 400
_LEGEND = (
    "Drift is the largest difference between the two toolchains' results, as a share of the "
    "tolerance. A ratio is the candidate's run time over the base's."
)


def remove_reports(folder: Path) -> None:
    """If this run is cut short, an earlier run's verdict must not be mistaken for its own."""
    for path in [*(folder / x for x in (*_REPORTS, SHARD_FILE)), *folder.glob("diffs/*.ir.diff")]:
        path.unlink(missing_ok=True)
    for issue in folder.glob(f"{REPRODUCERS}/*/iree/issue.md"):
        shutil.rmtree(issue.parents[1])


def write_reports(verdict: Verdict, folder: Path) -> None:
    as_text = json.dumps(as_json(verdict), indent=2) + "\n"
    files = {_diff_file(change): change.ir_diff for change in verdict.changes if change.ir_diff}
    files |= zip(_REPORTS, (markdown_text(verdict), as_text, _junit(verdict)), strict=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_bytes(folder / name, text.encode(errors="replace"))


def as_json(verdict: Verdict) -> dict[str, Any]:
    return {
        "format_version": _FORMAT_VERSION,
        "verdict": verdict.word,
        "safe": verdict.is_safe,
        "reasons": verdict.reasons,
        "base": asdict(verdict.base),
        "candidate": asdict(verdict.candidate),
        "seconds": verdict.seconds,
        "toolchain_seconds": verdict.toolchain_seconds,
        "shard": verdict.shard and [verdict.shard.number, verdict.shard.count],
        "untried": verdict.untried,
        "notes": verdict.notes,
        "causes": [asdict(cause) for cause in verdict.causes],
        "known_bugs": [asdict(bug) | {"status": bug.status} for bug in verdict.bugs],
        "cases": [_case_json(change) for change in verdict.changes],
    }


def _case_json(change: Change) -> dict[str, Any]:
    return {
        "name": change.name,
        "status": change.status.value,
        "base": _result_json(change.base),
        "candidate": _result_json(change.candidate),
        "drift": change.drift if math.isfinite(change.drift) else None,
        "dispatches": change.dispatches,
        "module_bytes": change.module_bytes,
        "compile_seconds": change.compile_seconds,
        "run_time_ratio": change.run_time and asdict(change.run_time),
        "ir_diff": _diff_file(change) if change.ir_diff else None,
    }


def _result_json(result: CaseResult | None) -> dict[str, Any] | None:
    if result is None:
        return None
    return {"failure": result.kind, "detail": result.detail, "marked": result.is_marked}


def _diff_file(change: Change) -> str:
    return f"diffs/{folder_name(change.name)}.ir.diff"


def _junit(verdict: Verdict) -> str:
    """It has a failure for each reason why the bump is not safe, and no other."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="bump", time=f"{verdict.seconds:.1f}")

    def add(group: str, name: str, tag: str = "", message: str = "", detail: str = "") -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=name)
        if tag:
            ElementTree.SubElement(case, tag, message=message).text = detail

    lost = {change.name for change in verdict.lost}
    untested = {change.name for change in verdict.untested}
    for change in verdict.changes:
        status, failure, names = change.status, change.failure, (change.test, change.name)
        if failure and (change.is_culprit or change.name in untested):
            add(*names, "failure", f"{status.value}: {failure.kind}", failure.detail)
        elif change.name in lost:
            add(*names, "failure", status.value)
        elif verdict.is_too_slow(change):
            add(*names, "failure", f"takes {change.run_time} times as long to run")
        elif status in (Status.PASSING, Status.NEWLY_PASSING):
            add(*names)
        else:
            add(*names, "skipped", status.value, failure.detail if failure else "")
    for bug in verdict.bugs:
        tag = "failure" * (bug.status == "workaround fails")
        add("known bugs", bug.name, tag, bug.status, bug.candidate.detail)
    if verdict.untried:
        add("bump", "the rest", "failure", f"{verdict.untried} cases were not tried")
    if verdict.run_problem:
        add("bump", "the run", "failure", verdict.run_problem)
    for count, path in (("tests", "*"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(count, str(len(suite.findall(path))))
    ElementTree.indent(root)
    return _NOT_XML.sub("?", ElementTree.tostring(root, encoding="unicode")) + "\n"


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def headline(verdict: Verdict) -> str:
    if verdict.is_safe:
        shard = verdict.shard
        return f"SAFE in shard {shard.number} of {shard.count}" if shard else "SAFE"
    advice = "; fix each, mark it as an expected failure, or leave it out with --filter"
    reasons = "; ".join(verdict.reasons) + advice * (
        verdict.word == "inconclusive" and bool(verdict.untested)
    )
    return f"{verdict.word.upper()}: {reasons}"


def tally(verdict: Verdict) -> str:
    counts = collections.Counter(change.status for change in verdict.changes)
    parts = [f"{counts[status]} {status.value}" for status in Status if counts[status]]
    minutes, seconds = divmod(round(verdict.seconds), 60)
    return f"{', '.join(parts) or 'Nothing ran'}, in {minutes} min {seconds} s."


def tables(verdict: Verdict) -> list[Table]:
    causes = [
        (x.kind, _shortened(x.title), str(len(x.cases)), " ".join(x.ops) or "-", x.folder or "-")
        for x in verdict.causes
    ]
    found = [Table("Causes", ("failure", "cause", "cases", "reduced to", "reproducer"), causes)]
    found += [
        Table(
            status.value.capitalize(),
            ("case", "failure", "cause"),
            [_failure_row(change) for change in verdict.with_status(status)],
        )
        for status in Status
        if status not in (Status.PASSING, Status.EXPECTED, Status.FAILING_BEFORE)
    ]
    bugs = [(x.name, x.status, _ADVICE[x.status]) for x in verdict.bugs if x.status in _ADVICE]
    found.append(Table("Known bugs that changed", ("bug", "change", "what to do"), bugs))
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
    return "\n".join(
        [*lines, "", *_findings(verdict), *verdict.notes, tally(verdict), headline(verdict)]
    )


def _failure_row(change: Change) -> tuple[str, ...]:
    failure = change.failure
    if change.candidate and change.candidate.works and change.candidate.is_marked:
        cause = "remove its mark as an expected failure"
    elif change.candidate is None:
        cause = "lit left its test out, or the test ended before it"
    else:
        cause = _shortened(first_cause(failure.detail if failure else ""))
    return change.name, (failure and failure.kind) or "-", cause


def _shortened(cause: str) -> str:
    return cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}..."


def _findings(verdict: Verdict) -> list[str]:
    return [f"{cause.cases[0]}: {note}" for cause in verdict.causes for note in cause.notes]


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


def markdown_text(verdict: Verdict) -> str:
    title = f"IREE {verdict.base.name} to {verdict.candidate.name}"
    sides = (f"Base: {verdict.base}", f"Candidate: {verdict.candidate}")
    blocks = [
        f"## {as_markdown(title)}: {verdict.word}",
        *([] if verdict.is_safe else [f"**{as_markdown(headline(verdict))}**"]),
        "\n".join(f"- {as_markdown(side)}" for side in sides),
        *map(as_markdown, [tally(verdict), *verdict.notes]),
        *map(_markdown_section, tables(verdict)),
        *(as_markdown(x[:_LONGEST_FINDING]) for x in _findings(verdict)[:_MOST_ROWS]),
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


def _markdown_section(table: Table) -> str:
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
