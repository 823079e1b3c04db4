"""Winograd's F(4x4, 3x3), which gets 4 x 4 pixels of a 3 x 3 convolution with a quarter of the
multiplications.

The weights and each 6 x 6 patch of the input are transformed. For each of the 36 places there is
then one matmul over the channels, and a last transform gives the pixels.

The transforms mix the pixels of a patch, so a NaN, an infinity or the rounding error of a very
large value reaches pixels that do not depend on it. A tile whose terms show this is summed
directly.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oneflow_iree.backend.cpu.panels import filters_in_panels
from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.registry import Kernel, has_static_weight, register, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import (
    CACHED_BYTES,
    Tile,
    add_products,
    multiply_add,
    splats,
    sum_of_lanes,
)
from oneflow_iree.backend.cpu.windows import window_dims, windows_type
from oneflow_iree.backend.cpu.winograd_products import WIDEST_PANEL, summed_products, tile_for
from oneflow_iree.backend.cpu.winograd_transforms import (
    MOST_CANCELLED,
    OF_RESULT,
    PATCH,
    PIXELS,
    PLACES,
    PLAIN_WINDOW,
    TAPS,
    TINY,
    Grid,
    lesser,
    picked,
    tiles_along,
    times,
)
from oneflow_iree.ir import Op, sizes
from oneflow_iree.ir.attributes import POSITIVE_INT, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop, only_if
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_PRODUCT
from oneflow_iree.lowering.builder.scalars import Scalar, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

# In the time of a multiply-add, for each number that a transform writes or reads.
_COST_OF_PATCH, _COST_OF_UNCACHED_PATCH, _COST_OF_WEIGHT = 12, 80, 4
_LEAST_GAIN = 1.3


def _applies(op: Op, unit: VectorUnit) -> bool:
    given, result = op.attributes, op.result.type
    is_plain = all(given[name] == x for name, x in PLAIN_WINDOW.items()) and given["groups"] == 1
    if not (is_plain and given["data_format"] == "channels_last" and has_static_weight(op)):
        return False
    if min(given["padding_before"]) < 0 or not all(isinstance(x, int) for x in result.sizes[1:]):
        return False
    batch = result.sizes[0] if isinstance(result.sizes[0], int) else 1
    (_, height, width, filters), channels = result.shape, op.operands[0].type.shape[-1]
    tiles = batch * tiles_along(height) * tiles_along(width)
    # `--split-batch` takes a large batch a sample at a time.
    of_sample = tiles // batch * PLACES * max(channels, filters) * FLOAT32.itemsize
    of_patch = _COST_OF_PATCH if of_sample <= CACHED_BYTES else _COST_OF_UNCACHED_PATCH
    of_tile = channels * filters + of_patch * (channels + filters)
    cost = PLACES * (tiles * of_tile + _COST_OF_WEIGHT * channels * filters)
    direct = batch * height * width * TAPS**2 * channels * filters
    fits = min(channels, filters) >= unit.lanes and channels * TAPS**2 <= LONGEST_PLAIN_PRODUCT
    return fits and cost * _LEAST_GAIN < direct


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    (x, weight, *_), (_, height, width, filters) = op.operands, op.result.type.shape
    tiles = sizes.product([x.type.sizes[0], tiles_along(height), tiles_along(width)])
    tile = tile_for(tiles, filters, unit)
    given = {name: op.attributes[name] for name in WINDOW}
    given |= {"filters": filters, "rows": tile.rows, "lanes": tile.lanes}
    inputs = [x, filters_in_panels(rewriter, weight, 1, tile, taps_last=True)]
    replace_with_post_ops(rewriter, "winograd_conv", inputs, **given)


register(
    Kernel(
        "winograd-kernel",
        "winograd_conv",
        ("conv",),
        _applies,
        _rewrite,
        is_contraction=True,
        refines="conv-kernel",
    )
)

define(
    "winograd_conv",
    "in weight operands*? -> out",
    Trait.OURS | Trait.READS_IN_PLACE | Trait.PER_SAMPLE,
    **WINDOW,
    filters=POSITIVE_INT,
    rows=POSITIVE_INT,
    lanes=POWER_OF_TWO,
    **POST_OPS,
)
type_rule("winograd_conv")(windows_type)


@lowers("winograd_conv")
def winograd_conv(
    x: Tensor,
    weight: Tensor,
    operands: list[Tensor],
    *,
    filters: int,
    rows: int,
    lanes: int,
    context: Context,
) -> Tensor:
    require_float32(x, weight)
    if any(context.attributes[name] != value for name, value in PLAIN_WINDOW.items()):
        raise Error("needs a 3 x 3 window, with no stride and no dilation")
    window, channels = window_dims(x, context), static(x.shape[-1])
    width = weight.type.shape[-1] if weight.rank else 1
    panels = math.ceil(filters / width)
    fits = min(channels, filters) >= lanes and width <= WIDEST_PANEL
    if not fits or width % lanes or weight.shape != (panels, TAPS**2 * channels, width):
        raise Error(f"has the weight {weight.type}, which does not fit {x.type} and its attributes")
    shape = (x.shape[0], *(static(dim.step.size) for dim in window), filters)
    grid = Grid.over(shape, [dim.padding for dim in window])
    tile = Tile(rows, width // lanes, lanes)
    pixels = _Pixels(lanes, grid, PostOps.of(context, operands, shape))
    # A profile counts the model's products, and not the fewer that are done.
    sums = summed_products(x, weight, tile, grid, product(shape) * (TAPS**2 * channels))
    return run_tasks("winograd_result", [sums, x, weight, *operands], shape, pixels)


@dataclass(frozen=True)
class _Pixels:
    """A task is a tile."""

    lanes: int
    grid: Grid
    post_ops: PostOps

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * (self.grid.down * self.grid.across)

    def __call__(
        self, task: Scalar, result: Buffer, sums: Buffer, x: Buffer, weight: Buffer, *others: Buffer
    ) -> None:
        lanes, (_, height, width, filters) = self.lanes, result.shape
        image, top, left = self.grid.corner(task)
        lines, columns = minimum(height - top, PIXELS), minimum(width - left, PIXELS)
        half = Buffer.on_stack([PIXELS, PATCH, lanes], FLOAT32)
        tile = Buffer.on_stack([PIXELS, PIXELS, lanes], FLOAT32)
        operands = [operand.rows for operand in others]
        with for_(0, filters, lanes) as unclamped:
            channel = minimum(unclamped, filters - lanes)
            terms = self._transform_columns(sums, task, unclamped, half)
            least = self._transform_lines(half, tile, lines, columns)
            cancelled = sum_of_lanes(terms / (least + TINY))
            with only_if(~(cancelled <= MOST_CANCELLED * lanes)), for_(0, lines) as i:
                direct = self._direct_sums(x, weight, (image, top + i, left), unclamped)
                for index, vector in enumerate(direct):
                    tile.store(vector, i, index, 0)
            with for_(0, lines) as i, for_(0, columns) as j:
                pixel = (image * height + top + i) * width + left + j
                result.rows.prefetch(pixel + PIXELS, channel, to_write=True)
                self.post_ops.store(
                    tile.load(lanes, i, j, 0), result.rows, operands, pixel, channel
                )

    def _transform_columns(
        self, sums: Buffer, task: Scalar, channel: Scalar, half: Buffer
    ) -> Scalar:
        """Gives the size of the terms of a pixel, at most."""
        width, gains = sums.shape[-1], np.abs(OF_RESULT).max(0).tolist()
        panel, offset = channel // width, channel % width

        def add_column(j: Scalar, size: list[Scalar]) -> list[Scalar]:
            starts = [sums.position(panel, j, i, task, offset) for i in range(PATCH)]
            column = [sums.flat.load(self.lanes, at) for at in starts]
            for at in starts:
                sums.flat.prefetch(at + width)  # the next tile's
            for i, vector in enumerate(times(OF_RESULT, column)):
                half.store(vector, i, j, 0)
            return [
                multiply_add(picked(gains, j), times([gains], list(map(abs, column)))[0], *size)
            ]

        return fori_loop(splats(0, self.lanes, 1), (0, PATCH, 1), add_column)[0]

    def _transform_lines(
        self, half: Buffer, tile: Buffer, lines: Scalar, columns: Scalar
    ) -> Scalar:
        """Gives the size of the least line or column. No one input reaches all four of either."""

        def add_line(i: Scalar, sizes: list[Scalar]) -> list[Scalar]:
            line = times(OF_RESULT, [half.load(self.lanes, i, j, 0) for j in range(PATCH)])
            for j, vector in enumerate(line):
                tile.store(vector, i, j, 0)
            first, *rest = of_pixels = list(map(abs, line))
            return [lesser(sizes[0], sum(rest, first)), *map(operator.add, sizes[1:], of_pixels)]

        start = [*splats(math.inf, self.lanes, 1), *splats(0, self.lanes, PIXELS)]
        least, *of_columns = fori_loop(start, (0, lines, 1), add_line)
        for j, size in enumerate(of_columns):
            least = select(columns > j, lesser(least, size), least)
        return least

    def _direct_sums(
        self, x: Buffer, weight: Buffer, corner: tuple[Scalar, Scalar, Scalar], first_filter: Scalar
    ) -> list[Scalar]:
        """For one line of a tile."""
        (image, top, left), channels, width = corner, static(x.shape[3]), weight.shape[2]
        panel, column = first_filter // width, first_filter % width

        def add_tap(tap: Scalar, totals: list[Scalar]) -> list[Scalar]:
            line, first = top + tap // TAPS, left + tap % TAPS
            starts = [self.grid.pixel(x, image, line, first + j) for j in range(PIXELS)]
            return add_products(
                totals,
                channels,
                lambda pixel, term: select(
                    starts[pixel][1], x.flat.element(starts[pixel][0] + term), 0
                ),
                lambda term: [weight.load(self.lanes, panel, term * TAPS**2 + tap, column)],
            )

        return fori_loop(splats(0, self.lanes, PIXELS), (0, TAPS**2, 1), add_tap)
