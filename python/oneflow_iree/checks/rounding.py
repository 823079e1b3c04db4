"""Tells a wrong result from one that only shows how the program amplifies rounding errors."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.checks.compare import Tolerance, compare
from oneflow_iree.checks.example import Example
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error

_SEEDS = range(4)
# A kernel rounds many times, and in another order than eager; the jitter rounds once for each op.
_HEADROOM = 10


def is_rounding(example: Example, actual: Sequence[Array], tolerance: Tolerance) -> bool:
    """Whether eager's own results move about as far as `actual` is off, when the operands of each
    op move by one rounding error."""
    names = example.listing.outputs
    comparisons = {
        name: compare(got, example.values[name], tolerance)
        for name, got in zip(names, actual, strict=True)
    }
    unexplained = {name: found.severity for name, found in comparisons.items() if not found.ok}
    for seed in _SEEDS:
        try:
            moved = interpret(example.listing, example.inputs, jitter_seed=seed)
        except Error:
            continue  # The jitter took an operand out of its op's domain.
        unexplained = {
            name: severity
            for name, severity in unexplained.items()
            if compare(moved[name], example.values[name], tolerance).severity * _HEADROOM < severity
        }
        if not unexplained:
            return True
    return False
