"""The result of `verify`, with what it can say about the cause of a mismatch."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

from oneflow_iree.checks.compare import Comparison
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Source
from oneflow_iree.support.text_tables import aligned

Cause = Literal[
    "op",
    "ops together",
    "rounding",
    "precision",
    "capture",
    "expectation",
    "rule",
    "eager",
    "unknown",
]

_MOST_OPS_SHOWN = 8
_MOST_GRADIENTS_SHOWN = 10
_SENSITIVE = (
    "Rounding errors in the forward pass move {count} of eager's own gradients by more than the\n"
    "tolerance, as where one takes a ReLU's operand across 0. "
)
_ALONE = (
    "For those, the table shows the backward\npass alone, given eager's forward values. "
    "The whole is held to that movement, and uses\n{share:.0%} of its bound."
)
_IN_NORM = "Those are held to that movement, in\nthe Euclidean norm."


@dataclass(frozen=True)
class OutputReport:
    name: str
    type: TensorType
    comparison: Comparison

    @property
    def row(self) -> tuple[str, ...]:
        found = self.comparison
        figures = f"{found.error:.2e}", f"{found.allowed:.2e}"
        return self.name, str(self.type), *figures, "ok" if found.ok else "WRONG"

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "type": str(self.type), **_figures(self.comparison)}


@dataclass(frozen=True)
class UpdateReport(OutputReport):
    """A training step's state that is compared in the Euclidean norm, since rounding moves it."""

    is_noise: bool
    """Whether rounding errors are much of its change in eager, so that little can be checked."""

    @property
    def row(self) -> tuple[str, ...]:
        *columns, verdict = super().row
        return *columns, verdict + (", but set by rounding" if self.is_noise else " in norm")

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"in_norm": True, "is_noise": self.is_noise}


@dataclass(frozen=True)
class GradientReport(OutputReport):
    """`comparison` is the one that tells most: one that failed, or else the strictest."""

    size: float
    """Of eager's gradient, in the measure of `comparison`."""
    is_zero: bool = False
    """Whether eager's is 0, or only rounding errors."""
    across_kinks: Comparison | None = None
    """Of the whole program, if the gradient is sensitive to rounding in the forward pass."""

    @property
    def row(self) -> tuple[str, ...]:
        *columns, verdict = super().row
        return *columns, f"{self.size:.2e}", verdict + ", 0 up to rounding" * self.is_zero

    def to_json(self) -> dict[str, Any]:
        whole = self.across_kinks and _figures(self.across_kinks)
        more = {"size": self.size, "is_zero": self.is_zero, "across_kinks": whole}
        return super().to_json() | more


def _figures(comparison: Comparison) -> dict[str, Any]:
    error = comparison.error if math.isfinite(comparison.error) else None
    return {"ok": comparison.ok, "error": error, "allowed": comparison.allowed}


@dataclass(frozen=True)
class Report:
    outputs: tuple[OutputReport, ...]
    problems: tuple[str, ...]
    """Each reason why the check failed."""
    compiled_seconds: float
    eager_seconds: float | None
    compared_with: str
    """Where the right results came from."""
    localisation: Localisation | None = None
    """Where a mismatch comes from."""
    gradients: tuple[GradientReport, ...] = ()
    """Of each float input and each trainable weight, if they were asked for."""

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def speedup(self) -> float | None:
        """How many times as fast as eager the compiled model ran."""
        return None if self.eager_seconds is None else self.eager_seconds / self.compiled_seconds

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        rows = [("output", "type", "error", "allowed", ""), *(x.row for x in self.outputs)]
        lines = [*aligned(rows), *self._on_gradients(), "", f"Compared with {self.compared_with}."]
        lines += ["", f"compiled  {self.compiled_seconds * 1e3:10.2f} ms"]
        if self.eager_seconds is not None:
            lines.append(f"eager     {self.eager_seconds * 1e3:10.2f} ms")
            lines.append(f"speed     {self.speedup:10.2f} x eager")
        if self.localisation:
            lines += ["", str(self.localisation)]
        return "\n".join([*lines, "", *(f"FAIL: {p}" for p in self.problems)] + ["PASS"] * self.ok)

    def _on_gradients(self) -> list[str]:
        if not self.gradients:
            return []
        worst = sorted(self.gradients, key=lambda x: -x.comparison.severity)
        shown = (x.row for x in self.gradients if x in worst[:_MOST_GRADIENTS_SHOWN])
        lines = ["", *aligned([("gradient of", "type", "error", "allowed", "size", ""), *shown])]
        if rest := worst[_MOST_GRADIENTS_SHOWN:]:
            wrong = sum(not x.comparison.ok for x in rest)
            lines.append(f"and {len(rest)} that are closer, of which {wrong or 'none'} wrong")
        if wholes := [(x.across_kinks, x) for x in self.gradients if x.across_kinks]:
            is_alone = any(whole is not x.comparison for whole, x in wholes)
            share = max(whole.severity for whole, _ in wholes)
            text = _SENSITIVE + (_ALONE if is_alone else _IN_NORM)
            lines += ["", text.format(count=len(wholes), share=share)] * self.ok
        return lines

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "compared_with": self.compared_with,
            "outputs": [x.to_json() for x in self.outputs],
            "gradients": [x.to_json() for x in self.gradients],
            "problems": list(self.problems),
            "localisation": self.localisation and self.localisation.to_json(),
            "compiled_seconds": self.compiled_seconds,
            "eager_seconds": self.eager_seconds,
            "speedup": self.speedup,
        }


