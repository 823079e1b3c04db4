"""How many mutants of our lowerings, passes and kernels does the suite of `tools/check` kill?

    .venv/bin/python benchmarks/mutation/source.py [--seed S] [--count N] [-o FOLDER]

Each mutant meets only tests that can see it, and only for `--seconds`, so the share is a lower
bound. A run that was stopped resumes, and `--again` gives the survivors more time.
The exit status is 1 if under 95% are killed, of those that `harmless.toml` does not list.
"""

from __future__ import annotations

import argparse
import collections
import difflib
import os
import queue
import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TypeVar

import msgspec
import probes

from oneflow_iree.checks.bump.selection import is_replayed
from oneflow_iree.support import process
from oneflow_iree.support.environments import Environment

T = TypeVar("T")

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PACKAGE, SUITE = ROOT / "python" / "oneflow_iree", ROOT / "lit_tests"
MUTATED = ("ops", "lowering", "transforms", "backend/cpu")
# The other folders test our tools, and compile little.
TESTS = (
    "(?:codegen|compiler|coverage|dynamic|frontend|fuzz|generation|graphs|ir|lowering|models"
    "|near_misses|ops|passes|quantization|random|robustness|runtime|training|transformers)/.*"
    r"|(?:devices/(?:cuda_code|float16|limits|targets|vulkan|workgroups)|reduce/interpreter"
    r"|checks/gradients|toolchain/known_bugs)\..*"
)
DECLARATIONS = "coverage/dialect.test"
LEAST_SHARE = 0.95
SECONDS_TO_HANG = 600
SECONDS_TO_START, SECONDS_FOR_A_CASE, TIMES_SLOWER = 40, 8, 3
"""A mutant has hung once it takes this much longer than the source does."""
CASES_AT_A_TIME, CASES_TO_COMPILE = 40, 10
COSMIC_RAY = Environment("mutation", "3.10", ("cosmic-ray==8.9.0",))
LIT = Path(sys.executable).with_name("lit")


class Mutant(msgspec.Struct):
    file: str
    source: str
    change: str = ""
    probe: str = ""
    tried: list[str] = []
    """Lit tests, and cases as `TEST::NAME`."""
    changed: int = 0
    """How many of those cases it gives other IR."""
    killer: str = ""


class Reach(msgspec.Struct):
    """One test's run on the source with probes."""

    passes: bool
    seconds: float
    hits: dict[str, dict[str, int]]
    """By probe, and then by case. A test that has no cases has the one name ""."""
    digests: dict[str, str] = {}


class Results(msgspec.Struct):
    mutants: list[Mutant]
    tests: dict[str, Reach] = {}


