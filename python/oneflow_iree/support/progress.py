"""Announces long steps. The library is silent until a command listens."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass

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


@dataclass(frozen=True)
class TimedStep:
    description: str
    start: float
    seconds: float
    depth: int
    """How many timed steps it is inside."""


@contextmanager
def timed() -> Iterator[list[TimedStep]]:
    """Gives a list that gains each step as it ends. The listener before still hears of them."""
    steps: list[TimedStep] = []
    outer, depth = _listener.get(), 0

    @contextmanager
    def listener(description: str) -> Iterator[None]:
        nonlocal depth
        start, depth = time.perf_counter(), depth + 1
        try:
            with outer(description):
                yield
        finally:
            depth -= 1
        steps.append(TimedStep(description, start, time.perf_counter() - start, depth))

    with reported_to(listener):
        yield steps
