"""The command. One worker runs the tests and traces their calls, and another compiles them."""

from __future__ import annotations

import argparse
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from oneflow_iree.support.environments import capture_environment
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import START, Worker, WorkerDiedError, survive
from oneflow_iree.testing.autotests.calls import Call, Verdict
from oneflow_iree.testing.autotests.checking import check
from oneflow_iree.testing.autotests.finding import Test, find_tests
from oneflow_iree.testing.autotests.recording import TRACING, record
from oneflow_iree.testing.autotests.report import shortfall, summary
from oneflow_iree.toolchain import find_toolchain

_NEEDED_BY_TESTS = ("torch==1.13.1", "scipy==1.15.3", "setuptools<80")
_SECONDS_PER_STEP = 300
_BATCH_SIZE = 80


def main() -> int:
    options = _parser().parse_args()
    verdicts = []
    try:
        tests = find_tests(options.checkout, options.tests)
        for verdict in _run(tests, options):
            verdicts.append(verdict)
            if options.verbose or verdict.status not in ("matched", "left out", "test skipped"):
                print(f"{verdict.status}: {verdict.call}")
                print(textwrap.indent(f"{verdict.reason}\n".lstrip(), "    "), end="", flush=True)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    problem = shortfall(verdicts)
    print("", *summary(verdicts, len(tests)), f"FAIL: {problem}" if problem else "PASS", sep="\n")
    return 1 if problem else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m oneflow_iree.testing.autotests",
        description="Compile each call in OneFlow's @autotest tests, and compare it with eager.",
    )
    add = parser.add_argument
    add("checkout", type=Path, help="of OneFlow, at v0.9.0")
    add("tests", nargs="*", help="patterns such as 'test_conv*', for files or tests; default: all")
    add("--seed", type=int, default=0, help="for the arguments and the weights (default: 0)")
    add("--draws", type=_count, default=1, help="runs of each @autotest function (default: 1)")
    add("--calls", type=_count, default=20, help="end a test after so many calls (default: 20)")
    add("--verbose", action="store_true", help="list every call")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"takes a whole number from 1 on, not '{text}'")
    return int(text)


def _run(tests: Sequence[Test], options: argparse.Namespace) -> Iterator[Verdict]:
    calls: list[Call] = []
    with Worker(2 * find_toolchain(None).time_limit) as compiler, _test_worker() as tester:
        for test in tests:
            for item in _recorded(tester, test, options):
                if isinstance(item, Call):
                    calls.append(item)
                else:
                    yield item
            if len(calls) >= _BATCH_SIZE or test is tests[-1]:
                yield from _checked(compiler, calls)
                calls = []


def _test_worker() -> Worker:
    if (base := capture_environment()) is None:
        raise Error("OneFlow's tests run only on x86-64 Linux")
    side = replace(base, name="autotests", requirements=(*base.requirements, *_NEEDED_BY_TESTS))
    # One thread, so that eager's sums do not depend on the machine.
    settings = {"ONEFLOW_TEST_CPU_ONLY": "1", "PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
    return Worker(_SECONDS_PER_STEP, python=side.python, environment=side.variables() | settings)


def _recorded(worker: Worker, test: Test, options: argparse.Namespace) -> Iterator[Call | Verdict]:
    try:
        yield from worker.stream(record, test, options.seed, options.draws, options.calls)
    except WorkerDiedError as death:
        if death.step.stage == START:
            raise Error(f"loading OneFlow's test tools {death}\n{death.tail}") from None
        if death.step.stage == TRACING:
            yield Verdict(death.step.subject, "crashed", f"the process {death}\n{death.tail}")
        else:
            yield Verdict(str(test), "test ended", f"the process {death.with_last_words}")


def _checked(worker: Worker, calls: Sequence[Call]) -> Iterator[Verdict]:
    def start(names: list[str]) -> Iterator[tuple[str, Verdict]]:
        for verdict in worker.stream(check, [x for x in calls if x.name in names]):
            yield verdict.call, verdict

    for answer in survive([x.name for x in calls], start):
        if isinstance(answer, Verdict):
            yield answer
        elif len(answer.suspects) == 1:
            yield Verdict(answer.suspects[0], "crashed", f"the process {answer}\n{answer.tail}")


if __name__ == "__main__":
    sys.exit(main())
