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


def _transforms() -> list[list[list[float]]]:
    """Toom-Cook's, for the input, the weight and the result."""
    points = np.array(_POINTS, float)
    polynomials = [np.poly(np.delete(points, i)) for i in range(len(points))]
    scales = [np.polyval(x, point) for x, point in zip(polynomials, points, strict=True)]
    of_input = [*(np.append(x[::-1], 0) for x in polynomials), np.poly(points)[::-1]]

    def values(count: int) -> np.ndarray[tuple[int, ...], np.dtype[np.float64]]:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    of_weight = values(TAPS) / np.array([*scales, 1])[:, None]
    return [x.tolist() for x in (np.array(of_input), of_weight, values(PIXELS).T)]


OF_INPUT, OF_WEIGHT, OF_RESULT = _transforms()


def times(matrix: Sequence[Sequence[float]], vectors: Sequence[Scalar]) -> list[Scalar]:
    def combined(factors: Sequence[float]) -> Scalar:
        terms = sorted(zip(factors, vectors, strict=True), key=lambda term: term[0] != 1)
        (factor, first), *others = (term for term in terms if term[0])
        total = first if factor == 1 else first * factor
        for factor, x in others:
            total = multiply_add(x.like(factor), x, total)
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


def transformed(x: Tensor, matrix: Sequence[Sequence[float]], lanes: int) -> Tensor:
    """From `in_whole_tiles` to [image, tile down, tile across, place x channel]."""
    counts = [(size - len(matrix[0])) // PIXELS + 1 for size in x.shape[1:3]]
    shape = x.shape[0], *counts, PLACES * x.shape[3]
    return run_tasks("winograd_input", [x], shape, _Patches(lanes, tuple(map(tuple, matrix))))


@dataclass(frozen=True)
class _Patches:
    """A task is a tile. The matrix has a column for each line that it reads."""

    lanes: int
    matrix: tuple[tuple[float, ...], ...]

    def tasks(self, shape: Sequence[Size]) -> Size:
        return product(shape[:3])

    def __call__(self, task: Scalar, result: Buffer, x: Buffer) -> None:
        (image, top, left), lanes = corner_of(task, *result.shape[1:3]), self.lanes
        channels, half = static(x.shape[3]), Buffer.on_stack([PATCH, PATCH, lanes], FLOAT32)
        side = len(self.matrix[0])
        with for_(0, channels, lanes) as unclamped:
            channel = minimum(unclamped, channels - lanes)
            with for_(0, side) as i:
                line = [x.load(lanes, image, top + i, left + j, channel) for j in range(side)]
                for index, vector in enumerate(times(self.matrix, line)):
                    half.store(vector, i, index, 0)
            with for_(0, PATCH) as j:
                column = [half.load(lanes, i, j, 0) for i in range(side)]
                for index, vector in enumerate(times(self.matrix, column)):
                    result.rows.store(vector, task, (j + index * PATCH) * channels + channel)
