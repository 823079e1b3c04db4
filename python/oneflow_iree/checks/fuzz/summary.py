"""What a campaign did, as text and as JSON."""

from __future__ import annotations

import re
import textwrap
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, get_args

from oneflow_iree.checks.fuzz.checking import JointFailure, Outcome
from oneflow_iree.checks.fuzz.dynamic.checking import Answer, DynamicOutcome, Status
from oneflow_iree.checks.fuzz.findings import Finding, Reduction
from oneflow_iree.ir import Trait
from oneflow_iree.ops import OPS
from oneflow_iree.toolchain import Toolchain

_MOST_LISTED = 8
_SHAPES_AND_NUMBERS = re.compile(r"\b\d+(x\d+)*x?|(?<=x)\d+")
_MOST_CAUSES = 15
_LONGEST_CAUSE = 160
# Details that are blanked in a message, so that messages with one cause are counted together.
_INCIDENTAL = (
    (r"^this call has [^a-z]*([mn]=\d+,? )+(but )?", ""),
    (r"\S+\.py:\d+", "LINE"),
    (r"(needs|only (if|when|where)) [^;:]*", r"\1 CONDITION"),
    (r"\b\d+(\.\d+)?(x\d+)*x?|(?<=x)\d+|\b[mn]\b", "N"),
    (r"N(=N)?(, N(=N)?)*", "N"),
)


@dataclass
class Summary(ABC):
    seed: int
    toolchain: Toolchain
    findings: list[Finding] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """The programs, by status."""
    gradients: Summary | None = None
    """Of the programs' backward passes. Its findings are among this one's."""

    _STATUSES: ClassVar[Sequence[str]]
    _COMPARED: ClassVar[str]

    @property
    def ok(self) -> bool:
        """A run that compared nothing has shown nothing."""
        return not self.findings and self._matched() > 0

    def __str__(self) -> str:
        toolchain = self.toolchain
        lines = [f"seed {self.seed}, IREE {toolchain.version} (LLVM {toolchain.llvm_version})"]
        lines += self._lines()
        if self.gradients:
            lines += ["", "gradients of the programs that match:"]
            lines.append(textwrap.indent("\n".join(self.gradients._lines()), "    "))
        for index, finding in enumerate(self.findings, 1):
            lines += ["", f"finding {index}: {finding.reduction.failure or finding.failure}"]
            lines.append(textwrap.indent("\n".join(_details(finding)), "    "))
        if self.findings:
            verdict = f"FAIL: {len(self.findings)} finding{'s' * (len(self.findings) > 1)}"
        else:
            verdict = "PASS: no finding" if self.ok else f"FAIL: no {self._COMPARED} was compared"
        return "\n".join([*lines, "", verdict])

    def to_json(self) -> dict[str, object]:
        return {
            "seed": self.seed,
            "iree_version": self.toolchain.version,
            "llvm_version": self.toolchain.llvm_version,
            **self._outcomes(),
            "gradients": self.gradients and self.gradients._outcomes(),
            "findings": self._findings(),
        }

    def _outcomes(self) -> dict[str, object]:
        statuses = {status: self.counts[status] for status in self._STATUSES}
        return {"programs": self.counts.total(), **statuses, **self._fields()}

    def _statuses(self) -> str:
        return ", ".join(f"{self.counts[status]} {status}" for status in self._STATUSES)

    @abstractmethod
    def _matched(self) -> int: ...

    @abstractmethod
    def _lines(self) -> list[str]: ...

    @abstractmethod
    def _fields(self) -> dict[str, object]: ...

    @abstractmethod
    def _findings(self) -> list[dict[str, object]]: ...


