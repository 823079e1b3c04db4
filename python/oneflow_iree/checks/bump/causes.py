"""Groups the cases that newly fail by what is likely to be one cause."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Mapping, Sequence

from oneflow_iree.checks.bump.verdict import Cause, Change, first_cause
from oneflow_iree.checks.corpus.replay import NOT_TRIED
from oneflow_iree.checks.corpus.store import Entry
from oneflow_iree.checks.reduce.failure import gist

_ANY_OP = "any op"
_VAGUE = ("wrong value", "time-out", "crash")
_PLACE = re.compile(r"^\S+:\d+: | \(in module .*\)$")


def causes_of(changes: Sequence[Change], entries: Mapping[str, Entry]) -> list[Cause]:
    """The largest first, each with its smallest case first. `entries` has all that were tried."""
    alike = collections.defaultdict[tuple[str, str], list[str]](list)
    for change in changes:
        if change.is_culprit and (failure := change.candidate):
            message = gist(_PLACE.sub("", first_cause(failure.detail)))
            is_untold = failure.kind == "wrong value" and change.name in entries
            alike[failure.kind or "", "" if is_untold else message].append(change.name)
    causes: list[Cause] = []
    for (kind, message), names in alike.items():
        names.sort(key=lambda name: (_size(entries.get(name)), name))
        # Very different faults crash, hang or go wrong with the same words.
        if kind in _VAGUE and message != NOT_TRIED and all(x in entries for x in names):
            causes += (Cause(kind, f"{message} {x}".strip(), y) for x, y in _by_op(names, entries))
        else:
            causes.append(Cause(kind, message, names))
    return sorted(causes, key=lambda cause: (-len(cause.cases), cause.cases[0]))


def _size(entry: Entry | None) -> float:
    return entry.size if entry else float("inf")


def _by_op(names: list[str], entries: Mapping[str, Entry]) -> Iterator[tuple[str, list[str]]]:
    """Take the op that is most suspicious by Ochiai's measure, then the same for the cases left."""
    ops = {name: (*entry.ops, _ANY_OP) for name, entry in entries.items()}
    tried = collections.Counter(op for held in ops.values() for op in held)
    while names:
        failed = collections.Counter(op for name in names for op in ops[name])
        scores = {op: count**2 / tried[op] for op, count in failed.items()}
        suspect = max(scores, key=scores.__getitem__)
        yield f"in programs with {suspect}", [name for name in names if suspect in ops[name]]
        names = [name for name in names if suspect not in ops[name]]
