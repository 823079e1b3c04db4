"""Merges failures that are one fault, and reduces one program for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from oneflow_iree.checks.fuzz.messages import Outcome, Reduction
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.reduce import Failure


@dataclass
class Finding:
    failure: Failure
    scripts: list[Script]
    """The first is the one that was reduced."""
    reduction: Reduction = field(default_factory=Reduction)
    folder: Path | None = None

    def explains(self, failure: Failure, ops: frozenset[str]) -> bool:
        """Whether a program fails alike, and holds all the ops that this fault needs."""
        if self.reduction.failure is None:
            return failure.signature == self.failure.signature
        return failure.is_like(self.failure) and ops.issuperset(self.reduction.ops)

    def is_same(self, other: Finding) -> bool:
        """Whether both reduced to one message, or else to the same ops."""
        ours, theirs = self.reduction, other.reduction
        if ours.failure is None or theirs.failure is None:
            return False
        # A crash says too little to be told from another by its message.
        is_told_by_ops = ours.failure.kind == "crash"
        has_same_ops = set(ours.ops) == set(theirs.ops)
        return ours.failure.signature == theirs.failure.signature and (
            has_same_ops or not is_told_by_ops
        )


def merge(outcomes: Iterable[Outcome], reduce: Callable[[Script], Reduction]) -> list[Finding]:
    """Small programs come first: they reduce soonest, and then explain the larger ones."""
    findings: list[Finding] = []
    for outcome in sorted(outcomes, key=lambda x: (len(x.ops), x.script.number)):
        if (failure := outcome.failure) is None:
            continue
        known = next((x for x in findings if x.explains(failure, outcome.ops)), None)
        if known is None:
            finding = Finding(failure, [], reduce(outcome.script))
            known = next((x for x in findings if x.is_same(finding)), finding)
            if known is finding:
                findings.append(finding)
        known.scripts.append(outcome.script)
    return findings
