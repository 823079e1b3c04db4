"""The tensors that a model's calls update. Between calls they stay on the device."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeAlias

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import ExecutionError, InputError
from oneflow_iree.support.memory import forget_mapped_pages, in_huge_pages, is_mapped
from oneflow_iree.support.process import interrupts_deferred, renew_in_forks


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
        self._lost: set[str] = set()
        """What a call had begun to overwrite when it broke off."""
        self._arena: Array = np.empty(0, np.int8)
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
        with self.frozen() as values:
            return {name: value.copy() for name, value in values.items()}

    @contextmanager
    def frozen(self) -> Iterator[dict[str, Array]]:
        """The values, without a copy where that can be helped. Calls wait until the block ends."""
        with self.lock:
            self.require_whole()
            yield {name: on_host(value) for name, value in self.values.items()}

    def write(self, values: Mapping[str, Array]) -> None:
        with self.lock:
            self.values |= values
            self._lost -= values.keys()

    def reset(self) -> None:
        self.write(self.initial)

    def hold(self, names: Iterable[str], on_device: Callable[[Held], Held]) -> None:
        """One at a time, so that the old copies do not all stay in memory beside the new."""
        for name in names:
            old = self.values[name]
            new = self.values[name] = on_device(old)
            if new is not old and isinstance(old, np.ndarray) and is_mapped(old):
                forget_mapped_pages()

    def arena(self, size: int) -> Array:
        """Bytes for a call to work in. They are kept, so that no page is cleared a second time."""
        if self._arena.size < size:
            self._arena = in_huge_pages(size).view(np.int8)
        return self._arena[:size]

    def require_whole(self) -> None:
        if self._lost:
            raise ExecutionError(
                "the model's state is lost, since a call broke off while it was overwriting it; "
                "call reset(), or load_state_dict() with all of it"
            )

    @contextmanager
    def overwriting(self, names: Collection[str]) -> Iterator[None]:
        """For a call that writes only after its checks. Ctrl-C waits until the block has ended."""
        with interrupts_deferred():
            self._lost = set(names)
            try:
                yield
            except BaseException as error:
                self._arena = np.empty(0, np.int8)  # The failed call may still be writing to it.
                self._lost = set() if isinstance(error, InputError) else self._lost
                raise
            self._lost = set()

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
