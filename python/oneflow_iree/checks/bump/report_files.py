"""Writes a verdict as Markdown, JSON and JUnit, with a file for each diff."""

from __future__ import annotations

import json
import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from oneflow_iree.checks.bump.changes import Change, Status
from oneflow_iree.checks.bump.markdown import markdown_text
from oneflow_iree.checks.bump.results import CaseResult
from oneflow_iree.checks.bump.verdict import Verdict
from oneflow_iree.support.files import digest, write_bytes

_FORMAT_VERSION = 2
_REPORTS = ("report.md", "report.json", "report.xml")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def remove_reports(folder: Path) -> None:
    """So that an earlier verdict cannot pass for that of a run that was cut short."""
    for path in [*(folder / name for name in _REPORTS), *folder.glob("diffs/*.ir.diff")]:
        path.unlink(missing_ok=True)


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
        "notes": verdict.notes,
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
    readable = re.sub(r"[^A-Za-z0-9]+", "-", change.name)[:80].strip("-")
    return f"diffs/{readable}-{digest(change.name)[:6]}.ir.diff"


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
    if verdict.run_problem:
        add("bump", "the run", "failure", verdict.run_problem)
    for count, path in (("tests", "*"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(count, str(len(suite.findall(path))))
    ElementTree.indent(root)
    return _NOT_XML.sub("?", ElementTree.tostring(root, encoding="unicode")) + "\n"
