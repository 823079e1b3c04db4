"""What a dynamic campaign did, as text and as JSON."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import get_args

from oneflow_iree.checks.fuzz.dynamic.messages import Answer, DynamicOutcome, Status
from oneflow_iree.checks.fuzz.summary import listed_programs
from oneflow_iree.toolchain import Toolchain

_STATUSES = get_args(Status)
_MOST_CAUSES = 15
_LONGEST_CAUSE = 160
# What tells one program or call from another, and not one cause from another.
_INCIDENTAL = (
    (r"^this call has [^a-z]*([mn]=\d+,? )+(but )?", ""),
    (r"\S+\.py:\d+", "LINE"),
    (r"(needs|only (if|when|where)) [^;:]*", r"\1 CONDITION"),
    (r"\b\d+(\.\d+)?(x\d+)*x?|(?<=x)\d+|\b[mn]\b", "N"),
    (r"N(=N)?(, N(=N)?)*", "N"),
)


@dataclass
class _Cause:
    what: str
    text: str
    count: int = 0
    programs: list[int] = field(default_factory=list)


@dataclass
class DynamicSummary:
    seed: int
    toolchain: Toolchain
    outcomes: list[DynamicOutcome] = field(default_factory=list)

    @property
    def failed(self) -> list[DynamicOutcome]:
        return [x for x in self.outcomes if x.failure]

    @property
    def ok(self) -> bool:
        """A run that compared nothing has shown nothing."""
        return not self.failed and _calls(self.outcomes)["matched"] > 0

    def __str__(self) -> str:
        toolchain, calls = self.toolchain, _calls(self.outcomes)
        statuses = Counter(x.status for x in self.outcomes)
        lines = [
            f"seed {self.seed}, IREE {toolchain.version} (LLVM {toolchain.llvm_version})",
            f"programs: {len(self.outcomes)}: "
            + ", ".join(f"{statuses[x]} {x}" for x in _STATUSES),
            f"calls: {calls.total()}: " + ", ".join(f"{calls[x]} {x}" for x in get_args(Answer)),
        ]
        for title, has_branch in (("without a branch", False), ("with a branch", True)):
            figures = self._figures(has_branch)
            compiled = _share(figures["compiled"], figures["programs"])
            answered = _share(figures["answered"], figures["calls_that_eager_answers"])
            lines.append(f"{title}: {compiled} programs compile, and answer {answered} calls")
        shown: Counter[str] = Counter()
        for cause in self._causes():
            shown[cause.what] += 1
            if shown[cause.what] <= _MOST_CAUSES:
                lines += [
                    f"{cause.what} ({cause.count}): {cause.text[:_LONGEST_CAUSE]}",
                    f"    {listed_programs(cause.programs)}",
                ]
        if rest := sum(max(count - _MOST_CAUSES, 0) for count in shown.values()):
            lines.append(f"and {rest} rarer causes, which --json lists")
        findings = self._findings()
        for index, alike in enumerate(findings, 1):
            programs = listed_programs([x.script.number for x in alike])
            lines += ["", f"finding {index}: {alike[0].failure}", f"    {programs}"]
        if findings:
            verdict = f"FAIL: {len(findings)} finding{'s' * (len(findings) > 1)}"
        else:
            verdict = "PASS: no finding" if self.ok else "FAIL: no call was compared"
        return "\n".join([*lines, "", verdict])

    def to_json(self) -> dict[str, object]:
        statuses, calls = Counter(x.status for x in self.outcomes), _calls(self.outcomes)
        return {
            "seed": self.seed,
            "iree_version": self.toolchain.version,
            "llvm_version": self.toolchain.llvm_version,
            "programs": len(self.outcomes),
            **{status: statuses[status] for status in _STATUSES},
            "calls": {answer: calls[answer] for answer in get_args(Answer)},
            "without_a_branch": self._figures(has_branch=False),
            "with_a_branch": self._figures(has_branch=True),
            "left_out": [
                {"status": x.what, "cause": x.text, "count": x.count, "programs": x.programs}
                for x in self._causes()
            ],
            "findings": [
                {"kind": x.failure.kind, "detail": x.failure.detail, "program": x.script.number}
                for x in self.outcomes
                if x.failure
            ],
        }

    def _figures(self, has_branch: bool) -> dict[str, int]:
        written = (x for x in self.outcomes if x.status != "discarded")
        group = [x for x in written if x.script.has_branch == has_branch]
        calls = _calls(group)
        return {
            "programs": len(group),
            "compiled": sum(x.status == "compiled" for x in group),
            "calls_that_eager_answers": calls["matched"] + calls["refused"] + calls["failed"],
            "answered": calls["matched"],
        }

    def _causes(self) -> list[_Cause]:
        causes: dict[tuple[str, str], _Cause] = {}
        for outcome in self.outcomes:
            found = [(f"program {outcome.status}", outcome.cause, 1)]
            found += [(f"call {answer}", text, n) for (answer, text), n in outcome.calls.items()]
            for what, text, count in (x for x in found if x[1]):
                key = what, _general(text)
                cause = causes.setdefault(key, _Cause(*key))
                cause.count += count
                if outcome.script.number not in cause.programs[-1:]:
                    cause.programs.append(outcome.script.number)
        return sorted(causes.values(), key=lambda x: (x.what, x.count), reverse=True)

    def _findings(self) -> list[list[DynamicOutcome]]:
        """Programs that fail alike, the shortest first."""
        alike: dict[str, list[DynamicOutcome]] = {}
        for outcome in sorted(self.outcomes, key=lambda x: len(x.script.source)):
            if outcome.failure:
                alike.setdefault(outcome.failure.signature, []).append(outcome)
        return list(alike.values())


def _calls(outcomes: Iterable[DynamicOutcome]) -> Counter[Answer]:
    counts: Counter[Answer] = Counter()
    for outcome in outcomes:
        for (answer, _), count in outcome.calls.items():
            counts[answer] += count
    return counts


def _general(cause: str) -> str:
    for pattern, replacement in _INCIDENTAL:
        cause = re.sub(pattern, replacement, cause)
    return cause


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole}" + (f" ({part / whole:.1%})" if whole else "")
