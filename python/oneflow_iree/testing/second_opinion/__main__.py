"""`python -m oneflow_iree.testing.second_opinion --record FILE CASES...`"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from oneflow_iree.support.errors import Error
from oneflow_iree.testing.cases import load_cases
from oneflow_iree.testing.second_opinion.answers import answer
from oneflow_iree.testing.second_opinion.asking import ask
from oneflow_iree.testing.second_opinion.disagreements import (
    Cause,
    Findings,
    disagreements,
    problems,
    read_record,
)
from oneflow_iree.testing.second_opinion.gradients import compare_gradients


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
        of_gradients, stale = compare_gradients(files, findings)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    stems = {file.stem for file in files}
    if any(path.is_dir() for path in arguments.paths):
        stems |= {stem for cause in causes for stem in cause.cases}
    return _report(causes, {**findings, **of_gradients}, sorted(stems), stale)


def _files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise Error(f"{path} does not exist")
    files = sorted(path.glob("*.py")) if path.is_dir() else [path]
    return [file.absolute() for file in files if file.name != "lit.local.cfg.py"]


def _compare(files: Sequence[Path]) -> Findings:
    declared = {(file, case.name): case for file in files for case in load_cases(file)}
    # A case with `raises=` has no result, and eager may read outside a buffer on its input.
    questions = [question for question, case in declared.items() if case.raises is None]
    opinions = dict(
        zip(questions, ask("PyTorch", answer, [(*x, "PyTorch") for x in questions]), strict=True)
    )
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
    answers = ask("OneFlow", answer, [(*x, "OneFlow") for x in compared])
    return {
        (file.stem, name): disagreements(declared[file, name], found, opinions[file, name])
        for (file, name), found in zip(compared, answers, strict=True)
    }


def _report(
    causes: Sequence[Cause], findings: Findings, stems: Sequence[str], stale: Sequence[str]
) -> int:
    found = [*problems(causes, findings, stems), *stale]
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
