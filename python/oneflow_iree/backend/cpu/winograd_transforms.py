"""The transforms of Winograd's F(4x4, 3x3), for a convolution and for its weight's gradient."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import (
    multiply_add,
)
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder.control_flow import for_
from oneflow_iree.lowering.builder.indexing import clamped
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, constant, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, static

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


def picked(values: Sequence[float], index: Scalar) -> Scalar:
    return functools.reduce(
        lambda rest, i: select(index.equals(i), values[i], rest),
        range(1, len(values)),
        constant(values[0], FLOAT32),
    )


def lesser(x: Scalar, y: Scalar) -> Scalar:
    return select(x < y, x, y)


def tiles_along(size: Size) -> int:
    return math.ceil(static(size) / PIXELS)


@dataclass(frozen=True)
class Grid:
    """The tiles of an image."""

    down: int
    across: int
    padding: tuple[int, ...] = (0, 0)
    """The zeros above and to the left of it. There are as many below and to the right as needed."""

    @classmethod
    def over(cls, result: Sequence[Size], padding: Sequence[Size] = (0, 0)) -> Grid:
        return cls(tiles_along(result[1]), tiles_along(result[2]), tuple(map(static, padding)))

    def corner(self, tile: Scalar) -> tuple[Scalar, Scalar, Scalar]:
        """The image, the line and the column of a tile's first pixel."""
        line = tile // self.across
        return line // self.down, line % self.down * PIXELS, tile % self.across * PIXELS

    def pixel(self, x: Buffer, image: Scalar, *place: Scalar) -> tuple[Scalar, Scalar]:
        """For a place in the padded image: where the nearest pixel is, and whether that is it."""
        line, column = (at - before for at, before in zip(place, self.padding, strict=True))
        near_line, near_column = clamped(line, x.shape[1]), clamped(column, x.shape[2])
        is_inside = near_line.equals(line) & near_column.equals(column)
        return x.position(image, near_line, near_column, 0), is_inside


def transformed(
    x: Tensor, matrix: Sequence[Sequence[float]], grid: Grid, lanes: int, chunk: int | None = None
) -> Tensor:
    """To [tile, place, channel].

    With a `chunk`, to [chunk, column of places, line of places, tile, channel of the chunk], and
    times the weight's `SCALES`, which cost least here.
    """
    tiles, channels = x.shape[0] * (grid.down * grid.across), static(x.shape[3])
    shape: Sequence[Size] = tiles, PLACES, channels
    if chunk:
        shape = math.ceil(channels / chunk), PATCH, PATCH, tiles, chunk
    kernel = _Patches(lanes, tuple(map(tuple, matrix)), grid, chunk)
    return run_tasks("winograd_input", [x], shape, kernel)


@dataclass(frozen=True)
class _Patches:
    """A task is a tile. The matrix has a column for each line that it reads."""

    lanes: int
    matrix: tuple[tuple[float, ...], ...]
    grid: Grid
    chunk: int | None

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[3 if self.chunk else 0]

    def __call__(self, task: Scalar, result: Buffer, x: Buffer) -> None:
        (image, top, left), lanes = self.grid.corner(task), self.lanes
        channels, half = static(x.shape[3]), Buffer.on_stack([PATCH, PATCH, lanes], FLOAT32)
        side = len(self.matrix[0])
        with for_(0, channels, lanes) as first:
            channel, source = first, x
            if channels % lanes and self.chunk:
                source = x.first_lanes(channels - first, lanes)
            elif channels % lanes:
                channel = minimum(first, channels - lanes)
            with for_(0, side) as i:
                line = self._line(source, (image, top + i - self.grid.padding[0], left, channel))
                for index, vector in enumerate(line):
                    half.store(vector, i, index, 0)
            with for_(0, PATCH) as j:
                column = [half.load(lanes, i, j, 0) for i in range(side)]
                for index, vector in enumerate(times(self.matrix, column)):
                    scaled = vector * (picked(SCALES, j) * SCALES[index]) if self.chunk else vector
                    result.store(scaled, *self._place(task, index, j, channel))
                    result.prefetch(*self._place(task + 1, index, j, channel), to_write=True)

    def _line(self, x: Buffer, at: Sequence[Scalar]) -> list[Scalar]:
        """Transformed. A pixel outside the image is read from inside, and then taken as 0."""
        (image, line, left, channel), (_, height, width, _) = at, x.shape
        vectors, last = [], (self.grid.across - 1) * PIXELS
        inside = clamped(line, height)
        for offset in (j - self.grid.padding[1] for j in range(len(self.matrix[0]))):
            column = left + offset
            may_be_outside = offset < 0 or last + offset >= static(width)
            read = clamped(column, width) if may_be_outside else column
            vector = x.load(self.lanes, image, inside, read, channel)
            vectors.append(select(read.equals(column), vector, 0) if may_be_outside else vector)
            if offset + self.grid.padding[1] >= len(self.matrix[0]) - PIXELS:
                x.prefetch(image, inside, column + PIXELS, channel)
        return [select(inside.equals(line), y, 0) for y in times(self.matrix, vectors)]

    def _place(self, tile: Scalar, i: int, j: Scalar, channel: Scalar) -> Sequence[Size]:
        if self.chunk:
            return channel // self.chunk, j, i, tile, channel % self.chunk
        return tile, j + i * PATCH, channel
