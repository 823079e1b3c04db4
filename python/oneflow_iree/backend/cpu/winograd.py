"""Winograd's F(4x4, 3x3), which gets 4 x 4 pixels of a 3 x 3 convolution with a quarter of the
multiplications.

The weights and each 6 x 6 patch of the input are transformed. For each of the 36 places there is
then one matmul over the channels, and a last transform gives the pixels. The weights are
transformed at each call, since they would take four times the memory.

The transforms mix the pixels of a patch, so a NaN, an infinity or the rounding error of a very
large value reaches pixels that do not depend on it. A tile whose terms show this is summed
directly.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oneflow_iree.backend.cpu.gemm import Gemm
from oneflow_iree.backend.cpu.padding import padded
from oneflow_iree.backend.cpu.panels import filters_in_panels
from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.registry import Kernel, has_static_weight, register, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import (
    CACHED_BYTES,
    Tile,
    add_products,
    best_tile,
    multiply_add,
    splats,
    sum_of_lanes,
)
from oneflow_iree.backend.cpu.windows import window_dims, windows_type
from oneflow_iree.ir import Op, sizes
from oneflow_iree.ir.attributes import POSITIVE_INT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop, only_if
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_PRODUCT
from oneflow_iree.lowering.builder.scalars import Scalar, constant, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_PIXELS, _TAPS, _PATCH = 4, 3, 6
"""Along one side."""
_PLACES = _PATCH**2
_PLAIN_WINDOW = {"kernel_size": (_TAPS, _TAPS), "strides": (1, 1), "dilation_rate": (1, 1)}

_POINTS = (0, 0.75, -0.75, 1.5, -1.5)
"""With infinity. They give a quarter of the rounding error of the usual 0, 1, -1, 2 and -2."""

_MOST_CANCELLED = 400
"""How many times the size of a tile's least line or column its terms may be, on average over a
vector of filters. It is about 40 for random numbers, and the rounding error grows with it."""

_TINY = 1e-37

# In the time of a multiply-add, for each number that a transform writes or reads.
_COST_OF_PATCH, _COST_OF_UNCACHED_PATCH, _COST_OF_WEIGHT = 12, 80, 64
_LEAST_GAIN = 1.3


def _transforms() -> list[list[list[float]]]:
    """Toom-Cook's, for the input, the weight and the result."""
    points = np.array(_POINTS, float)
    polynomials = [np.poly(np.delete(points, i)) for i in range(len(points))]
    scales = [np.polyval(x, point) for x, point in zip(polynomials, points, strict=True)]
    of_input = [*(np.append(x[::-1], 0) for x in polynomials), np.poly(points)[::-1]]

    def values(count: int) -> np.ndarray[tuple[int, ...], np.dtype[np.float64]]:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    of_weight = values(_TAPS) / np.array([*scales, 1])[:, None]
    return [x.tolist() for x in (np.array(of_input), of_weight, values(_PIXELS).T)]


_OF_INPUT, _OF_WEIGHT, _OF_RESULT = _transforms()


def _times(matrix: Sequence[Sequence[float]], vectors: Sequence[Scalar]) -> list[Scalar]:
    def combined(factors: Sequence[float]) -> Scalar:
        terms = sorted(zip(factors, vectors, strict=True), key=lambda term: term[0] != 1)
        (factor, first), *others = (term for term in terms if term[0])
        total = first if factor == 1 else first * factor
        for factor, x in others:
            total = multiply_add(x.like(factor), x, total)
        return total

    return list(map(combined, matrix))


def _lesser(x: Scalar, y: Scalar) -> Scalar:
    return select(x < y, x, y)


def _tiles(size: Size) -> int:
    return math.ceil(static(size) / _PIXELS)


