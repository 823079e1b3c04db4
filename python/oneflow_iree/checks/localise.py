"""Finds the first op that is wrong given right inputs, and what it takes to trigger that.

Each op runs alone on eager's values. If all are right, ever wider windows of ops do, since a fault
may need ops to fuse or fold. Many such parts share a compile.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE, Tolerance, compare
from oneflow_iree.checks.example import Example, side_by_side
from oneflow_iree.checks.localisation import Cause, Localisation, PlacedOp, Triggers
from oneflow_iree.checks.rounding import is_rounding
from oneflow_iree.checks.trial import Trial
from oneflow_iree.ir import Graph
from oneflow_iree.ir.records import OpRecord, listing_of
from oneflow_iree.ir.types import Array
from oneflow_iree.support import progress
from oneflow_iree.support.errors import DeviceError, Error

_OPS_PER_COMPILE = 64
_WINDOW_GROWTH = 8
# Up to this many times an op's tolerance, one op's error can be that of a long sum.
_MOST_ROUNDING_IN_ONE_OP = 100


@dataclass(frozen=True)
class _Wrong:
    part: Example
    actual: list[Array]
    tolerance: Tolerance

    def comparisons(self) -> list[tuple[str, float, str]]:
        """Each wrong output, with how far out it is and in what way."""
        pairs = zip(self.part.listing.outputs, self.actual, strict=True)
        found = ((name, compare(x, self.part.values[name], self.tolerance)) for name, x in pairs)
        return [(name, each.severity, each.problem) for name, each in found if each.problem]

    def is_rounding(self) -> bool:
        return is_rounding(self.part, self.actual, self.tolerance)


def find_culprit(
    program: Graph,
    inputs: Sequence[Array],
    actual: Sequence[Array],
    trial: Trial,
    *,
    if_ops_agree: Localisation,
) -> Localisation:
    """Explain `actual`, the wrong results of `program`. It raises no `Error`: a verdict stands.

    `if_ops_agree` is the answer if those are just what its ops give in eager.
    """
    try:
        with progress.step("Looking for the wrong op"):
            whole = Example.of(listing_of(program), inputs)
            differs = _Wrong(whole, list(actual), MODEL_TOLERANCE).comparisons()
            return _search(whole, trial) if differs else if_ops_agree
    except Error as error:
        return Localisation("unknown", str(error))


def _search(whole: Example, trial: Trial) -> Localisation:
    if single := _first_wrong_op(whole, trial):
        return _described("op", single, trial)
    if not (window := _first_wrong_window(whole, trial)):
        return Localisation("unknown", "the results were right when the model ran again")
    window = _narrowed(window, trial)
    if window.is_rounding():
        return _described("rounding", window, trial)
    return _described("op" if len(window.part.ops) == 1 else "ops together", window, trial)


def _first_wrong_op(whole: Example, trial: Trial) -> _Wrong | None:
    for wrong in _wrong_among(whole, [[op] for op in whole.ops], trial, OP_TOLERANCE):
        is_slight = all(x <= _MOST_ROUNDING_IN_ONE_OP for _, x, _ in wrong.comparisons())
        if not (is_slight and wrong.is_rounding()):
            return wrong
    return None


def _first_wrong_window(whole: Example, trial: Trial) -> _Wrong | None:
    ops, width = whole.ops, _WINDOW_GROWTH
    while width < len(ops):
        starts = range(0, len(ops) - width // 2, width // 2)
        for wrong in _wrong_among(whole, [ops[i : i + width] for i in starts], trial):
            return wrong
        width *= _WINDOW_GROWTH
    return next(_wrong_among(whole, [ops], trial), None) if ops else None


def _narrowed(wrong: _Wrong, trial: Trial) -> _Wrong:
    """Bisect for the window's earliest end, and then for its latest start."""
    for keeps_start in (True, False):
        whole, ops = wrong.part, wrong.part.ops
        right, enough = 0, len(ops)
        while enough - right > 1:
            count = (right + enough) // 2
            chosen = ops[:count] if keeps_start else ops[-count:]
            if found := next(_wrong_among(whole, [chosen], trial), None):
                wrong, enough = found, count
            else:
                right = count
    return wrong


def _wrong_among(
    whole: Example,
    groups: Sequence[Sequence[OpRecord]],
    trial: Trial,
    tolerance: Tolerance = MODEL_TOLERANCE,
) -> Iterator[_Wrong]:
    """The groups of ops that give wrong results, in order."""
    count = max(1, _OPS_PER_COMPILE // max(map(len, groups), default=1))
    for start in range(0, len(groups), count):
        parts = [whole.part(group) for group in groups[start : start + count]]
        for part, actual in _results(parts, trial):
            if (wrong := _Wrong(part, actual, tolerance)).comparisons():
                yield wrong


def _results(parts: Sequence[Example], trial: Trial) -> Iterator[tuple[Example, list[Array]]]:
    """A part that does not compile or run by itself is left out: that is another fault."""
    joined = side_by_side(parts)
    try:
        results = iter(trial.run(joined.listing, joined.inputs))
    except DeviceError:
        raise
    except Error:
        if half := len(parts) // 2:
            yield from _results(parts[:half], trial)
            yield from _results(parts[half:], trial)
        return
    yield from ((part, [next(results) for _ in part.listing.outputs]) for part in parts)


def _described(cause: Cause, wrong: _Wrong, trial: Trial) -> Localisation:
    name, _, problem = wrong.comparisons()[-1]
    ops = wrong.part.ops
    culprit = next(op for op in ops if name in op.results)
    feeding = replace(wrong.part.listing, outputs=[name]).without_unused_ops().ops
    others = [op for op in ops if op is not culprit]
    # A window also holds whatever lies between the ops that feed the culprit.
    related = [op for op in others if op in feeding] or others
    return Localisation(
        cause,
        f"result {problem}",
        PlacedOp(culprit.name, culprit.source),
        tuple(PlacedOp(op.name, op.source) for op in related),
        None if cause == "rounding" else _triggers(wrong, trial),
    )


def _triggers(wrong: _Wrong, trial: Trial) -> Triggers:
    def shows(passes: tuple[str, ...], optimizes: bool) -> bool:
        varied = replace(trial, passes=passes, toolchain_optimizes=optimizes)
        if varied == trial:
            return True
        results = _results([wrong.part], varied)
        return any(replace(wrong, actual=actual).comparisons() for _, actual in results)

    passes, optimizes = trial.passes, trial.toolchain_optimizes
    needs_passes, needs_theirs = not shows((), optimizes), not shows(passes, False)
    if not needs_passes:
        return Triggers(False, needs_theirs, needs_either=not (needs_theirs or shows((), False)))
    ends = range(1, len(passes))
    first = bisect.bisect_left(ends, True, key=lambda end: shows(passes[:end], optimizes))
    return Triggers(True, needs_theirs, first_pass=passes[first])
