"""The kernels for windows within one channel: depthwise convolutions, and max and average pools.

A vector is some channels of one pixel. The input is not padded: taps outside it read nothing.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.registry import Kernel, has_static_weight, register, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import (
    ELEMENTS_PER_TASK,
    ceil_div,
    lanes_for,
    multiply_add,
    splats,
)
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import POWER_OF_TWO, Attributes
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule
from oneflow_iree.ir.types import FLOAT32, FLOAT64, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_SUM, is_within
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, size_as, static
from oneflow_iree.lowering.builder.windows import Layout, Window, WindowDim
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW, image_type
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

CHANNELS_LAST = Layout("channels_last")

_WIDEST_WINDOW = 13
"""A line of the window is written out."""
_MOST_TAPS = 1024
"""The kernel adds them one after another."""
_WIDEST_TILE = 8
_MOST_VECTORS = 8
"""That a task of a global average pool takes."""


def is_depthwise(conv: Op) -> bool:
    """It must be channels-last."""
    return bool(conv.attributes["groups"] > 1 and conv.operands[1].type.shape[-1] == 1)


def _takes_images(op: Op) -> bool:
    sizes = op.operands[0].type.sizes
    is_channels_last = op.attributes["data_format"] == "channels_last"
    return is_channels_last and len(sizes) == 4 and isinstance(sizes[3], int)


def _has_short_windows(op: Op) -> bool:
    """Which taps fall outside a line is settled at compile time, so the width must be static."""
    if not _takes_images(op) or not isinstance(op.operands[0].type.sizes[2], int):
        return False
    return bool(op.attributes["kernel_size"][1] <= _WIDEST_WINDOW)


def _suits_depthwise(op: Op, _: VectorUnit) -> bool:
    if not (_has_short_windows(op) and is_depthwise(op) and has_static_weight(op)):
        return False
    channels, *taps, _one = op.operands[1].type.shape
    has_one_filter_each = channels == op.operands[0].type.shape[-1]
    is_cropped = min(op.attributes["padding_before"]) < 0
    return has_one_filter_each and not is_cropped and math.prod(taps) <= _MOST_TAPS


def _use_depthwise(rewriter: Rewriter, unit: VectorUnit) -> None:
    """The weight becomes [height, width, channel]."""
    x, weight = rewriter.op.operands[:2]
    by_tap = rewriter.transpose(rewriter.reshape(weight, weight.type.shape[:-1]), [1, 2, 0])
    window = {name: rewriter.op.attributes[name] for name in WINDOW}
    lanes = lanes_for(x.type.shape[-1], unit)
    replace_with_post_ops(rewriter, "depthwise_conv", [x, by_tap], **window, lanes=lanes)


def _suits_max_pool(op: Op, _: VectorUnit) -> bool:
    return _has_short_windows(op) and not any(indices.is_used for indices in op.results[1:])


def _use_max_pool(rewriter: Rewriter, unit: VectorUnit) -> None:
    op, attributes = rewriter.op, rewriter.op.attributes
    maxima = rewriter.add(
        "window_maximum",
        op.operands,
        op.result.type,
        kernel_size=attributes["kernel_size"],
        strides=attributes["stride"],
        dilation_rate=attributes["dilation"],
        padding_before=attributes["padding"],
        ceil_mode=attributes["ceil_mode"],
        lanes=lanes_for(op.result.type.shape[3], unit),
    )
    rewriter.replace(maxima)


register(
    Kernel(
        "depthwise-conv-kernel",
        "depthwise_conv",
        ("conv",),
        _suits_depthwise,
        _use_depthwise,
        is_contraction=True,
    )
)
register(
    Kernel("max-pool-kernel", "window_maximum", ("max_pool_2d",), _suits_max_pool, _use_max_pool)
)

define(
    "depthwise_conv",
    "in weight operands*? -> out",
    Trait.OURS | Trait.PER_SAMPLE | Trait.READS_IN_PLACE,
    **WINDOW,
    lanes=POWER_OF_TWO,
    **POST_OPS,
)
define(
    "window_maximum",
    "in -> out",
    Trait.OURS | Trait.PER_SAMPLE,
    **WINDOW,
    ceil_mode=False,
    lanes=POWER_OF_TWO,
)


@type_rule("depthwise_conv window_maximum")
def windows_type(
    x: TensorType, *_: object, attributes: Attributes, filters: int | None = None
) -> TensorType:
    counts = Window.of(attributes).counts(x.sizes[1:-1])
    return image_type(x, "channels_last", counts, filters).with_dtype(FLOAT32)


@lowers("depthwise_conv")
def depthwise_conv(
    x: Tensor, weight: Tensor, operands: list[Tensor], *, context: Context
) -> Tensor:
    require_float32(weight)
    if weight.shape != (*context.attributes["kernel_size"], *x.shape[-1:]):
        raise Error(f"has the weight {weight.type}, which does not fit {x.type} and its attributes")
    return _lower("depthwise_conv", x, [weight, *operands], context)


@lowers("window_maximum")
def max_pool(x: Tensor, *, context: Context) -> Tensor:
    return _lower("window_maximum", x, [], context)


def _lower(name: str, x: Tensor, others: list[Tensor], context: Context) -> Tensor:
    attributes = context.attributes
    _require_image(x, attributes["lanes"])
    shape = (x.shape[0], *(dim.step.size for dim in window_dims(x, context)), x.shape[3])
    post_ops = PostOps.of(context, others[1:], shape) if others else PostOps()
    taps, strides, dilations, padding = (attributes[name] for name in WINDOW)
    kernel = Windows(attributes["lanes"], taps, strides, dilations, padding, post_ops)
    products = product([*shape, *kernel.kernel]) if others else 0
    return run_tasks(name, [x, *others], shape, kernel, products)


def _require_image(x: Tensor, lanes: int) -> None:
    require_float32(x)
    if x.rank != 4 or static(x.shape[3]) < lanes:
        raise Error(f"needs images of {lanes} channels or more, not {x.type}")


def window_dims(x: Tensor, context: Context) -> list[WindowDim]:
    window = Window.of(context.attributes)
    if any(amount < 0 for amount in window.padding):
        raise Error("does not take negative padding")
    return window.over(CHANNELS_LAST.split(x.shape)[2])


@dataclass(frozen=True)
class Lines:
    """Where the lines of one image lie."""

    elements: Buffer
    height: Size
    width: int
    pitch: int
    """From one pixel to the next."""
    start: Callable[[Scalar, Scalar], Scalar]
    """Of a line, at a channel."""


@dataclass(frozen=True)
class Windows:
    """It sums products if it is given a weight, and else takes maxima."""

    lanes: int
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[int, ...]
    post_ops: PostOps

    @staticmethod
    def tasks(shape: Sequence[Size]) -> Size:
        return ceil_div(shape[0] * shape[1], _lines_per_task(shape))

    def __call__(self, task: Scalar, result: Buffer, x: Buffer, *others: Buffer) -> None:
        batch, height, _, channels = result.shape
        first = task * (share := _lines_per_task(result.shape))
        with for_(first, minimum(first + share, as_index(batch * height))) as line:
            image, sizes = line // height, (x.shape[1], static(x.shape[2]), static(channels))
            lines = Lines(x.flat, *sizes, lambda row, at: x.position(image, row, 0, at))
            weight = others[0] if others else None
            self.write_line(result, lines, weight, others[1:], image, line % height, (0, channels))

    def write_line(
        self,
        result: Buffer,
        x: Lines,
        weight: Buffer | None,
        operands: Sequence[Buffer],
        image: Scalar,
        line: Scalar,
        channels: tuple[Size, Size],
    ) -> None:
        _, height, width, all_channels = result.shape
        top, others = line * self.strides[0] - self.padding[0], [y.rows for y in operands]
        for starts, taps in self._alike_tiles(x.width, static(width)):
            with (
                for_(starts[0], starts[-1] + 1, len(taps)) as start,
                for_(*channels, self.lanes) as unclamped,
            ):
                channel = minimum(unclamped, static(all_channels) - self.lanes)
                corner = top, start * self.strides[1] - self.padding[1], channel
                first = (image * height + line) * width + start
                places = [(first + index, channel) for index in range(len(taps))]
                totals = self.post_ops.apply_to_each(
                    self._tile(x, weight, corner, taps), others, places
                )
                for total, place in zip(totals, places, strict=True):
                    result.rows.store(total, *place)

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
        self, x: Lines, weight: Buffer | None, corner: tuple[Scalar, ...], taps: list[list[int]]
    ) -> list[Scalar]:
        top, left, channel = corner
        step, flat, channels = self.dilations[0], x.elements, x.pitch

        def add_line(line: Scalar, tile: list[Scalar]) -> list[Scalar]:
            first = x.start(top + line * step, channel) + left * channels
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

        first_line = ceil_div(maximum(-top, 0), step)
        last_line = minimum(ceil_div(maximum(x.height - top, 0), step), self.kernel[0])
        start = splats(0 if weight else -math.inf, self.lanes, 1)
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


def _lines_per_task(shape: Sequence[Size]) -> int:
    return math.ceil(ELEMENTS_PER_TASK / (static(shape[2]) * static(shape[3])))


def _suits_average_pool(op: Op, _: VectorUnit) -> bool:
    return _takes_images(op) and op.result.type.shape[1:3] == (1, 1)


def _use_average_pool(rewriter: Rewriter, unit: VectorUnit) -> None:
    op, lanes = rewriter.op, lanes_for(rewriter.op.result.type.shape[3], unit)
    rewriter.replace(rewriter.add("channel_mean", op.operands, op.result.type, lanes=lanes))


register(
    Kernel(
        "average-pool-kernel",
        "channel_mean",
        ("adaptive_avg_pool2d",),
        _suits_average_pool,
        _use_average_pool,
    )
)

define("channel_mean", "in -> out", Trait.OURS | Trait.PER_SAMPLE, lanes=POWER_OF_TWO)


@type_rule("channel_mean")
def _channel_mean(x: TensorType) -> TensorType:
    return image_type(x, "channels_last", (1, 1))


@lowers("channel_mean")
def channel_mean(x: Tensor, *, lanes: int) -> Tensor:
    _require_image(x, lanes)
    return run_tasks("channel_mean", [x], (x.shape[0], 1, 1, x.shape[3]), _MeanMicrokernel(lanes))


@dataclass(frozen=True)
class _MeanMicrokernel:
    """A task takes a few vectors of one image's channels."""

    lanes: int

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * self._shares(static(shape[3]))[0]

    def _shares(self, channels: int) -> tuple[int, int]:
        vectors = math.ceil(channels / self.lanes)
        count = min(2 * math.ceil(vectors / (2 * _MOST_VECTORS)), vectors)
        return count, math.ceil(vectors / count)

    def __call__(self, task: Scalar, result: Buffer, x: Buffer) -> None:
        _, height, width, channels = x.shape
        shares, vectors = self._shares(static(channels))
        image, first = task // shares, task % shares * vectors
        starts = [minimum((first + i) * self.lanes, channels - self.lanes) for i in range(vectors)]
        # There is a sum for each line, and one of the lines. A long one would drift in float32.
        of_line, of_image = (
            splats(0, self.lanes, vectors, FLOAT32 if is_within(n, LONGEST_PLAIN_SUM) else FLOAT64)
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


def _add_to(total: Scalar, term: Scalar) -> Scalar:
    return total + term.to(total.dtype)
