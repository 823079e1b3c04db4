"""`linalg.generic` ops written in index notation, and the common ones: maps and transposes.

A matmul, for instance:

    m, n, k = loops(a.shape[0], b.shape[1], a.shape[1])
    accumulate([m, n], [Read(a, m, k), Read(b, k, n)], lambda x, y, total: total + x * y, start)
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
from iree.compiler import ir

from oneflow_iree.ir.type_rules import axis_index
from oneflow_iree.ir.types import FLOAT16, FLOAT32, INT64, DType
from oneflow_iree.lowering.builder.emit import create, emit, integer_attribute, segments
from oneflow_iree.lowering.builder.movement import regroups_dynamic_axes, reshape
from oneflow_iree.lowering.builder.origins import isolated_if_constant, isolated_if_picked
from oneflow_iree.lowering.builder.processor import works_around
from oneflow_iree.lowering.builder.scalars import Scalar, storage_type
from oneflow_iree.lowering.builder.tensors import Size, Tensor, differ, empty
from oneflow_iree.support.errors import Error

_COUNTING = ("arith.addf", "arith.addi", "arith.mulf", "arith.muli")
Body: TypeAlias = Callable[..., "Scalar | Sequence[Scalar]"]


class Index:
    """A sum of multiples of loops and a constant, such as `row * 2 + tap`."""

    def __init__(self, terms: dict[Loop, int], offset: int = 0) -> None:
        self.terms = terms
        self.offset = offset

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.offset + other)
        terms = dict(self.terms)
        for loop, factor in other.terms.items():
            terms[loop] = terms.get(loop, 0) + factor
        return Index(terms, self.offset + other.offset)

    def __mul__(self, factor: int) -> Index:
        terms = {loop: own * factor for loop, own in self.terms.items()}
        return Index(terms, self.offset * factor)

    def expression(self, nest: Sequence[Loop]) -> ir.AffineExpr:
        terms = [ir.AffineDimExpr.get(nest.index(loop)) * k for loop, k in self.terms.items()]
        return sum(terms, ir.AffineConstantExpr.get(0)) + self.offset


class Loop(Index):
    """Runs from 0 to `size`."""

    def __init__(self, size: Size) -> None:
        super().__init__({self: 1})
        self.size = size
        self.position = -1
        self._stand_in: Scalar | None = None

    @contextmanager
    def standing_at(self, value: Scalar) -> Iterator[None]:
        """Gives the loop a value, in a generic that does not have it."""
        self._stand_in = value
        try:
            yield
        finally:
            self._stand_in = None

    @property
    def value(self) -> Scalar:
        """The current index. Only the body of a generic that has this loop may ask for it."""
        if self._stand_in is not None:
            return self._stand_in
        dim = integer_attribute(self.position)
        return Scalar(emit("linalg.index", [], ir.IndexType.get(), dim=dim), INT64)


class Read:
    """The element of a tensor that each step of a generic reads."""

    def __init__(self, tensor: Tensor, *indices: Index | int) -> None:
        if len(indices) != tensor.rank:
            raise Error(f"needs a tensor of rank {len(indices)}, not {tensor.type}")
        for index, size in zip(indices, tensor.shape, strict=True):
            expected = index.size if isinstance(index, Loop) else size
            if differ(size, expected):
                raise Error(f"needs the size {expected} where {tensor.type} has {size}")
        self.tensor = tensor
        self.indices = [Index({}, i) if isinstance(i, int) else i for i in indices]

    def gather_from(self, x: Tensor) -> Scalar:
        """The element of `x`, which stands for the tensor, at the loops' current values."""
        sums = (
            sum((loop.value * factor for loop, factor in index.terms.items()), index.offset)
            for index in self.indices
        )
        return x.gather(*sums)


def loops(*sizes: Size) -> list[Loop]:
    return [Loop(size) for size in sizes]


def generate(
    over: Sequence[Loop],
    reads: Sequence[Read],
    body: Callable[..., Scalar],
    dtype: DType | None = None,
) -> Tensor:
    """A tensor with an axis for each loop, whose elements are `body(*elements read)`.

    Its dtype is `dtype` if given, and otherwise that of the body's result.
    """
    block = _Block(over, reads)
    with ir.InsertionPoint(block.mlir):
        result = body(*block.load(read.tensor for read in reads))
    if dtype is None:
        read_dtypes = {read.tensor.dtype for read in reads}
        was_widened = result.dtype == FLOAT32 and read_dtypes & {FLOAT16, FLOAT32} == {FLOAT16}
        dtype = FLOAT16 if was_widened else result.dtype
    destination = empty([loop.size for loop in over], dtype)
    block.mlir.add_argument(storage_type(dtype), ir.Location.current)
    (table,) = block.finish(over, reads, [Read(destination, *over)], [result])
    return Tensor(isolated_if_picked(table.mlir), table.shape, dtype)


