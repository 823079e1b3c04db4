"""How many compilers with one bug each does `toolchain bump` call unsafe?

    .venv/bin/python benchmarks/mutation/compiler.py [--seed S] [--count N] [-o FOLDER]

A mutant counts only if it gives a wrong value for a fuzzed program that the bump does not hold.
A run that was stopped resumes. The exit status is 1 if more than one mutant in 50 is missed.
"""

from __future__ import annotations

import argparse
import collections
import json
import os
import random
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import msgspec
import spoiling

from oneflow_iree.backend.iree.compilation import PHASES, invoke_compiler
from oneflow_iree.checks.bump.selection import recorded
from oneflow_iree.checks.corpus.paths import PLAIN, PLAIN_TILED, USERS, config_on
from oneflow_iree.checks.corpus.replay import as_linalg, replay
from oneflow_iree.checks.corpus.sources import FuzzedPrograms
from oneflow_iree.checks.corpus.store import Corpus, Entry, Listing, Recording
from oneflow_iree.compiler.config import Config
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import Toolchain, find_toolchain

SPOILT_PHASES = ("global-optimization", "flow", "stream", "executable-targets")
LIKELY_TESTS = 3
LEAST_SHARE = 0.98
COMMAND = (str(Path(sys.executable).with_name("oneflow-iree")), "toolchain")
CORPUS = Corpus(Path("build", "corpus").absolute())


class Mutant(msgspec.Struct):
    phase: str
    rule: str
    types: str
    witness: str = ""
    path: str = USERS
    ops: list[str] = []
    """Those of the witness that it strikes."""
    verdict: str = ""
    failure: str = ""
    seconds: float = 0

    def __str__(self) -> str:
        return f"after {self.phase}, {self.rule} for {self.types or 'any type'}"

    def toolchain(self, folder: Path, *, harmless: bool = False) -> Toolchain:
        """A harmless one stops at the same phase, and changes nothing."""
        real = find_toolchain()
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("iree-opt", "iree-run-module", "iree-benchmark-module"):
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(real.program(name))
        settings = {"compiler": str(real.program("iree-compile")), "phases": PHASES}
        settings |= {
            "phase": self.phase,
            "rule": self.rule,
            "types": None if harmless else self.types,
        }
        (folder / "bug.json").write_text(json.dumps(settings))
        command = shlex.join([sys.executable, "-S", spoiling.__file__, str(folder / "bug.json")])
        (folder / "iree-compile").write_text(f'#!/bin/sh\n# {settings}\nexec {command} "$@"\n')
        (folder / "iree-compile").chmod(0o755)
        return replace(find_toolchain(str(folder)), time_limit=30, cache=folder / "cache")

    def spoils(self, case: Recording, folder: Path) -> bool:
        def failure(*, harmless: bool) -> str | None:
            config = config_on(self.path, Config(self.toolchain(folder, harmless=harmless)))
            return replay({"witness": case}, config)["witness"].kind

        return failure(harmless=False) == "wrong value" and not failure(harmless=True)


def candidates(case: Recording, path: str, phase: str) -> list[Mutant]:
    """One for each rule and type that occurs in the case's IR."""
    config, lines = config_on(path, Config(find_toolchain())), collections.defaultdict(set)
    flags = f"--compile-to={phase}", "--mlir-print-debuginfo", "--mlir-print-local-scope"
    with invoke_compiler(as_linalg([case], config).text, config.iree, *flags) as run:
        text = run.output.read_text() if run.output else ""
    for rule, (pattern, _) in spoiling.RULES.items():
        for line in filter(re.compile(pattern).search, text.splitlines()):
            lines[rule, spoiling.types_of(line)] |= {*map(int, re.findall(r'py":(\d+)', line))}
    ops = list(case.graph().ops())
    return [
        Mutant(phase, *key, path=path, ops=sorted({x.name for x in ops if x.source.line in at}))
        for key, at in lines.items()
    ]


