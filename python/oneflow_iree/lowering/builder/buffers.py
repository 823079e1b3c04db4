"""Memory inside a kernel. Nothing checks these accesses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from iree.compiler import ir

from oneflow_iree.ir.types import DType
from oneflow_iree.lowering.builder.emit import create, emit, integer_attribute, segments
from oneflow_iree.lowering.builder.scalars import Scalar, storage_type
from oneflow_iree.lowering.builder.tensors import Size, as_index, product

CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Buffer:
    """A tensor's elements, in row-major order. An axis of size 1 broadcasts."""

    mlir: ir.Value
    shape: tuple[Size, ...]
    dtype: DType

    @classmethod
    def on_stack(cls, shape: Sequence[int], dtype: DType) -> Buffer:
        """Make it outside any loop. IREE allows a kernel 32 KiB in all."""
        value = emit(
            "memref.alloca",
            [],
            ir.MemRefType.get([math.prod(shape)], storage_type(dtype)),
            alignment=integer_attribute(CACHE_LINE),
            operandSegmentSizes=segments([], []),
        )
        return cls(value, tuple(shape), dtype)

    def viewed(self, *shape: Size) -> Buffer:
        return replace(self, shape=shape)

    @property
    def flat(self) -> Buffer:
        return self.viewed(product(self.shape))

    @property
    def rows(self) -> Buffer:
        """As a matrix whose columns are the last axis."""
        return self.viewed(product(self.shape[:-1]), self.shape[-1])

    def position(self, *indices: Size) -> Scalar:
        """Where an element is in `flat`."""
        position: Size = 0
        for index, size in zip(indices, self.shape, strict=True):
            if size != 1:
                position = (
                    index if isinstance(position, int) and not position else position * size + index
                )
        return as_index(position)

    def element(self, *indices: Size) -> Scalar:
        stored = emit("memref.load", self._address(indices), storage_type(self.dtype))
        return Scalar(stored, self.dtype)

    def load(self, lanes: int, *indices: Size) -> Scalar:
        """A vector of neighbours along the last axis."""
        if self.shape[-1] == 1:
            return self.element(*indices).repeated(lanes)
        vector = ir.VectorType.get([lanes], storage_type(self.dtype))
        return Scalar(emit("vector.load", self._address(indices), vector), self.dtype)

    def store(self, value: Scalar, *indices: Size) -> None:
        name = "vector.store" if value.lanes else "memref.store"
        create(name, [value.mlir, *self._address(indices)])

    def prefetch(self, *indices: Size) -> None:
        """Start to bring an element into the second-level cache. It may be out of bounds."""
        level = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 2)
        no, yes = ir.BoolAttr.get(False), ir.BoolAttr.get(True)
        address = self._address(indices)
        create("memref.prefetch", address, isWrite=no, localityHint=level, isDataCache=yes)

    def _address(self, indices: Sequence[Size]) -> list[ir.Value]:
        return [self.mlir, self.position(*indices).mlir]
