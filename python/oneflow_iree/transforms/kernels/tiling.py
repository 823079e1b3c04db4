"""Chooses the tile of sums that a kernel keeps in registers."""

from __future__ import annotations

import math
from dataclasses import dataclass

from oneflow_iree.ir.sizes import Extent
from oneflow_iree.toolchain.target import VectorUnit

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
    rows: Extent, columns: Extent, lanes: int, registers: int, most_vectors: int = _MOST_VECTORS
) -> Tile:
    """The one that covers the result in the least time, counting what overhangs its edges."""
    height, width = (size if isinstance(size, int) else _USUAL_SIZE for size in (rows, columns))

    def cost(tile: Tile) -> float:
        count = math.ceil(height / tile.rows) * math.ceil(width / tile.width)
        products = max(tile.rows * tile.vectors, _SUMS_IN_FLIGHT)
        return count * (products + _COST_OF_LOAD * (tile.rows + tile.vectors))

    # Beside the sums, registers hold one row of vectors and the element that multiplies them.
    fitting = (
        Tile(count, vectors, lanes)
        for vectors in range(1, min(most_vectors, _MOST_VECTORS) + 1)
        for count in range(1, _MOST_ROWS + 1)
        if (count + 1) * vectors < registers
    )
    return min(fitting, key=cost)