@dataclass(frozen=True)
class Localisation:
    cause: Cause
    detail: str
    """How the op's result is wrong, or else why no op is named."""
    op: PlacedOp | None = None
    """The first op that is wrong given right inputs, or at which several ops go wrong."""
    together_with: tuple[PlacedOp, ...] = ()
    """The earlier ops without which `op` is right."""
    triggers: Triggers | None = None
    is_backward: bool = False
    """Whether it explains a gradient. An op then has the place of the op whose rule made it."""

    def __str__(self) -> str:
        first = f"First wrong op{' of the backward pass' * self.is_backward}: {self.op}"
        heading = {
            "op": f"{first}\n  Given right inputs, its {self.detail}",
            "ops together": f"{first}\n  Its {self.detail}\n"
            "  It is right alone, and wrong when compiled together with:",
            "rounding": f"No op is wrong: rounding errors are amplified by {self.op}\n"
            "  Eager's own results move as far when operands move by one rounding error"
            + (". The errors come from:" if self.together_with else "."),
            "precision": f"No op is wrong: eager's own float32 result is inaccurate at {self.op}\n"
            "  Ours matches what eager gives in float64"
            + (", after:" if self.together_with else "."),
            "capture": f"No op is wrong: {self.detail}",
            "expectation": f"No op is wrong: {self.detail}",
            "rule": f"First wrong gradient: our rule for {self.op}\n"
            f"  For this op alone, the {self.detail}",
            "eager": f"Eager's own gradient is wrong for {self.op}\n"
            "  Finite differences of its results agree with our rule, and not with its autograd.\n"
            f"  By that autograd, our {self.detail}",
            "unknown": f"The wrong op was not found: {self.detail}",
        }[self.cause]
        others = [f"    {op}" for op in self.together_with[-_MOST_OPS_SHOWN:]]
        if hidden := len(self.together_with) - len(others):
            others.insert(0, f"    ({hidden} earlier ops)")
        triggers = [f"  {self.triggers}"] if self.triggers else []
        return "\n".join([heading, *others, *triggers])

    def to_json(self) -> dict[str, Any]:
        return {
            "cause": self.cause,
            "detail": self.detail,
            "op": self.op and self.op.to_json(),
            "together_with": [op.to_json() for op in self.together_with],
            "triggers": self.triggers and asdict(self.triggers),
            "is_backward": self.is_backward,
        }


@dataclass(frozen=True)
class PlacedOp:
    name: str
    source: Source

    def __str__(self) -> str:
        module = f" in module '{self.source.module_path}'" if self.source.module_path else ""
        line = f" at {self.source.file}:{self.source.line}" if self.source.file else ""
        return f"'oneflow.{self.name}'{module}{line}"

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self.source)}


@dataclass(frozen=True)
class Triggers:
    """Whether a fault goes away without our passes, and without the toolchain's optimisations."""

    needs_passes: bool
    needs_toolchain_optimizations: bool
    needs_either: bool = False
    """Each of the two is enough to trigger it, and it goes away only without both."""
    first_pass: str | None = None
    """The pass after which it shows."""

    def __str__(self) -> str:
        ours = "our passes" + (f" (it shows after --{self.first_pass})" if self.first_pass else "")
        theirs = "the toolchain's optimisations"
        if self.needs_passes and self.needs_toolchain_optimizations:
            return f"It needs both {ours} and {theirs}."
        if self.needs_passes:
            return f"It needs {ours}, but not {theirs}."
        if self.needs_toolchain_optimizations:
            return f"It needs {theirs}, but not {ours}."
        if self.needs_either:
            return f"It needs either {ours} or {theirs}."
        return f"It needs neither {ours} nor {theirs}."
