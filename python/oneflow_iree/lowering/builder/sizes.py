"""Dynamic sizes that have formulas, and what a call's sizes must satisfy.

All of them are computed, and checked, at the start of the function: before any tensor is touched.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

from iree.compiler import ir

from oneflow_iree.ir.attributes import from_location
from oneflow_iree.ir.sizes import Extent, ShapeGuard, SymExpr, evaluate
from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.scalars import Scalar, index_constant, select
from oneflow_iree.support.errors import Diagnostic, Error

Size: TypeAlias = "int | Scalar"

_current: ContextVar[SizeTable] = ContextVar("sizes")
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": Scalar.equals,
    "!=": Scalar.differs_from,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _on_formulas(function: Callable[[Any, Any], Any]) -> Callable[[KnownSize, Any], Any]:
    def apply(size: KnownSize, other: Any) -> Any:
        if (extent := extent_of(other)) is not None:
            return size_of(function(size.formula, extent))
        return function(Scalar(size.mlir, size.dtype), other)

    return apply


@dataclass(frozen=True, eq=False, repr=False)
class KnownSize(Scalar):
    """Its arithmetic is that of its formula, and `==` tells whether two are always the same."""

    formula: SymExpr

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KnownSize) and self.formula == other.formula

    def __hash__(self) -> int:
        return hash(self.formula)

    def __repr__(self) -> str:
        return str(self.formula)

    __add__ = __radd__ = _on_formulas(operator.add)
    __mul__ = __rmul__ = _on_formulas(operator.mul)
    __sub__ = _on_formulas(operator.sub)
    __rsub__ = _on_formulas(lambda size, other: other - size)
    __floordiv__ = _on_formulas(operator.floordiv)


class SizeTable:
    """The sizes of one function. Its ops go at the current insertion point, as it is now."""

    def __init__(self, names: Mapping[str, Scalar]) -> None:
        self.conditions: dict[ShapeGuard, Diagnostic] = {}
        self._names = names
        self._sizes: dict[SymExpr, KnownSize] = {}
        self._start = ir.InsertionPoint(index_constant(0).mlir.owner)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def size(self, formula: SymExpr) -> KnownSize:
        if formula not in self._sizes:
            if unknown := formula.names - self._names.keys():
                raise Error(f"uses the size '{min(unknown)}', which no axis of an input has")
            with self._start:
                divide = _divide_down if formula.may_divide_negatives else _divide
                value = evaluate(formula, self._names, divide)
            self._sizes[formula] = KnownSize(value.mlir, INT64, formula)
        return self._sizes[formula]

    def require(self, condition: ShapeGuard, problem: str) -> None:
        if condition not in self.conditions and not condition.always_holds:
            self.conditions[condition] = Diagnostic(problem, from_location(ir.Location.current))
            self.check(
                size_of(condition.left), condition.relation, size_of(condition.right), problem
            )

    def check(self, left: Size, relation: str, right: Size, problem: str) -> None:
        """Like `require`, but only the module checks it. The sizes must be this table's."""
        with self._start:
            first = index_constant(left) if isinstance(left, int) else left
            require(_COMPARISONS[relation](first, right), problem)


def _divide(dividend: Size, divisor: Size) -> Any:
    """It truncates, as the processor does."""
    if isinstance(divisor, int):
        return dividend // divisor
    require(divisor.differs_from(0), "a size is divided by zero")
    # IREE may move the division before its check, and one by zero would end the process.
    return dividend // select(divisor.equals(0), 1, divisor)


def _divide_down(dividend: Size, divisor: Size) -> Any:
    quotient = _divide(dividend, divisor)
    return select((dividend - quotient * divisor) * divisor < 0, quotient - 1, quotient)


def size_of(extent: Extent) -> Size:
    return extent if isinstance(extent, int) else _current.get().size(extent)


def extent_of(size: object) -> Extent | None:
    """None for a dynamic size without a formula."""
    if isinstance(size, KnownSize):
        return size.formula
    return size if isinstance(size, int) else None


def require(condition: Scalar, problem: str) -> None:
    """Fail the call, naming `problem` and the op's source, unless `condition` holds."""
    message = Diagnostic(problem, from_location(ir.Location.current))
    # The brackets let the runtime find our words within IREE's status text.
    create("cf.assert", [condition.mlir], msg=ir.StringAttr.get(f"[[{message}]]"))


def can_hold(left: Size, relation: str, right: Size, reason: str = "") -> bool:
    """False if the relation never holds. If that depends on a call's sizes, the call checks it."""
    first, second = extent_of(left), extent_of(right)
    if first is None or second is None:
        return True
    condition = ShapeGuard(first, relation, second)
    if isinstance(first - second, int):
        return condition.holds({})
    require_of_calls(condition, reason)
    return True


def require_of_calls(condition: ShapeGuard, reason: str) -> None:
    _current.get().require(condition, f"the program needs {condition}{reason and f': {reason}'}")
