"""The kernels for matmuls and convolutions with constant weights, which share one microkernel.

A row of the result is a pixel. A tile reads the windows of its pixels where they lie in the padded
input, so there is no im2col, and streams one panel of the weights. A matmul has no spatial axes.
With int8 weights, the input is int16 and each step of a sum takes two terms.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.registry import Kernel, has_constant_weight, register, require_float32
from oneflow_iree.backend.cpu.tiles import (
    SUMS_OF_PAIRS,
    Tile,
    add_pairs,
    add_products,
    add_products_in_blocks,
    best_tile,
    ceil_div,
    clamped_indices,
    in_rows,
    lanes_for,
    multiply_add,
    splats,
)
from oneflow_iree.backend.cpu.windows import CHANNELS_LAST, is_depthwise, window_dims, windows_type
from oneflow_iree.ir import Op, Value, sizes
from oneflow_iree.ir.attributes import POSITIVE_INT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, type_rule, with_size
from oneflow_iree.ir.types import FLOAT32, FLOAT64, INT8, INT16, INT32, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.generic import elementwise
from oneflow_iree.lowering.builder.kernels import Buffer, run_kernel
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_PRODUCT
from oneflow_iree.lowering.builder.scalars import Scalar, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.lowering.builder.windows import WindowDim, padded_for
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.ops.int8 import check_sum_length
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_FEWEST_INT8_LANES = 4

_CACHED_WEIGHTS = 128 * 1024
"""The bytes of weights that a workgroup goes through for each tile of rows, if a panel is less."""

_WORKGROUPS = 16
_LEAST_PRODUCTS = 2**18
"""A workgroup with fewer costs more to start than to run."""

_FEWEST_TILES = 16
"""Each workgroup reads its weights from far away once, so it should use them this often."""


def _suits_matmul(op: Op, unit: VectorUnit) -> bool:
    is_plain = not op.attributes["transpose_a"] and op.attributes.get("alpha", 1) == 1
    is_linear = is_plain and op.operands[1].type.rank == 2 and has_constant_weight(op)
    return is_linear and _fits_in_pairs(op, op.operands[0].type.shape[-1], unit)


def _suits_conv(op: Op, unit: VectorUnit) -> bool:
    return (
        op.attributes["data_format"] == "channels_last"
        and has_constant_weight(op)
        and min(op.attributes["padding_before"]) >= 0
        and not is_depthwise(op)
        and _fits_in_pairs(op, op.operands[1].type.shape[-1], unit)
    )


def _fits_in_pairs(op: Op, channels: int, unit: VectorUnit) -> bool:
    """In int8, the kernel takes two channels at a time, and gives its sums as floats."""
    if op.operands[0].type.dtype == FLOAT32:
        return True
    cast = op.result.only_user
    is_cast = cast is not None and cast.name == "cast" and cast.result.type.dtype == FLOAT32
    filters = op.result.type.shape[-1] // op.attributes.get("groups", 1)
    return unit.sums_pairs and is_cast and channels % 2 == 0 and filters >= _FEWEST_INT8_LANES


def _use_matmul(rewriter: Rewriter, unit: VectorUnit) -> None:
    x, weight = rewriter.op.operands[:2]
    if not rewriter.op.attributes["transpose_b"]:
        weight = rewriter.transpose(weight, [1, 0])
    _pack(rewriter, "packed_matmul", x, weight, unit)


def _use_conv(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    given = {name: op.attributes[name] for name in (*WINDOW, "groups")}
    x, padding = _unpadded(op)
    _pack(rewriter, "packed_conv", x, op.operands[1], unit, **given | padding)


def _unpadded(op: Op) -> tuple[Value, dict[str, Any]]:
    """`quantize` pads a convolution's input with its zero point, in an op of its own."""
    x, pad = op.operands[0], op.operands[0].produced_by("pad")
    if not pad or x.type.dtype != INT8 or any(op.attributes["padding_before"]):
        return x, {}
    batch, *spatial, channels = amounts = pad.attributes["padding_before"]
    is_plain = all(isinstance(amount, int) and amount >= 0 for amount in amounts)
    if not is_plain or batch or channels or amounts != pad.attributes["padding_after"]:
        return x, {}
    value = pad.attributes["integral_constant_value"]
    if not -128 <= value <= 127:
        return x, {}
    return pad.operands[0], {"padding_before": spatial, "padding_value": value}


