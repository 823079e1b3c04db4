"""The microkernel of a matmul whose operands are both read where they lie, in any order of axes.

A task is one panel of columns in one block of rows. It copies a chunk of the right operand to the
stack, where it stays in the first-level cache while each tile of the block adds its products to
the result. So nothing is packed in memory, and each chunk is summed from zero, which keeps the
rounding errors of a long sum small.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.post_ops import PostOps
from oneflow_iree.backend.cpu.tiles import (
    Tile,
    add_products,
    ceil_div,
    clamped_indices,
    splats,
    transposed,
)
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.kernels import CACHE_LINE, Buffer
from oneflow_iree.lowering.builder.reductions import is_within
from oneflow_iree.lowering.builder.scalars import Scalar, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, as_index, at_least, product

_FLOATS_ON_STACK = 8192
_FLOATS_OF_A_LINE = CACHE_LINE // FLOAT32.itemsize
_MOST_TERMS = 256
"""Of a chunk."""
ROWS_OF_A_BLOCK = 512
"""Enough to pay for the copy of a chunk."""
_ROWS_AHEAD = 2 * _FLOATS_OF_A_LINE
"""Where the rows of the left operand are neighbours in memory."""


@dataclass(frozen=True)
class StridedGemm:
    """Each permutation gives the axes of a tensor in the order [batch..., rows, columns].

    The result has one more axis in front, with a sum for each `part` of the terms.
    """

    tile: Tile
    perm_a: tuple[int, ...]
    perm_b: tuple[int, ...]
    perm_result: tuple[int, ...]
    alpha: float
    part: int
    """0 for all of them."""
    post_ops: PostOps

    def tasks(self, shape: Sequence[Size]) -> Size:
        *batch, rows, columns = (shape[1 + axis] for axis in self.perm_result)
        return product([shape[0], *batch, self.blocks(rows), ceil_div(columns, self.tile.width)])

    def blocks(self, rows: Size) -> Size:
        return ceil_div(rows, ROWS_OF_A_BLOCK)

    def right(self, b: Buffer, batch: Sequence[Scalar]) -> Matrix:
        """A subclass may find its rows elsewhere."""
        return Matrix.within(b, self.perm_b, batch)

    def __call__(self, task: Scalar, result: Buffer, *inputs: Buffer) -> None:
        _Task(self, task, result, *inputs).run()


@dataclass(frozen=True)
class Matrix:
    """One of a batch."""

    elements: Buffer
    start: Scalar
    shape: Sequence[Size]
    strides: Sequence[Size]
    is_row_major: bool

    @classmethod
    def within(cls, x: Buffer, perm: Sequence[int], batch: Sequence[Scalar]) -> Matrix:
        shape, strides = [x.shape[i] for i in perm], [product(x.shape[i + 1 :]) for i in perm]
        axes = zip(batch[::-1], shape[-3::-1], strides[-3::-1], strict=False)
        start = sum((index * stride for index, size, stride in axes if size != 1), as_index(0))
        return cls(x.flat, start, shape[-2:], strides[-2:], perm[-1] == len(perm) - 1)

    def at(self, row: Size, column: Size) -> Scalar:
        return self.start + as_index(row) * self.strides[0] + as_index(column) * self.strides[1]


class _Task:
    def __init__(self, kernel: StridedGemm, index: Scalar, result: Buffer, *inputs: Buffer) -> None:
        self._kernel, self._tile = kernel, (tile := kernel.tile)
        a, b, *self._operands = inputs
        perm_result = (0, *(1 + axis for axis in kernel.perm_result))
        *outer, rows, columns = (result.shape[axis] for axis in perm_result)
        indices, blocks = list[Scalar](), kernel.blocks(rows)
        for size in (ceil_div(columns, tile.width), blocks, *outer[::-1]):
            indices.insert(0, index % size)
            index //= size
        part, *batch, block, panel = indices
        self._a = Matrix.within(a, kernel.perm_a, batch)
        self._b = kernel.right(b, batch)
        self._result = Matrix.within(result, perm_result, [part, *batch])
        tiles = as_index(ceil_div(rows, tile.rows))
        self._first_row, stop = ((block + i) * tiles // blocks * tile.rows for i in (0, 1))
        self._stop_row, self._column = minimum(stop, as_index(rows)), panel * tile.width
        self._first_term, self._stop_term = part * kernel.part, as_index(self._b.shape[0])
        if kernel.part:
            self._stop_term = minimum(self._first_term + kernel.part, self._stop_term)
        most = min(_FLOATS_ON_STACK // tile.width, _MOST_TERMS)
        self._terms = most - most % _FLOATS_OF_A_LINE
        self._chunk = Buffer.on_stack([self._terms, tile.width], FLOAT32)

    def run(self) -> None:
        first_term, stop_term = self._first_term, self._stop_term
        # A sum of no terms is stored too.
        with for_(first_term, at_least(stop_term, 1), self._terms) as first:
            count = minimum(stop_term - first, self._terms)
            is_last = first + self._terms >= stop_term
            (self._copy_chunk if self._b.is_row_major else self._transpose_chunk)(first, count)
            with for_(self._first_row, self._stop_row, self._tile.rows) as row:
                self._prefetch_chunk(row, first, is_last)
                self._add_tile(row, first, count, is_last)
                if self._kernel.post_ops.names or self._kernel.alpha != 1:
                    with only_if(is_last):
                        self._finish_tile(row)

    def _inside(self, x: Buffer, offset: Size) -> Buffer:
        """For the vector at this offset in the panel."""
        columns, tile = self._result.shape[1], self._tile
        if isinstance(columns, int):
            always_inside = (columns - 1) % tile.width + 1
            if (offset + tile.lanes if isinstance(offset, int) else tile.width) <= always_inside:
                return x
        return x.first_lanes(as_index(columns) - self._column - offset, tile.lanes)

    def _copy_chunk(self, first: Scalar, count: Scalar) -> None:
        b, lanes = self._b, self._tile.lanes
        with for_(0, count) as term:
            for offset in range(0, self._tile.width, lanes):
                at = b.at(first + term, self._column + offset)
                self._chunk.store(self._inside(b.elements, offset).load(lanes, at), term, offset)

    def _transpose_chunk(self, first: Scalar, count: Scalar) -> None:
        b, lanes = self._b, self._tile.lanes
        terms, columns = b.shape
        with for_(0, self._tile.width, lanes) as offset, for_(0, count, lanes) as term:
            elements, start = b.elements, self._column + offset
            if not isinstance(terms, int) or terms % lanes:
                elements = elements.first_lanes(count - term, lanes)
            lines = [start + i for i in range(lanes)]
            if not isinstance(columns, int) or columns % self._tile.width:
                lines = [minimum(x, as_index(columns) - 1) for x in lines]
            square = [elements.load(lanes, b.at(first + term, x)) for x in lines]
            for i, vector in enumerate(transposed(square)):
                self._chunk.store(vector, term + i, offset)

    def _prefetch_chunk(self, row: Scalar, first: Scalar, is_last: Scalar) -> None:
        """Each tile asks for its share of the next chunk, which may be the next task's."""
        b, tile = self._b, self._tile
        term = select(is_last, self._first_term, first + self._terms)
        column = select(is_last, self._column + tile.width, self._column)
        runs, length = (self._terms, tile.width)[:: 1 if b.is_row_major else -1]
        share = ceil_div(as_index(runs), ceil_div(self._stop_row - self._first_row, tile.rows))
        start = (row - self._first_row) // tile.rows * share
        with for_(start, minimum(start + share, runs)) as run:
            corner = b.at(term + run, column) if b.is_row_major else b.at(term, column + run)
            for offset in range(0, length, _FLOATS_OF_A_LINE):
                b.elements.prefetch(corner + offset)

    def _rows_ahead(self, row: Scalar, first: Scalar, is_last: Scalar) -> Scalar:
        """The corner of the part of the left operand that is needed soon."""
        row += self._tile.rows if self._a.is_row_major else _ROWS_AHEAD
        next_chunk = select(is_last, self._first_term, first + self._terms)
        wrapped = self._a.at(row - self._stop_row + self._first_row, next_chunk)
        return select(row < self._stop_row, self._a.at(row, first), wrapped)

    def _add_tile(self, row: Scalar, first: Scalar, count: Scalar, is_last: Scalar) -> None:
        a, result, tile = self._a, self._result, self._tile
        rows = clamped_indices(row, tile.rows, result.shape[0])
        offsets = range(0, tile.width, tile.lanes)
        for each in rows:
            for offset in range(0, tile.width, _FLOATS_OF_A_LINE):
                result.elements.prefetch(result.at(each, self._column + offset))
        corners, ahead = [a.at(x, first) for x in rows], self._rows_ahead(row, first, is_last)

        def left(index: int, term: Scalar) -> Scalar:
            return a.elements.element(corners[index] + term * a.strides[1])

        def right(term: Scalar) -> list[Scalar]:
            if a.is_row_major:  # The rows take turns.
                a.elements.prefetch(ahead + (term & 7) * a.strides[0] + (term & -8))
            else:
                a.elements.prefetch(ahead + term * a.strides[1])
            return [self._chunk.load(tile.lanes, term, offset) for offset in offsets]

        sums = add_products(splats(0, tile.lanes, tile.rows * tile.vectors), count, left, right)
        places = [
            (self._inside(result.elements, offset), result.at(each, self._column + offset))
            for each in rows
            for offset in offsets
        ]

        def store(totals: Sequence[Scalar]) -> None:
            for (elements, at), total in zip(places, totals, strict=True):
                elements.store(total, at)

        if is_within(self._b.shape[0], self._terms):
            store(sums)
            return
        with only_if(first.equals(self._first_term)):
            store(sums)
        with only_if(first > self._first_term):
            # All are read before one is written, since the last row may be repeated.
            store([y + x.load(tile.lanes, at) for (x, at), y in zip(places, sums, strict=True)])

    def _finish_tile(self, first: Scalar) -> None:
        kernel, result, tile = self._kernel, self._result, self._tile
        with for_(first, minimum(first + tile.rows, self._stop_row)) as row:
            pixel = result.start // at_least(result.shape[1], 1) + row
            for offset in range(0, tile.width, tile.lanes):
                elements, column = self._inside(result.elements, offset), self._column + offset
                y = elements.load(tile.lanes, result.at(row, column))
                y = y if kernel.alpha == 1 else y * kernel.alpha
                operands = [self._inside(x.rows, offset) for x in self._operands]
                y = kernel.post_ops.apply(y, operands, pixel, column)
                elements.store(y, result.at(row, column))
