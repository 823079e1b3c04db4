"""Arithmetic on a graph's values, so that a gradient rule reads like its formula.

Each operation adds a canonical op where `building` says. Operands broadcast as in NumPy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from oneflow_iree.ir import Builder, Region, Value
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.type_rules import axis_index, with_size
from oneflow_iree.ir.types import INT64, DType, TensorType

Operand: TypeAlias = "Term | float"

_builder: ContextVar[Builder] = ContextVar("builder")


@contextmanager
def building(builder: Builder) -> Iterator[None]:
    token = _builder.set(builder)
    try:
        yield
    finally:
        _builder.reset(token)


def current_builder() -> Builder:
    return _builder.get()


@dataclass(frozen=True, eq=False)
class Term:
    value: Value

    @property
    def type(self) -> TensorType:
        return self.value.type

    @property
    def sizes(self) -> tuple[Extent, ...]:
        return self.type.sizes

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return self.type.rank

    def like(self, other: Operand) -> Term:
        """A number becomes a constant of this dtype."""
        return other if isinstance(other, Term) else full((), other, self.dtype)

    def __add__(self, other: Operand) -> Term:
        return apply("add", self, self.like(other))

    def __sub__(self, other: Operand) -> Term:
        return apply("sub", self, self.like(other))

    def __mul__(self, other: Operand) -> Term:
        return apply("mul", self, self.like(other))

    def __truediv__(self, other: Operand) -> Term:
        return apply("div", self, self.like(other))

    def __radd__(self, other: float) -> Term:
        return self + other

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __rmul__(self, other: float) -> Term:
        return self * other

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __neg__(self) -> Term:
        return apply("negative", self)

    def __lt__(self, other: Operand) -> Term:
        return apply("broadcast_less", self, self.like(other))

    def __le__(self, other: Operand) -> Term:
        return apply("broadcast_less_equal", self, self.like(other))

    def __gt__(self, other: Operand) -> Term:
        return apply("broadcast_greater", self, self.like(other))

    def __ge__(self, other: Operand) -> Term:
        return apply("broadcast_greater_equal", self, self.like(other))

    def equals(self, other: Operand) -> Term:
        return apply("broadcast_equal", self, self.like(other))

    def __and__(self, other: Term) -> Term:
        return apply("broadcast_logical_and", self, other)

    def __or__(self, other: Term) -> Term:
        return apply("broadcast_logical_or", self, other)

    def __invert__(self) -> Term:
        return apply("logical_not", self)

    def __bool__(self) -> bool:
        raise TypeError("a term has no value yet; use where(), or compare it with None")

    def to(self, dtype: DType) -> Term:
        return self if dtype == self.dtype else apply("cast", self, dtype=dtype)

    def reshape(self, sizes: Iterable[Extent]) -> Term:
        shape = tuple(sizes)
        return self if shape == self.sizes else apply("reshape", self, shape=shape)

    def expand(self, sizes: Iterable[Extent]) -> Term:
        shape = tuple(sizes)
        return self if shape == self.sizes else apply("expand", self, expand_shape=shape)

    def transpose(self, permutation: Iterable[int]) -> Term:
        perm = tuple(permutation)
        return self if perm == tuple(range(self.rank)) else apply("transpose", self, perm=perm)

    def narrow(self, axis: int, start: Extent, length: Extent) -> Term:
        return apply("narrow", self, dim=axis_index(axis, self.rank), start=start, length=length)

    def flip(self, *axes: int) -> Term:
        return apply("flip", self, dims=tuple(axis_index(axis, self.rank) for axis in axes))

    def sum(self, axes: Iterable[int], keepdims: bool = False) -> Term:
        axis = tuple(sorted({axis_index(each, self.rank) for each in axes}))
        return apply("reduce", self, kind="sum", axis=axis, keepdims=keepdims) if axis else self

    def sum_to(self, sizes: Sequence[Extent]) -> Term:
        """The transpose of a broadcast from these sizes."""
        aligned = (*[1] * (self.rank - len(sizes)), *sizes)
        pairs = enumerate(zip(aligned, self.sizes, strict=True))
        return self.sum(axis for axis, (low, high) in pairs if low == 1 != high).reshape(sizes)


def apply(name: str, /, *operands: Term, **attributes: Any) -> Term:
    """The first result of any op of the dialect."""
    return apply_all(name, *operands, **attributes)[0]


def apply_all(name: str, /, *operands: Term, **attributes: Any) -> list[Term]:
    op = current_builder().op(name, [x.value for x in operands], **attributes)
    return list(map(Term, op.results))


def full(sizes: Iterable[Extent], number: float, dtype: DType) -> Term:
    is_float = dtype.kind == "f"
    value = {"floating_value": float(number)} if is_float else {"integer_value": int(number)}
    return apply("constant", shape=tuple(sizes), dtype=dtype, is_floating_value=is_float, **value)


def zeros_like(x: Term) -> Term:
    return full(x.sizes, 0, x.dtype)


def size(extent: Extent, dtype: DType) -> Term:
    """A size, which may be dynamic, as a tensor of rank 0."""
    if isinstance(extent, int):
        return full((), extent, dtype)
    return apply("size", of=extent, dtype=dtype)


def arange(length: Extent) -> Term:
    return apply("arange", dtype=INT64, integer_limit=length, integer_delta=1)


def where(condition: Term, if_true: Operand, if_false: Operand) -> Term:
    """One of the two values must be a term."""
    like = next(x for x in (if_true, if_false) if isinstance(x, Term))
    return apply("where", condition, like.like(if_true), like.like(if_false))


def scan(
    step: Callable[..., tuple[Term, Term]], start: Term, rows: Sequence[Term], fixed: Sequence[Term]
) -> Term:
    """`step(carried, *row, *fixed)` gives the next carried value, and one row of the result."""
    region = Region([start.type, *(with_size(x.type, 0) for x in rows), *(x.type for x in fixed)])
    with building(replace(current_builder(), region=region, before=None)):
        region.outputs = [x.value for x in step(*map(Term, region.inputs))]
    operands = [x.value for x in (start, *rows, *fixed)]
    op = current_builder().op("scan", operands, None, [region], carried=1, scanned=len(rows))
    return Term(op.results[1])
