"""The 36 matmuls of a Winograd convolution, which transform the weights as they go.

The transformed weights would take four times the memory, and longer to read than to compute. So
only a chunk of their channels exists at a time, on the stack.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import (
    Tile,
    add_products,
    best_tile,
    ceil_div,
    clamped_indices,
    multiply_add,
    splats,
)
from oneflow_iree.backend.cpu.winograd_transforms import (
    OF_INPUT,
    PATCH,
    PLACES,
    POWERS,
    TAPS,
    Grid,
    picked,
    times,
    transformed,
)
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.reductions import is_within
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.toolchain.target import VectorUnit

WIDEST_PANEL = 32
_WEIGHTS_OF_A_CHUNK = 1024
"""For one place. Those of six places are on the stack."""
_ROWS_OF_A_BLOCK = 128
"""So many rows share the work of transforming the weights. A row is a tile of pixels."""
_SOME_ROWS = 32
"""Up to here a chunk is half as long, so that the next one finds the stack in the first cache."""
_FEW_ROWS = 8
"""Up to here, or up to the lanes of a wider vector, reading the weights is most of the work. So a
task takes all places and reads them once."""


def tile_for(rows: Extent, filters: int, unit: VectorUnit) -> Tile:
    """A narrow one, which leaves room for long chunks."""
    return best_tile(rows, filters, unit.lanes, unit.registers, max(2, 16 // unit.lanes))


def summed_products(x: Tensor, weight: Tensor, tile: Tile, grid: Grid, products: Size) -> Tensor:
    """To [panel, column of places, line of places, row, filter].

    The weight is [panel, channel x tap, filter].
    """
    rows = x.shape[0] * (grid.down * grid.across)
    longest = _WEIGHTS_OF_A_CHUNK // tile.width // (2 if is_within(rows, _SOME_ROWS) else 1)
    channels = static(x.shape[3])
    vectors = ceil_div(channels, ceil_div(channels, longest - longest % tile.lanes) * tile.lanes)
    patches = transformed(x, OF_INPUT, grid, tile.lanes, static(vectors) * tile.lanes)
    shape = weight.shape[0], PATCH, PATCH, rows, tile.width
    kernel = _Microkernel(tile, PATCH if is_within(rows, max(_FEW_ROWS, tile.lanes)) else 1)
    return run_tasks("winograd_matmul", [patches, weight], shape, kernel, products)


@dataclass(frozen=True)
class _Microkernel:
    """A task is some columns of places, for one panel and a block of rows."""

    tile: Tile
    columns: int

    def tasks(self, shape: Sequence[Size]) -> Size:
        return self._blocks(shape[3])[0] * (shape[0] * (PATCH // self.columns))

    def _blocks(self, rows: Size) -> tuple[Size, Size]:
        """Their number, and the tiles of each."""
        if not isinstance(rows, int):  # There may be none.
            rows = maximum(rows, 1)
        blocks = ceil_div(rows, _ROWS_OF_A_BLOCK)
        return blocks, ceil_div(rows, blocks * self.tile.rows)

    def __call__(self, task: Scalar, sums: Buffer, x: Buffer, weight: Buffer) -> None:
        tile, groups, (chunks, *_, rows, _) = self.tile, PATCH // self.columns, x.shape
        chunk, channels = static(x.shape[-1]), static(weight.shape[1]) // TAPS**2
        panels, turns = sums.shape[0], self._blocks(rows)[1]
        group, panel = task % groups, task // groups % panels
        top = task // groups // panels * turns * tile.rows
        spread = Buffer.on_stack([chunk, PATCH, tile.width], FLOAT32)
        # Each tile asks for its share of the weights that no task has read yet.
        of_panel, of_chunk = product(weight.shape[1:]), chunk * (TAPS**2 * tile.width)
        share = ceil_div(of_panel, turns * (PLACES * chunks))
        unread = panel * of_panel + (of_panel if groups > 1 else 2 * of_chunk)
        with for_(0, chunks) as part, for_(0, self.columns) as column:
            j = group * self.columns + column
            count = minimum(channels - part * chunk, chunk) if channels % chunk else chunk
            self._spread(spread, weight, (panel, part * chunk, j), count)
            with for_(0, PATCH) as i, for_(0, turns) as turn:
                earlier = (((group * chunks + part) * self.columns + column) * PATCH + i) * turns
                weight.flat.prefetch_run(share, unread + (earlier + turn) * share)
                with only_if((row := top + turn * tile.rows) < as_index(rows)):
                    self._add_chunk(sums, x, spread, (panel, part, j, i, row), count)

    def _spread(self, spread: Buffer, weight: Buffer, at: Sequence[Scalar], count: Size) -> None:
        """Transforms `count` channels for one column of places. The patches have the `SCALES`."""
        (panel, first, j), lanes, width = at, self.tile.lanes, self.tile.width
        source = weight.viewed(weight.shape[0], weight.shape[1] // TAPS**2, TAPS, TAPS, width)
        factors = [picked(powers, j) for powers in zip(*POWERS, strict=True)]

        def of_line(*place: Size, offset: int) -> Scalar:
            taps = [source.load(lanes, panel, *place, tap, offset) for tap in range(TAPS)]
            total = taps[0] * factors[0]
            for factor, tap in zip(factors[1:], taps[1:], strict=True):
                total = multiply_add(factor, tap, total)
            return total

        with for_(0, count) as channel:
            for offset in range(0, width, lanes):
                lines = [of_line(first + channel, line, offset=offset) for line in range(TAPS)]
                for i, vector in enumerate(times(POWERS, lines)):
                    spread.store(vector, channel, i, offset)

    def _add_chunk(
        self, sums: Buffer, x: Buffer, spread: Buffer, at: Sequence[Scalar], count: Size
    ) -> None:
        (panel, part, j, i, row), tile = at, self.tile
        indices = clamped_indices(row, tile.rows, x.shape[3])
        starts = [x.position(part, j, i, index, 0) for index in indices]
        offsets = range(0, tile.width, tile.lanes)
        with only_if(part.equals(0)):
            following = panel, j, i, row + tile.rows, 0
            sums.prefetch_run(tile.rows * tile.width, *following, to_write=True)

        def weights(term: Scalar) -> list[Scalar]:
            x.flat.prefetch(starts[0] + (x.shape[-1] * 2 + term) * tile.rows)
            return [spread.load(tile.lanes, term, i, offset) for offset in offsets]

        added = add_products(
            splats(0, tile.lanes, tile.rows * tile.vectors),
            count,
            lambda index, term: x.flat.element(starts[index] + term),
            weights,
        )
        places = [(panel, j, i, index, offset) for index in indices for offset in offsets]
        with only_if(part.equals(0)):
            for vector, place in zip(added, places, strict=True):
                sums.store(vector, *place)
        if x.shape[0] != 1:
            with only_if(part > 0):
                # All are loaded first, since the rows past the end repeat the last one.
                totals = [sums.load(tile.lanes, *place) for place in places]
                for vector, total, place in zip(added, totals, places, strict=True):
                    sums.store(vector + total, *place)
