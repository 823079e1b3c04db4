"""Runs lit tests on one toolchain, and gives a result for each test and each case inside it."""

from __future__ import annotations

import importlib.util
import json
import math
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from oneflow_iree.checks.bump.results import CASE_SEPARATOR, CaseResult, read_results
from oneflow_iree.checks.bump.sides import Attempt
from oneflow_iree.support.errors import Error

_LIT = (sys.executable, "-c", "import sys; del sys.path[0]; import lit.main; lit.main.main()")
_LONGEST_DETAIL = 3000

# The first pattern that matches the failed command and its output gives the kind of failure.
_SIGNS = (
    ("time-out", r"timed out after|reached timeout"),
    ("crash", r"crashed \(|exit status:? (-\d+|13[2-9])\b"),
    ("wrong value", r"elements wrong"),
    ("parse", r"executed command: \S*iree-opt\b"),
    ("compile", r"executed command: \S*iree-compile\b|iree-compile failed"),
    ("run", r"iree-run-module failed|runtime failed"),
    ("changed IR", r"(?i)executed command: .*filecheck"),
)


def list_tests(attempt: Attempt, suite: Path) -> list[str]:
    """The paths of a suite's tests, from its top."""
    finished = attempt.run([*_lit(attempt), "--show-tests", suite])
    if finished.failure:
        raise Error(f"lit cannot list the tests of {suite}:\n{finished.stdout.strip()}")
    return re.findall(r"^  .+? :: (.+)$", finished.stdout, re.MULTILINE)


def run_tests(attempt: Attempt, paths: Sequence[Path], *, slow: bool = False) -> list[CaseResult]:
    if not paths:
        return []
    report = attempt.folder / "lit.json"
    params = [f"--param=timeout={math.ceil(attempt.seconds_per_test)}", f"--param=slow={int(slow)}"]
    finished = attempt.run([*_lit(attempt), *params, "--quiet", "-o", report, *paths], len(paths))
    if not report.exists():
        raise Error(f"lit {finished.failure or 'ran nothing'}:\n{finished.stdout.strip()}")
    tests = json.loads(report.read_text(encoding="utf-8"))["tests"]
    if len(tests) < len(paths):
        raise Error(f"lit ran {len(tests)} of {len(paths)} tests:\n{finished.stdout.strip()}")
    # `configure` makes this folder. A suite without it would test one toolchain on both sides.
    if not (record := attempt.folder / "lit").is_dir():
        raise Error(
            "the suite cannot be told which toolchain to test: its lit.cfg.py must call "
            "oneflow_iree.testing.lit_config.configure"
        )
    return [result for test in tests for result in _results_of(test, record)]


def _lit(attempt: Attempt) -> list[str]:
    if importlib.util.find_spec("lit") is None:
        raise Error("running tests needs lit: install oneflow-iree with its extra [test]")
    toolchain, record = attempt.config.toolchain.folder, attempt.folder / "lit"
    return [*_LIT, f"--param=toolchain={toolchain}", f"--param=record={record}"]


def _results_of(test: dict[str, Any], record: Path) -> Iterator[CaseResult]:
    name, code = test["name"].partition(" :: ")[2], test["code"]
    if code == "UNSUPPORTED":
        return
    # These are %t.cases and %t.checked, which lit_config.py has the test write.
    temporary = record / Path(name).parent / "Output" / f"{Path(name).name}.tmp"
    cases = read_results(Path(f"{temporary}.cases"), prefix=name + CASE_SEPARATOR)
    checked, is_marked = Path(f"{temporary}.checked"), code in ("XFAIL", "XPASS")
    # If lit is content, a failing case failed on purpose, or the whole test is marked XFAIL.
    if code in ("PASS", "XFAIL"):
        cases = [case for case in cases if not case.fails_unexpectedly]
    yield from cases
    if code in ("PASS", "XPASS", "FLAKYPASS"):
        yield CaseResult(name, None, "", is_marked, checked)
        return
    command = _failed_command(test["output"])
    explained = any(x.fails_unexpectedly or (x.works and x.is_marked) for x in cases)
    if code == "FAIL" and explained and re.search(r"\d+ passed, \d+ failed", command):
        return  # The harness finished, so the results of its cases explain the failure.
    signs = (kind for kind, sign in _SIGNS if re.search(sign, command))
    kind = "time-out" if code == "TIMEOUT" else next(signs, "other")
    if len(command) > _LONGEST_DETAIL:
        command = f"{command[: _LONGEST_DETAIL // 2]}\n...\n{command[-_LONGEST_DETAIL // 2 :]}"
    yield CaseResult(name, kind, command, is_marked, checked)


def _failed_command(log: str) -> str:
    """The part of lit's log about the first command to fail in the last RUN line."""
    last_line = re.split(r"^# RUN: at line \d+$", log, flags=re.MULTILINE)[-1]
    commands = re.split(r"^(?=# executed command: )", last_line, flags=re.MULTILINE)
    failed = next((x for x in commands if "# error: command " in x), last_line)
    return re.sub(r"^# (\| ?|[.`]-.*\n)?", "", failed, flags=re.MULTILINE).strip("\n-* ")
