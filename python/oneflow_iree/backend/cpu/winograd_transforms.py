"""The transforms of Winograd's F(4x4, 3x3), for a convolution and for its weight's gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oneflow_iree.backend.cpu.padding import padded
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import (
    multiply_add,
)
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder.control_flow import for_
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product, static

PIXELS, TAPS, PATCH = 4, 3, 6
"""Along one side."""
PLACES = PATCH**2
PLAIN_WINDOW = {"kernel_size": (TAPS, TAPS), "strides": (1, 1), "dilation_rate": (1, 1)}

_POINTS = (0, 0.75, -0.75, 1.5, -1.5)
"""With infinity. They give a quarter of the rounding error of the usual 0, 1, -1, 2 and -2."""

MOST_CANCELLED = 400
"""How many times the size of a tile's least line or column its terms may be, on average over a
vector of filters. It is about 40 for random numbers, and the rounding error grows with it."""

TINY = 1e-37


def _powers(count: int) -> list[list[float]]:
    """The matrix that gives a polynomial's values from so many coefficients."""
    of_points = [[point**i for i in range(count)] for point in _POINTS]
    return [*of_points, [*[0] * (count - 1), 1]]


# Toom-Cook's transforms, for the input, the weight and the result.
_VANISHING = [np.poly(np.delete(_POINTS, i)) for i in range(len(_POINTS))]
OF_INPUT = [*([*x[::-1].tolist(), 0] for x in _VANISHING), np.poly(_POINTS)[::-1].tolist()]
POWERS = _powers(TAPS)
SCALES = [*(1 / float(np.polyval(*x)) for x in zip(_VANISHING, _POINTS, strict=True)), 1]
OF_WEIGHT = [[x * scale for x in row] for row, scale in zip(POWERS, SCALES, strict=True)]
OF_RESULT = [list(column) for column in zip(*_powers(PIXELS), strict=True)]


def times(matrix: Sequence[Sequence[float]], vectors: Sequence[Scalar]) -> list[Scalar]:
    """The rows for a point and for its negative start alike, and the compiler shares that part."""

    def combined(factors: Sequence[float]) -> Scalar:
        is_signed = [
            any(row[i] == -x and list(map(abs, row)) == list(map(abs, factors)) for row in matrix)
            for i, x in enumerate(factors)
        ]
        order = sorted(range(len(factors)), key=lambda i: (is_signed[i], factors[i] != 1))
        (factor, first), *others = ((factors[i], vectors[i]) for i in order if factors[i])
        total = first if factor == 1 else first * factor
        for factor, x in others:
            total = x + total if factor == 1 else multiply_add(x.like(factor), x, total)
        return total

    return list(map(combined, matrix))


def lesser(x: Scalar, y: Scalar) -> Scalar:
    return select(x < y, x, y)


def tiles_along(size: Size) -> int:
    return math.ceil(static(size) / PIXELS)


def corner_of(task: Scalar, down: Size, across: Size) -> tuple[Scalar, Scalar, Scalar]:
    """The image, the line and the column of a tile's first pixel."""
    return task // across // down, task // across % down * PIXELS, task % across * PIXELS


def in_whole_tiles(
    x: Tensor, before: Sequence[int], result: Sequence[Size], side: int, lanes: int
) -> Tensor:
    """Padded, so that it has a square of this side for each tile of a result of these sizes."""
    ends = [(tiles_along(size) - 1) * PIXELS + side for size in result]
    sides = zip(ends, before, x.shape[1:3], strict=True)
    return padded(x, before, [end - start - static(size) for end, start, size in sides], lanes)


def transformed(
    x: Tensor, matrix: Sequence[Sequence[float]], lanes: int, chunk: int | None = None
) -> Tensor:
    """From `in_whole_tiles` to [image, tile down, tile across, place x channel].

    With a `chunk`, to [chunk, column of places, line of places, tile, channel of the chunk].
    """
    down, across = ((static(size) - len(matrix[0])) // PIXELS + 1 for size in x.shape[1:3])
    channels = static(x.shape[3])
    shape: Sequence[Size] = x.shape[0], down, across, PLACES * channels
    if chunk:
        shape = math.ceil(channels / chunk), PATCH, PATCH, x.shape[0] * (down * across), chunk
    kernel = _Patches(lanes, tuple(map(tuple, matrix)), (down, across), chunk)
    return run_tasks("winograd_input", [x], shape, kernel)


@dataclass(frozen=True)
class _Patches:
    """A task is a tile. The matrix has a column for each line that it reads."""

    lanes: int
    matrix: tuple[tuple[float, ...], ...]
    grid: tuple[int, int]
    chunk: int | None

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[3] if self.chunk else product(shape[:3])

    def __call__(self, task: Scalar, result: Buffer, x: Buffer) -> None:
        (image, top, left), lanes = corner_of(task, *self.grid), self.lanes
        channels, half = static(x.shape[3]), Buffer.on_stack([PATCH, PATCH, lanes], FLOAT32)
        side = len(self.matrix[0])
        with for_(0, channels, lanes) as first:
            channel, source = first, x
            if channels % lanes and self.chunk:
                source = x.first_lanes(channels - first, lanes)
            elif channels % lanes:
                channel = minimum(first, channels - lanes)
            with for_(0, side) as i:
                line = [source.load(lanes, image, top + i, left + j, channel) for j in range(side)]
                for index, vector in enumerate(times(self.matrix, line)):
                    half.store(vector, i, index, 0)
            with for_(0, PATCH) as j:
                column = [half.load(lanes, i, j, 0) for i in range(side)]
                for index, vector in enumerate(times(self.matrix, column)):
                    if self.chunk:
                        result.store(
                            vector, channel // self.chunk, j, index, task, channel % self.chunk
                        )
                    else:
                        result.rows.store(vector, task, (j + index * PATCH) * channels + channel)