def drawn(seed: int, count: int, folder: Path) -> Iterator[Mutant]:
    corpus, source = Corpus(folder / "witnesses"), FuzzedPrograms(seed, count * 4)
    entries = recorded([source], corpus, 1).listings[source.test].entries
    choice, taken = random.Random(seed).choice, set()
    while len(taken) < count:
        entry, path = choice(entries), choice((USERS, USERS, PLAIN, PLAIN_TILED))
        case, phase = corpus.recording(entry), choice(SPOILT_PHASES)
        try:
            found = [x for x in candidates(case, path, phase) if (x.rule, x.types) not in taken]
        except Error:
            continue
        if found and (mutant := choice(found)).spoils(case, folder / "trial"):
            taken.add((mutant.rule, mutant.types))
            yield msgspec.structs.replace(mutant, witness=entry.name)


def parts_to_try(mutant: Mutant, listings: list[Listing]) -> Iterator[list[str]]:
    """A default bump has all these modules, so it is unsafe if a part is. Parts are quicker."""

    def likelihood(entry: Entry) -> float:
        return len({*entry.ops} & {*mutant.ops}) / max(len(entry.ops), 1)

    files = [x for x in listings if x.test.endswith(".py")]
    scores = {x.test: sum(map(likelihood, x.entries)) / len(x.entries) for x in files if x.entries}
    likely = sorted(filter(scores.get, scores), key=lambda test: -scores[test])[:LIKELY_TESTS]
    patterns = [f"^{re.escape(test)}$" for test in likely]
    for pattern in (*patterns[:1], "^fuzz --", *patterns[1:]):
        yield [f"--filter={pattern}", "--paths=default,plain,plain-tiled"]


def bump(toolchain: Toolchain, options: list[str]) -> dict:
    output = toolchain.folder / "report"
    command = [*COMMAND, "bump", toolchain.folder, "--fail-fast", "-o", output, "--json", *options]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode > 1:
        raise Error(finished.stderr)
    return json.loads(finished.stdout)


def judge(mutant: Mutant, folder: Path, parts: list[list[str]]) -> None:
    start = time.monotonic()
    for options in parts:
        report = bump(mutant.toolchain(folder), options)
        mutant.verdict = (
            report["verdict"] if not options or report["verdict"] == "unsafe" else "safe in part"
        )
        if mutant.verdict == "unsafe":
            failing = (x for x in report["cases"] if x["status"] == "newly failing")
            kinds = {x["candidate"]["failure"]: x["name"] for x in failing}
            mutant.failure = "; ".join(f"{kind}: {name}" for kind, name in kinds.items())
            # Stopping at a phase and going on from its text could itself make a compile fail.
            if (
                "wrong value" not in kinds
                and not bump(mutant.toolchain(folder, harmless=True), options)["safe"]
            ):
                mutant.verdict = "safe in part" if options else "undecided"
                continue
            break
    mutant.seconds += time.monotonic() - start
    print(f"{mutant.verdict}: {mutant} ({mutant.failure}, {mutant.seconds:.0f} s)", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1, help="not 0, which is the bump's own")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("-o", dest="folder", type=Path, default=Path("build/compiler-mutants"))
    arguments = parser.parse_args()
    folder = arguments.folder.absolute() / f"{arguments.count}-of-seed-{arguments.seed}"
    if (file := folder / "mutants.json").exists():
        mutants = msgspec.json.decode(file.read_bytes(), type=list[Mutant])
    else:
        mutants = list(drawn(arguments.seed, arguments.count, folder))

    def save() -> None:
        file.write_bytes(msgspec.json.format(msgspec.json.encode(mutants)))

    def in_parts(index: int) -> None:
        if not (mutant := mutants[index]).verdict:
            parts = [[*x, "--jobs=1"] for x in parts_to_try(mutant, listings)]
            judge(mutant, folder / str(index), parts)

    save()
    subprocess.run([*COMMAND, "corpus"], check=True)
    paths = sorted(CORPUS.folder.glob("tests/*.json"))
    listings = [msgspec.json.decode(path.read_bytes(), type=Listing) for path in paths]
    with ThreadPoolExecutor(arguments.jobs) as threads:
        for _ in threads.map(in_parts, range(len(mutants))):
            save()
    for index, mutant in enumerate(mutants):
        if mutant.verdict == "safe in part":
            judge(mutant, folder / str(index), [[]])
            save()
    unsafe = sum(mutant.verdict == "unsafe" for mutant in mutants)
    print(f"A bump calls {unsafe} of {len(mutants)} mutants unsafe. They are listed in {file}.")
    return unsafe < LEAST_SHARE * len(mutants)


if __name__ == "__main__":
    sys.exit(main())
