"""Tiles of sums that stay in registers: choosing one, and adding products to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from iree.compiler import ir

from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import FLOAT32, DType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, constant, minimum
from oneflow_iree.lowering.builder.tensors import Size, as_index
from oneflow_iree.toolchain.target import VectorUnit

T = TypeVar("T")

_TERMS_OF_A_BLOCK = 1024

CACHED_BYTES = 4 << 20
"""A tensor up to this size is likely to be in a cache still when the next dispatch reads it."""

ELEMENTS_PER_TASK = 2**12
"""For a kernel that does little with each element."""

_MOST_ROWS = 8
"""Each row takes a pointer, and a way of the first-level cache if rows are 4 KiB apart."""

_MOST_VECTORS = 4
_SUMS_IN_FLIGHT = 8
"""Fewer sums than this leave the multipliers waiting for their own results."""

_COST_OF_LOAD = 0.2
_USUAL_SIZE = 240
"""Stands for a dynamic size."""


@dataclass(frozen=True)
class Tile:
    rows: int
    vectors: int
    lanes: int

    @property
    def width(self) -> int:
        return self.vectors * self.lanes


def lanes_for(channels: int, unit: VectorUnit) -> int:
    """The most, as a power of two, that the channels fill."""
    return min(unit.lanes, 1 << channels.bit_length() - 1)


def best_tile(
    rows: Extent,
    columns: Extent,
    lanes: int,
    registers: int,
    most_vectors: int = _MOST_VECTORS,
    fewest_vectors: int = 1,
) -> Tile:
    """The one that covers the result in the least time, counting what overhangs its edges."""
    # Beside the sums, registers hold one row of vectors and the element that multiplies them.
    fitting = (
        Tile(count, vectors, lanes)
        for vectors in range(fewest_vectors, min(most_vectors, _MOST_VECTORS) + 1)
        for count in range(1, _MOST_ROWS + 1)
        if (count + 1) * vectors < registers
    )
    return min(fitting, key=lambda tile: _cost(tile, rows, columns))


def best_width(heights: Sequence[Extent], columns: int, lanes: int, registers: int) -> int:
    """The vectors of a tile that suit results of all these heights. Each counts as much."""
    distinct = dict.fromkeys(heights)

    def cost(vectors: int) -> float:
        tiles = {x: best_tile(x, columns, lanes, registers, vectors, vectors) for x in distinct}
        return sum(math.log(_cost(tile, rows, columns)) for rows, tile in tiles.items())

    return min(range(1, _MOST_VECTORS + 1), key=cost)


def usual_size(size: Extent) -> int:
    return size if isinstance(size, int) else _USUAL_SIZE


def _cost(tile: Tile, rows: Extent, columns: Extent) -> float:
    height, width = usual_size(rows), usual_size(columns)
    count = math.ceil(height / tile.rows) * math.ceil(width / tile.width)
    products = max(tile.rows * tile.vectors, _SUMS_IN_FLIGHT)
    return count * (products + _COST_OF_LOAD * (tile.rows + tile.vectors))


def ceil_div(size: Size, part: Size) -> Size:
    return (size + (part - 1)) // part


def clamped_indices(first: Scalar, count: int, size: Size) -> list[Scalar]:
    """`count` indices from `first`, a multiple of it. Those past the end repeat the last one."""
    always_inside = (size - 1) % count + 1 if isinstance(size, int) else 1
    indices = [first + i for i in range(count)]
    return [
        x if i < always_inside else minimum(x, as_index(size) - 1) for i, x in enumerate(indices)
    ]


def for_each_vector(size: int, lanes: int, body: Callable[..., None], *buffers: Buffer) -> None:
    """`body(column, *buffers)` along a row. For the last vector they may have fewer lanes."""
    whole = size - size % lanes
    with for_(0, whole, lanes) as column:
        body(column, *buffers)
    if whole < size:
        body(whole, *(x.first_lanes(as_index(size - whole), lanes) for x in buffers))


def splats(value: float, lanes: int, count: int, dtype: DType = FLOAT32) -> list[Scalar]:
    return [constant(value, dtype).repeated(lanes)] * count


def in_rows(tile: Sequence[T], rows: int) -> list[Sequence[T]]:
    width = len(tile) // rows
    return [tile[start : start + width] for start in range(0, len(tile), width)]


def multiply_add(left: Scalar, right: Scalar, total: Scalar) -> Scalar:
    operands = [left.repeated(right.lanes).mlir, right.mlir, total.mlir]
    return Scalar(emit("vector.fma", operands, total.mlir.type), total.dtype)


def sum_of_lanes(vector: Scalar) -> Scalar:
    total = emit(
        "vector.reduction",
        [vector.mlir],
        ir.F32Type.get(),
        kind=ir.Attribute.parse("#vector.kind<add>"),
        fastmath=ir.Attribute.parse("#arith.fastmath<reassoc>"),
    )
    return Scalar(total, FLOAT32)


def in_lockstep(function: Callable[[Scalar], Scalar], vectors: Sequence[Scalar]) -> list[Scalar]:
    """`function` of each, as a few long vectors. Their steps then hide each other's latency."""
    results: list[Scalar] = []
    while len(results) < len(vectors):
        count = min(1 << (len(vectors) - len(results)).bit_length() - 1, _MOST_VECTORS)
        parts, lanes = vectors[len(results) :][:count], vectors[0].lanes or 1
        while len(parts) > 1:
            both = range(2 * (parts[0].lanes or 1))
            parts = [shuffled(x, y, both) for x, y in zip(parts[::2], parts[1::2], strict=True)]
        y = function(parts[0])
        starts = range(0, count * lanes, lanes)
        results += [shuffled(y, y, range(i, i + lanes)) for i in starts] if count > 1 else [y]
    return results


