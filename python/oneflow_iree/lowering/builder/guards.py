"""Checks that run with the program, and stop it with a message."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from iree.compiler import ir

from oneflow_iree.ir.types import INT32
from oneflow_iree.lowering.builder.generic import elementwise
from oneflow_iree.lowering.builder.reductions import reduce, sum_over
from oneflow_iree.lowering.builder.scalars import Scalar, maximum
from oneflow_iree.lowering.builder.tensors import Tensor, require

_must_be_zero: ContextVar[list[tuple[Tensor, str, ir.Location]]] = ContextVar("must_be_zero")


def require_all(holds: Callable[..., Scalar], *inputs: Tensor, problem: str) -> None:
    """`require` something of each element.

    IREE may run later ops before the check, so they must be safe even where it fails.
    """
    faults = elementwise(lambda *elements: ~holds(*elements), *inputs, dtype=INT32)
    if not faults.type.is_empty:
        require(reduce(faults, range(faults.rank), 0, maximum).gather().equals(0), problem)


def require_finite(x: Tensor, problem: str) -> None:
    """Cheap enough for each layer: it needs no barrier, and the host waits only at the end."""
    if not x.type.is_empty:
        zeros_or_nans = elementwise(lambda element: element - element, x)
        _must_be_zero.get().append(
            (sum_over(zeros_or_nans, range(x.rank)), problem, ir.Location.current)
        )


@contextmanager
def checking_at_end() -> Iterator[None]:
    token = _must_be_zero.set([])
    try:
        yield
        for total, problem, location in _must_be_zero.get():
            with location:
                require(total.gather().equals(0), problem)
    finally:
        _must_be_zero.reset(token)
