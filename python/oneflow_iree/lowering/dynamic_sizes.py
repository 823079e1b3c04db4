"""Connects the formulas in a program's types and attributes with the sizes of its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from iree.compiler import ir

from oneflow_iree.ir import Region, Value
from oneflow_iree.ir.attributes import Attributes, map_attributes
from oneflow_iree.ir.graph import formulas_of
from oneflow_iree.ir.sizes import SymExpr
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder import Scalar, Tensor
from oneflow_iree.lowering.builder.barriers import sized_like
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.sizes import SizeTable, extent_of, require, size_of
from oneflow_iree.lowering.builder.tensors import differ, dimension, mlir_type
from oneflow_iree.support.errors import Error


@contextmanager
def sizes_of_function(region: Region, arguments: Mapping[Value, ir.Value]) -> Iterator[SizeTable]:
    """Read the named sizes from the arguments. The module itself checks them, for any caller."""
    axes = [
        (size, dimension(argument, axis))
        for value, argument in arguments.items()
        for axis, size in enumerate(value.type.sizes)
        if isinstance(size, SymExpr)
    ]
    names = {size.name: found for size, found in reversed(axes) if size.name}
    table = SizeTable(names)
    with table.in_use():
        for size, found in axes:
            if found is not names.get(str(size)):
                table.check(found, "==", table.size(size), f"the axes of size {size} differ")
        for size in formulas_of(region.values()):
            table.check(table.size(size), ">", 0, f"the size {size} must be positive")
        yield table


def input_tensor(argument: ir.Value, tensor_type: TensorType) -> Tensor:
    """IREE would take the argument's sizes from any op that states them, and drop our checks."""
    if tensor_type.formulas:
        own = Tensor.of(argument, TensorType(tensor_type.shape, tensor_type.dtype))
        argument = sized_like(own, argument).mlir
    tensor = Tensor.of(argument, tensor_type)
    return sized_like(tensor, argument) if tensor_type.formulas else tensor


def with_sizes(attributes: Attributes) -> Attributes:
    return map_attributes(lambda x: size_of(x) if isinstance(x, SymExpr) else x, attributes)


def as_declared(tensor: Tensor, declared: TensorType) -> Tensor:
    """Rules work out their own result types, which checks the types that the program declares."""
    if tensor.type == declared:
        return tensor
    error = Error(f"gives {tensor.type}, but its result is declared as {declared}")
    has_formulas = declared.has_known_sizes and bool(tensor.type.formulas or declared.formulas)
    if not has_formulas or (tensor.rank, tensor.dtype) != (declared.rank, declared.dtype):
        raise error
    shape = tuple(map(size_of, declared.sizes))
    for found, wanted in zip(tensor.shape, shape, strict=True):
        if isinstance(found, Scalar) and extent_of(found) is None:
            require(found.equals(wanted), f"the program needs a result of the type {declared}")
        elif differ(found, wanted):
            raise error
    value = tensor.mlir
    if tensor.type.shape != declared.shape:
        value = emit("tensor.cast", [value], mlir_type(declared))
    return Tensor(value, shape, tensor.dtype)