@dataclass
class StaticSummary(Summary):
    unoptimized: int = 0
    reached_ops: set[str] = field(default_factory=set)
    rejected_steps: Counter[str] = field(default_factory=Counter)
    left_out: dict[tuple[str, str], list[int]] = field(default_factory=dict)
    """The programs that were refused or discarded, by that status and its cause."""

    _STATUSES = ("matched", "failed", "refused", "discarded")
    _COMPARED = "program"

    def add(self, answer: Outcome | JointFailure) -> None:
        if isinstance(answer, JointFailure):
            self._add_joint(answer)
            return
        self.counts[answer.status] += 1
        self.unoptimized += not answer.script.optimize
        self.reached_ops |= answer.ops
        if not answer.script.is_backward:
            self.rejected_steps.update(answer.script.rejected_steps)
        if answer.cause:
            cause = _SHAPES_AND_NUMBERS.sub("N", answer.cause)
            self.left_out.setdefault((answer.status, cause), []).append(answer.script.number)

    def _add_joint(self, joint: JointFailure) -> None:
        for finding in self.findings:
            if finding.failure.signature == joint.failure.signature:
                finding.scripts += joint.scripts
                return
        numbers = ",".join(str(script.number) for script in joint.scripts)
        note = f"to make the module again: --seed {self.seed} --only {numbers} --jobs 1"
        self.findings.append(Finding(joint.failure, list(joint.scripts), Reduction(notes=(note,))))

    @property
    def unreached_ops(self) -> list[str]:
        return sorted(
            {name for name, spec in OPS.items() if Trait.OURS not in spec.traits} - self.reached_ops
        )

    def _matched(self) -> int:
        return self.counts["matched"]

    def _lines(self) -> list[str]:
        reached = len(self.reached_ops)
        lines = [
            f"programs: {self.counts.total()}, of which {self.unoptimized} not optimised",
            f"outcomes: {self._statuses()}",
            f"op types reached: {reached} of {reached + len(self.unreached_ops)}",
        ]
        for (status, cause), numbers in sorted(self.left_out.items()):
            lines += [f"{status}: {cause}", f"    {_listed_programs(numbers)}"]
        for cause, count in self.rejected_steps.most_common():
            lines.append(f"steps tried and left out, since {cause}: {count}")
        return lines

    def _fields(self) -> dict[str, object]:
        return {
            "unoptimized": self.unoptimized,
            "reached_ops": sorted(self.reached_ops),
            "unreached_ops": self.unreached_ops,
            "left_out": [
                {"status": status, "cause": cause, "programs": sorted(numbers)}
                for (status, cause), numbers in sorted(self.left_out.items())
            ],
            "rejected_steps": dict(self.rejected_steps),
        }

    def _findings(self) -> list[dict[str, object]]:
        return [
            {
                "kind": finding.failure.kind,
                "detail": (finding.reduction.failure or finding.failure).detail,
                "programs": [script.number for script in finding.scripts],
                "is_backward": finding.scripts[0].is_backward,
                "reduced_ops": list(finding.reduction.ops) if finding.folder else None,
                "reproducers": finding.folder and str(finding.folder),
                "notes": list(finding.reduction.notes),
            }
            for finding in self.findings
        ]


@dataclass
class _Cause:
    what: str
    text: str
    count: int = 0
    programs: list[int] = field(default_factory=list)


@dataclass
class DynamicSummary(Summary):
    outcomes: list[DynamicOutcome] = field(default_factory=list)

    _STATUSES = get_args(Status)
    _COMPARED = "call"

    def add(self, outcome: DynamicOutcome) -> None:
        self.outcomes.append(outcome)
        self.counts[outcome.status] += 1
        if outcome.failure:
            # Programs that fail alike are one finding, and the shortest comes first.
            alike: dict[str, Finding] = {}
            for each in sorted(self.outcomes, key=lambda x: len(x.script.source)):
                if failure := each.failure:
                    finding = alike.setdefault(failure.signature, Finding(failure, []))
                    finding.scripts.append(each.script)
            self.findings = list(alike.values())

    def _matched(self) -> int:
        return _calls(self.outcomes)["matched"]

    def _lines(self) -> list[str]:
        calls = _calls(self.outcomes)
        lines = [
            f"programs: {self.counts.total()}: {self._statuses()}",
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
                    f"    {_listed_programs(cause.programs)}",
                ]
        if rest := sum(max(count - _MOST_CAUSES, 0) for count in shown.values()):
            lines.append(f"and {rest} rarer causes, which --json lists")
        return lines

    def _fields(self) -> dict[str, object]:
        calls = _calls(self.outcomes)
        return {
            "calls": {answer: calls[answer] for answer in get_args(Answer)},
            "without_a_branch": self._figures(has_branch=False),
            "with_a_branch": self._figures(has_branch=True),
            "left_out": [
                {"status": x.what, "cause": x.text, "count": x.count, "programs": x.programs}
                for x in self._causes()
            ],
        }

    def _findings(self) -> list[dict[str, object]]:
        more = self.gradients.outcomes if isinstance(self.gradients, DynamicSummary) else []
        return [
            {
                "kind": x.failure.kind,
                "detail": x.failure.detail,
                "program": x.script.number,
                "is_backward": x.script.is_backward,
            }
            for x in (*self.outcomes, *more)
            if x.failure
        ]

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


def _details(finding: Finding) -> list[str]:
    forward, backward = (
        [x.number for x in finding.scripts if x.is_backward == side] for side in (False, True)
    )
    lines = [_listed_programs(forward)] * bool(forward)
    lines += [f"the gradients of {_listed_programs(backward)}"] * bool(backward)
    if finding.folder:
        ops = ", ".join(finding.reduction.ops) or "no op"
        lines += [f"reduced to: {ops}", f"reproducers: {finding.folder}"]
    return [*lines, *finding.reduction.notes]


def _listed_programs(numbers: Sequence[int]) -> str:
    listed = ", ".join(map(str, numbers[:_MOST_LISTED]))
    rest = f" and {len(numbers) - _MOST_LISTED} more" if len(numbers) > _MOST_LISTED else ""
    return f"program{'s' * (len(numbers) > 1)} {listed}{rest}"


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
