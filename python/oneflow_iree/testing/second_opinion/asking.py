"""Asks a framework for its answers in worker processes, so that a crash costs only its own case."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from oneflow_iree.support.environments import REFERENCE
from oneflow_iree.support.errors import Error
from oneflow_iree.support.process import describe_exit
from oneflow_iree.testing.second_opinion.answers import Answer

Question = tuple[Path, str]
"""A file, and the name of one of its cases."""

_SECONDS_PER_CASE = 120
_LOG_CHARACTERS = 3000


def ask_oneflow(questions: Sequence[Question]) -> list[Answer]:
    return _ask("OneFlow", Path(sys.executable), None, questions)


def ask_pytorch(questions: Sequence[Question]) -> list[Answer]:
    return _ask("PyTorch", REFERENCE.python, REFERENCE.variables(), questions)


def _ask(
    framework: str, python: Path, variables: Mapping[str, str] | None, questions: Sequence[Question]
) -> list[Answer]:
    answers: list[Answer] = []
    while pending := questions[len(answers) :]:
        answered, crash = _run_worker(framework, python, variables, pending)
        # An earlier case may have damaged the process, so a crash counts only in a fresh one.
        answers += answered or [Answer(failure=crash)]
    return answers


def _run_worker(
    framework: str, python: Path, variables: Mapping[str, str] | None, questions: Sequence[Question]
) -> tuple[list[Answer], str]:
    """The answers that one process gave, and how it ended."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.npz") for index in range(len(questions))]
        cases = [(*question, path) for question, path in zip(questions, paths, strict=True)]
        request = {"framework": framework, "cases": cases, "seconds": _SECONDS_PER_CASE}
        finished = subprocess.run(
            [python, "-m", f"{__package__}.worker"],
            input=json.dumps(request, default=str),
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        ending = describe_exit(finished.returncode)
        if not paths[0].with_suffix(".started").exists():
            log = finished.stdout[-_LOG_CHARACTERS:]
            raise Error(f"loading {questions[0][0]} in {framework} {ending}\n{log}".strip())
        return [Answer.load(path) for path in paths if path.exists()], f"the process {ending}"
