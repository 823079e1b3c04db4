"""The kernel for matmuls and convolutions with packed weights.

A row of the result is a pixel. A tile reads the windows of its pixels where they lie in the padded
input, so there is no im2col, and streams one panel of the weights. A matmul has no spatial axes.
With int8 weights, the input is int16 and each step of a sum takes two terms.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.ir.types import FLOAT32, FLOAT64, INT32
from oneflow_iree.lowering.builder import Scalar, Size, minimum, product, static
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_PRODUCT
from oneflow_iree.lowering.builder.tensors import as_index
from oneflow_iree.lowering.kernels.epilogue import Epilogue
from oneflow_iree.lowering.kernels.tiles import (
    add_pairs,
    add_products,
    add_products_in_blocks,
    clamped,
    filled,
    in_rows,
    multiply_add,
    parts,
)

_CACHED_WEIGHTS = 128 * 1024
"""The bytes of weights that a workgroup goes through for each tile of rows, if a panel is less."""

_WORKGROUPS = 16
_LEAST_PRODUCTS = 2**18
"""A workgroup with fewer costs more to start than to run."""

_FEWEST_TILES = 16
"""Each workgroup reads its weights from far away once, so it should use them this often."""


@dataclass(frozen=True)
class WorkgroupTile:
    """How much of the result one workgroup computes."""

    rows: int
    panels: int

    @classmethod
    def of(
        cls, rows: Size, tile_rows: int, weight_shape: Sequence[int], itemsize: int
    ) -> WorkgroupTile:
        panels, panel_size = weight_shape[0], math.prod(weight_shape[1:])
        tiles = static(parts(rows, tile_rows)) if isinstance(rows, int) else 2 * _FEWEST_TILES
        wanted = min(_WORKGROUPS, tiles * tile_rows * panels * panel_size // _LEAST_PRODUCTS) or 1
        most_cuts = max(tiles // _FEWEST_TILES, 1)
        fitting = min(_CACHED_WEIGHTS // (panel_size * itemsize), panels * most_cuts // wanted)
        together = max(n for n in range(1, max(fitting, 1) + 1) if panels % n == 0)
        cuts = static(parts(wanted, panels // together)) if isinstance(rows, int) else 1
        if panel_size * itemsize * panels > _CACHED_WEIGHTS:
            cuts = min(cuts, most_cuts)
        return cls(static(parts(tiles, cuts)) * tile_rows, together)

    def workgroups(self, rows: Size, panels: int) -> Size:
        return parts(rows, self.rows) * (panels // self.panels)


@dataclass(frozen=True)
class Dense:
    tile_rows: int
    lanes: int
    share: WorkgroupTile
    epilogue: Epilogue
    groups: int = 1
    kernel: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()

    def __call__(
        self, workgroup: Scalar, result: Buffer, x: Buffer, weight: Buffer, *operands: Buffer
    ) -> None:
        rows, shares = result.rows.shape[0], static(weight.shape[0]) // self.share.panels
        first_row = workgroup // shares * self.share.rows
        first_panel = workgroup % shares * self.share.panels
        last_row = minimum(first_row + self.share.rows, as_index(rows))
        filters = static(result.shape[-1]) // self.groups
        panels, width = static(weight.shape[0]) // self.groups, static(weight.shape[2])
        channels = static(x.shape[-1]) // self.groups
        with for_(first_row, last_row, self.tile_rows) as row:
            pixels = clamped(row, self.tile_rows, rows)
            corners = [self._corner(pixel, x, result) for pixel in pixels]
            with for_(first_panel, first_panel + self.share.panels) as panel:
                group = panel // panels if self.groups > 1 else 0
                tile = self._sums(x, [at + group * channels for at in corners], weight, panel)
                starts = (panel % panels * width + i for i in range(0, width, self.lanes))
                columns = [minimum(at, filters - self.lanes) + group * filters for at in starts]
                others = [operand.rows for operand in operands]
                for pixel, sums in zip(pixels, in_rows(tile, self.tile_rows), strict=True):
                    for column, total in zip(columns, sums, strict=True):
                        self.epilogue.store(total, result.rows, others, pixel, column)

    def _corner(self, pixel: Scalar, x: Buffer, result: Buffer) -> Scalar:
        """Where the pixel's window starts in the input."""
        if set(self.kernel + self.strides) <= {1}:
            return x.rows.position(pixel, 0)
        indices: list[Scalar] = []
        for size, stride in zip(result.shape[-2:0:-1], self.strides[::-1], strict=True):
            indices.insert(0, pixel % size * stride)
            pixel //= size
        return x.position(pixel, *indices, 0)

    def _sums(
        self, x: Buffer, corners: Sequence[Scalar], weight: Buffer, panel: Scalar
    ) -> list[Scalar]:
        _, steps, width, *pair = map(static, weight.shape)
        taps, inputs, weights = list(self.kernel), x.flat, weight.flat
        # The taps of a row of the window are neighbours in memory, if nothing lies between them.
        if taps and self.groups == 1 and self.dilations[-1] == 1:
            taps[-1] = 1
        run, terms = steps // math.prod(taps), math.prod(pair)
        is_long = not pair and steps > LONGEST_PLAIN_PRODUCT

        def add_run(tap: Scalar, tile: list[Scalar]) -> list[Scalar]:
            offset, rest = as_index(0), tap
            for axis in reversed(range(len(taps))):
                offset += rest % taps[axis] * self.dilations[axis] * product(x.shape[axis + 2 :])
                rest //= taps[axis]
            starts = [corner + offset for corner in corners]

            def left(row: int, step: Scalar) -> Scalar:
                at = starts[row] + step * terms
                return inputs.load(terms, at) if pair else inputs.element(at)

            def right(step: Scalar) -> list[Scalar]:
                first = (panel * steps + tap * run + step) * (width * terms)
                places = range(0, width * terms, self.lanes * terms)
                return [weights.load(self.lanes * terms, first + i).to(x.dtype) for i in places]

            if not is_long:
                return add_products(tile, run, left, right, add_pairs if pair else multiply_add)
            return add_products_in_blocks(tile, run, left, right)

        count = self.tile_rows * width // self.lanes
        zeros = filled(0, self.lanes, count, INT32 if pair else FLOAT64 if is_long else FLOAT32)
        return fori_loop(zeros, (0, math.prod(taps), 1), add_run)
