"""What an engine's process is asked to run, and what it answers with. It needs only NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oneflow_iree.ir.types import Array


@dataclass(frozen=True)
class Job:
    model: str
    input_specs: Sequence[str]
    weights: str | None
    seed: int
    threads: int
    our_threads: int | None
    """The same, or None to leave it to a device that is not this machine's CPU."""
    toolchain: str | None
    optimize: bool
    disable: Sequence[str]
    dynamic: bool
    folder: str = ""
    """Where the processes of one case leave files for each other."""

    def file(self, name: str) -> Path:
        return Path(self.folder, name)

    def save_arrays(self, name: str, arrays: Sequence[Array]) -> None:
        np.savez(self.file(f"{name}.npz"), *arrays)

    def arrays(self, name: str) -> list[Array]:
        with np.load(self.file(f"{name}.npz")) as archive:
            return [archive[key] for key in archive.files]


@dataclass(frozen=True)
class Loaded:
    call: Callable[[], Sequence[Array]]
    """From NumPy inputs to NumPy outputs."""
    version: str
    compile_seconds: float | None = None
    timer: Callable[[], float] | None = None
    """A whole turn, for an engine that runs in a further process and so has a slow `call`."""