def _pack(
    rewriter: Rewriter, name: str, x: Value, weight: Value, unit: VectorUnit, **given: Any
) -> None:
    """The first axis of `weight` is the filters."""
    op, groups, filters = rewriter.op, given.get("groups", 1), weight.type.shape[0]
    pixels, lanes = sizes.product(op.result.type.sizes[:-1]), lanes_for(filters // groups, unit)
    # In int8, a product takes a register before it is added.
    tile = best_tile(pixels, filters // groups, lanes, unit.registers - (x.type.dtype == INT8))
    terms = math.prod(weight.type.shape[1:])
    panels = _panels(rewriter, rewriter.reshape(weight, [groups, filters // groups, terms]), tile)
    given |= {"filters": filters, "rows": tile.rows, "lanes": lanes}
    replace_with_post_ops(rewriter, name, [x, panels], **given)


def _panels(rewriter: Rewriter, weight: Value, tile: Tile) -> Value:
    """From [group, filter, term] to [panel, term, column]. A panel has the filters of one tile.

    Vectors that would pass the last filter overlap the ones before them. In int8 the layout is
    [panel, pair of terms, column, 2].
    """
    groups, filters, terms = weight.type.shape
    count = math.ceil(filters / tile.width)
    if filters % tile.width:
        whole = filters // tile.lanes
        overlapping = [(filters - tile.lanes, tile.lanes)] * (count * tile.vectors - whole)
        pieces = [
            rewriter.add("narrow", [weight], dim=1, start=start, length=length)
            for start, length in ((0, whole * tile.lanes), *overlapping)
        ]
        covered = weight.type.with_shape(groups, count * tile.width, terms)
        weight = rewriter.add("concat", pieces, covered, axis=1)
    steps = [terms // 2, 2] if weight.type.dtype == INT8 else [terms]
    by_panel = rewriter.reshape(weight, [groups * count, tile.width, *steps])
    return rewriter.transpose(by_panel, [0, 2, 1, 3][: 2 + len(steps)])


_MATMULS, _CONVS = ("matmul", "integer_matmul"), ("conv", "integer_conv")
register(
    Kernel(
        "matmul-kernel", "packed_matmul", _MATMULS, _suits_matmul, _use_matmul, is_contraction=True
    )
)
register(Kernel("conv-kernel", "packed_conv", _CONVS, _suits_conv, _use_conv, is_contraction=True))

# With int8 operands, which are for x86 alone, the sums become float32 before the post-ops.
_SIGNATURE, _TRAITS = "in weight operands*? -> out", Trait.OURS | Trait.READS_IN_PLACE
_PACKED = {**dict.fromkeys(("filters", "rows", "lanes"), POSITIVE_INT), **POST_OPS}
define("packed_matmul", _SIGNATURE, _TRAITS, **_PACKED)
define(
    "packed_conv",
    _SIGNATURE,
    _TRAITS,
    groups=POSITIVE_INT.defaulting_to(1),
    padding_value=0,
    **WINDOW,
    **_PACKED,
)
type_rule("packed_conv")(windows_type)


@type_rule("packed_matmul")
def _packed_matmul(x: TensorType, *_: object, filters: int) -> TensorType:
    expect(x.rank, "needs an input of rank 1 or more")
    return with_size(x, -1, filters).with_dtype(FLOAT32)


@lowers("packed_matmul")
def packed_matmul(
    x: Tensor, weight: Tensor, operands: list[Tensor], *, filters: int, context: Context
) -> Tensor:
    return _lower("matmul", x, weight, operands, [*x.shape[:-1], filters], [], 1, context)


@lowers("packed_conv")
def packed_conv(
    x: Tensor,
    weight: Tensor,
    operands: list[Tensor],
    *,
    filters: int,
    groups: int,
    context: Context,
) -> Tensor:
    window = window_dims(x, context)
    shape = [x.shape[0], *(dim.step.size for dim in window), filters]
    return _lower("conv", x, weight, operands, shape, window, groups, context)


def _lower(
    name: str,
    x: Tensor,
    weight: Tensor,
    operands: list[Tensor],
    shape: list[Size],
    window: Sequence[WindowDim],
    groups: int,
    context: Context,
) -> Tensor:
    is_integer = x.dtype == weight.dtype == INT8 and not x.type.is_empty
    if not is_integer:
        require_float32(x, weight)
    rows, lanes = context.attributes["rows"], context.attributes["lanes"]
    channels, filters = static(x.shape[-1]), static(shape[-1])
    taps = tuple(static(dim.tap.size) for dim in window)
    terms = math.prod(taps) * channels // groups
    width = weight.type.shape[2] if weight.rank > 2 else 0
    is_whole = not (channels % (groups * (1 + is_integer)) or filters % groups or width % lanes)
    panel = (terms // 2, width, 2) if is_integer else (terms, width)
    fits = is_whole and terms and width > 0 and lanes <= filters // groups
    if not fits or weight.shape != (groups * math.ceil(filters // groups / width), *panel):
        raise Error(f"has the weight {weight.type}, which does not fit {x.type} and its attributes")
    if is_integer:
        check_sum_length(terms)
        if lanes not in SUMS_OF_PAIRS:
            raise Error(f"takes int8 in vectors of 4, 8 or 16 lanes, not {lanes}")
        # Once here, since the kernel reads each element for many filters.
        x = elementwise(lambda element: element, x, dtype=INT16)
    if any(dim.padding for dim in window):
        x = padded_for(x, CHANNELS_LAST, window, context.attributes["padding_value"])
    pixels = product(shape[:-1])
    tile = WorkgroupTile.of(pixels, rows, weight.type.shape, weight.dtype.itemsize)
    strides, dilations = tuple(s.stride for s in window), tuple(s.dilation for s in window)
    post_ops = PostOps.of(context, operands, shape)
    kernel = _Microkernel(rows, lanes, tile, post_ops, groups, taps, strides, dilations)
    workgroups = tile.workgroups(pixels, static(weight.shape[0]))
    products = pixels * terms * filters
    return run_kernel(name, [x, weight, *operands], shape, FLOAT32, workgroups, kernel, products)


@dataclass(frozen=True)
class WorkgroupTile:
    """How much of the result one workgroup computes."""

    rows: int
    panels: int

    @classmethod
    def of(
        cls, rows: Size, tile_rows: int, weight_shape: Sequence[int], itemsize: int
    ) -> WorkgroupTile:
        panels, panel_size = weight_shape[0], math.prod(weight_shape[1:])
        tiles = static(ceil_div(rows, tile_rows)) if isinstance(rows, int) else 2 * _FEWEST_TILES
        wanted = min(_WORKGROUPS, tiles * tile_rows * panels * panel_size // _LEAST_PRODUCTS) or 1
        most_cuts = max(tiles // _FEWEST_TILES, 1)
        fitting = min(_CACHED_WEIGHTS // (panel_size * itemsize), panels * most_cuts // wanted)
        together = max(n for n in range(1, max(fitting, 1) + 1) if panels % n == 0)
        cuts = static(ceil_div(wanted, panels // together)) if isinstance(rows, int) else 1
        if panel_size * itemsize * panels > _CACHED_WEIGHTS:
            cuts = min(cuts, most_cuts)
        return cls(static(ceil_div(tiles, cuts)) * tile_rows, together)

    def workgroups(self, rows: Size, panels: int) -> Size:
        return ceil_div(rows, self.rows) * (panels // self.panels)


@dataclass(frozen=True)
class _Microkernel:
    tile_rows: int
    lanes: int
    workgroup_tile: WorkgroupTile
    post_ops: PostOps
    groups: int = 1
    kernel: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()

    def __call__(
        self, workgroup: Scalar, result: Buffer, x: Buffer, weight: Buffer, *operands: Buffer
    ) -> None:
        rows, share = result.rows.shape[0], self.workgroup_tile
        across = static(weight.shape[0]) // share.panels
        first_row = workgroup // across * share.rows
        first_panel = workgroup % across * share.panels
        last_row = minimum(first_row + share.rows, as_index(rows))
        filters = static(result.shape[-1]) // self.groups
        panels, width = static(weight.shape[0]) // self.groups, static(weight.shape[2])
        channels = static(x.shape[-1]) // self.groups
        with for_(first_row, last_row, self.tile_rows) as row:
            pixels = clamped_indices(row, self.tile_rows, rows)
            corners = [self._corner(pixel, x, result) for pixel in pixels]
            with for_(first_panel, first_panel + share.panels) as panel:
                group = panel // panels if self.groups > 1 else 0
                tile = self._sums(x, [at + group * channels for at in corners], weight, panel)
                starts = (panel % panels * width + i for i in range(0, width, self.lanes))
                columns = [minimum(at, filters - self.lanes) + group * filters for at in starts]
                others = [operand.rows for operand in operands]
                for pixel, sums in zip(pixels, in_rows(tile, self.tile_rows), strict=True):
                    for column, total in zip(columns, sums, strict=True):
                        self.post_ops.store(total, result.rows, others, pixel, column)

    def _corner(self, pixel: Scalar, x: Buffer, result: Buffer) -> Scalar:
        """Where the pixel's window starts in the input."""
        if set(self.kernel + self.strides) <= {1}:
            return x.rows.position(pixel, 0)
        indices: list[Scalar] = []
        for size, stride in zip(result.shape[-2:0:-1], self.strides[::-1], strict=True):
            indices.insert(0, pixel % size * stride)
            pixel //= size
        return x.position(pixel, *indices, 0)

    def _sums(
        self, x: Buffer, corners: Sequence[Scalar], weight: Buffer, panel: Scalar
    ) -> list[Scalar]:
        _, steps, width, *pair = map(static, weight.shape)
        taps, inputs, weights = list(self.kernel), x.flat, weight.flat
        # The taps of a row of the window are neighbours in memory, if nothing lies between them.
        if taps and self.groups == 1 and self.dilations[-1] == 1:
            taps[-1] = 1
        run, terms = steps // math.prod(taps), math.prod(pair)
        is_long = not pair and steps > LONGEST_PLAIN_PRODUCT

        def add_run(tap: Scalar, tile: list[Scalar]) -> list[Scalar]:
            offset, rest = as_index(0), tap
            for axis in reversed(range(len(taps))):
                offset += rest % taps[axis] * self.dilations[axis] * product(x.shape[axis + 2 :])
                rest //= taps[axis]
            starts = [corner + offset for corner in corners]

            def left(row: int, step: Scalar) -> Scalar:
                at = starts[row] + step * terms
                return inputs.load(terms, at) if pair else inputs.element(at)

            def right(step: Scalar) -> list[Scalar]:
                first = (panel * steps + tap * run + step) * (width * terms)
                places = range(0, width * terms, self.lanes * terms)
                return [weights.load(self.lanes * terms, first + i).to(x.dtype) for i in places]

            if not is_long:
                return add_products(tile, run, left, right, add_pairs if pair else multiply_add)
            return add_products_in_blocks(tile, run, left, right)

        count = self.tile_rows * width // self.lanes
        zeros = splats(0, self.lanes, count, INT32 if pair else FLOAT64 if is_long else FLOAT32)
        return fori_loop(zeros, (0, math.prod(taps), 1), add_run)
