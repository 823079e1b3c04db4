"""Kernels for the mean of each channel, and for normalising each row."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from iree.compiler import ir

from oneflow_iree.ir.types import FLOAT32, FLOAT64
from oneflow_iree.lowering.builder import Scalar, Size, maximum, minimum, select, size_as, static
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_SUM, is_within
from oneflow_iree.lowering.builder.tensors import as_index, product
from oneflow_iree.lowering.kernels.tiles import filled, parts

_MOST_VECTORS = 8
_ELEMENTS_PER_WORKGROUP = 2**14


@dataclass(frozen=True)
class ChannelMean:
    """A workgroup takes a few vectors of one image's channels."""

    lanes: int

    def workgroups(self, shape: Sequence[Size]) -> Size:
        return shape[0] * self._shares(static(shape[3]))[0]

    def _shares(self, channels: int) -> tuple[int, int]:
        vectors = math.ceil(channels / self.lanes)
        count = min(2 * math.ceil(vectors / (2 * _MOST_VECTORS)), vectors)
        return count, math.ceil(vectors / count)

    def __call__(self, workgroup: Scalar, result: Buffer, x: Buffer) -> None:
        _, height, width, channels = x.shape
        shares, vectors = self._shares(static(channels))
        image, first = workgroup // shares, workgroup % shares * vectors
        starts = [minimum((first + i) * self.lanes, channels - self.lanes) for i in range(vectors)]
        # There is a sum for each line, and one of the lines. A long one would drift in float32.
        of_line, of_image = (
            filled(0, self.lanes, vectors, FLOAT32 if is_within(n, LONGEST_PLAIN_SUM) else FLOAT64)
            for n in (width, height)
        )

        def add_line(line: Scalar, totals: list[Scalar]) -> list[Scalar]:
            def add_pixel(column: Scalar, sums: list[Scalar]) -> list[Scalar]:
                loaded = (x.load(self.lanes, image, line, column, start) for start in starts)
                return list(map(_add_to, sums, loaded))

            return list(map(_add_to, totals, fori_loop(of_line, (0, width, 1), add_pixel)))

        for start, total in zip(starts, fori_loop(of_image, (0, height, 1), add_line), strict=True):
            mean = total / size_as(height * width, total.dtype)
            result.store(mean.to(FLOAT32), image, 0, 0, start)


@dataclass(frozen=True)
class RowNormalization:
    """The arithmetic is that of `layer_normalization`. A row is a whole number of vectors."""

    lanes: int
    epsilon: float

    @staticmethod
    def workgroups(shape: Sequence[Size]) -> Size:
        return parts(product(shape[:-1]), _rows_per_workgroup(shape))

    def __call__(
        self, workgroup: Scalar, result: Buffer, x: Buffer, gamma: Buffer, beta: Buffer
    ) -> None:
        x, result, share = x.rows, result.rows, _rows_per_workgroup(x.shape)
        count, first = static(x.shape[1]), workgroup * share
        with for_(first, minimum(first + share, as_index(x.shape[0]))) as row:
            mean = self._sums(x, row, lambda element: [element], 1)[0] * (1 / count)

            def moments(element: Scalar) -> list[Scalar]:
                deviation = element - mean
                return [deviation, deviation * (1 / count) * deviation]

            total, squares = self._sums(x, row, moments, 2)
            rest = total * (1 / count)
            variance = select(squares < math.inf, maximum(squares - rest * rest, 0), squares)
            factor = 1 / sqrt(variance + self.epsilon)
            with for_(0, count, self.lanes) as column:
                y = (x.load(self.lanes, row, column) - mean - rest) * factor
                scale, shift = (each.load(self.lanes, column) for each in (gamma, beta))
                result.store(y * scale + shift, row, column)

    def _sums(
        self, x: Buffer, row: Scalar, terms: Callable[[Scalar], list[Scalar]], count: int
    ) -> list[Scalar]:
        # Several vectors a step, since each addition waits for the one before it.
        vectors = math.gcd(static(x.shape[1]) // self.lanes, 4)

        def add(column: Scalar, totals: list[Scalar]) -> list[Scalar]:
            loaded = (x.load(self.lanes, row, column + i * self.lanes) for i in range(vectors))
            by_sum = zip(*map(terms, loaded), totals, strict=True)
            return [functools.reduce(operator.add, each) for each in by_sum]

        bounds = 0, x.shape[1], vectors * self.lanes
        return list(map(_sum_of_lanes, fori_loop(filled(0, self.lanes, count), bounds, add)))


def _add_to(total: Scalar, term: Scalar) -> Scalar:
    return total + term.to(total.dtype)


def _rows_per_workgroup(shape: Sequence[Size]) -> int:
    return math.ceil(_ELEMENTS_PER_WORKGROUP / static(shape[-1]))


def _sum_of_lanes(vector: Scalar) -> Scalar:
    total = emit(
        "vector.reduction",
        [vector.mlir],
        ir.F32Type.get(),
        kind=ir.Attribute.parse("#vector.kind<add>"),
        fastmath=ir.Attribute.parse("#arith.fastmath<reassoc>"),
    )
    return Scalar(total, FLOAT32)
