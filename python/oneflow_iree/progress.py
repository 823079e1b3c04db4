"""Announces long steps. The library is silent until a command listens."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Listener = Callable[[str], AbstractContextManager[object]]

_listener: ContextVar[Listener] = ContextVar("progress_listener", default=nullcontext)


def step(description: str) -> AbstractContextManager[object]:
    """Mark the body of a `with` as one step, such as "Tracing"."""
    return _listener.get()(description)


@contextmanager
def reported_to(listener: Listener) -> Iterator[None]:
    """Run each step inside the context manager that `listener` makes for its description."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
