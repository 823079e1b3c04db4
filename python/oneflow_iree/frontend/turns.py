"""Lets one thread trace at a time, and keeps a fork from copying a trace that is half done."""

from __future__ import annotations

# Their own handlers lock at a fork. Ours must wait before that, so it is registered after them.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from oneflow_iree.support.errors import Error

PATIENCE_SECONDS = 10.0
"""How long a fork waits. The trace may itself be waiting for the thread that forks."""


class _Turns:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._forking: set[int] = set()
        """The threads that took the lock for a fork."""
        self._is_torn = False

    @contextmanager
    def taken(self) -> Iterator[None]:
        if self._is_torn:
            raise Error(
                "this process was forked while another thread was tracing a program, so it cannot "
                "trace, as a compile or a new shape needs; fork when that compile has ended, or "
                "use multiprocessing's 'spawn'"
            )
        with self._lock:
            yield

    def before_fork(self) -> None:
        if not self._is_torn and self._lock.acquire(timeout=PATIENCE_SECONDS):
            self._forking.add(threading.get_ident())

    def in_parent(self) -> None:
        if threading.get_ident() in self._forking:
            self._forking.remove(threading.get_ident())
            self._lock.release()

    def in_child(self) -> None:
        self._is_torn = threading.get_ident() not in self._forking
        self.in_parent()


_turns = _Turns()
turn_to_trace = _turns.taken
os.register_at_fork(
    before=_turns.before_fork, after_in_parent=_turns.in_parent, after_in_child=_turns.in_child
)