def folded_loops(
    over: Sequence[Loop], reads: Sequence[Read], reducing: Sequence[Loop] = ()
) -> list[Loop]:
    used = [loop for read in reads for index in read.indices for loop in index.terms]
    return [loop for loop in dict.fromkeys([*reducing, *used]) if loop not in over]


def accumulate(
    over: Sequence[Loop],
    reads: Sequence[Read],
    body: Body,
    *starts: Tensor,
    reducing: Sequence[Loop] = (),
) -> list[Tensor]:
    """Update `starts`, which have an axis for each of `over`, at each step of the other loops.

    `body(*elements read, *totals)` gives the new totals. The other loops are `reducing`,
    outermost first, and then any that the reads use.
    """
    nest = [*over, *folded_loops(over, reads, reducing)]
    sized = {index for read in reads for index in read.indices}.union(over)
    # linalg takes each loop's size from an operand that it indexes alone. Lend the others one.
    unsized = [loop for loop in nest if loop not in sized]
    lender = [Read(empty([x.size for x in unsized], FLOAT32), *unsized)] if unsized else []
    block = _Block(nest, [*reads, *lender], starts)
    with ir.InsertionPoint(block.mlir):
        elements = block.load(read.tensor for read in reads)
        totals = body(*elements, *block.load(starts, first=len(reads) + len(lender)))
    totals = [totals] if isinstance(totals, Scalar) else totals
    counts = len(nest) > len(over) and any(op.operation.name in _COUNTING for op in block.mlir)
    may_be_empty = any(isinstance(loop.size, Scalar) for loop in nest[len(over) :])
    if (counts or may_be_empty) and works_around("constant-terms"):
        reads = [_opaque(read) for read in reads]
    return block.finish(over, [*reads, *lender], [Read(x, *over) for x in starts], totals)


def _opaque(read: Read) -> Read:
    x, opaque = read.tensor, copy.copy(read)
    opaque.tensor = Tensor(isolated_if_constant(x.mlir), x.shape, x.dtype)
    return opaque


def accumulate_with_history(
    over: Sequence[Loop], read: Read, combine: Callable[[Scalar, Scalar], Scalar], start: Tensor
) -> list[Tensor]:
    """Like `accumulate`, but also gives the total after each element, shaped as the tensor read."""
    nest = [loop for index in read.indices for loop in index.terms]
    history = empty(read.tensor.shape, read.tensor.dtype)
    block = _Block(nest, [read], [start, history])
    with ir.InsertionPoint(block.mlir):
        element, total = block.load([read.tensor, start])
        total = combine(total, element)
    writes = [Read(start, *over), Read(history, *nest)]
    return block.finish(over, [read], writes, [total, total])


