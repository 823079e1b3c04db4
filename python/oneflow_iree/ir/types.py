"""Tensor types, and the one table of element types."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from oneflow_iree.ir.sizes import Extent, SymExpr, parse_extent, substituted
from oneflow_iree.support.errors import Error

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = "np.dtype[Any]"

DYNAMIC = -1
"""The size of an axis that is known only when the program runs."""

BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT16: DType = np.dtype(np.int16)
"""Only inside the lowering: OneFlow has no such tensors."""
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


@dataclass(frozen=True)
class ElementType:
    """One element type under each of its names."""

    dtype: DType
    spelling: str  # in the oneflow dialect
    storage: str  # in linalg and IREE, whose integers have no sign; a boolean takes a byte
    oneflow_code: int  # in OneFlow's DataType enum


ELEMENT_TYPES = (
    ElementType(FLOAT32, "f32", "f32", 2),
    ElementType(FLOAT64, "f64", "f64", 3),
    ElementType(INT8, "i8", "i8", 4),
    ElementType(INT32, "i32", "i32", 5),
    ElementType(INT64, "i64", "i64", 6),
    ElementType(UINT8, "ui8", "i8", 7),
    ElementType(FLOAT16, "f16", "f16", 9),
    ElementType(BOOL, "i1", "i8", 12),
)
_BY_NAME: dict[object, ElementType] = {
    name: element
    for element in ELEMENT_TYPES
    for name in (element.dtype, element.spelling, element.oneflow_code)
}
BFLOAT16_CODE = 11
"""A trace holds such values in float32. See `ops/bfloat16.py`."""
_UNSUPPORTED_CODES = {
    BFLOAT16_CODE: "bfloat16",
    17: "int16, to which OneFlow promotes int8 with uint8,",
}


def element_type(name: DType | str | int) -> ElementType:
    """Look an element type up by its NumPy dtype, its dialect spelling or its OneFlow code."""
    if name not in _BY_NAME:
        described = (
            _UNSUPPORTED_CODES.get(name, f"number {name}") if isinstance(name, int) else name
        )
        known = ", ".join(element.dtype.name for element in ELEMENT_TYPES)
        raise Error(f"the dtype {described} is not supported; use one of {known}")
    return _BY_NAME[name]


@dataclass(frozen=True)
class TensorType:
    """A shape and a dtype. It prints as `1x3x224x224xf32`, or `[batch]x3xf32` if it is dynamic."""

    shape: tuple[int, ...]
    dtype: DType
    formulas: tuple[SymExpr, ...] = ()
    """The size of each axis that is `DYNAMIC`. Without them, those sizes are simply unknown."""

    @classmethod
    def of(cls, array: Array) -> TensorType:
        return cls(array.shape, element_type(array.dtype).dtype)

    @classmethod
    def sized(cls, sizes: Iterable[Extent], dtype: DType) -> TensorType:
        sizes = tuple(sizes)
        shape = tuple(size if isinstance(size, int) else DYNAMIC for size in sizes)
        formulas = tuple(size for size in sizes if isinstance(size, SymExpr))
        return cls(shape, dtype, formulas if len(formulas) == shape.count(DYNAMIC) else ())

    @classmethod
    def parse(cls, text: str) -> TensorType:
        *sizes, element = re.split(r"x(?![^\[]*\])", text)
        extents = (DYNAMIC if size == "?" else parse_extent(size.strip("[]")) for size in sizes)
        return cls.sized(extents, element_type(element).dtype)

    def __str__(self) -> str:
        sizes = [f"[{x}]" if isinstance(x, SymExpr) else str(x) for x in self.sizes]
        shown = ["?" if size == str(DYNAMIC) else size for size in sizes]
        return "x".join([*shown, element_type(self.dtype).spelling])

    @property
    def sizes(self) -> tuple[Extent, ...]:
        """`shape` with its formulas. Arithmetic on these holds for static and dynamic types."""
        formulas = iter(self.formulas)
        return tuple(next(formulas, size) if size == DYNAMIC else size for size in self.shape)

    @property
    def has_known_sizes(self) -> bool:
        """Whether `sizes` is free of `DYNAMIC`."""
        return self.is_static or bool(self.formulas)

    def admits(self, static: TensorType) -> bool:
        """Whether `static` agrees with this type in all but its dynamic sizes."""
        pairs = zip(self.shape, static.shape, strict=False)
        is_alike = (self.rank, self.dtype) == (static.rank, static.dtype)
        return is_alike and all(own in (size, DYNAMIC) for own, size in pairs)

    def at(self, sizes: Mapping[str, Extent]) -> TensorType:
        """With a value for these names. It is static if it has no others."""
        return self.with_shape(*(substituted(size, sizes) for size in self.sizes))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return DYNAMIC not in self.shape

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def size(self) -> int:
        """The number of elements of a static type."""
        return math.prod(self.shape)

    def with_shape(self, *sizes: Extent) -> TensorType:
        return TensorType.sized(sizes, self.dtype)

    def with_dtype(self, dtype: DTypeLike) -> TensorType:
        return TensorType(self.shape, np.dtype(dtype), self.formulas)
