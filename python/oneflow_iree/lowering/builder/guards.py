"""Checks that run with the program, and stop it with a message."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from iree.compiler import ir

from oneflow_iree.ir.types import INT32
from oneflow_iree.lowering.builder.generic import elementwise
from oneflow_iree.lowering.builder.reductions import reduce, sum_over
from oneflow_iree.lowering.builder.scalars import Scalar, constant, maximum, select
from oneflow_iree.lowering.builder.tensors import Tensor, require

_TOTALS_OF_A_DISPATCH = 16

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
        if checks := _must_be_zero.get():
            first = _first_that_is_not_zero([total for total, _, _ in checks])
            for index, (_, problem, location) in enumerate(checks):
                with location:
                    require(first.differs_from(index), problem)
    finally:
        _must_be_zero.reset(token)


def _first_that_is_not_zero(totals: Sequence[Tensor]) -> Scalar:
    """Or -1. The host reads one number, since each read is a transfer of its own."""
    found: list[Tensor] = []
    for start in reversed(range(0, len(totals), _TOTALS_OF_A_DISPATCH)):
        some = totals[start : start + _TOTALS_OF_A_DISPATCH]

        def earliest(*elements: Scalar, start: int = start, count: int = len(some)) -> Scalar:
            (index,) = elements[count:] or [constant(-1, INT32)]
            for i in reversed(range(count)):
                index = select(elements[i].equals(0), index, start + i)
            return index

        found = [elementwise(earliest, *some, *found, dtype=INT32)]
    return found[0].gather()