def _applies(op: Op, unit: VectorUnit) -> bool:
    given, result = op.attributes, op.result.type
    is_plain = all(given[name] == x for name, x in _PLAIN_WINDOW.items()) and given["groups"] == 1
    if not (is_plain and given["data_format"] == "channels_last" and has_static_weight(op)):
        return False
    if min(given["padding_before"]) < 0 or not all(isinstance(x, int) for x in result.sizes[1:]):
        return False
    batch = result.sizes[0] if isinstance(result.sizes[0], int) else 1
    (_, height, width, filters), channels = result.shape, op.operands[0].type.shape[-1]
    tiles = batch * _tiles(height) * _tiles(width)
    # `--split-batch` takes a large batch a sample at a time.
    of_sample = tiles // batch * _PLACES * max(channels, filters) * FLOAT32.itemsize
    of_patch = _COST_OF_PATCH if of_sample <= CACHED_BYTES else _COST_OF_UNCACHED_PATCH
    of_tile = channels * filters + of_patch * (channels + filters)
    cost = _PLACES * (tiles * of_tile + _COST_OF_WEIGHT * channels * filters)
    direct = batch * height * width * _TAPS**2 * channels * filters
    fits = min(channels, filters) >= unit.lanes and channels * _TAPS**2 <= LONGEST_PLAIN_PRODUCT
    return fits and cost * _LEAST_GAIN < direct


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    (x, weight, *_), (_, height, width, filters) = op.operands, op.result.type.shape
    tiles = sizes.product([x.type.sizes[0], _tiles(height), _tiles(width)])
    tile = best_tile(tiles, filters, unit.lanes, unit.registers)
    given = {name: op.attributes[name] for name in WINDOW}
    given |= {"filters": filters, "rows": tile.rows, "lanes": tile.lanes}
    inputs = [x, filters_in_panels(rewriter, weight, 1, tile)]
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
    lanes=POSITIVE_INT,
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
    if any(context.attributes[name] != value for name, value in _PLAIN_WINDOW.items()):
        raise Error("needs a 3 x 3 window, with no stride and no dilation")
    window, channels = window_dims(x, context), static(x.shape[-1])
    width = weight.type.shape[-1] if weight.rank else 1
    panels, fits = math.ceil(filters / width), min(channels, filters) >= lanes
    if not fits or width % lanes or weight.shape != (panels, _TAPS**2 * channels, width):
        raise Error(f"has the weight {weight.type}, which does not fit {x.type} and its attributes")
    shape = (x.shape[0], *(static(dim.step.size) for dim in window), filters)
    counts = [_tiles(size) for size in shape[1:3]]
    before = [static(dim.padding) for dim in window]
    sides = zip(counts, before, x.shape[1:3], strict=True)
    after = [count * _PIXELS + _TAPS - 1 - start - static(size) for count, start, size in sides]
    x = padded(x, before, after, lanes)

    grid, tile = (x.shape[0], *counts), Tile(rows, width // lanes, lanes)
    patches = run_tasks("winograd_input", [x], (*grid, _PLACES * channels), _Patches(lanes))
    spread = run_tasks(
        "winograd_weight", [weight], (_PLACES * panels, channels, width), _Weights(tile)
    )
    gemm = Gemm(tile, _PLACES * panels, PostOps(), _PLACES)
    # A profile counts the model's products, and not the fewer that are done.
    products = product(shape) * (_TAPS**2 * channels)
    sums = run_tasks(
        "winograd_matmul", [patches, spread], (*grid, _PLACES * filters), gemm, products
    )
    pixels = _Pixels(lanes, PostOps.of(context, operands, shape))
    return run_tasks("winograd_result", [sums, x, weight, *operands], shape, pixels)


def _corner(task: Scalar, down: Size, across: Size) -> tuple[Scalar, Scalar, Scalar]:
    """The image, the line and the column of a tile's first pixel."""
    return task // across // down, task // across % down * _PIXELS, task % across * _PIXELS


@dataclass(frozen=True)
class _Patches:
    """To [image, tile down, tile across, place x channel]. A task is a tile."""

    lanes: int

    def tasks(self, shape: Sequence[Size]) -> Size:
        return product(shape[:3])

    def __call__(self, task: Scalar, result: Buffer, x: Buffer) -> None:
        (image, top, left), lanes = _corner(task, *result.shape[1:3]), self.lanes
        channels, half = static(x.shape[3]), Buffer.on_stack([_PATCH, _PATCH, lanes], FLOAT32)
        with for_(0, channels, lanes) as unclamped:
            channel = minimum(unclamped, channels - lanes)
            with for_(0, _PATCH) as i:
                line = [x.load(lanes, image, top + i, left + j, channel) for j in range(_PATCH)]
                for index, vector in enumerate(_times(_OF_INPUT, line)):
                    half.store(vector, i, index, 0)
            with for_(0, _PATCH) as j:
                column = [half.load(lanes, i, j, 0) for i in range(_PATCH)]
                for index, vector in enumerate(_times(_OF_INPUT, column)):
                    result.rows.store(vector, task, (j + index * _PATCH) * channels + channel)


@dataclass(frozen=True)
class _Weights:
    """To [place x panel, channel, column]. A task is one of six columns of places, for a panel."""

    tile: Tile

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] // _PATCH

    def __call__(self, task: Scalar, result: Buffer, weight: Buffer) -> None:
        lanes, panels, size = self.tile.lanes, weight.shape[0], product(result.shape[1:])
        source, target = (
            weight.viewed(panels, _TAPS, _TAPS, size),
            result.viewed(_PATCH, _PATCH, panels, size),
        )
        panel, j = task // _PATCH, task % _PATCH
        factors = [
            functools.reduce(
                lambda rest, row: select(j.equals(row), _OF_WEIGHT[row][tap], rest),
                range(_PATCH),
                constant(0, FLOAT32),
            )
            for tap in range(_TAPS)
        ]
        with for_(0, size, lanes) as at:
            column = []
            for i in range(_TAPS):
                first, *others = (source.load(lanes, panel, i, tap, at) for tap in range(_TAPS))
                column.append(first * factors[0])
                for factor, other in zip(factors[1:], others, strict=True):
                    column[-1] = multiply_add(factor, other, column[-1])
            for i, vector in enumerate(_times(_OF_WEIGHT, column)):
                target.store(vector, i, j, panel, at)


