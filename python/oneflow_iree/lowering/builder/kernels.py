"""Dispatches whose loops are written out, for work that linalg cannot express or IREE does badly.

IREE neither tiles, vectorises nor fuses these, and nothing checks their accesses.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial

from iree.compiler import ir
from iree.compiler.passmanager import PassManager

from oneflow_iree.ir.types import BOOL, INT64, DType
from oneflow_iree.lowering.builder.control_flow import for_
from oneflow_iree.lowering.builder.emit import create, emit, integer_attribute, segments
from oneflow_iree.lowering.builder.processor import can_run_kernels
from oneflow_iree.lowering.builder.scalars import Scalar, constant, maximum, minimum, storage_type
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
TIED = "tied_operands"
"""On a dispatch: for each result, the input whose memory it takes, or -1."""

Layout = tuple[Sequence[Size], DType]
Ties = Sequence[int | None]
"""For each of a kernel's first results, the input whose memory it takes, if any."""

CACHE_LINE = 64
_SLICING = ("offsets", "sizes", "strides")

_THREADS = "oneflow.threads"
_ASKING_FOR_THREADS = f"""
util.global private @{_THREADS} : index
util.initializer {{
  %first = arith.constant 0 : index
  %device = hal.devices.get %first : !hal.device
  %is_known, %count = hal.device.query<%device : !hal.device>
      key("hal.dispatch" :: "concurrency") : i1, i64 = 1 : i64
  %threads = arith.index_cast %count : i64 to index
  util.global.store %threads, @{_THREADS} : index
  util.return
}}
"""


@dataclass
class _Defined:
    module: ir.Module
    kernels: dict[Hashable, str] = field(default_factory=dict)
    has_threads: bool = False


_defined: ContextVar[_Defined] = ContextVar("kernels")


@contextmanager
def defining_kernels_in(module: ir.Module) -> Iterator[None]:
    token = _defined.set(_Defined(module))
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
    return run_kernel_with_results(name, inputs, [(shape, dtype)], workgroups, body, products)[0]


def run_kernel_with_results(
    name: str,
    inputs: Sequence[Tensor],
    results: Sequence[Layout],
    workgroups: Size,
    body: Callable[..., None],
    products: Size = 0,
    overwritten: Ties = (),
) -> list[Tensor]:
    """As `run_kernel`, for `body(workgroup, *results, *inputs)`."""
    if not can_run_kernels():
        raise Error("is a kernel for a CPU, which this target is not")
    module, symbols = _defined.get().module, _defined.get().kernels
    layouts = [*((x.shape, x.dtype) for x in inputs), *results]
    ties = (*overwritten, *[None] * (len(results) - len(overwritten)))
    found = ((x.mlir, None) if i in ties else _part_of(x) for i, x in enumerate(inputs))
    wholes, starts = zip(*found, strict=True)
    parts = tuple(index for index, start in enumerate(starts) if start is not None)
    key = (body, parts, ties, *(type_of(*layout) for layout in layouts))
    if key not in symbols:
        symbols[key] = f"{name}_{len(symbols)}"
        with ir.InsertionPoint.at_block_begin(module.body):
            define = partial(_define_function, layouts, ties, parts, body)
            _define_executable(symbols[key], define)
    input_sizes = [size for x in inputs for size in split_sizes(x.shape)[1]]
    result_sizes = [size for shape, _ in results for size in split_sizes(shape)[1]]
    workload = [as_index(workgroups).mlir]
    # The results' bindings follow the arguments.
    arguments = [*wholes, *(as_index(starts[i]).mlir for i in parts), *input_sizes, *result_sizes]
    is_counted = isinstance(products, int) and products > 0
    notes = {PRODUCTS: integer_attribute(static(products))} if is_counted else {}
    if set(ties) != {None}:
        places = [-1 if x is None else x for x in ties]
        notes[TIED] = ir.ArrayAttr.get([ir.IntegerAttr.get(ir.IndexType.get(), x) for x in places])
    dispatch = create(
        "flow.dispatch",
        [*workload, *arguments, *input_sizes, *result_sizes],
        [mlir_type(type_of(*layout)) for layout in results],
        0,
        entry_points=ir.ArrayAttr.get([ir.SymbolRefAttr.get([symbols[key]] * 2)]),
        operandSegmentSizes=segments(workload, arguments, input_sizes, result_sizes),
        **notes,
    )
    pairs = zip(dispatch.results, results, strict=True)
    return [Tensor(value, tuple(shape), dtype) for value, (shape, dtype) in pairs]


def thread_count() -> Scalar:
    """Of the device, which the module asks once, when it is loaded."""
    defined = _defined.get()
    if not defined.has_threads:
        defined.has_threads, parsed = True, ir.Module.parse(_ASKING_FOR_THREADS)
        place = ir.InsertionPoint.at_block_begin(defined.module.body)
        for op in parsed.body:
            op.operation.clone(place)
    symbol = {"global": ir.FlatSymbolRefAttr.get(_THREADS)}
    return Scalar(emit("util.global.load", [], ir.IndexType.get(), **symbol), INT64)


def workgroup_count() -> Scalar:
    """In the body of a kernel."""
    return _of_workgroups("count")


def _of_workgroups(name: str) -> Scalar:
    index = ir.IndexType.get()
    first = ir.IntegerAttr.get(index, 0)
    return Scalar(emit(f"stream.dispatch.workgroup.{name}", [], index, dimension=first), INT64)