class Copy:
    """A copy of the package, and a place for the output of the tests that run on it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.package = folder, folder / "python" / PACKAGE.name
        self.failure: str | None = None
        """How the last command failed."""
        self._log = folder / "probes.log"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(PACKAGE.parent, self.package.parent, ignore=shutil.ignore_patterns("*.pyc"))
        shutil.copy(probes.__file__, self.package.parent)
        (folder / "lit.site.cfg.py").write_text(
            f"config.test_exec_root = {str(folder)!r}\n"
            f"lit_config.load_config(config, {str(SUITE / 'lit.cfg.py')!r})\n"
        )

    def write(self, file: str, source: str) -> None:
        time.sleep(1)  # Python tells its bytecode's age in whole seconds.
        (self.package / file).write_text(source)

    def passes(self, test: str, *cases: str, seconds: float = SECONDS_TO_HANG) -> bool:
        if cases:
            harness = [sys.executable, "-m", "oneflow_iree.testing", SUITE / test, "--slow-cases"]
            command = [*harness, *(f"--case={x}" for x in cases)]
        else:
            command = [LIT, "--param=timeout=0", self.folder / test]
        return self._output_of(seconds, *command) is not None

    def digests(self, test: str, *cases: str, seconds: float = SECONDS_TO_HANG) -> dict[str, str]:
        output = self._output_of(seconds, sys.executable, HERE / "digests.py", SUITE / test, *cases)
        return msgspec.json.decode(output.splitlines()[-1], type=dict[str, str]) if output else {}

    def reach(self, test: str) -> Reach:
        self._log.write_text("")
        start = time.monotonic()
        has_cases = is_replayed(SUITE / test, [{"host-cpu"}])
        digests = self.digests(test) if has_cases else {}
        passes = bool(digests) or self.passes(test)
        hits: dict[str, dict[str, int]] = {}
        for line, count in collections.Counter(self._log.read_text().splitlines()).items():
            probe, _, case = line.partition(" ")
            hits.setdefault(probe, {})[case] = count
        return Reach(passes, time.monotonic() - start, hits, digests)

    def _output_of(self, seconds: float, *command: str | Path) -> str | None:
        """None if it fails."""
        built = ROOT / "build" / SUITE.name
        variables = {
            "PYTHONPATH": str(self.package.parent),
            "PYTHONPYCACHEPREFIX": str(built / ".pycache"),
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONHASHSEED": "0",
            "OMP_NUM_THREADS": "1",
            "ONEFLOW_IREE_CACHE": str(built / ".compile-cache"),
            probes.LOG_VARIABLE: str(self._log),
        }
        finished = process.run(command, "", self.folder, variables, seconds)
        self.failure = finished.failure
        return None if finished.failure else finished.stdout


def sample(seed: int, count: int) -> list[Mutant]:
    files = sorted(
        x.relative_to(PACKAGE) for part in MUTATED for x in (PACKAGE / part).rglob("*.py")
    )
    COSMIC_RAY.install()
    command = [COSMIC_RAY.python, HERE / "sampling.py", str(seed), str(count), *files]
    mutants = msgspec.json.decode(subprocess.check_output(command, cwd=PACKAGE), type=list[Mutant])
    for mutant in mutants:
        texts = (PACKAGE / mutant.file).read_text(), mutant.source
        lines = [*difflib.unified_diff(*(x.splitlines() for x in texts), n=0)][3:]
        mutant.change = f"{mutant.file}: " + " => ".join(line[1:].strip() for line in lines)
    return mutants


def tests_of_suite() -> list[str]:
    listed = subprocess.check_output([LIT, "--show-tests", SUITE], text=True)
    return re.findall(rf":: ({TESTS})", listed)


def add_probes(copy: Copy, mutants: list[Mutant]) -> None:
    for file in {mutant.file for mutant in mutants}:
        sources = {str(index): x.source for index, x in enumerate(mutants) if x.file == file}
        probed = probes.add_probes(copy.package / file, file, sources)
        for name in sources:
            mutants[int(name)].probe = name if name in probed else file


def trials_for(mutant: Mutant, tests: dict[str, Reach]) -> Iterator[tuple[str, list[str]]]:
    """Tests, each with some of its cases. The likeliest to kill it for their cost come first.

    Cases and whole tests get equal time, since each kind catches what the other cannot.
    """
    words = {word[:5] for word in re.findall(r"[a-z0-9]+", Path(mutant.file).stem)}
    of_cases: list[tuple[float, str, list[str]]] = []
    whole = [(0.0, DECLARATIONS, list[str]())] * (mutant.probe == mutant.file and not mutant.tried)
    for test, reach in tests.items():
        if test in mutant.tried or not (reach.passes and (hits := reach.hits.get(mutant.probe))):
            continue
        if reach.digests and "" in hits:  # It ran on import, before any case.
            hits = reach.hits.get(mutant.file, hits)
        cases = [x for x in hits if x and f"{test}::{x}" not in mutant.tried]
        random.Random(0).shuffle(cases)  # Neighbours are much alike.
        groups = [cases[i : i + CASES_AT_A_TIME] for i in range(0, len(cases), CASES_AT_A_TIME)]
        odds = (1 + 4 * any(word in test for word in words)) * sum(hits.values()) ** 0.5
        of_cases += [(4**i / odds, test, group) for i, group in enumerate(groups)]
        whole += [(reach.seconds / odds, test, [])] * (not reach.digests)
    queues = [sorted(x, reverse=True) for x in (of_cases, whole)]
    spent = [0.0, 0.0]
    while any(queues):
        turn = min((i for i in (0, 1) if queues[i]), key=spent.__getitem__)
        start = time.monotonic()
        yield queues[turn].pop()[1:]
        spent[turn] += time.monotonic() - start


def judge(mutant: Mutant, tests: dict[str, Reach], copy: Copy, seconds: float) -> None:
    copy.write(mutant.file, mutant.source)
    deadline, tried = time.monotonic() + seconds, [*mutant.tried]
    ending = "SURVIVES every test"
    for test, cases in trials_for(mutant, tests):
        if time.monotonic() > deadline:
            ending = "SURVIVES until its time is up"
            break
        limit = SECONDS_TO_START + TIMES_SLOWER * tests[test].seconds
        digests = copy.digests(test, *cases, seconds=limit) if cases else {}
        changed = [x for x in cases if digests.get(x) != tests[test].digests[x]]
        mutant.changed += len(changed)
        tried += [f"{test}::{x}" for x in cases] or [test]
        parts = filter(None, (changed[:CASES_TO_COMPILE], changed[CASES_TO_COMPILE:]))
        if not all(
            copy.passes(test, *part, seconds=limit + SECONDS_FOR_A_CASE * len(part))
            for part in (parts if cases else [[]])
        ):
            mutant.killer, ending = test, f"killed by {test}, which {copy.failure}"
            break
    mutant.tried = tried or ["none"]
    copy.write(mutant.file, (PACKAGE / mutant.file).read_text())
    print(f"{ending} ({mutant.changed} cases changed): {mutant.change}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument(
        "--seconds", type=float, default=60, help="start no test for a mutant after this"
    )
    parser.add_argument("--again", action="store_true", help="give the survivors more time")
    parser.add_argument(
        "--try",
        dest="hints",
        nargs=2,
        action="append",
        default=[],
        metavar=("TEXT", "TEST"),
        help="give only this test to the survivors whose change has this text; repeatable",
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("-o", dest="folder", type=Path, default=Path("build/source-mutants"))
    arguments = parser.parse_args()
    folder = arguments.folder.absolute() / f"{arguments.count}-of-seed-{arguments.seed}"
    if (file := folder / "results.json").exists():
        results = msgspec.json.decode(file.read_bytes(), type=Results)
    else:
        results = Results(sample(arguments.seed, arguments.count))
    harmless = msgspec.toml.decode((HERE / "harmless.toml").read_bytes())

    def spread(work: Callable[[T, Copy], None], items: list[T], *, probed: bool = False) -> None:
        idle: queue.Queue[Copy] = queue.Queue()
        for index in range(arguments.jobs):
            idle.put(copy := Copy(folder / f"{'probed' if probed else 'copy'}{index}"))
            if probed:
                add_probes(copy, results.mutants)

        def on_a_copy(item: T) -> None:
            work(item, copy := idle.get())
            idle.put(copy)

        with ThreadPoolExecutor(arguments.jobs) as threads:
            for done in as_completed([threads.submit(on_a_copy, item) for item in items]):
                done.result()
                file.write_bytes(msgspec.json.encode(results))

    def probe(test: str, copy: Copy) -> None:
        results.tests[test] = copy.reach(test)

    spread(probe, [x for x in tests_of_suite() if x not in results.tests], probed=True)
    for test in (x for x, reach in results.tests.items() if not reach.passes):
        print(f"left out, since it fails without a mutant: {test}", flush=True)

    def tests_for(mutant: Mutant) -> dict[str, Reach]:
        if arguments.hints:
            return {x: results.tests[x] for text, x in arguments.hints if text in mutant.change}
        return results.tests if arguments.again or not mutant.tried else {}

    alive = [x for x in results.mutants if not x.killer and x.change not in harmless]
    waiting = list(filter(tests_for, alive))
    spread(lambda x, copy: judge(x, tests_for(x), copy, arguments.seconds), waiting)
    survivors = [x.change for x in results.mutants if not x.killer]
    killed, missed = (
        len(results.mutants) - len(survivors),
        [x for x in survivors if x not in harmless],
    )
    print(*(f"missed: {change}" for change in missed), sep="\n")
    print(f"{killed} killed, {len(missed)} missed, {len(survivors) - len(missed)} harmless")
    return killed < LEAST_SHARE * (killed + len(missed))


if __name__ == "__main__":
    sys.exit(main())
