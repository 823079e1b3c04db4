"""One case, as a report names it: a lit test, `TEST::NAME` or a MODEL, and perhaps a `[path]`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.checks.bump.selection import TestFile, recorded
from oneflow_iree.checks.corpus.capture import Source
from oneflow_iree.checks.corpus.paths import split_path
from oneflow_iree.checks.corpus.sources import DEFAULT_MODELS, FuzzedPrograms, model_named
from oneflow_iree.checks.corpus.store import CASE_SEPARATOR, Corpus, Entry
from oneflow_iree.support.errors import Error


@dataclass(frozen=True)
class RecordedCase:
    source: Source | TestFile
    name: str
    path: str

    def entry(self, corpus: Corpus) -> Entry:
        found = recorded([self.source], corpus, jobs=1)
        for problem in found.problems.values():
            raise Error(problem.removeprefix("error: "))
        entries = found.listings[self.source.test].entries
        if (entry := next((x for x in entries if x.name == self.name), None)) is None:
            case = self.name.partition(CASE_SEPARATOR)[2]
            raise Error(f"{self.source.test} has no case named '{case}'")
        if not entry.file:
            outcome = entry.problem or "it is refused, as it should be"
            raise Error(f"{self.name} ends before any toolchain gets it: {outcome}")
        return entry


def find_subject(given: str, inputs: Sequence[str], suite: Path) -> RecordedCase | Path:
    """A path is that of a whole lit test."""
    name, path = split_path(given)
    test, _, case = name.partition(CASE_SEPARATOR)
    if fuzzed := FuzzedPrograms.named(test):
        return RecordedCase(fuzzed, name, path)
    for file in (Path(test).absolute(), suite / test):
        if file.is_file() and not case:
            return file
        if file.is_file():
            test = str(file.relative_to(suite) if file.is_relative_to(suite) else file)
            return RecordedCase(TestFile(file, test), f"{test}{CASE_SEPARATOR}{case}", path)
    model = model_named(name, inputs)
    if (case and model not in DEFAULT_MODELS) or ":" not in name:
        raise Error(f"'{test}' is not a test here or in {suite}, nor a model")
    return RecordedCase(model, model.test, path)
