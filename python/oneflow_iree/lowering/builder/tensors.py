"""A tensor, and its sizes. A size is an `int`, or a `Scalar` if it is known only at run time.

Sizes that have formulas are computed, and checked, at the start of the function: before any tensor
is touched. One that comes from data is computed as soon as that is known.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

from iree.compiler import ir

from oneflow_iree.ir.attributes import from_location
from oneflow_iree.ir.sizes import Extent, ShapeGuard, SymExpr, evaluate, exact_quotient
from oneflow_iree.ir.types import DYNAMIC, INT64, DType, TensorType
from oneflow_iree.lowering.builder import size_functions
from oneflow_iree.lowering.builder.emit import create, emit, segments
from oneflow_iree.lowering.builder.origins import pack_sparse_slices
from oneflow_iree.lowering.builder.scalars import (
    Scalar,
    constant,
    index_constant,
    maximum,
    select,
    storage_type,
)
from oneflow_iree.support.errors import Diagnostic, Error

Size: TypeAlias = "int | Scalar"

_current: ContextVar[SizeTable] = ContextVar("sizes")
_COMPARISONS: dict[str, Callable[[Scalar, Size], Scalar]] = {
    "==": Scalar.equals,
    "!=": Scalar.differs_from,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True, eq=False)
class Tensor:
    mlir: ir.Value
    shape: tuple[Size, ...]
    dtype: DType
    reshaped_from: Tensor | None = None
    stretched_from: Tensor | None = None
    """A tensor of the same rank that this is a broadcast of."""

    @classmethod
    def of(cls, value: ir.Value, tensor_type: TensorType) -> Tensor:
        """Wrap a value. Dynamic sizes that have no formula are asked of the value itself."""
        sizes = enumerate(tensor_type.sizes)
        shape = (dimension(value, axis) if x == DYNAMIC else size_of(x) for axis, x in sizes)
        return cls(value, tuple(shape), tensor_type.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> TensorType:
        return type_of(self.shape, self.dtype)

    def gather(self, *indices: Size) -> Scalar:
        """The element at computed indices, which the caller must keep in bounds."""
        operands = [self.mlir, *(as_index(index).mlir for index in indices)]
        element = emit("tensor.extract", operands, storage_type(self.dtype))
        pack_sparse_slices(self.mlir)
        return Scalar.load(element, self.dtype)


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
        self.names = dict(names)
        self._sizes: dict[SymExpr, KnownSize] = {}
        self._start = ir.InsertionPoint(index_constant(0).mlir.owner)
        self._definitions: dict[str, ir.InsertionPoint] = {}

    def define(self, name: str, size: Scalar) -> None:
        self.names[name] = size
        self._definitions[name] = ir.InsertionPoint(index_constant(0).mlir.owner)

    def _place_for(self, names: Collection[str]) -> ir.InsertionPoint:
        """The first at which all of them have a value."""
        later = (place for name, place in reversed(self._definitions.items()) if name in names)
        return next(later, self._start)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def size(self, formula: SymExpr) -> KnownSize:
        if formula not in self._sizes:
            if unknown := formula.names - self.names.keys():
                raise Error(f"uses the size '{min(unknown)}', which no axis of an input has")
            with self._place_for(formula.names):
                divide = _divide_down if formula.may_divide_negatives else _divide
                value = evaluate(formula, self.names, divide, size_functions.call)
            self._sizes[formula] = KnownSize(value.mlir, INT64, formula)
        return self._sizes[formula]

    def size_with(self, extent: Extent, unnamed: Mapping[str, Size]) -> Size:
        """Of a formula over sizes that have none themselves. It is computed where it is used."""
        if isinstance(extent, int) or extent.names.isdisjoint(unnamed):
            return size_of(extent)
        divide = _divide_down if extent.may_divide_negatives else _divide
        size: Size = evaluate(extent, {**self.names, **unnamed}, divide, size_functions.call)
        return size

    def require(self, condition: ShapeGuard, problem: str) -> None:
        if condition not in self.conditions and not condition.always_holds:
            self.conditions[condition] = Diagnostic(problem, from_location(ir.Location.current))
            self.check(condition, problem)

    def check(self, condition: ShapeGuard, problem: str) -> None:
        """Like `require`, but only the module checks it."""
        left, right = size_of(condition.left), size_of(condition.right)
        with self._place_for(condition.names):
            require(compare(left, condition.relation, right), problem)


def define_size(name: str, size: Scalar) -> None:
    _current.get().define(name, size)


def sizes_in_scope() -> Mapping[str, Scalar]:
    return _current.get().names


def compare(left: Size, relation: str, right: Size) -> Scalar:
    return _COMPARISONS[relation](as_index(left), right)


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


def dimension(value: ir.Value, axis: int) -> Scalar:
    return Scalar(emit("tensor.dim", [value, index_constant(axis).mlir], ir.IndexType.get()), INT64)


def type_of(shape: Sequence[Size], dtype: DType) -> TensorType:
    extents = map(extent_of, shape)
    return TensorType.sized((DYNAMIC if x is None else x for x in extents), dtype)


def mlir_type(tensor_type: TensorType) -> ir.Type:
    dynamic = ir.ShapedType.get_dynamic_size()
    shape = [dynamic if size == DYNAMIC else size for size in tensor_type.shape]
    return ir.RankedTensorType.get(shape, storage_type(tensor_type.dtype))


def as_index(size: Size) -> Scalar:
    return index_constant(size) if isinstance(size, int) else size.as_index()


def size_as(size: Size, dtype: DType) -> Scalar:
    return constant(size, dtype) if isinstance(size, int) else size.to(dtype)


def static(size: Size) -> int:
    if not isinstance(size, int):
        raise Error("does not support a dynamic size on this axis")
    return size


def require_elements(x: Tensor, readers: Sequence[Size]) -> None:
    """For an op that reads some element of `x` for each of a tensor of the shape `readers`."""
    if x.type.is_empty:
        raise Error(f"needs elements, which {x.type} lacks")
    require_positive(x.shape, readers, "an op reads elements along an axis of that size")


def require_positive(sizes: Iterable[Size], readers: Sequence[Size], reason: str) -> None:
    """Refuse a call in which a dynamic size is 0, unless the shape `readers` is then empty.

    No clamp brings an index inside an empty axis, and a check of the indices may run too late.
    """
    count = product(readers)
    for size in (x for x in sizes if isinstance(x, Scalar) and 0 not in readers):
        own, needed = extent_of(size), extent_of(count)
        if own is None or needed is None:
            problem = f"the program needs a size that is not 0: {reason}"
            require((size > 0) | as_index(count).equals(0), problem)
        elif exact_quotient(needed, own) is None:
            condition = ShapeGuard(needed, "<=", needed * own)
            _current.get().require(condition, f"the program needs {own} > 0: {reason}")


def at_least(size: Size, least: int) -> Size:
    return max(size, least) if isinstance(size, int) else maximum(size, least)


def differ(first: Size, second: Size) -> bool:
    """Whether the sizes are known to differ. If only a call can tell, that call is refused."""
    return first != second and not can_hold(first, "==", second)


def product(sizes: Iterable[Size]) -> Size:
    return functools.reduce(operator.mul, [size for size in sizes if size != 1] or [1])


def split_sizes(sizes: Sequence[Size]) -> tuple[ir.Attribute, list[ir.Value]]:
    """Sizes as MLIR ops take them: an array with holes, and the values that fill the holes."""
    hole = ir.ShapedType.get_dynamic_size()
    array = ir.DenseI64ArrayAttr.get([size if isinstance(size, int) else hole for size in sizes])
    return array, [size.as_index().mlir for size in sizes if isinstance(size, Scalar)]


def empty(shape: Sequence[Size], dtype: DType) -> Tensor:
    """A tensor whose elements must be written before they are read."""
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise Error(f"would give a tensor of the shape {list(shape)}")
    value = emit("tensor.empty", split_sizes(shape)[1], mlir_type(type_of(shape, dtype)))
    return Tensor(value, tuple(shape), dtype)


def full(shape: Sequence[Size], fill: Scalar | float, dtype: DType) -> Tensor:
    destination = empty(shape, dtype)
    if destination.type.is_empty:
        return destination
    element = (fill if isinstance(fill, Scalar) else constant(fill, dtype)).stored_as(dtype)
    operation = create(
        "linalg.fill",
        [element, destination.mlir],
        [destination.mlir.type],
        regions=1,
        operandSegmentSizes=segments([element], [destination]),
    )
    body = operation.regions[0].blocks.append(element.type, element.type)
    with ir.InsertionPoint(body):
        create("linalg.yield", [body.arguments[0]])
    return Tensor(operation.result, destination.shape, dtype)