def shuffled(left: Scalar, right: Scalar, lanes: Sequence[int]) -> Scalar:
    """Those lanes of the two, which are counted as one vector."""
    vector = ir.VectorType.get([len(lanes)], left.mlir.type.element_type)
    mask = ir.DenseI64ArrayAttr.get(list(lanes))
    return Scalar(emit("vector.shuffle", [left.mlir, right.mlir], vector, mask=mask), left.dtype)


def interleaved(vectors: Sequence[Scalar]) -> Scalar:
    """The first lane of each, then the second, and so on. Their number is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    even, odd = interleaved(vectors[::2]), interleaved(vectors[1::2])
    lanes = even.lanes or 1
    return shuffled(even, odd, [i + side for i in range(lanes) for side in (0, lanes)])


def transposed(vectors: Sequence[Scalar]) -> list[Scalar]:
    """Of a square: as many vectors as each has lanes, which is a power of two."""
    half = len(vectors) // 2

    def zipped(left: Scalar, right: Scalar, first: int) -> Scalar:
        lanes = [first + i + side * 2 * half for i in range(half) for side in (0, 1)]
        return shuffled(left, right, lanes)

    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [zipped(*pair, first) for pair in pairs for first in (0, half)]
    return list(vectors)


def add_products(
    tile: Sequence[Scalar],
    terms: Size,
    left: Callable[[int, Scalar], Scalar],
    right: Callable[[Scalar], list[Scalar]],
) -> list[Scalar]:
    """For each term, add `left(row, term)` times the vectors `right(term)` to each row."""

    def add_term(term: Scalar, sums: list[Scalar]) -> list[Scalar]:
        vectors, added = right(term), list[Scalar]()
        for row, totals in enumerate(in_rows(sums, len(sums) // len(vectors))):
            factor = left(row, term)
            added += [multiply_add(factor, *pair) for pair in zip(vectors, totals, strict=True)]
        return added

    return fori_loop(tile, (0, terms, 1), add_term)


def add_products_in_blocks(
    tile: Sequence[Scalar],
    terms: Size,
    left: Callable[[int, Scalar], Scalar],
    right: Callable[[Scalar], list[Scalar]],
) -> list[Scalar]:
    """Each block is summed from zero, and then added to a tile of float64."""

    def add_block(first: Scalar, totals: list[Scalar]) -> list[Scalar]:
        sums = add_products(
            splats(0, totals[0].lanes or 1, len(totals)),
            minimum(as_index(terms) - first, _TERMS_OF_A_BLOCK),
            lambda row, term: left(row, first + term),
            lambda term: right(first + term),
        )
        return [total + part.to(total.dtype) for total, part in zip(totals, sums, strict=True)]

    return fori_loop(tile, (0, terms, _TERMS_OF_A_BLOCK), add_block)
