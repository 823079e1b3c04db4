"""The result of `verify`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from oneflow_iree.checks.compare import Comparison
from oneflow_iree.checks.localisation import Localisation
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.text_tables import aligned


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
