"""Checks that run with the program, and stop it with a message."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from iree.compiler import ir

from oneflow_iree.ir.types import FLOAT64, INT32
from oneflow_iree.lowering.builder.control_flow import fori_loop
from oneflow_iree.lowering.builder.generic import elementwise
from oneflow_iree.lowering.builder.kernels import Buffer, run_kernel
from oneflow_iree.lowering.builder.reductions import reduce, sum_over
from oneflow_iree.lowering.builder.scalars import Scalar, constant, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Tensor, require

_TOTALS_OF_A_DISPATCH, _MATRICES_OF_A_DISPATCH = 16, 8
"""IREE limits a dispatch's operands, and a matrix may bring two dynamic sizes."""
_NONE = 2**31 - 1


@dataclass(frozen=True)
class _Check:
    values: Tensor
    holds: Callable[[Scalar], Scalar] | None
    """Of the sum of each row. Without it, the values are one number that must be 0."""
    problem: str
    location: ir.Location


_deferred: ContextVar[list[_Check]] = ContextVar("deferred")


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
        total = sum_over(zeros_or_nans, range(x.rank))
        _deferred.get().append(_Check(total, None, problem, ir.Location.current))


def require_of_rows(holds: Callable[[Scalar], Scalar], x: Tensor, problem: str) -> None:
    """Of the sum of each row of a small matrix, on a CPU. Several such checks share a dispatch."""
    if not x.type.is_empty:
        _deferred.get().append(_Check(x, holds, problem, ir.Location.current))


@contextmanager
def checking_at_end() -> Iterator[None]:
    token = _deferred.set([])
    try:
        yield
        if checks := _deferred.get():
            first = _first_to_fail(checks)
            for index, check in enumerate(checks):
                with check.location:
                    require(first.differs_from(index), check.problem)
    finally:
        _deferred.reset(token)


def _first_to_fail(checks: Sequence[_Check]) -> Scalar:
    """Or `_NONE`. The host reads one number, since each read is a transfer of its own."""
    found: list[Tensor] = []
    of_rows = [(index, x.values, x.holds) for index, x in enumerate(checks) if x.holds]
    for start in range(0, len(of_rows), _MATRICES_OF_A_DISPATCH):
        indices, matrices, tests = zip(*of_rows[start:][:_MATRICES_OF_A_DISPATCH], strict=True)
        body = functools.partial(_test_rows, indices, tests)
        with checks[indices[0]].location:
            found = [run_kernel("check", [*matrices, *found], [], INT32, 1, body)]
    of_totals = [(index, x.values) for index, x in enumerate(checks) if not x.holds]
    for start in range(0, len(of_totals), _TOTALS_OF_A_DISPATCH):
        indices, totals = zip(*of_totals[start:][:_TOTALS_OF_A_DISPATCH], strict=True)
        test = functools.partial(_test_totals, indices)
        found = [elementwise(test, *totals, *found, dtype=INT32)]
    return found[0].gather()


def _test_totals(indices: Sequence[int], *elements: Scalar) -> Scalar:
    (first,) = elements[len(indices) :] or [constant(_NONE, INT32)]
    for index, total in zip(indices, elements, strict=False):
        first = select(total.equals(0), first, minimum(first, index))
    return first


def _test_rows(
    indices: Sequence[int],
    tests: Sequence[Callable[[Scalar], Scalar]],
    _workgroup: Scalar,
    result: Buffer,
    *inputs: Buffer,
) -> None:
    def test(first: Scalar, index: int, holds: Callable[[Scalar], Scalar], x: Buffer) -> Scalar:
        def test_row(row: Scalar, earlier: list[Scalar]) -> list[Scalar]:
            (total,) = fori_loop(
                [constant(0, FLOAT64)],
                (0, x.shape[1], 1),
                lambda column, sums: [sums[0] + x.element(row, column).to(FLOAT64)],
            )
            return [select(holds(total), earlier[0], minimum(earlier[0], index))]

        return fori_loop([first], (0, x.shape[0], 1), test_row)[0]

    (first,) = [x.element() for x in inputs[len(indices) :]] or [constant(_NONE, INT32)]
    for check in zip(indices, tests, inputs, strict=False):
        first = test(first, *check)
    result.store(first)
