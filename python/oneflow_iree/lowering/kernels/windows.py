"""The kernel for windows within one channel: depthwise convolutions and maximum pools.

A vector is some channels of one pixel. The input is not padded: taps outside it read nothing.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from oneflow_iree.lowering.builder import Scalar, Size, maximum, minimum, static
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.tensors import as_index
from oneflow_iree.lowering.kernels.epilogue import Epilogue
from oneflow_iree.lowering.kernels.tiles import filled, multiply_add, parts

_WIDEST_TILE = 8
_ELEMENTS_PER_WORKGROUP = 2**14


@dataclass(frozen=True)
class Windows:
    """It sums products if it is given a weight, and else takes maxima."""

    lanes: int
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[int, ...]
    epilogue: Epilogue

    @staticmethod
    def workgroups(shape: tuple[Size, ...]) -> Size:
        return parts(shape[0] * shape[1], _lines_per_workgroup(shape))

    def __call__(self, workgroup: Scalar, result: Buffer, x: Buffer, *others: Buffer) -> None:
        batch, height, width, channels = result.shape
        share = _lines_per_workgroup(result.shape)
        first, operands = workgroup * share, [operand.rows for operand in others[1:]]
        with for_(first, minimum(first + share, as_index(batch * height))) as line:
            image, top = line // height, line % height * self.strides[0] - self.padding[0]
            for starts, taps in self._alike_tiles(static(x.shape[2]), static(width)):
                with (
                    for_(starts[0], starts[-1] + 1, len(taps)) as start,
                    for_(0, channels, self.lanes) as unclamped,
                ):
                    channel = minimum(unclamped, static(channels) - self.lanes)
                    corner = image, top, start * self.strides[1] - self.padding[1], channel
                    tile = self._tile(x, others[0] if others else None, corner, taps)
                    for index, total in enumerate(tile):
                        pixel = line * width + start + index
                        self.epilogue.store(total, result.rows, operands, pixel, channel)

    def _alike_tiles(self, size: int, count: int) -> Iterator[tuple[list[int], list[list[int]]]]:
        """Runs of tiles along a line, with the taps that are inside the input for each pixel."""
        widest = math.ceil(count / math.ceil(count / _WIDEST_TILE))

        def taps_inside(start: int) -> list[list[int]]:
            pixels = range(start, min(start + widest, count))
            lefts = (pixel * self.strides[1] - self.padding[1] for pixel in pixels)
            taps = range(self.kernel[1])
            return [[i for i in taps if 0 <= at + i * self.dilations[1] < size] for at in lefts]

        for taps, starts in itertools.groupby(range(0, count, widest), taps_inside):
            yield list(starts), taps

    def _tile(
        self, x: Buffer, weight: Buffer | None, corner: tuple[Scalar, ...], taps: list[list[int]]
    ) -> list[Scalar]:
        image, top, left, channel = corner
        step, flat, channels = self.dilations[0], x.flat, static(x.shape[3])

        def add_line(line: Scalar, tile: list[Scalar]) -> list[Scalar]:
            first = x.position(image, top + line * step, 0, channel) + left * channels
            columns = range(self.kernel[1])
            factors = [weight.load(self.lanes, line, i, channel) for i in columns] if weight else []
            uses = [
                (pixel * self.strides[1] + tap * self.dilations[1], pixel, tap)
                for pixel, inside in enumerate(taps)
                for tap in inside
            ]
            for offset, users in itertools.groupby(sorted(uses), lambda use: use[0]):
                value = flat.load(self.lanes, first + offset * channels)
                for _, pixel, tap in users:
                    tile[pixel] = (
                        multiply_add(value, factors[tap], tile[pixel])
                        if weight
                        else maximum(value, tile[pixel])
                    )
            # A tap in the padding adds nothing, unless its weight is not finite.
            for (pixel, inside), (tap, factor) in itertools.product(
                enumerate(taps), enumerate(factors)
            ):
                if tap not in inside:
                    tile[pixel] = multiply_add(factor.like(0), factor, tile[pixel])
            return tile

        first_line = parts(maximum(-top, 0), step)
        last_line = minimum(parts(maximum(x.shape[1] - top, 0), step), self.kernel[0])
        start = filled(0 if weight else -math.inf, self.lanes, 1)
        if weight and self.padding[0]:
            start = self._add_padding(
                start, weight, channel, 0, minimum(first_line, self.kernel[0])
            )
            start = self._add_padding(start, weight, channel, last_line, self.kernel[0])
        return fori_loop(start * len(taps), (first_line, last_line, 1), add_line)

    def _add_padding(
        self, sums: list[Scalar], weight: Buffer, channel: Scalar, first_line: Size, stop: Size
    ) -> list[Scalar]:
        def add_tap(tap: Scalar, totals: list[Scalar]) -> list[Scalar]:
            factor = weight.rows.load(self.lanes, tap, channel)
            return [multiply_add(factor.like(0), factor, totals[0])]

        return fori_loop(sums, (first_line * self.kernel[1], stop * self.kernel[1], 1), add_tap)


def _lines_per_workgroup(shape: tuple[Size, ...]) -> int:
    return math.ceil(_ELEMENTS_PER_WORKGROUP / (static(shape[2]) * static(shape[3])))
