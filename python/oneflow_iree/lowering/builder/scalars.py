"""One element, with Python's operators. Each operator picks the op that fits the dtype."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn, TypeAlias

import numpy as np
from iree.compiler import ir

from oneflow_iree.ir.types import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT16,
    INT32,
    INT64,
    UINT8,
    DType,
    element_type,
)
from oneflow_iree.lowering.builder.emit import emit, integer_attribute
from oneflow_iree.lowering.builder.processor import (
    is_for_gpu,
    rounds_float16_in_software,
    works_around,
)
from oneflow_iree.support.errors import Error

Operand: TypeAlias = "Scalar | float"

_FLOAT_PREDICATES = {"eq": 1, "gt": 2, "ge": 3, "lt": 4, "le": 5, "ne": 13}
_SIGNED_PREDICATES = {"eq": 0, "ne": 1, "lt": 2, "le": 3, "gt": 4, "ge": 5}
_UNSIGNED_PREDICATES = {"eq": 0, "ne": 1, "lt": 6, "le": 7, "gt": 8, "ge": 9}


def storage_type(dtype: DType) -> ir.Type:
    return ir.Type.parse("i16" if dtype == INT16 else element_type(dtype).storage)


def working_dtype(dtype: DType) -> DType:
    """float16 is computed in float32, and rounded when it is stored."""
    return FLOAT32 if dtype == FLOAT16 else dtype


def lowest_value(dtype: DType) -> float:
    """Where a maximum starts."""
    return {"f": -np.inf, "b": 0}[dtype.kind] if dtype.kind in "fb" else np.iinfo(dtype).min


def _scalar_type(dtype: DType) -> ir.Type:
    return ir.IntegerType.get_signless(1) if dtype == BOOL else storage_type(dtype)


@dataclass(frozen=True, eq=False)
class Scalar:
    """An SSA value with a dtype. Indices and sizes are int64s of MLIR's `index` type.

    Both sides of an operator have one dtype, and a Python number takes the other side's.
    `/`, `//` and `%` on integers truncate toward zero. `==` is identity: use `equals`.
    In a kernel it may be a vector of elements, and then the other side is repeated to match.
    """

    mlir: ir.Value
    dtype: DType

    @classmethod
    def load(cls, stored: ir.Value, dtype: DType) -> Scalar:
        """The value of a tensor's element."""
        return cls(stored, UINT8 if dtype == BOOL else dtype).to(working_dtype(dtype))

    def stored_as(self, dtype: DType) -> ir.Value:
        """This value as the element of a tensor."""
        converted = self.to(dtype)
        return converted.to(UINT8).mlir if dtype == BOOL else converted.mlir

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_index(self) -> bool:
        return isinstance(self.mlir.type, ir.IndexType)

    @property
    def lanes(self) -> int | None:
        """None unless this is a vector."""
        mlir_type = self.mlir.type
        return mlir_type.shape[0] if isinstance(mlir_type, ir.VectorType) else None

    def repeated(self, lanes: int | None) -> Scalar:
        if lanes is None or self.lanes:
            return self
        vector = ir.VectorType.get([lanes], self.mlir.type)
        return Scalar(emit("vector.broadcast", [self.mlir], vector), self.dtype)

    def type_as(self, dtype: DType) -> ir.Type:
        element, lanes = _scalar_type(dtype), self.lanes
        return ir.VectorType.get([lanes], element) if lanes else element

    def as_index(self) -> Scalar:
        if self.is_index:
            return self
        return Scalar(emit("arith.index_cast", [self.to(INT64).mlir], ir.IndexType.get()), INT64)

    def to(self, dtype: DType) -> Scalar:
        """Convert as a C cast does."""
        if self.is_index:
            return Scalar(emit("arith.index_cast", [self.mlir], storage_type(INT64)), INT64).to(
                dtype
            )
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self.differs_from(0)
        if (self.dtype, dtype) == (FLOAT64, FLOAT16):  # As eager does; IREE 3.0 has no other way.
            return self.to(FLOAT32).to(dtype)
        if (self.dtype, dtype) == (FLOAT32, FLOAT16) and rounds_float16_in_software():
            return _as_float16(self)
        widens = dtype.itemsize > self.dtype.itemsize or self.dtype == BOOL
        sign = "s" if self.dtype.kind == "i" else "u"
        if self.is_float and dtype.kind == "f":
            name = "extf" if widens else "truncf"
        elif self.is_float and dtype.itemsize < INT32.itemsize:
            return self.to(INT32).to(dtype)  # so that a value out of range wraps, as on x86
        elif self.is_float:
            whole = _truncated(self) if works_around("vmvx-float-to-integer") else self
            return Scalar(emit("arith.fptosi", [whole.mlir], self.type_as(dtype)), dtype)
        elif dtype.kind == "f":
            name = f"{sign}itofp"
        elif self.type_as(dtype) == self.mlir.type:
            return Scalar(self.mlir, dtype)
        else:
            name = f"ext{sign}i" if widens else "trunci"
        return Scalar(emit(f"arith.{name}", [self.mlir], self.type_as(dtype)), dtype)

    def like(self, number: float) -> Scalar:
        """A constant of the same type."""
        if self.is_index:
            return index_constant(int(number))
        return constant(number, self.dtype).repeated(self.lanes)

    def equals(self, other: Operand) -> Scalar:
        return _compare("eq", self, other)

    def differs_from(self, other: Operand) -> Scalar:
        return _compare("ne", self, other)

    def is_nan(self) -> Scalar:
        return self.differs_from(self)

    def __bool__(self) -> NoReturn:
        raise Error("needs a size or a value that is not known until the program runs")

    def __lt__(self, other: Operand) -> Scalar:
        return _compare("lt", self, other)

    def __le__(self, other: Operand) -> Scalar:
        return _compare("le", self, other)

    def __gt__(self, other: Operand) -> Scalar:
        return _compare("gt", self, other)

    def __ge__(self, other: Operand) -> Scalar:
        return _compare("ge", self, other)

    def __add__(self, other: Operand) -> Scalar:
        return _binary(self, other, f="addf", i="addi", u="addi", b="ori")

    def __sub__(self, other: Operand) -> Scalar:
        return _binary(self, other, f="subf", i="subi", u="subi", b="xori")

    def __rsub__(self, other: float) -> Scalar:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Scalar:
        return _binary(self, other, f="mulf", i="muli", u="muli", b="andi")

    def __truediv__(self, other: Operand) -> Scalar:
        return _binary(self, other, f="divf", i="divsi", u="divui")

    def __rtruediv__(self, other: float) -> Scalar:
        return self.like(other) / self

    def __floordiv__(self, other: Operand) -> Scalar:
        return _binary(self, other, i="divsi", u="divui")

    def __rfloordiv__(self, other: float) -> Scalar:
        return self.like(other) // self

    def __mod__(self, other: Operand) -> Scalar:
        return _binary(self, other, i="remsi", u="remui")

    def __and__(self, other: Operand) -> Scalar:
        return _binary(self, other, i="andi", u="andi", b="andi")

    def __or__(self, other: Operand) -> Scalar:
        return _binary(self, other, i="ori", u="ori", b="ori")

    def __xor__(self, other: Operand) -> Scalar:
        return _binary(self, other, i="xori", u="xori", b="xori")

    def __lshift__(self, other: Operand) -> Scalar:
        return _binary(self, other, i="shli", u="shli")

    def __rshift__(self, other: Operand) -> Scalar:
        return _binary(self, other, i="shrsi", u="shrui")

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __neg__(self) -> Scalar:
        if self.is_float:
            return Scalar(emit("arith.negf", [self.mlir], self.mlir.type), self.dtype)
        return 0 - self

    def __abs__(self) -> Scalar:
        if self.is_float:
            size = Scalar(emit("math.absf", [self.mlir], self.mlir.type), self.dtype)
            # Mesa drops the `abs` of a root, though that may be -0.
            return size + 0.0 if is_for_gpu() else size
        return maximum(self, -self) if self.dtype.kind == "i" else self

    __radd__ = __add__
    __rmul__ = __mul__


