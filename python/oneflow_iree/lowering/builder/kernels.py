"""Dispatches whose loops are written out, for work that linalg cannot express or IREE does badly.

IREE neither tiles, vectorises nor fuses these, and nothing checks their accesses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from iree.compiler import ir

from oneflow_iree.lowering.builder.emit import create, emit, segments
from oneflow_iree.lowering.builder.scalars import Scalar, storage_type
from oneflow_iree.lowering.builder.tensors import (
    Size,
    Tensor,
    as_index,
    mlir_type,
    product,
    split_sizes,
    type_of,
)
from oneflow_iree.tensor_types import INT64, DType


@dataclass(frozen=True, eq=False)
class Buffer:
    """A tensor's memory inside a kernel. An axis of size 1 broadcasts: its index is ignored."""

    mlir: ir.Value
    shape: tuple[Size, ...]
    dtype: DType

    def element(self, *indices: Scalar) -> Scalar:
        stored = emit("memref.load", self._address(indices), storage_type(self.dtype))
        return Scalar(stored, self.dtype)

    def load(self, lanes: int, *indices: Scalar) -> Scalar:
        """A vector of neighbours along the last axis. It takes arithmetic with its like."""
        if self.shape[-1] == 1:
            return splat(self.element(*indices), lanes)
        vector = _vector_type(lanes, self.dtype)
        return Scalar(emit("vector.load", self._address(indices), vector), self.dtype)

    def store(self, vector: Scalar, *indices: Scalar) -> None:
        create("vector.store", [vector.mlir, *self._address(indices)])

    def prefetch(self, *indices: Scalar) -> None:
        """Start to bring an element into the second-level cache."""
        level = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 2)
        no, yes = ir.BoolAttr.get(False), ir.BoolAttr.get(True)
        address = self._address(indices)
        create("memref.prefetch", address, isWrite=no, localityHint=level, isDataCache=yes)

    def _address(self, indices: Sequence[Scalar]) -> list[ir.Value]:
        position = as_index(0)
        for index, size in zip(indices, self.shape, strict=True):
            if size != 1:
                position = position * size + index
        return [self.mlir, position.mlir]


def splat(element: Scalar, lanes: int) -> Scalar:
    vector = _vector_type(lanes, element.dtype)
    return Scalar(emit("vector.broadcast", [element.mlir], vector), element.dtype)


def _vector_type(lanes: int, dtype: DType) -> ir.Type:
    return ir.VectorType.get([lanes], storage_type(dtype))


@contextmanager
def counting(start: Size, stop: Size, step: Size = 1) -> Iterator[Scalar]:
    """What the `with` block emits runs for each index of the range."""
    loop = create("scf.for", [as_index(bound).mlir for bound in (start, stop, step)], regions=1)
    body = loop.regions[0].blocks.append(ir.IndexType.get())
    with ir.InsertionPoint(body):
        yield Scalar(body.arguments[0], INT64)
        create("scf.yield")


@contextmanager
def only_if(condition: Scalar) -> Iterator[None]:
    branch = create("scf.if", [condition.mlir], regions=2)
    with ir.InsertionPoint(branch.regions[0].blocks.append()):
        yield
        create("scf.yield")


def run_kernel(
    name: str,
    inputs: Sequence[Tensor],
    shape: Sequence[Size],
    dtype: DType,
    workgroups: int,
    body: Callable[..., None],
) -> Tensor:
    """The tensor that `body(workgroup, result, *inputs)` writes, given a `Buffer` for each.

    Workgroups run at once, and between them must write each element of the result. `body` may use
    no value from outside, so it takes dynamic sizes from its buffers.
    """
    module = ir.InsertionPoint.current.block.owner.operation
    while module.name != "builtin.module":
        module = module.parent
    symbol = f"{name}_{len(module.regions[0].blocks[0].operations)}"
    layouts = [*((x.shape, x.dtype) for x in inputs), (tuple(shape), dtype)]
    with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
        _define_executable(symbol, layouts, workgroups, body)
    input_sizes = [size for x in inputs for size in split_sizes(x.shape)[1]]
    result_sizes = split_sizes(shape)[1]
    # The result's binding follows the arguments.
    arguments = [*(x.mlir for x in inputs), *input_sizes, *result_sizes]
    value = emit(
        "flow.dispatch",
        [*arguments, *input_sizes, *result_sizes],
        mlir_type(type_of(shape, dtype)),
        entry_points=ir.ArrayAttr.get([ir.SymbolRefAttr.get([symbol, symbol])]),
        operandSegmentSizes=segments([], arguments, input_sizes, result_sizes),
    )
    return Tensor(value, tuple(shape), dtype)


def _define_executable(
    symbol: str,
    layouts: Sequence[tuple[Sequence[Size], DType]],
    workgroups: int,
    body: Callable[..., None],
) -> None:
    name, private = ir.StringAttr.get(symbol), ir.StringAttr.get("private")
    executable = create("stream.executable", regions=1, sym_name=name, sym_visibility=private)
    with ir.InsertionPoint(executable.regions[0].blocks.append()):
        reference = ir.FlatSymbolRefAttr.get(symbol)
        export = create(
            "stream.executable.export", regions=1, sym_name=name, function_ref=reference
        )
        with ir.InsertionPoint(export.regions[0].blocks.append()):
            create("stream.return", [as_index(count).mlir for count in (workgroups, 1, 1)])
        with ir.InsertionPoint(create("builtin.module", regions=1).regions[0].blocks.append()):
            _define_function(name, layouts, body)
        create("stream.executable.end")


def _define_function(
    name: ir.Attribute, layouts: Sequence[tuple[Sequence[Size], DType]], body: Callable[..., None]
) -> None:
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
