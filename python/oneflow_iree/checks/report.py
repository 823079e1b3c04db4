"""The result of `verify`, with what it can say about the cause of a mismatch."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

from oneflow_iree.checks.compare import Comparison
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Source
from oneflow_iree.support.text_tables import aligned

Cause = Literal["op", "ops together", "rounding", "capture", "expectation", "unknown"]

_MOST_OPS_SHOWN = 8


@dataclass(frozen=True)
class OutputReport:
    name: str
    type: TensorType
    comparison: Comparison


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
        rows = [("output", "type", "error", "allowed", "")]
        for output in self.outputs:
            comparison = output.comparison
            figures = (f"{figure:.2e}" for figure in (comparison.error, comparison.allowed))
            verdict = "ok" if comparison.ok else "WRONG"
            rows.append((output.name, str(output.type), next(figures), next(figures), verdict))
        lines = [*aligned(rows), "", f"Compared with {self.compared_with}."]
        lines += ["", f"compiled  {self.compiled_seconds * 1e3:10.2f} ms"]
        if self.eager_seconds is not None:
            lines.append(f"eager     {self.eager_seconds * 1e3:10.2f} ms")
            lines.append(f"speed     {self.speedup:10.2f} x eager")
        if self.localisation:
            lines += ["", str(self.localisation)]
        return "\n".join([*lines, "", *(f"FAIL: {p}" for p in self.problems)] + ["PASS"] * self.ok)

    def to_json(self) -> dict[str, Any]:
        outputs = [
            {
                "name": output.name,
                "type": str(output.type),
                "ok": output.comparison.ok,
                "error": output.comparison.error
                if math.isfinite(output.comparison.error)
                else None,
                "allowed": output.comparison.allowed,
            }
            for output in self.outputs
        ]
        return {
            "ok": self.ok,
            "compared_with": self.compared_with,
            "outputs": outputs,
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

    def __str__(self) -> str:
        heading = {
            "op": f"First wrong op: {self.op}\n  Given right inputs, its {self.detail}",
            "ops together": f"First wrong op: {self.op}\n  Its {self.detail}\n"
            "  It is right alone, and wrong when compiled together with:",
            "rounding": f"No op is wrong: rounding errors are amplified by {self.op}\n"
            "  Eager's own results move as far when operands move by one rounding error"
            + (". The errors come from:" if self.together_with else "."),
            "capture": f"No op is wrong: {self.detail}",
            "expectation": f"No op is wrong: {self.detail}",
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
