"""What runs in an engine's process. It needs only NumPy, since PyTorch's environment runs it."""

from __future__ import annotations

import importlib
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oneflow_iree.bench.timing import seconds_of
from oneflow_iree.support.errors import Error

if TYPE_CHECKING:
    from oneflow_iree.ir.types import Array

_SECONDS_IN_A_TURN = 0.25
_QUIET_SECONDS, _LONGEST_WAIT = 0.02, 1.0
_MATMUL_SIZE = 1536
MATMUL_FLOPS = 2 * _MATMUL_SIZE**3


@dataclass(frozen=True)
class Job:
    model: str
    input_specs: Sequence[str]
    weights: str | None
    seed: int
    threads: int
    our_threads: int | None
    """`threads` for our engine. None lets a device other than this machine's CPU choose."""
    toolchain: str | None
    device: str
    optimize: bool
    disable: Sequence[str]
    dynamic: bool
    int8: bool = False
    """Each engine quantises the model in its own way, and calibrates on the case's inputs."""
    optimizer: str | None = None
    """One of `OPTIMIZERS`, if a call is a training step. The labels are then the last input."""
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
    """Times a turn in place of `call`, which is slow if it has to start another process."""
    first_outputs: Sequence[Array] | None = None
    """If loading made a call. A program with state gives other outputs in its second."""


_loaded: list[Loaded] = []
"""The one model of this process."""


def run(name: str, job: Job) -> Any:
    """Call "MODULE.FUNCTION" of this package, which the caller's Python may be unable to import."""
    module, function = name.split(".")
    with _answering():
        return getattr(importlib.import_module(f"{__package__}.{module}"), function)(job)


def load(name: str, job: Job) -> tuple[str, float | None]:
    """Load the model, and save its outputs under `name`. Gives the version and compile time."""
    _loaded.append(loaded := run(name, job))
    with _answering():
        _forget_peak()
        outputs = loaded.call()
        job.save_arrays(name, outputs if loaded.first_outputs is None else loaded.first_outputs)
    # PyTorch's version is of a class of its own, which the caller could not unpickle.
    return str(loaded.version), loaded.compile_seconds


def take_turn() -> float:
    """The seconds of one call."""
    (loaded,) = _loaded
    with _answering():
        return loaded.timer() if loaded.timer else _turn(partial(seconds_of, loaded.call))


def peak_bytes() -> int | None:
    # `ru_maxrss` would count the memory of the process that started this one.
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+) kB", status.read_text() if status.exists() else "")
    return int(peak[1]) * 1024 if peak and not any(x.timer for x in _loaded) else None


def matmul(job: Job) -> Loaded:
    """A large float32 matmul in NumPy's BLAS: what this machine can do, at this moment."""
    shape = (3, _MATMUL_SIZE, _MATMUL_SIZE)
    left, right, result = np.random.default_rng(0).random(shape, np.float32)
    return Loaded(lambda: [np.matmul(left, right, out=result)], np.__version__)


@contextmanager
def _answering() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # A peer's own refusal, which reads better than a crash.
        raise Error(f"{type(error).__name__}: {error}") from None
    finally:
        _wait_for_quiet()


def _turn(timer: Callable[[], float]) -> float:
    """The median of several calls. The first refills the caches, and counts only if it is long."""
    samples = [total := timer()]
    while total < _SECONDS_IN_A_TURN:
        samples.append(timer())
        total += samples[-1]
    return statistics.median(samples[1:] or samples)


def _wait_for_quiet() -> None:
    """Pools of threads spin for a while after their work, which would slow the next engine."""
    for _ in range(round(_LONGEST_WAIT / _QUIET_SECONDS)):
        before = time.process_time()
        time.sleep(_QUIET_SECONDS)
        if time.process_time() - before < _QUIET_SECONDS / 10:
            return


def _forget_peak() -> None:
    """Reset the peak memory, so that building the model and loading weights do not count."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
