"""A lit suite on one toolchain: which tests it has, and a result for each test and each case."""

from __future__ import annotations

import importlib.util
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oneflow_iree.checks.bump.results import CaseResult, read_results
from oneflow_iree.checks.bump.sides import Side
from oneflow_iree.checks.corpus.store import CASE_SEPARATOR
from oneflow_iree.runtime.devices import DEVICE_VARIABLE
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName
from oneflow_iree.support.process import Finished
from oneflow_iree.support.worker import Worker, WorkerDiedError

_LIT = (sys.executable, "-c", "import sys; del sys.path[0]; import lit.main; lit.main.main()")
_LONGEST_DETAIL = 3000
_COMPILES_PER_TEST = 30
_LEAST_SECONDS_PER_TEST = 600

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


def seconds_per_test(time_limit: float) -> float:
    return max(time_limit * _COMPILES_PER_TEST, _LEAST_SECONDS_PER_TEST)


@dataclass(frozen=True)
class LitRun:
    """Each run has a folder of its own under `work`, with an empty compile cache."""

    side: Side
    work: Path

    def list_tests(self, suite: Path, *, as_bump: bool) -> list[str]:
        """Their paths from the suite's top. A suite may leave some out of a bump."""
        folder = Path(tempfile.mkdtemp(dir=self.work))
        record = [f"--param=record={folder / 'lit'}"] * as_bump
        finished = self._lit(folder, [*record, "--show-tests", suite], 1)
        if finished.failure:
            raise Error(f"lit cannot list the tests of {suite}:\n{finished.stdout.strip()}")
        return re.findall(r"^  .+? :: (.+)$", finished.stdout, re.MULTILINE)

    def run_tests(self, paths: Sequence[Path], *, slow: bool = False) -> list[CaseResult]:
        if not paths:
            return []
        folder = Path(tempfile.mkdtemp(dir=self.work))
        report, record = folder / "lit.json", folder / "lit"
        seconds = math.ceil(seconds_per_test(self.side.time_limit))
        params = (f"record={record}", f"timeout={seconds}", f"slow={int(slow)}")
        options = [*(f"--param={x}" for x in params), "--quiet"]
        finished = self._lit(folder, [*options, "-o", report, *paths], len(paths))
        if not report.exists():
            raise Error(f"lit {finished.failure or 'ran nothing'}:\n{finished.stdout.strip()}")
        tests = json.loads(report.read_text(encoding="utf-8"))["tests"]
        if len(tests) < len(paths):
            raise Error(f"lit ran {len(tests)} of {len(paths)} tests:\n{finished.stdout.strip()}")
        # `configure` makes this folder. A suite without it would test one toolchain on both sides.
        if not record.is_dir():
            raise Error(
                "the suite cannot be told which toolchain to test: its lit.cfg.py must call "
                "oneflow_iree.testing.lit_config.configure"
            )
        return [result for test in tests for result in _results_of(test, record)]

    def _lit(self, folder: Path, options: Sequence[PathName], tests: int) -> Finished:
        """Its log is `stdout`. It takes its settings from the documented variables."""
        if importlib.util.find_spec("lit") is None:
            raise Error("running tests needs lit: install oneflow-iree with its extra [test]")
        toolchain = self.side.toolchain
        # lit's own variables could leave tests out.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("LIT_")} | {
            "ONEFLOW_IREE_TOOLCHAIN": str(toolchain.folder),
            "ONEFLOW_IREE_CACHE": str(folder / "cache"),
            "ONEFLOW_IREE_TIME_LIMIT": str(toolchain.time_limit),
            DEVICE_VARIABLE: self.side.device.name,
        }
        # Allow time for one more test, so that lit's own time limit fires first.
        seconds = seconds_per_test(toolchain.time_limit) * (tests + 1)
        try:
            with Worker(seconds, environment=environment) as worker:
                command = [*_LIT, f"--param=toolchain={toolchain.folder}", *options]
                return worker.call(run_with_log, command)
        except WorkerDiedError as death:
            return Finished(death.tail, "", str(death), death.kind)


def run_with_log(command: Sequence[PathName]) -> Finished:
    # Not a pipe, which a process that the command leaves behind would hold open.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        status = subprocess.call(command, stdout=log, stderr=log)
        log.seek(0)
        return Finished.of(status, log.read(), "")


def _results_of(test: dict[str, Any], record: Path) -> Iterator[CaseResult]:
    name, code = test["name"].partition(" :: ")[2], test["code"]
    if code == "UNSUPPORTED":
        return
    # These are %t.cases and %t.checked, which lit_config.py has the test write.
    temporary = record / Path(name).parent / "Output" / f"{Path(name).name}.tmp"
    cases = read_results(Path(f"{temporary}.cases"), prefix=name + CASE_SEPARATOR)
    piped, is_marked = Path(f"{temporary}.checked"), code in ("XFAIL", "XPASS")
    checked = piped.read_text(errors="replace") if piped.is_file() else ""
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
