"""Packs the weights of linear layers and convolutions into the panels that their kernel streams.

The packing is written as ops on the weights, which `fold-constants` computes.
"""

from __future__ import annotations

import math
from typing import Any

from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.sizes import product
from oneflow_iree.ir.types import FLOAT32, INT8
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.ops.kernels import vector_starts
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.kernels import images
from oneflow_iree.transforms.kernels.epilogues import Chain
from oneflow_iree.transforms.kernels.tiling import Tile, best_tile, lanes_for
from oneflow_iree.transforms.rewrite import Rewriter, is_constant

_FEWEST_INT8_LANES = 4


def pack_matmul(rewriter: Rewriter, op: Op, unit: VectorUnit) -> None:
    weight, attributes = op.operands[1], op.attributes
    is_plain = not attributes["transpose_a"] and attributes.get("alpha", 1) == 1
    is_packable = is_plain and weight.type.rank == 2 and _is_weight(op)
    if is_packable and _fits_in_pairs(op, op.operands[0].type.shape[-1], unit):
        by_filter = weight if attributes["transpose_b"] else rewriter.transpose(weight, [1, 0])
        _pack(rewriter, "packed_matmul", op.operands[0], by_filter, unit)


def pack_convolution(rewriter: Rewriter, op: Op, unit: VectorUnit) -> None:
    attributes, weight = op.attributes, op.operands[1]
    if attributes["data_format"] != "channels_last" or not _is_weight(op):
        return
    if min(attributes["padding_before"]) < 0:
        return
    if attributes["groups"] > 1 and weight.type.shape[-1] == 1:
        if weight.type.dtype == FLOAT32:
            images.depthwise(rewriter, op, unit)
    elif _fits_in_pairs(op, weight.type.shape[-1], unit):
        given = {name: attributes[name] for name in (*WINDOW, "groups")}
        x, padding = _unpadded(op)
        _pack(rewriter, "packed_conv", x, weight, unit, **given | padding)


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


def _fits_in_pairs(op: Op, channels: int, unit: VectorUnit) -> bool:
    """In int8, the kernel takes two channels at a time, and gives its sums as floats."""
    if op.operands[0].type.dtype == FLOAT32:
        return True
    cast = op.result.only_user
    is_cast = cast is not None and cast.name == "cast" and cast.result.type.dtype == FLOAT32
    filters = op.result.type.shape[-1] // op.attributes.get("groups", 1)
    return unit.sums_pairs and is_cast and channels % 2 == 0 and filters >= _FEWEST_INT8_LANES


def _is_weight(op: Op) -> bool:
    x, weight = op.operands[:2]
    while move := weight.produced_by("transpose"):
        weight = move.operands[0]
    has_channels = isinstance(x.type.sizes[-1], int)
    return is_constant(weight) and weight.type.is_static and has_channels


def _pack(
    rewriter: Rewriter, name: str, x: Value, weight: Value, unit: VectorUnit, **given: Any
) -> None:
    """The first axis of `weight` is the filters."""
    op, groups, filters = rewriter.op, given.get("groups", 1), weight.type.shape[0]
    pixels, lanes = product(op.result.type.sizes[:-1]), lanes_for(filters // groups, unit)
    # In int8, a product takes a register before it is added.
    tile = best_tile(pixels, filters // groups, lanes, unit.registers - (x.type.dtype == INT8))
    terms = math.prod(weight.type.shape[1:])
    panels = _panels(rewriter, rewriter.reshape(weight, [groups, filters // groups, terms]), tile)
    given |= {"filters": filters, "rows": tile.rows, "lanes": lanes}
    Chain.after(op).replace(rewriter, name, [x, panels], **given)


def _panels(rewriter: Rewriter, weight: Value, tile: Tile) -> Value:
    groups, filters, terms = weight.type.shape
    count = math.ceil(filters / tile.width)
    if filters % tile.width:
        whole = filters // tile.lanes
        overlapping = vector_starts(filters, tile.lanes, count * tile.vectors)[whole:]
        runs = [(0, whole * tile.lanes), *((start, tile.lanes) for start in overlapping)]
        pieces = [
            rewriter.add(
                "narrow",
                [weight],
                weight.type.with_shape(groups, length, terms),
                dim=1,
                start=start,
                length=length,
            )
            for start, length in runs
        ]
        covered = weight.type.with_shape(groups, count * tile.width, terms)
        weight = rewriter.add("concat", pieces, covered, axis=1)
    steps = [terms // 2, 2] if weight.type.dtype == INT8 else [terms]
    by_panel = rewriter.reshape(weight, [groups * count, tile.width, *steps])
    return rewriter.transpose(by_panel, [0, 2, 1, 3][: 2 + len(steps)])