class _Block:
    """The body of a generic. It is built first, since its results decide the type of the op."""

    def __init__(
        self, nest: Sequence[Loop], reads: Sequence[Read], starts: Sequence[Tensor] = ()
    ) -> None:
        self._nest = nest
        for position, loop in enumerate(nest):
            loop.position = position
        self._holder = create("scf.execute_region", regions=1)
        tensors = [*(read.tensor for read in reads), *starts]
        self.mlir = self._holder.regions[0].blocks.append(*(storage_type(x.dtype) for x in tensors))

    def load(self, tensors: Iterable[Tensor], first: int = 0) -> list[Scalar]:
        arguments = list(self.mlir.arguments)[first:]
        return [Scalar.load(value, x.dtype) for x, value in zip(tensors, arguments, strict=False)]

    def finish(
        self,
        over: Sequence[Loop],
        reads: Sequence[Read],
        writes: Sequence[Read],
        results: Sequence[Scalar],
    ) -> list[Tensor]:
        destinations = [write.tensor for write in writes]
        with ir.InsertionPoint(self.mlir):
            pairs = zip(results, destinations, strict=True)
            create("linalg.yield", [result.stored_as(tensor.dtype) for result, tensor in pairs])
        if any(loop.size == 0 for loop in self._nest):
            self._holder.erase()
            return list(destinations)
        accesses = [*reads, *writes]
        kinds = ["parallel" if loop in over else "reduction" for loop in self._nest]
        generic = create(
            "linalg.generic",
            [access.tensor.mlir for access in accesses],
            [destination.mlir.type for destination in destinations],
            regions=1,
            indexing_maps=ir.ArrayAttr.get([self._map_of(access) for access in accesses]),
            iterator_types=ir.ArrayAttr.get(
                [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
            ),
            operandSegmentSizes=segments(reads, destinations),
        )
        self.mlir.append_to(generic.regions[0])
        self._holder.erase()
        pairs_out = zip(generic.results, destinations, strict=True)
        return [Tensor(value, like.shape, like.dtype) for value, like in pairs_out]

    def _map_of(self, access: Read) -> ir.Attribute:
        expressions = [index.expression(self._nest) for index in access.indices]
        return ir.AffineMapAttr.get(ir.AffineMap.get(len(self._nest), 0, expressions))


def broadcast_shape(*shapes: Sequence[Size]) -> list[Size]:
    """NumPy's rule. A dynamic size is never taken to be 1."""
    rank = max(map(len, shapes))
    padded = [[*[1] * (rank - len(shape)), *shape] for shape in shapes]
    columns = [[size for size in column if size != 1] for column in zip(*padded, strict=True)]
    return [min(column, key=lambda size: isinstance(size, Scalar), default=1) for column in columns]


def broadcast_read(x: Tensor, over: Sequence[Loop]) -> Read:
    pairs = zip(x.shape, over[len(over) - x.rank :], strict=True)
    # Stretched axes are dropped, since IREE fuses and vectorises only maps without constants.
    kept = [(size, loop) for size, loop in pairs if size != 1 or loop.size == 1]
    return Read(reshape(x, [size for size, _ in kept]), *(loop for _, loop in kept))


def elementwise(body: Callable[..., Scalar], *inputs: Tensor, dtype: DType | None = None) -> Tensor:
    shape = broadcast_shape(*(x.shape for x in inputs))
    if (regrouped := _before_regrouping(inputs, shape)) is not None:
        return reshape(elementwise(body, *regrouped, dtype=dtype), shape)
    over = loops(*shape)
    return generate(over, [broadcast_read(x, over) for x in inputs], body, dtype)


def _before_regrouping(inputs: Sequence[Tensor], shape: Sequence[Size]) -> list[Tensor] | None:
    """The inputs as matrices, if one was a matrix until a reshape that IREE cannot fuse through.

    So a bias and an activation stay with the product before them.
    """
    whole = [x for x in inputs if list(x.shape) == list(shape)]
    sources = (x.reshaped_from for x in whole if x.reshaped_from is not None)
    matrix = next(
        (x for x in sources if x.rank == 2 < len(shape) and x.shape[1] == shape[-1]), None
    )
    if matrix is None or not regroups_dynamic_axes(matrix.shape, shape):
        return None
    if any(x not in whole and x.rank > 1 for x in inputs):
        return None
    return [reshape(x, matrix.shape) if x in whole else x for x in inputs]


def from_indices(shape: Sequence[Size], body: Callable[..., Scalar], dtype: DType) -> Tensor:
    """The tensor whose elements are `body(*indices)`. With `Tensor.gather`, any gather."""
    over = loops(*shape)
    return generate(over, [], lambda: body(*(loop.value for loop in over)), dtype)


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else elementwise(lambda element: element, x, dtype=dtype)


def broadcast_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    over = loops(*shape)
    return generate(over, [broadcast_read(x, over)], lambda element: element)


def along(vector: Tensor, axis: int, like: Tensor) -> Tensor:
    """A vector with one element for each index of an axis of `like`, shaped to broadcast."""
    axis = axis_index(axis, like.rank)
    Read(vector, Loop(like.shape[axis]))  # Checks the rank and the size.
    return reshape(vector, [*vector.shape, *[1] * (like.rank - axis - 1)])


def transpose(x: Tensor, permutation: Sequence[int]) -> Tensor:
    if list(permutation) == sorted(permutation):
        return x
    source = loops(*x.shape)
    return generate([source[axis] for axis in permutation], [Read(x, *source)], lambda e: e)


def rounded_to(number: float, dtype: DType) -> float:
    """`number` as a tensor of `dtype` would hold it."""
    with np.errstate(all="ignore"):
        held: float = np.array(number).astype(dtype).item()
    return held


def with_number(body: Callable[[Scalar, Scalar], Scalar], x: Tensor, number: float) -> Tensor:
    """`body(element, number)`. A float16 is computed in float32, so the number is rounded first."""
    return elementwise(lambda element: body(element, element.like(rounded_to(number, x.dtype))), x)
