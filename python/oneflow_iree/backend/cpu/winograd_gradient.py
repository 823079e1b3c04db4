"""The gradient of a 3 x 3 convolution's weight, with a quarter of the multiplications.

It is Winograd's method, transposed. Each patch of the input and each tile of `dy` is transformed,
one matmul for each of the 36 places sums over the tiles, and a last transform gives the nine taps.
As in `winograd.py`, taps whose terms are not finite, or are far larger, are summed directly.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from oneflow_iree.backend.cpu.filter_gradient import WIDEST_TILE, filter_type, in_channels_last
from oneflow_iree.backend.cpu.post_ops import PostOps
from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.strided_gemm import StridedGemm
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import (
    Tile,
    add_products_in_blocks,
    best_tile,
    in_rows,
    splats,
    sum_of_lanes,
)
from oneflow_iree.backend.cpu.windows import window_dims
from oneflow_iree.backend.cpu.winograd_transforms import (
    MOST_CANCELLED,
    OF_INPUT,
    OF_RESULT,
    OF_WEIGHT,
    PLACES,
    PLAIN_WINDOW,
    TAPS,
    TINY,
    Grid,
    lesser,
    tiles_along,
    times,
    transformed,
)
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import POSITIVE_INT, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule
from oneflow_iree.ir.types import FLOAT32, FLOAT64
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.indexing import unravel
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_OF_DY, _OF_SUMS = (np.transpose(x).tolist() for x in (OF_RESULT, OF_WEIGHT))

# In the time of a multiply-add, for each number that a transform writes or reads.
_COST_OF_PATCH, _COST_OF_SUM = 32, 64
_LEAST_GAIN = 1.3
_MOST_TILES = 2**17
"""The matmul adds the sums of its chunks in float32."""


def _applies(op: Op, unit: VectorUnit) -> bool:
    given, (dy, x) = op.attributes, (y.type for y in op.operands)
    is_plain = all(given[name] == y for name, y in PLAIN_WINDOW.items()) and given["groups"] == 1
    if not (is_plain and given["data_format"] == "channels_last" and x.is_static):
        return False
    (batch, height, width, filters), channels = dy.shape, x.shape[3]
    tiles = batch * tiles_along(height) * tiles_along(width)
    of_tile = channels * filters + _COST_OF_PATCH * (channels + filters)
    cost = PLACES * (tiles * of_tile + _COST_OF_SUM * channels * filters)
    fits = min(channels, filters) >= unit.lanes and min(given["padding_before"]) >= 0
    return fits and tiles <= _MOST_TILES and cost * _LEAST_GAIN < dy.size * TAPS**2 * channels


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    filters, *_, channels = op.result.type.shape
    given = {name: op.attributes[name] for name in WINDOW}
    given |= asdict(best_tile(filters, channels, unit.lanes, unit.registers))
    found = rewriter.add("winograd_filter_grad", op.operands, **given)
    rewriter.replace(in_channels_last(rewriter, found))


register(
    Kernel(
        "winograd-gradient-kernel",
        "winograd_filter_grad",
        ("conv_filter_grad",),
        _applies,
        _rewrite,
        is_contraction=True,
        refines="winograd-kernel",
    )
)

# The result is [filter, channel, *tap].
define(
    "winograd_filter_grad",
    "dy x -> filter_diff",
    Trait.OURS | Trait.READS_IN_PLACE,
    **WINDOW,
    rows=POSITIVE_INT,
    vectors=POSITIVE_INT,
    lanes=POWER_OF_TWO,
)
type_rule("winograd_filter_grad")(filter_type)


@lowers("winograd_filter_grad")
def winograd_filter_gradient(
    dy: Tensor, x: Tensor, *, rows: int, vectors: int, lanes: int, context: Context
) -> Tensor:
    require_float32(dy, x)
    if any(context.attributes[name] != value for name, value in PLAIN_WINDOW.items()):
        raise Error("needs a 3 x 3 window, with no stride and no dilation")
    shape, filters, channels = context.result_shape(), dy.shape[3], x.shape[3]
    if min(static(filters), static(channels)) < lanes or vectors * lanes > WIDEST_TILE:
        raise Error(f"has a tile that does not suit {dy.type} and {x.type}")
    grid = Grid.over(dy.shape, [dim.padding for dim in window_dims(x, context)])
    operands = [
        transformed(dy, _OF_DY, Grid.over(dy.shape), lanes),
        transformed(x, OF_INPUT, grid, lanes),
    ]
    gemm = StridedGemm(Tile(rows, vectors, lanes), (1, 2, 0), (1, 0, 2), (0, 1, 2), 1, 0, PostOps())
    # A profile counts the model's products, and not the fewer that are done.
    products = product([*dy.shape[:3], *shape])
    sums = run_tasks("winograd_matmul", operands, [1, PLACES, filters, channels], gemm, products)
    return run_tasks("winograd_taps", [sums, dy, x], shape, _Taps(lanes, grid))


@dataclass(frozen=True)
class _Taps:
    """A task is a filter."""

    lanes: int
    grid: Grid

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0]

    def __call__(self, task: Scalar, result: Buffer, sums: Buffer, dy: Buffer, x: Buffer) -> None:
        lanes, (filters, channels, *_) = self.lanes, result.shape
        taps, by_tap = (
            Buffer.on_stack([TAPS**2, lanes], FLOAT32),
            result.viewed(filters, channels, TAPS**2),
        )
        with for_(0, channels, lanes) as unclamped:
            channel = minimum(unclamped, channels - lanes)
            terms = [sums.load(lanes, 0, place, task, channel) for place in range(PLACES)]
            found = _on_both_sides(_OF_SUMS, terms)
            for tap, vector in enumerate(found):
                taps.store(vector, tap, 0)
            is_accurate = sum_of_lanes(_cancelled(terms, found)) <= MOST_CANCELLED * lanes
            with only_if(~is_accurate), for_(0, TAPS) as line:
                for column, vector in enumerate(self._direct_sums(dy, x, task, line, channel)):
                    taps.store(vector.to(FLOAT32), line * TAPS + column, 0)
            with for_(0, lanes) as lane:
                for tap in range(TAPS**2):
                    by_tap.store(taps.element(tap, lane), task, channel + lane, tap)

    def _direct_sums(
        self, dy: Buffer, x: Buffer, of_filter: Scalar, line: Scalar, channel: Scalar
    ) -> list[Scalar]:
        def right(pixel: Scalar) -> list[Scalar]:
            image, top, left = unravel(pixel, dy.shape[:3])
            starts = (self.grid.pixel(x, image, top + line, left + j) for j in range(TAPS))
            return [select(is_in, x.flat.load(self.lanes, at + channel), 0) for at, is_in in starts]

        zeros, (pixels, _) = splats(0, self.lanes, TAPS, FLOAT64), dy.rows.shape
        return add_products_in_blocks(
            zeros, pixels, lambda _, at: dy.rows.element(at, of_filter), right
        )


def _on_both_sides(matrix: Sequence[Sequence[float]], square: Sequence[Scalar]) -> list[Scalar]:
    """The square's elements are in row-major order, and so are the result's."""
    lines = [times(matrix, line) for line in in_rows(square, len(matrix[0]))]
    columns = [times(matrix, column) for column in zip(*lines, strict=True)]
    return [x for line in zip(*columns, strict=True) for x in line]


def _cancelled(terms: Sequence[Scalar], taps: Sequence[Scalar]) -> Scalar:
    """The size of a tap's terms, over that of the least line or column of taps."""
    (size,) = _on_both_sides([np.abs(_OF_SUMS).max(0).tolist()], list(map(abs, terms)))
    lines = in_rows(list(map(abs, taps)), TAPS)
    totals: list[Scalar] = [sum(rest, x) for x, *rest in (*lines, *zip(*lines, strict=True))]
    return size / (functools.reduce(lesser, totals) + TINY)
