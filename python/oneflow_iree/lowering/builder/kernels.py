"""Dispatches whose loops are written out, for work that linalg cannot express or IREE does badly.

IREE neither tiles, vectorises nor fuses these, and nothing checks their accesses.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from iree.compiler import ir

from oneflow_iree.ir.types import INT64, DType
from oneflow_iree.lowering.builder.emit import create, emit, integer_attribute, segments
from oneflow_iree.lowering.builder.processor import can_run_kernels
from oneflow_iree.lowering.builder.scalars import Scalar, storage_type
from oneflow_iree.lowering.builder.tensors import (
    Size,
    Tensor,
    as_index,
    mlir_type,
    product,
    split_sizes,
    static,
    type_of,
)
from oneflow_iree.support.errors import Error

PRODUCTS = "oneflow.products"
"""On a dispatch of static sizes: how many products it sums."""

_Layouts = Sequence[tuple[Sequence[Size], DType]]

_defined: ContextVar[tuple[ir.Module, dict[Hashable, str]]] = ContextVar("kernels")

CACHE_LINE = 64


@contextmanager
def defining_kernels_in(module: ir.Module) -> Iterator[None]:
    token = _defined.set((module, {}))
    try:
        yield
    finally:
        _defined.reset(token)


def run_kernel(
    name: str,
    inputs: Sequence[Tensor],
    shape: Sequence[Size],
    dtype: DType,
    workgroups: Size,
    body: Callable[..., None],
    products: Size = 0,
) -> Tensor:
    """The tensor that `body(workgroup, result, *inputs)` writes, given a `Buffer` for each.

    Workgroups run at once, and between them must write each element of the result. `body` may use
    no value from outside, so it takes dynamic sizes from its buffers. Bodies that are equal, as
    frozen dataclasses may be, share one kernel for the same types.
    """
    if not can_run_kernels():
        raise Error("is a kernel for a CPU, which this target is not")
    module, symbols = _defined.get()
    layouts = [*((x.shape, x.dtype) for x in inputs), (tuple(shape), dtype)]
    key = (body, *(type_of(*layout) for layout in layouts))
    if key not in symbols:
        symbols[key] = f"{name}_{len(symbols)}"
        with ir.InsertionPoint.at_block_begin(module.body):
            _define_executable(symbols[key], layouts, body)
    input_sizes = [size for x in inputs for size in split_sizes(x.shape)[1]]
    result_sizes = split_sizes(shape)[1]
    workload = [as_index(workgroups).mlir]
    # The result's binding follows the arguments.
    arguments = [*(x.mlir for x in inputs), *input_sizes, *result_sizes]
    is_counted = isinstance(products, int) and products > 0
    counted = {PRODUCTS: integer_attribute(static(products))} if is_counted else {}
    value = emit(
        "flow.dispatch",
        [*workload, *arguments, *input_sizes, *result_sizes],
        mlir_type(type_of(shape, dtype)),
        entry_points=ir.ArrayAttr.get([ir.SymbolRefAttr.get([symbols[key]] * 2)]),
        operandSegmentSizes=segments(workload, arguments, input_sizes, result_sizes),
        **counted,
    )
    return Tensor(value, tuple(shape), dtype)


def _define_executable(symbol: str, layouts: _Layouts, body: Callable[..., None]) -> None:
    name, private = ir.StringAttr.get(symbol), ir.StringAttr.get("private")
    executable = create("stream.executable", regions=1, sym_name=name, sym_visibility=private)
    with ir.InsertionPoint(executable.regions[0].blocks.append()):
        reference = ir.FlatSymbolRefAttr.get(symbol)
        export = create(
            "stream.executable.export", regions=1, sym_name=name, function_ref=reference
        )
        count = export.regions[0].blocks.append(ir.IndexType.get())
        with ir.InsertionPoint(count):
            create("stream.return", [count.arguments[0], *[as_index(1).mlir] * 2])
        with ir.InsertionPoint(create("builtin.module", regions=1).regions[0].blocks.append()):
            _define_function(name, layouts, body)
        create("stream.executable.end")


def _define_function(name: ir.Attribute, layouts: _Layouts, body: Callable[..., None]) -> None:
    binding, index = ir.Type.parse("!stream.binding"), ir.IndexType.get()
    dynamic_count = sum(isinstance(size, Scalar) for shape, _ in layouts for size in shape)
    input_count = len(layouts) - 1
    types = [*[binding] * input_count, *[index] * dynamic_count, binding]
    signature = ir.TypeAttr.get(ir.FunctionType.get(types, []))
    function = create("func.func", regions=1, sym_name=name, function_type=signature)
    block = function.regions[0].blocks.append(*types)
    arguments = list(block.arguments)
    sizes = (Scalar(size, INT64) for size in arguments[input_count:-1])
    bindings = [*arguments[:input_count], arguments[-1]]
    with ir.InsertionPoint(block):
        *inputs, result = (
            _buffer(bound, [x if isinstance(x, int) else next(sizes) for x in shape], dtype)
            for bound, (shape, dtype) in zip(bindings, layouts, strict=True)
        )
        first = ir.IntegerAttr.get(index, 0)
        workgroup = emit("stream.dispatch.workgroup.id", [], index, dimension=first)
        body(Scalar(workgroup, INT64), result, *inputs)
        create("func.return")


def _buffer(binding: ir.Value, shape: Sequence[Size], dtype: DType) -> Buffer:
    # IREE packs tensors into shared allocations, so a tensor may start anywhere in its binding.
    flat = ir.Type.parse(f"memref<?x{storage_type(dtype)}, strided<[1], offset: ?>>")
    operands = [binding, as_index(0).mlir, as_index(product(shape)).mlir]
    return Buffer(emit("stream.binding.subspan", operands, flat), tuple(shape), dtype)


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
