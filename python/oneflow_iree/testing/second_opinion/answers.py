"""What a framework made of one case, and how that passes between two versions of NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oneflow_iree.ir.types import Array


@dataclass(frozen=True)
class Answer:
    arrays: Sequence[Array] = ()
    failure: str = ""
    """Why there are no arrays."""
    lacks_api: bool = False

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            np.savez(file, self.failure, self.lacks_api, *self.arrays)
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> Answer:
        with np.load(path) as stored:
            failure, lacks_api, *arrays = stored.values()
        return cls(arrays, str(failure), bool(lacks_api))