@dataclass(frozen=True)
class _Pixels:
    """A task is a tile."""

    lanes: int
    post_ops: PostOps

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * (_tiles(shape[1]) * _tiles(shape[2]))

    def __call__(
        self, task: Scalar, result: Buffer, sums: Buffer, x: Buffer, weight: Buffer, *others: Buffer
    ) -> None:
        lanes, (_, height, width, filters) = self.lanes, result.shape
        image, top, left = _corner(task, _tiles(height), _tiles(width))
        lines, columns = minimum(height - top, _PIXELS), minimum(width - left, _PIXELS)
        half = Buffer.on_stack([_PIXELS, _PATCH, lanes], FLOAT32)
        tile = Buffer.on_stack([_PIXELS, _PIXELS, lanes], FLOAT32)
        operands = [operand.rows for operand in others]
        with for_(0, filters, lanes) as unclamped:
            channel = minimum(unclamped, filters - lanes)
            terms = self._transform_columns(sums, task, channel, half)
            least = self._transform_lines(half, tile, lines, columns)
            cancelled = sum_of_lanes(terms / (least + _TINY))
            with only_if(~(cancelled <= _MOST_CANCELLED * lanes)), for_(0, lines) as i:
                direct = self._direct_sums(x, weight, (image, top + i, left), unclamped)
                for index, vector in enumerate(direct):
                    tile.store(vector, i, index, 0)
            with for_(0, lines) as i, for_(0, columns) as j:
                pixel = (image * height + top + i) * width + left + j
                self.post_ops.store(
                    tile.load(lanes, i, j, 0), result.rows, operands, pixel, channel
                )

    def _transform_columns(
        self, sums: Buffer, task: Scalar, channel: Scalar, half: Buffer
    ) -> Scalar:
        """Gives the size of the terms of a pixel, at most."""
        filters, gains = sums.shape[-1] // _PLACES, np.abs(_OF_RESULT).max(0).tolist()
        sizes = []
        for j in range(_PATCH):
            places = (channel + (i * _PATCH + j) * filters for i in range(_PATCH))
            column = [sums.rows.load(self.lanes, task, at) for at in places]
            sizes += _times([gains], list(map(abs, column)))
            for i, vector in enumerate(_times(_OF_RESULT, column)):
                half.store(vector, i, j, 0)
        return _times([gains], sizes)[0]

    def _transform_lines(
        self, half: Buffer, tile: Buffer, lines: Scalar, columns: Scalar
    ) -> Scalar:
        """Gives the size of the least line or column. No one input reaches all four of either."""

        def add_line(i: Scalar, sizes: list[Scalar]) -> list[Scalar]:
            line = _times(_OF_RESULT, [half.load(self.lanes, i, j, 0) for j in range(_PATCH)])
            for j, vector in enumerate(line):
                tile.store(vector, i, j, 0)
            first, *rest = of_pixels = list(map(abs, line))
            return [_lesser(sizes[0], sum(rest, first)), *map(operator.add, sizes[1:], of_pixels)]

        start = [*splats(math.inf, self.lanes, 1), *splats(0, self.lanes, _PIXELS)]
        least, *of_columns = fori_loop(start, (0, lines, 1), add_line)
        for j, size in enumerate(of_columns):
            least = select(columns > j, _lesser(least, size), least)
        return least

    def _direct_sums(
        self, x: Buffer, weight: Buffer, corner: tuple[Scalar, Scalar, Scalar], first_filter: Scalar
    ) -> list[Scalar]:
        """For one line of a tile."""
        (image, top, left), channels, width = corner, static(x.shape[3]), weight.shape[2]
        panel, column, run = first_filter // width, first_filter % width, _TAPS * channels

        def add_line(line: Scalar, totals: list[Scalar]) -> list[Scalar]:
            first = x.position(image, top + line, left, 0)
            return add_products(
                totals,
                run,
                lambda pixel, term: x.flat.element(first + pixel * channels + term),
                lambda term: [weight.load(self.lanes, panel, line * run + term, column)],
            )

        return fori_loop(splats(0, self.lanes, _PIXELS), (0, _TAPS, 1), add_line)
