"""What a run keeps of a compiled case, so that it can be compared and compiled again alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array
from oneflow_iree.lowering import Lowered

_PROGRAM, _LINALG, _OUTPUTS, _DISPATCHES = "oneflow.mlir", "linalg.mlir", "outputs.npz", "count"


@dataclass(frozen=True)
class Artifacts:
    """Each part is None if the case did not get that far."""

    case_folder: Path
    optimize: bool = True

    @property
    def folder(self) -> Path:
        return self.case_folder / ("tuned" if self.optimize else "plain")

    def save_ir(self, program: Graph, lowered: Lowered) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / _PROGRAM).write_text(program.text(), encoding="utf-8")
        (self.folder / _LINALG).write_text(lowered.text(), encoding="utf-8")

    def save_run(self, outputs: Sequence[Array], dispatches: int | None) -> None:
        np.savez(self.folder / "partial.npz", *outputs)
        (self.folder / "partial.npz").rename(self.folder / _OUTPUTS)
        if dispatches is not None:
            (self.folder / _DISPATCHES).write_text(str(dispatches))

    @property
    def program(self) -> str | None:
        """The oneflow dialect after our passes."""
        return self._text(_PROGRAM)

    @property
    def linalg(self) -> str | None:
        return self._text(_LINALG)

    @property
    def dispatches(self) -> int | None:
        return int(text) if (text := self._text(_DISPATCHES)) else None

    @property
    def outputs(self) -> list[Array] | None:
        if not (self.folder / _OUTPUTS).exists():
            return None
        with np.load(self.folder / _OUTPUTS) as archive:
            return [archive[name] for name in archive.files]

    def _text(self, name: str) -> str | None:
        path = self.folder / name
        return path.read_text(encoding="utf-8") if path.exists() else None
