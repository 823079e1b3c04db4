"""What a campaign did, as text and as JSON."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from oneflow_iree.checks.fuzz.findings import Finding
from oneflow_iree.checks.fuzz.messages import JointFailure, Outcome, Reduction
from oneflow_iree.ir import Trait
from oneflow_iree.ops import OPS
from oneflow_iree.toolchain import Toolchain

_STATUSES = ("matched", "failed", "refused", "discarded")
_MOST_LISTED = 8
_SHAPES_AND_NUMBERS = re.compile(r"\b\d+(x\d+)*x?|(?<=x)\d+")


@dataclass
class Summary:
    seed: int
    toolchain: Toolchain
    findings: list[Finding] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    unoptimized: int = 0
    reached_ops: set[str] = field(default_factory=set)
    rejected_steps: Counter[str] = field(default_factory=Counter)
    left_out: dict[tuple[str, str], list[int]] = field(default_factory=dict)
    """The programs that were refused or discarded, by that status and its cause."""

    def add(self, answer: Outcome | JointFailure) -> None:
        if isinstance(answer, JointFailure):
            self._add_joint(answer)
            return
        self.counts[answer.status] += 1
        self.unoptimized += not answer.script.optimize
        self.reached_ops |= answer.ops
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
    def ok(self) -> bool:
        """A run that compared nothing has shown nothing."""
        return not self.findings and self.counts["matched"] > 0

    @property
    def unreached_ops(self) -> list[str]:
        return sorted(
            {name for name, spec in OPS.items() if Trait.OURS not in spec.traits} - self.reached_ops
        )

    def __str__(self) -> str:
        toolchain, reached = self.toolchain, len(self.reached_ops)
        lines = [
            f"seed {self.seed}, IREE {toolchain.version} (LLVM {toolchain.llvm_version})",
            f"programs: {self.counts.total()}, of which {self.unoptimized} not optimised",
            "outcomes: " + ", ".join(f"{self.counts[status]} {status}" for status in _STATUSES),
            f"op types reached: {reached} of {reached + len(self.unreached_ops)}",
        ]
        for (status, cause), numbers in sorted(self.left_out.items()):
            lines += [f"{status}: {cause}", f"    {listed_programs(numbers)}"]
        for cause, count in self.rejected_steps.most_common():
            lines.append(f"steps tried and left out, since {cause}: {count}")
        for index, finding in enumerate(self.findings, 1):
            lines += ["", f"finding {index}: {finding.reduction.failure or finding.failure}"]
            lines.append(textwrap.indent("\n".join(self._details(finding)), "    "))
        if self.findings:
            verdict = f"FAIL: {len(self.findings)} finding{'s' * (len(self.findings) > 1)}"
        else:
            verdict = "PASS: no finding" if self.ok else "FAIL: no program was compared"
        return "\n".join([*lines, "", verdict])

    def _details(self, finding: Finding) -> list[str]:
        lines = [listed_programs([script.number for script in finding.scripts])]
        if finding.folder:
            ops = ", ".join(finding.reduction.ops) or "no op"
            lines += [f"reduced to: {ops}", f"reproducers: {finding.folder}"]
        return [*lines, *finding.reduction.notes]

    def to_json(self) -> dict[str, object]:
        return {
            "seed": self.seed,
            "iree_version": self.toolchain.version,
            "llvm_version": self.toolchain.llvm_version,
            "programs": self.counts.total(),
            "unoptimized": self.unoptimized,
            **{status: self.counts[status] for status in _STATUSES},
            "reached_ops": sorted(self.reached_ops),
            "unreached_ops": self.unreached_ops,
            "left_out": [
                {"status": status, "cause": cause, "programs": sorted(numbers)}
                for (status, cause), numbers in sorted(self.left_out.items())
            ],
            "rejected_steps": dict(self.rejected_steps),
            "findings": [
                {
                    "kind": finding.failure.kind,
                    "detail": (finding.reduction.failure or finding.failure).detail,
                    "programs": [script.number for script in finding.scripts],
                    "reduced_ops": list(finding.reduction.ops) if finding.folder else None,
                    "reproducers": finding.folder and str(finding.folder),
                    "notes": list(finding.reduction.notes),
                }
                for finding in self.findings
            ],
        }


def listed_programs(numbers: Sequence[int]) -> str:
    listed = ", ".join(map(str, numbers[:_MOST_LISTED]))
    rest = f" and {len(numbers) - _MOST_LISTED} more" if len(numbers) > _MOST_LISTED else ""
    return f"program{'s' * (len(numbers) > 1)} {listed}{rest}"