def reinterpreted(x: Scalar, dtype: DType) -> Scalar:
    return Scalar(emit("arith.bitcast", [x.mlir], x.type_as(dtype)), dtype)


def _as_float16(x: Scalar) -> Scalar:
    """IREE's routine gives 0 for a denormal result, and in 3.0 it misrounds ties."""
    bits, size = reinterpreted(x, INT32), abs(x)
    steps = reinterpreted(size + 0.5, INT32)  # The last bit of 0.5 is a float16's least step.
    small = select(bits < 0, steps | 0x8000, steps).to(INT16)
    even = (bits + select((bits & 0x2000).equals(0), bits.like(0xFFF), 0x1000)) & -0x2000
    exact = select(x.is_nan(), x, reinterpreted(even, FLOAT32))
    narrow = Scalar(emit("arith.truncf", [exact.mlir], x.type_as(FLOAT16)), FLOAT16)
    usual = reinterpreted(narrow, INT16)
    return reinterpreted(select(size < 2**-14, small, usual), FLOAT16)


def constant(number: float, dtype: DType) -> Scalar:
    """`number` converted to `dtype` as a C cast does."""
    with np.errstate(all="ignore"):
        converted = np.array(number).astype(dtype)
    mlir_type = _scalar_type(dtype)
    if dtype.kind == "f":
        value = ir.FloatAttr.get(mlir_type, float(converted))
    else:
        value = ir.IntegerAttr.get(mlir_type, int(converted.view(f"i{dtype.itemsize}")))
    return Scalar(emit("arith.constant", [], mlir_type, value=value), dtype)