def _part_of(x: Tensor) -> tuple[ir.Value, int | None]:
    """If `x` is a run of another tensor's elements: that one and the start, to save a copy."""
    flat = x
    while flat.reshaped_from is not None:
        flat = flat.reshaped_from
    owner = flat.mlir.owner
    if isinstance(owner, ir.Block) or owner.operation.name != "tensor.extract_slice":
        return x.mlir, None
    whole, *dynamic = owner.operands
    starts, sizes, steps = (list(owner.attributes[f"static_{y}"]) for y in _SLICING)
    _, *row = whole.type.shape
    if dynamic or not whole.type.has_static_shape or sizes[1:] != row or set(steps) != {1}:
        return x.mlir, None
    return (whole, starts[0] * math.prod(row)) if x.type.is_static else (x.mlir, None)


def _define_executable(symbol: str, define_function: Callable[[ir.Attribute], None]) -> None:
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
            define_function(name)
        create("stream.executable.end")


def _define_function(
    layouts: Sequence[Layout],
    ties: Ties,
    parts: Sequence[int],
    body: Callable[..., None],
    name: ir.Attribute,
) -> None:
    binding, index = ir.Type.parse("!stream.binding"), ir.IndexType.get()
    dynamic_count = sum(isinstance(size, Scalar) for shape, _ in layouts for size in shape)
    input_count = len(layouts) - len(ties)
    types = [binding] * (input_count + sum(x is None for x in ties))
    types[input_count:input_count] = [index] * (len(parts) + dynamic_count)
    signature = ir.TypeAttr.get(ir.FunctionType.get(types, []))
    function = create("func.func", regions=1, sym_name=name, function_type=signature)
    block = function.regions[0].blocks.append(*types)
    arguments = list(block.arguments)
    sizes = (Scalar(x, INT64) for x in arguments if x.type == index)
    bindings = [x for x in arguments if x.type == binding]
    own = iter(bindings[input_count:])
    bindings[input_count:] = [next(own) if x is None else bindings[x] for x in ties]
    starts = {place: next(sizes) for place in parts}
    # Layers share a kernel, so its ops have no one source.
    with ir.InsertionPoint(block), ir.Location.unknown():
        buffers = [
            _buffer(
                bindings[i],
                [x if isinstance(x, int) else next(sizes) for x in shape],
                dtype,
                starts.get(i),
            )
            for i, (shape, dtype) in enumerate(layouts)
        ]
        body(_of_workgroups("id"), *buffers[input_count:], *buffers[:input_count])
        create("func.return")
    # Over half of its ops repeat others, and each costs time until IREE removes it.
    passes = PassManager.parse("func.func(cse)")
    passes.enable_verifier(False)  # The whole module is verified later.
    passes.run(function)


def _buffer(binding: ir.Value, shape: Sequence[Size], dtype: DType, start: Scalar | None) -> Buffer:
    # IREE packs tensors into shared allocations, so a tensor may start anywhere in its binding.
    flat = ir.Type.parse(f"memref<?x{storage_type(dtype)}, strided<[1], offset: ?>>")
    count = product(shape) if start is None else start + product(shape)
    operands = [binding, as_index(0).mlir, as_index(count).mlir]
    return Buffer(emit("stream.binding.subspan", operands, flat), tuple(shape), dtype, start)


@dataclass(frozen=True, eq=False)
class Buffer:
    """A tensor's elements, in row-major order. An axis of size 1 broadcasts."""

    mlir: ir.Value
    shape: tuple[Size, ...]
    dtype: DType
    start: Scalar | None = None
    """Where they begin, if they are a part of a larger tensor."""
    mask: Scalar | None = None
    """The lanes of a vector that are loaded and stored. The others are read as 0."""

    @classmethod
    def on_stack(cls, shape: Sequence[int], dtype: DType) -> Buffer:
        """IREE allows a kernel 32 KiB in all."""
        block = ir.InsertionPoint.current.block
        while block.owner.operation.name != "func.func":
            block = block.owner.operation.block
        with ir.InsertionPoint.at_block_begin(block):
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

    def first_lanes(self, count: Scalar, lanes: int) -> Buffer:
        """For a vector that may pass the end of a row. `count` may be any number."""
        mask = ir.VectorType.get([lanes], ir.IntegerType.get_signless(1))
        inside = minimum(maximum(count, 0), lanes)
        return replace(self, mask=Scalar(emit("vector.create_mask", [inside.mlir], mask), BOOL))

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
        if self.mask is not None:
            others = [self.mask.mlir, constant(0, self.dtype).repeated(lanes).mlir]
            operands = [*self._address(indices), *others]
            return Scalar(emit("vector.maskedload", operands, vector), self.dtype)
        return Scalar(emit("vector.load", self._address(indices), vector), self.dtype)

    def store(self, value: Scalar, *indices: Size) -> None:
        if self.mask is not None:
            create("vector.maskedstore", [*self._address(indices), self.mask.mlir, value.mlir])
            return
        name = "vector.store" if value.lanes else "memref.store"
        create(name, [value.mlir, *self._address(indices)])

    def prefetch(self, *indices: Size, to_write: bool = False) -> None:
        """Start to bring an element into the second-level cache. It may be out of bounds.

        With `to_write`, the other cores also give up their copies.
        """
        create(
            "memref.prefetch",
            self._address(indices),
            isWrite=ir.BoolAttr.get(to_write),
            localityHint=ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 2),
            isDataCache=ir.BoolAttr.get(True),
        )

    def prefetch_run(self, count: Size, *indices: Size, to_write: bool = False) -> None:
        """Of so many elements, from that one on."""
        first = self.position(*indices)
        with for_(0, count, CACHE_LINE // self.dtype.itemsize) as at:
            self.flat.prefetch(first + at, to_write=to_write)

    def _address(self, indices: Sequence[Size]) -> list[ir.Value]:
        position = self.position(*indices)
        return [self.mlir, (position if self.start is None else position + self.start).mlir]
