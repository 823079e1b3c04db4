"""The tensors that a model's calls update. Between calls they stay on the device."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeAlias

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.support.process import renew_in_forks


class Resident(Protocol):
    """A tensor on a device."""

    def read(self) -> Array:
        """On a CPU, this is the tensor's own memory."""

    def abandon(self) -> None:
        """In a forked child: never free what belongs to the parent."""


Held: TypeAlias = "Array | Resident"


def on_host(value: Held) -> Array:
    return value if isinstance(value, np.ndarray) else value.read()


class State:
    """All specializations and entry points of a model share one. Their calls take turns."""

    def __init__(self) -> None:
        self.initial: dict[str, Array] = {}
        self.values: dict[str, Held] = {}
        """Nothing writes to an array here: a call that updates one in place gets a copy."""
        self.lock = threading.RLock()
        renew_in_forks(self)

    def renew_after_fork(self) -> None:
        self.lock = threading.RLock()
        for value in self.values.values():
            if not isinstance(value, np.ndarray):
                value.abandon()

    def declare(self, initial: Mapping[str, Array]) -> None:
        """What is known already keeps its value."""
        with self.lock:
            self.initial = {**initial, **self.initial}
            self.values = {**initial, **self.values}

    def read(self) -> dict[str, Array]:
        with self.lock:
            return {name: on_host(value).copy() for name, value in self.values.items()}

    def write(self, values: Mapping[str, Array]) -> None:
        with self.lock:
            self.values |= values

    def reset(self) -> None:
        self.write(self.initial)

    @contextmanager
    def undone_on_failure(self, written: Sequence[tuple[str, tuple[slice, ...]]]) -> Iterator[None]:
        """For a call that writes to these slices in place."""
        saved = [(name, where, on_host(self.values[name])[where].copy()) for name, where in written]
        try:
            yield
        except BaseException:
            # Into new memory, since the failed call may still be writing to the old.
            copies = {name: on_host(self.values[name]).copy() for name, _ in written}
            for name, where, old in saved:
                copies[name][where] = old
            self.values |= copies
            raise