def index_constant(number: int) -> Scalar:
    index = ir.IndexType.get()
    return Scalar(emit("arith.constant", [], index, value=ir.IntegerAttr.get(index, number)), INT64)


def select(condition: Scalar, chosen: Operand, otherwise: Operand) -> Scalar:
    left, right = _pair(chosen, otherwise)
    operands = [condition.to(BOOL).mlir, left.mlir, right.mlir]
    return Scalar(emit("arith.select", operands, left.mlir.type), left.dtype)


def maximum(left: Operand, right: Operand) -> Scalar:
    """NaN if either side is."""
    return _binary(left, right, f="maximumf", i="maxsi", u="maxui", b="ori")


def minimum(left: Operand, right: Operand) -> Scalar:
    """NaN if either side is."""
    return _binary(left, right, f="minimumf", i="minsi", u="minui", b="andi")


def _truncated(x: Scalar) -> Scalar:
    down, up = (
        Scalar(emit(f"math.{name}", [x.mlir], x.mlir.type), x.dtype) for name in ("floor", "ceil")
    )
    return select(x < 0, up, down)


def _pair(left: Operand, right: Operand) -> tuple[Scalar, Scalar]:
    if not isinstance(left, Scalar):
        assert isinstance(right, Scalar), "one side must be a Scalar"
        return right.like(left), right
    if not isinstance(right, Scalar):
        return left, left.like(right)
    if left.dtype != right.dtype:
        raise Error(f"needs operands of one dtype, not {left.dtype} and {right.dtype}")
    if left.is_index != right.is_index:
        return left.to(INT64), right.to(INT64)
    return left.repeated(right.lanes), right.repeated(left.lanes)


def _binary(left: Operand, right: Operand, **op_by_dtype_kind: str) -> Scalar:
    left, right = _pair(left, right)
    if left.dtype.kind not in op_by_dtype_kind:
        raise Error(f"does not support {left.dtype}")
    name = f"arith.{op_by_dtype_kind[left.dtype.kind]}"
    return Scalar(emit(name, [left.mlir, right.mlir], left.mlir.type), left.dtype)


def _compare(relation: str, left: Operand, right: Operand) -> Scalar:
    left, right = _pair(left, right)
    if left.is_float and relation not in ("lt", "gt") and works_around("vmvx-nan-comparison"):
        is_number = (left < np.inf) | (left > -np.inf)
        is_equal = _emit_comparison("eq", left, right) & is_number
        if relation in ("eq", "ne"):
            return is_equal if relation == "eq" else ~is_equal
        return is_equal | (left < right if relation == "le" else left > right)
    return _emit_comparison(relation, left, right)


def _emit_comparison(relation: str, left: Scalar, right: Scalar) -> Scalar:
    integer_predicates = _SIGNED_PREDICATES if left.dtype.kind == "i" else _UNSIGNED_PREDICATES
    name, predicates = (
        ("cmpf", _FLOAT_PREDICATES) if left.is_float else ("cmpi", integer_predicates)
    )
    predicate = integer_attribute(predicates[relation])
    operands = [left.mlir, right.mlir]
    return Scalar(emit(f"arith.{name}", operands, left.type_as(BOOL), predicate=predicate), BOOL)
