"""What a bump tries: which tests are replayed, their recordings, and the batches of their cases."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import filelock

from oneflow_iree.checks.bump.suite import run_with_log
from oneflow_iree.checks.corpus.capture import Source, current_listing, record
from oneflow_iree.checks.corpus.paths import INSTRUCTION_SETS, UNOPTIMIZED, USERS, on_path
from oneflow_iree.checks.corpus.store import CASE_SEPARATOR, Corpus, Entry, Listing
from oneflow_iree.checks.pool import open_pool
from oneflow_iree.frontend.framework import has_oneflow
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import digest

_MOST_CASES, _MOST_OPS = 40, 400
_SAMPLED = 20
"""For each other instruction set: so many cases that use our kernels, and as many that do not."""
_SECONDS_TO_RECORD = 24 * 3600  # Each case has a limit of its own.

_KEYWORD = re.compile(r"\b(RUN|REQUIRES|UNSUPPORTED|XFAIL):(.*)")
_ASSUMED = {"oneflow", "flowvision", "slow"}
_OF_A_SIDE = re.compile(r"(iree|llvm|target)-.*|host-cpu|llvmpipe")


@dataclass(frozen=True)
class TestFile:
    """A lit test that only runs its differential cases."""

    file: Path
    test: str

    @property
    def folder(self) -> Path:
        return self.file.parent

    def record(self, corpus: Corpus) -> str:
        """Gives the reason if it cannot be loaded."""
        harness = [sys.executable, "-m", "oneflow_iree.testing", str(self.file)]
        finished = run_with_log([*harness, "--capture", str(corpus.folder.absolute()), self.test])
        return (finished.stdout.strip() or finished.failure) if finished.failure else ""


def is_replayed(file: Path, features: Sequence[Collection[str]]) -> bool:
    """Whether lit would do no more, with each side's features, than run the file's cases."""
    from lit.BooleanExpression import BooleanExpression

    lines = _KEYWORD.findall(file.read_text(encoding="utf-8", errors="replace"))
    if [text.split() for word, text in lines if word == "RUN"] != [["%differential", "%s"]]:
        return False
    conditions = [
        (word, x.strip()) for word, text in lines if word != "RUN" for x in text.split(",")
    ]
    names = {name for _, x in conditions for name in re.findall(r"[^\s!&|()]+", x)}
    return all(x in _ASSUMED or _OF_A_SIDE.fullmatch(x) for x in names) and all(
        BooleanExpression.evaluate(condition, {*_ASSUMED, *side}) == (word == "REQUIRES")
        for word, condition in conditions
        for side in features
    )


@dataclass
class Recorded:
    listings: dict[str, Listing] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """For each test file that cannot be loaded."""


def recorded(sources: Sequence[Source | TestFile], corpus: Corpus, jobs: int) -> Recorded:
    """Records those that are new or out of date."""
    found = Recorded()

    def stale() -> list[Source | TestFile]:
        for source in (x for x in sources if x.test not in found.listings):
            if listing := current_listing(source.test, source.folder, corpus):
                found.listings[source.test] = listing
        return [x for x in sources if x.test not in found.listings]

    if missing := stale():
        if not has_oneflow():
            raise Error(
                f"{corpus.folder} has no current recording of {missing[0].test}, and making one "
                "needs OneFlow; run `oneflow-iree toolchain corpus` where that is installed, and "
                "give its folder to --corpus"
            )
        corpus.folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(corpus.folder / "lock"):
            found.problems = _record_all(stale(), corpus, jobs)
            corpus.remove_unlisted()
        for source in (x for x in stale() if x.test not in found.problems):
            raise Error(f"a file that {source.test} reads changed while it was recorded")
    found.listings = {x.test: found.listings[x.test] for x in sources if x.test in found.listings}
    return found


def _record_all(sources: Sequence[Source | TestFile], corpus: Corpus, jobs: int) -> dict[str, str]:
    problems = {}
    with open_pool(jobs, None, find_device("cpu"), _SECONDS_TO_RECORD) as pool:
        answers = pool.map(lambda source: pool.call(_record, corpus, source), sources)
        for number, source in enumerate(sources, 1):
            with progress.step(f"[{number}/{len(sources)}] Recording {source.test}"):
                if problem := next(answers):
                    problems[source.test] = problem
    return problems


def _record(corpus: Corpus, source: Source | TestFile) -> str:
    if isinstance(source, TestFile):
        return source.record(corpus)
    record(source, corpus)
    return ""


@dataclass(frozen=True)
class Batch:
    """Cases that share a module."""

    title: str
    path: str
    entries: tuple[Entry, ...]
    is_model: bool = False
    is_strict: bool = True
    """Whether its cases must pass. Otherwise only a change between the two sides counts."""

    @property
    def named(self) -> dict[str, Entry]:
        return {on_path(entry.name, self.path): entry for entry in self.entries}

    @property
    def joint_name(self) -> str:
        """For a failure of its module that none of its cases has alone."""
        first = self.entries[0].name
        first += CASE_SEPARATOR * (CASE_SEPARATOR not in first)
        return on_path(f"{first} and {len(self.entries) - 1} more together", self.path)

    @property
    def key(self) -> str:
        return digest(self.path, [(x.name, x.key, len(x.marks)) for x in self.entries])


def batches_of(
    listing: Listing, paths: Collection[str], *, is_model: bool = False, is_strict: bool = True
) -> Iterator[Batch]:
    for path in dict.fromkeys(x for entry in listing.entries for x in entry.paths):
        if (USERS if path == UNOPTIMIZED else path) in paths:
            for entries in _grouped(x for x in listing.entries if path in x.paths):
                yield Batch(listing.test, path, entries, is_model, is_strict and path == USERS)


def on_other_instruction_sets(
    listings: Iterable[Listing], paths: Collection[str]
) -> Iterator[Batch]:
    """Each gets a sample of its own, which stays much the same as cases are added."""
    entries = [x for listing in listings for x in listing.entries if x.file and not x.marks]
    for path in (x for x in INSTRUCTION_SETS if x in paths):
        shuffled = sorted(entries, key=lambda x: digest(path, x.name))
        halves = ([x for x in shuffled if x.uses_kernels == uses] for uses in (True, False))
        for group in _grouped(x for half in halves for x in half[:_SAMPLED]):
            yield Batch(f"a sample for {path}", path, group, is_strict=False)


def _grouped(entries: Iterable[Entry]) -> Iterator[tuple[Entry, ...]]:
    group: list[Entry] = []
    for entry in entries:
        if len(group) == _MOST_CASES or (
            group and sum(x.size for x in (*group, entry)) > _MOST_OPS
        ):
            yield tuple(group)
            group = []
        group.append(entry)
    if group:
        yield tuple(group)
