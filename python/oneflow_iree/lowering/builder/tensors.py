"""A tensor, and its sizes. A size is an `int`, or a `Scalar` if it is known only at run time."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from iree.compiler import ir

from oneflow_iree.ir.types import DYNAMIC, INT64, DType, TensorType
from oneflow_iree.lowering.builder.emit import create, emit, segments
from oneflow_iree.lowering.builder.origins import pack_sparse_slices
from oneflow_iree.lowering.builder.scalars import Scalar, constant, index_constant, storage_type
from oneflow_iree.lowering.builder.sizes import Size as Size
from oneflow_iree.lowering.builder.sizes import can_hold, extent_of, size_of
from oneflow_iree.support.errors import Error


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


def exceeds(size: Size, limit: Size) -> bool:
    """Whether `size` is known to be over `limit`. If only a call can tell, that call is refused."""
    return not can_hold(size, "<=", limit)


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
