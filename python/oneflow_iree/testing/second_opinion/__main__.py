"""`python -m oneflow_iree.testing.second_opinion --record FILE CASES...`"""

from __future__ import annotations

import argparse
import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

from oneflow_iree.support.environments import REFERENCE
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import START, Worker, WorkerDiedError
from oneflow_iree.testing.cases import load_cases
from oneflow_iree.testing.second_opinion.answers import Answer, answer
from oneflow_iree.testing.second_opinion.disagreements import (
    Cause,
    Findings,
    disagreements,
    problems,
    read_record,
)

_SECONDS_PER_CASE, _SECONDS_TO_LOAD = 120, 900
# Vector kernels differ in overflow and in the order of ties, so every x86 CPU uses the same.
_SAME_KERNELS = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m oneflow_iree.testing.second_opinion",
        description="Compare OneFlow with PyTorch on differential cases.",
    )
    parser.add_argument("paths", nargs="+", type=Path, help="files of cases, or folders of them")
    parser.add_argument("--record", type=Path, metavar="FILE", help="the known disagreements")
    arguments = parser.parse_args()
    try:
        causes = read_record(arguments.record) if arguments.record else []
        files = [file for path in arguments.paths for file in _files_in(path)]
        findings = _compare(files)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    stems = {file.stem for file in files}
    if any(path.is_dir() for path in arguments.paths):
        stems |= {stem for cause in causes for stem in cause.cases}
    return _report(causes, findings, sorted(stems))


def _files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise Error(f"{path} does not exist")
    files = sorted(path.glob("*.py")) if path.is_dir() else [path]
    return [file.absolute() for file in files if file.name != "lit.local.cfg.py"]


def _compare(files: Sequence[Path]) -> Findings:
    declared = {(file, case.name): case for file in files for case in load_cases(file)}
    # A case with `raises=` has no result, and eager may read outside a buffer on its input.
    questions = [question for question, case in declared.items() if case.raises is None]
    opinions = dict(zip(questions, _ask("PyTorch", questions), strict=True))
    for (file, name), opinion in opinions.items():
        if opinion.lacks_api:
            print(f"NO OPINION: {file.stem}: {name}: {opinion.failure[:120]}")
    compared = [question for question in questions if not opinions[question].lacks_api]
    if not compared:
        raise Error("PyTorch can run none of these cases, so there is nothing to compare")
    # Cases with `expected=` go last: eager may be broken on them, and corrupt its process.
    compared.sort(key=lambda question: declared[question].expected is not None)
    print(
        f"{len(declared)} cases: {len(compared)} compared, {len(questions) - len(compared)} with "
        f"no second opinion, {len(declared) - len(questions)} refused by the compiler"
    )
    return {
        (file.stem, name): disagreements(declared[file, name], answer, opinions[file, name])
        for (file, name), answer in zip(compared, _ask("OneFlow", compared), strict=True)
    }


def _ask(framework: str, questions: Sequence[tuple[Path, str]]) -> list[Answer]:
    """Each question is a file, and the name of one of its cases."""
    is_pytorch = framework == "PyTorch"
    variables = REFERENCE.variables() if is_pytorch else dict(os.environ)
    answers: list[Answer] = []
    with Worker(
        lambda step: _SECONDS_TO_LOAD if step.stage == START else _SECONDS_PER_CASE,
        python=REFERENCE.python if is_pytorch else sys.executable,
        environment=variables | (_SAME_KERNELS if platform.machine() == "x86_64" else {}),
    ) as worker:
        is_fresh = True
        while len(answers) < len(questions):
            file, name = questions[len(answers)]
            try:
                answers.append(worker.call(answer, framework, file, name))
                is_fresh = False
            except WorkerDiedError as death:
                # An earlier case may have damaged the process, so only a fresh one's crash counts.
                if is_fresh and death.step.stage == START:
                    raise Error(f"loading {file} in {framework} {death}\n{death.tail}") from None
                if is_fresh:
                    answers.append(Answer(failure=f"the process {death}"))
                is_fresh = True
    return answers


def _report(causes: Sequence[Cause], findings: Findings, stems: Sequence[str]) -> int:
    found = list(problems(causes, findings, stems))
    for problem in found:
        print(problem)
    disagreeing = sum(map(bool, findings.values()))
    print(
        f"{len(findings) - disagreeing} agree, {disagreeing} disagree, "
        f"{len(found)} at odds with the record"
    )
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
