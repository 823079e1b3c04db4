"""Finds the first toolchain, in a list, at which a case fails."""

from __future__ import annotations

import functools
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from oneflow_iree.backend.iree.cache import make_room_for
from oneflow_iree.checks.bump import tasks
from oneflow_iree.checks.bump.results import CaseResult
from oneflow_iree.checks.bump.sides import Identity, Side
from oneflow_iree.checks.bump.subjects import RecordedCase
from oneflow_iree.checks.bump.suite import LitRun, seconds_per_test
from oneflow_iree.checks.corpus.paths import UNOPTIMIZED, on_path
from oneflow_iree.checks.corpus.store import CASE_SEPARATOR, Corpus, Recording
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import cache_root
from oneflow_iree.support.worker import Worker, WorkerDiedError
from oneflow_iree.toolchain.pins import release_order
from oneflow_iree.toolchain.releases import find_release, find_toolchain, versions_between

Trial = Callable[[Side], CaseResult]

_RERUNS = 2


def trial_of(subject: RecordedCase | Path, corpus: Corpus) -> Trial:
    if isinstance(subject, Path):
        return functools.partial(_run_test, subject)
    # Under lit, a differential case must pass without the optimisations too.
    is_of_a_test = CASE_SEPARATOR in subject.name and not subject.path
    paths = [subject.path, *[UNOPTIMIZED] * is_of_a_test]
    return functools.partial(_replay, subject.name, corpus.recording(subject.entry(corpus)), paths)


def _replay(name: str, recording: Recording, paths: Sequence[str], side: Side) -> CaseResult:
    with Worker(seconds_per_test(side.time_limit) + side.device.seconds_in_queue) as worker:
        for path in paths:
            try:
                results, _ = worker.call(tasks.replay_batch, side, path, {name: recording}, 1, True)
            except WorkerDiedError as death:
                raise Error(f"trying {name}, the worker {death.with_last_words}") from None
            if (result := results[name]).kind:
                return CaseResult(name, result.kind, on_path(result.detail, path))
    return CaseResult(name)


def _run_test(file: Path, side: Side) -> CaseResult:
    lines = file.read_text(errors="replace").splitlines()
    is_slow = any("REQUIRES:" in line and "slow" in line for line in lines)
    with tempfile.TemporaryDirectory() as work:
        results = LitRun(side, Path(work)).run_tests([file], slow=is_slow)
        results = [x for x in results if not (x.is_marked and CASE_SEPARATOR in x.name)]
        if not results:
            raise Error(
                f"the case did not run on {side.identity.name}: "
                "its REQUIRES or UNSUPPORTED line leaves it out"
            )
        result = next((result for result in results if not result.works), results[0])
        (folder,) = Path(work).iterdir()
        return _with_reproducers_kept(result, folder / "cache")


@dataclass
class Bisection:
    tried: dict[int, tuple[Identity, CaseResult]] = field(default_factory=dict)
    last_good: int | None = None
    first_bad: int | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    """Toolchains between those two on which the case could not be tried, with the reason."""
    flaky: Identity | None = None
    """A toolchain on which the case both passed and failed. The search then names none."""


def toolchains_to_search(names: Sequence[str]) -> list[str]:
    """Expand two releases to every release from one to the other. Any other list stays."""
    versions = [release.version for name in names if (release := find_release(name))]
    if len(names) != 2 or len(versions) != 2:
        return list(names)
    backwards = release_order(versions[0]) > release_order(versions[1])
    found = versions_between(*sorted(versions, key=release_order))
    return found[::-1] if backwards else found


def bisect(trial: Trial, names: Sequence[str], device: Device, time_limit: float) -> Bisection:
    @functools.cache
    def side_at(index: int) -> Side:
        return Side.of(names[index], device, time_limit)

    if len(names) < 2:
        raise Error("name at least two toolchains: a good one first, and a bad one last")
    for name in names:
        if find_release(name) is None:  # Report a mistyped folder now, rather than skip it later.
            find_toolchain(name)
    found = Bisection()
    ends = {index: side_at(index) for index in (0, len(names) - 1)}
    for index, side in ends.items():
        _step(found, trial, index, side)
        if found.last_good is None:
            return found
    between = list(range(1, len(names) - 1)) if found.first_bad is not None else []
    skipped = {}
    while between:
        index = between.pop(len(between) // 2)
        try:
            _step(found, trial, index, side_at(index))
        except Error as error:
            skipped[index] = str(error)
        suspects = range((found.last_good or 0) + 1, found.first_bad or 0)
        between = [x for x in between if x in suspects]
        skipped = {x: reason for x, reason in skipped.items() if x in suspects}
    found.skipped = {names[index]: reason for index, reason in sorted(skipped.items())}
    _confirm(found, trial, side_at)
    return found


def _confirm(found: Bisection, trial: Trial, side_at: Callable[[int], Side]) -> None:
    """Rerun the last good and the first bad toolchain, in case a flaky result misled the search."""
    if found.last_good is None or found.first_bad is None:
        return
    for index in (found.first_bad, found.last_good) * _RERUNS:
        side, (identity, result) = side_at(index), found.tried[index]
        if _try(trial, side, f"Confirming {identity.name}").works != result.works:
            found.flaky, found.last_good, found.first_bad = identity, None, None
            return


def _try(trial: Trial, side: Side, step: str) -> CaseResult:
    with progress.step(step):
        return trial(side)


def _step(found: Bisection, trial: Trial, index: int, side: Side) -> None:
    result = _try(trial, side, f"Trying {side.identity.name}")
    found.tried[index] = side.identity, result
    if result.works:
        found.last_good = index
    else:
        found.first_bad = index


def _with_reproducers_kept(result: CaseResult, cache: Path) -> CaseResult:
    """Copy the reproducers to the user's cache, since the run's is about to be deleted."""
    with suppress(OSError):
        shutil.copytree(cache / "reproducers", cache_root() / "reproducers", dirs_exist_ok=True)
        for folder in (cache / "reproducers").iterdir():
            make_room_for(cache_root() / "reproducers" / folder.name)
        return replace(result, detail=result.detail.replace(str(cache), str(cache_root())))
    return result
