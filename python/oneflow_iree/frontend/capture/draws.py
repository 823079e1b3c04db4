"""The random numbers that a program draws, in a trace and in the eager runs that we compare with.

Both count the draws, and give each the next key. So both get the same numbers.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.capture.job import add_op
from oneflow_iree.frontend.framework import is_tracing, to_tensor
from oneflow_iree.frontend.seeding import new_key
from oneflow_iree.ir.types import INT64, Array, TensorType
from oneflow_iree.ops.random import in_numpy
from oneflow_iree.support.errors import Error


@dataclass
class RandomStream:
    """One program's. Only its eager runs advance it."""

    first_key: Array | None = None
    """It is drawn when it is needed, so other programs leave OneFlow's generator alone."""
    draws: int = 0

    def key(self) -> Array:
        """That of the next draw."""
        if self.first_key is None:
            self.first_key = new_key()
        return np.asarray(self.first_key + self.draws, INT64)

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """The draws in the block do not count."""
        draws = self.draws
        try:
            yield
        finally:
            self.draws = draws


@dataclass
class _Call:
    stream: RandomStream
    is_traced: bool
    traced_draws: int = 0
    has_seeded: bool = False


_current: ContextVar[_Call | None] = ContextVar("draws", default=None)


@contextmanager
def drawing_from(stream: RandomStream) -> Iterator[None]:
    """For one call of a program."""
    token = _current.set(_Call(stream, is_tracing()))
    try:
        yield
    finally:
        _current.reset(token)


def current_stream() -> RandomStream | None:
    """None for code that we do not run, such as another thread's. That gets OneFlow's numbers."""
    call = _current.get()
    return call.stream if call and call.is_traced == is_tracing() else None


def draw(name: str, like: Any, **attributes: Any) -> Any:
    """The result of one of `RANDOM_OPS`. It has the type of the tensor `like`."""
    call, shape = _current.get(), tuple(like.shape)
    assert call
    dtype = np.dtype(str(like.dtype).removeprefix("oneflow."))
    attributes |= {"dtype": dtype} if name == "random_uniform" else {}
    if not call.is_traced:
        drawn = in_numpy(name, call.stream.key(), {"shape": shape, **attributes})
        call.stream.draws += 1
        return to_tensor(drawn)
    call.traced_draws += 1
    _check_seeding(call)
    marker = {"number": call.traced_draws, "name": name, "settings": attributes}
    (result,) = add_op("draw", [like], [TensorType(shape, dtype)], **marker)
    current_call().sizing.catch_up()
    return result


def note_seeding() -> None:
    """The traced program sets the state of OneFlow's default generator."""
    if call := _current.get():
        call.has_seeded = True
        _check_seeding(call)


def _check_seeding(call: _Call) -> None:
    if call.traced_draws and call.has_seeded:
        refuse(
            "the program seeds OneFlow's generator and also draws from it, but a compiled model "
            "has a generator of its own; call flow.manual_seed before you call the model, or draw "
            "numbers that must never change in __init__"
        )


def refuse(message: str) -> NoReturn:
    if is_tracing():
        current_call().refuse(message)
    raise Error(message)
