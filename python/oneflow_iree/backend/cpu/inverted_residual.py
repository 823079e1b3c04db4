"""The kernel for a 1 x 1 convolution that widens an image, and the depthwise one that follows it.

The wide image is the largest tensor of such a network, and this never stores it. A task takes a few
channels, and keeps only the lines that the window is on, on the stack.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from oneflow_iree.backend.cpu.post_ops import BINARY_POST_OPS, POST_OPS, PostOps
from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import Tile, add_products, clamped_indices, splats
from oneflow_iree.backend.cpu.windows import Lines, Windows, window_dims, windows_type
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import POSITIVE_INT, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.kernels import CACHE_LINE, Buffer
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_PRODUCT
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_FLOATS_ON_STACK = 6912
_MOST_ROWS, _MOST_VECTORS = 8, 3
_VECTORS_IN_LOCKSTEP = 4
_TASKS_OF_AN_IMAGE = 12
_MOST_STRIPS = 4
"""The lines at the border of two strips are computed for both."""


def _tile_for(depthwise: Op, unit: VectorUnit) -> Tile | None:
    """The widest whose lines fit on the stack, and that leaves enough tasks."""
    _, _, columns, channels = depthwise.operands[0].type.shape
    pixels = depthwise.attributes["kernel_size"][0] * columns
    fitting = [
        count
        for count in range(1, _MOST_VECTORS + 1)
        if channels % (count * unit.lanes) == 0 and pixels * count * unit.lanes <= _FLOATS_ON_STACK
    ]
    if not fitting:
        return None
    vectors = max(
        n for n in fitting if n == 1 or 2 * channels >= _TASKS_OF_AN_IMAGE * n * unit.lanes
    )
    most_rows = min(_MOST_ROWS, (unit.registers - 1) // vectors - 1)
    return Tile(math.ceil(columns / math.ceil(columns / most_rows)), vectors, unit.lanes)


def _applies(depthwise: Op, unit: VectorUnit) -> bool:
    wide = depthwise.operands[0]
    first = wide.produced_by("packed_conv") if wide.has_one_use else None
    if not first or first.operands[0].type.dtype != FLOAT32 or first.attributes["groups"] > 1:
        return False
    given, (x, _, *operands) = first.attributes, first.operands
    steps = (*given["kernel_size"], *given["strides"], *depthwise.attributes["dilation_rate"])
    return (
        set(steps) == {1}
        and not any(given["padding_before"])
        and isinstance(x.type.sizes[1], int)
        and x.type.shape[3] <= min(wide.type.shape[3] // 2, LONGEST_PLAIN_PRODUCT)
        and all(y.type.rank == 1 for y in operands)
        and _tile_for(depthwise, unit) is not None
    )


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    first, tile = op.operands[0].producer, _tile_for(op, unit)
    assert first
    assert tile
    given = op.attributes | {f"first_{name}": first.attributes[name] for name in POST_OPS}
    given |= {"filters": first.attributes["filters"], "rows": tile.rows, "vectors": tile.vectors}
    operands = [*first.operands[:2], op.operands[1], *first.operands[2:], *op.operands[2:]]
    rewriter.replace(rewriter.add("expanding_depthwise_conv", operands, op.result.type, **given))


register(
    Kernel(
        "inverted-residual-kernel",
        "expanding_depthwise_conv",
        ("depthwise_conv",),
        _applies,
        _rewrite,
        is_contraction=True,
    )
)

# The operands are those of the first post-ops, and then those of the others.
define(
    "expanding_depthwise_conv",
    "in panels weight operands*? -> out",
    Trait.OURS | Trait.READS_IN_PLACE | Trait.PER_SAMPLE,
    **WINDOW,
    filters=POSITIVE_INT,
    rows=POSITIVE_INT,
    vectors=POSITIVE_INT,
    lanes=POWER_OF_TWO,
    **{f"first_{name}": kind for name, kind in POST_OPS.items()},
    **POST_OPS,
)
type_rule("expanding_depthwise_conv")(windows_type)


@lowers("expanding_depthwise_conv")
def expanding_depthwise_conv(
    x: Tensor, panels: Tensor, weight: Tensor, operands: list[Tensor], *, context: Context
) -> Tensor:
    require_float32(x, panels, weight)
    given = context.attributes
    tile, channels = Tile(given["rows"], given["vectors"], given["lanes"]), given["filters"]
    fits = x.rank == 4 and panels.rank == 3 and weight.shape == (*given["kernel_size"], channels)
    count, terms, width = panels.type.shape if fits else (0, 0, 0)
    if (
        count * width < channels
        or terms != x.shape[3]
        or width % tile.lanes
        or channels % tile.width
    ):
        raise Error(f"has the weights {panels.type} and {weight.type}, which do not fit {x.type}")
    lines = given["kernel_size"][0] * static(x.shape[2]) * tile.width
    if set(given["dilation_rate"]) != {1} or lines > _FLOATS_ON_STACK:
        raise Error("cannot keep the lines of its window on the stack")
    shape = (x.shape[0], *(static(dim.step.size) for dim in window_dims(x, context)), channels)
    count = sum(BINARY_POST_OPS.get(name, 0) for name in given["first_post_ops"])
    first = PostOps.of(context, operands[:count], [channels], "first_")
    taps, strides, dilations, padding = (given[name] for name in WINDOW)
    last = PostOps.of(context, operands[count:], shape)
    windows = Windows(tile.lanes, taps, strides, dilations, padding, last)
    products = product([*x.shape, channels]) + product([*shape, *windows.kernel])
    kernel = _Microkernel(tile, first, count, windows)
    return run_tasks("inverted_residual", [x, panels, weight, *operands], shape, kernel, products)


@dataclass(frozen=True)
class _Microkernel:
    """A task is a tile's channels, for a strip of lines of one image."""

    tile: Tile
    first_post_ops: PostOps
    first_operands: int
    windows: Windows

    def _parts(self, shape: Sequence[Size]) -> tuple[int, int]:
        panels = static(shape[3]) // self.tile.width
        strips = min(math.ceil(_TASKS_OF_AN_IMAGE / panels), _MOST_STRIPS, static(shape[1]))
        return strips, panels

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * math.prod(self._parts(shape))

    def __call__(
        self,
        task: Scalar,
        result: Buffer,
        x: Buffer,
        panels: Buffer,
        weight: Buffer,
        *others: Buffer,
    ) -> None:
        (strips, across), windows, width = self._parts(result.shape), self.windows, self.tile.width
        image, strip, channel = (
            task // across // strips,
            task // across % strips,
            task % across * width,
        )
        first_operands, operands = others[: self.first_operands], others[self.first_operands :]
        height, columns, kept = x.shape[1], static(x.shape[2]), windows.kernel[0]
        ring = Buffer.on_stack([kept, columns, width], FLOAT32)
        lines = Lines(
            ring.flat,
            height,
            columns,
            width,
            lambda row, at: ring.position(row % kept, 0, at - channel),
        )

        def add_line(line: Scalar, done: list[Scalar]) -> list[Scalar]:
            top = line * windows.strides[0] - windows.padding[0]
            stop = minimum(top + kept, as_index(height))
            with for_(0, result.shape[2]) as pixel:
                for at in range(0, width, CACHE_LINE // FLOAT32.itemsize):
                    result.prefetch(image, line, pixel, channel + at, to_write=True)
            with for_(maximum(top, done[0]), stop) as row:
                self._widen(x, panels, (image, row, channel), ring)
                self._finish(ring, row % kept, channel, first_operands)
            windows.write_line(
                result, lines, weight, operands, image, line, (channel, channel + width)
            )
            return [maximum(stop, done[0])]

        first, stop = ((strip + i) * result.shape[1] // strips for i in (0, 1))
        fori_loop([as_index(0)], (first, stop, 1), add_line)

    def _widen(
        self, x: Buffer, panels: Buffer, place: tuple[Scalar, Scalar, Scalar], ring: Buffer
    ) -> None:
        (image, row, channel), tile, width = place, self.tile, panels.shape[2]
        offsets = range(0, tile.width, tile.lanes)
        starts = [
            panels.position((channel + i) // width, 0, (channel + i) % width) for i in offsets
        ]
        # The lines take turns to ask for a vector of the next task's weights.
        later = (channel + tile.width + row % tile.vectors * tile.lanes) % (panels.shape[0] * width)
        ahead = panels.position(later // width, 0, later % width)

        def weights(term: Scalar) -> list[Scalar]:
            panels.flat.prefetch(ahead + term * width)
            return [panels.flat.load(tile.lanes, at + term * width) for at in starts]

        def element(corners: Sequence[Scalar], pixel: int, term: Scalar) -> Scalar:
            return x.flat.element(corners[pixel] + term)

        columns, line = static(x.shape[2]), row % ring.shape[0]
        for first, stop, count in _even_runs(columns, tile.rows):
            with for_(first, stop, count) as left:
                corners = [x.position(image, row, left + i, 0) for i in range(count)]
                sums = add_products(
                    splats(0, tile.lanes, count * tile.vectors),
                    x.shape[3],
                    partial(element, corners),
                    weights,
                )
                for index, total in enumerate(sums):
                    ring.store(
                        total, line, left + index // tile.vectors, offsets[index % tile.vectors]
                    )

    def _finish(
        self, ring: Buffer, line: Scalar, channel: Scalar, operands: Sequence[Buffer]
    ) -> None:
        """Applies the first post-ops to a line."""
        tile, columns = self.tile, ring.shape[1]
        offsets = range(0, tile.width, tile.lanes)
        together, vectors = max(_VECTORS_IN_LOCKSTEP // tile.vectors, 1), [y.rows for y in operands]
        with for_(0, columns, together) as left:
            # All are loaded first, since the pixels past the end repeat the last one.
            places = list(itertools.product(clamped_indices(left, together, columns), offsets))
            totals = [ring.load(tile.lanes, line, *at) for at in places]
            channels = [(0, channel + offset) for _, offset in places]
            finished = self.first_post_ops.apply_to_each(totals, vectors, channels)
            for y, at in zip(finished, places, strict=True):
                ring.store(y, line, *at)


def _even_runs(size: int, most: int) -> list[tuple[int, int, int]]:
    """Ranges that cover `size` exactly, in the fewest steps of at most `most`."""
    step, longer = divmod(size, math.ceil(size / most))
    middle = longer * (step + 1)
    return [run for run in ((0, middle, step + 1), (middle, size, step)) if run[0] < run[1]]
