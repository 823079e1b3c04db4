"""`python -m oneflow_iree.testing FILE`, which lit knows as `%differential`."""

from __future__ import annotations

import argparse
import collections
import os
import shlex
import sys
import textwrap
from pathlib import Path

from oneflow_iree.checks.bump.results import CaseResult, append_result
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import check_writable_folder
from oneflow_iree.testing.cases import Outcome
from oneflow_iree.testing.harness import Harness
from oneflow_iree.toolchain import find_toolchain


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m oneflow_iree.testing",
        description="Run the differential cases that a file declares.",
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--case", action="append", metavar="NAME", help="run only this; repeatable")
    parser.add_argument(
        "--slow", action="store_const", const="all", default="none", help="run the slow cases too"
    )
    parser.add_argument(
        "--slow-cases",
        action="store_const",
        const="optimized",
        dest="slow",
        help="run the slow cases too, but no slow model, and only optimised",
    )
    parser.add_argument("--gradients", action="store_true", help="run only the gradient cases")
    parser.add_argument("--toolchain", help="the IREE to test: a version, a name or a folder")
    parser.add_argument("--device", help="where to run the cases")
    parser.add_argument(
        "--record", type=Path, metavar="FOLDER", help="list the results here, for `toolchain bump`"
    )
    parser.add_argument(
        "--capture", nargs=2, metavar=("CORPUS", "TEST"), help="only add the cases to a corpus"
    )
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write one --case as files")
    parser.add_argument(
        "--timeout", type=float, default=120, metavar="SECONDS", help="for each step of a case"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="list passing cases too")
    arguments = parser.parse_args()
    toolchain = arguments.toolchain or os.environ.get("ONEFLOW_IREE_TOOLCHAIN")
    file = arguments.file.absolute()
    counts: collections.Counter[str] = collections.Counter()
    try:
        if arguments.capture:
            return _capture(file, *arguments.capture)
        if arguments.save:
            if len(arguments.case or ()) != 1:
                raise Error("--save needs exactly one --case")
            check_writable_folder(arguments.save, "the case")
        device = find_device(arguments.device or None)
        harness = Harness(
            file,
            find_toolchain(toolchain),
            device,
            arguments.timeout,
            arguments.save,
            arguments.slow,
            arguments.gradients,
        )
        for outcome in harness.run(arguments.case):
            if arguments.record:
                append_result(arguments.record, _as_result(outcome))
            counts["failed" if outcome.is_failure else outcome.status] += 1
            if arguments.verbose or outcome.status != "PASS":
                print(_describe(outcome, file, toolchain, device.name), flush=True)
        if not counts:
            raise Error(f"{file} has no case to run")
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    expected = f", {counts['XFAIL']} failed as expected" if counts["XFAIL"] else ""
    print(f"{counts['PASS']} passed, {counts['failed']} failed{expected}")
    return 1 if counts["failed"] else 0


def _capture(file: Path, folder: str, test: str) -> int:
    # A run of the cases does not wait for these.
    from oneflow_iree.checks.corpus.capture import record
    from oneflow_iree.checks.corpus.store import Corpus
    from oneflow_iree.testing.recording import CaseFile

    record(CaseFile(file, test), Corpus(Path(folder).absolute()))
    return 0


def _as_result(outcome: Outcome) -> CaseResult:
    kind = None if outcome.status in ("PASS", "XPASS") else outcome.kind
    return CaseResult(outcome.name, kind, outcome.detail, outcome.status in ("XFAIL", "XPASS"))


def _describe(outcome: Outcome, file: Path, toolchain: str | None, device: str) -> str:
    title = f"{outcome.status}: {outcome.name}" + (f" ({outcome.stage})" if outcome.stage else "")
    lines = [title, textwrap.indent(outcome.detail.strip(), "    ")]
    if outcome.is_failure:
        command = [sys.executable, "-m", __package__, str(file)]
        command += [f"--case={name}" for name in outcome.together or [outcome.name]]
        command += [f"--toolchain={toolchain}"] * bool(toolchain)
        command += [f"--device={device}"] * (device != "cpu")
        lines.append(f"    rerun: {shlex.join(command)}{' --save=bug' * (not outcome.together)}")
    return "\n".join(filter(None, lines))


if __name__ == "__main__":
    sys.exit(main())
