"""Packs the weights of linear layers and convolutions into the panels that their kernel streams.

The packing is written as ops on the weights, which `fold-constants` computes.
"""

from __future__ import annotations

import math
from typing import Any

from oneflow_iree.dialect import Op, Program, Value
from oneflow_iree.dialect.ops.convolutions import WINDOW
from oneflow_iree.dialect.ops.kernels import vector_starts
from oneflow_iree.formulas import product
from oneflow_iree.passes.kernels import images
from oneflow_iree.passes.kernels.epilogues import Chain
from oneflow_iree.passes.kernels.tiling import Tile, best_tile, lanes_for
from oneflow_iree.passes.rewriter import Rewriter, is_constant
from oneflow_iree.target import VectorUnit


def pack_matmul(program: Program, op: Op, unit: VectorUnit) -> None:
    weight, attributes = op.operands[1], op.attributes
    is_plain = not attributes["transpose_a"] and attributes.get("alpha", 1) == 1
    if is_plain and weight.type.rank == 2 and _is_weight(op):
        rewriter = Rewriter(program, op)
        by_filter = weight if attributes["transpose_b"] else rewriter.transpose(weight, [1, 0])
        _pack(rewriter, "packed_matmul", by_filter, unit)


def pack_convolution(program: Program, op: Op, unit: VectorUnit) -> None:
    attributes, weight = op.attributes, op.operands[1]
    if attributes["data_format"] != "channels_last" or not _is_weight(op):
        return
    if min(attributes["padding_before"]) < 0:
        return
    if attributes["groups"] > 1 and weight.type.shape[-1] == 1:
        images.depthwise(program, op, unit)
    else:
        window = {name: attributes[name] for name in (*WINDOW, "groups")}
        _pack(Rewriter(program, op), "packed_conv", weight, unit, **window)


def _is_weight(op: Op) -> bool:
    x, weight = op.operands[:2]
    while move := weight.produced_by("transpose"):
        weight = move.operands[0]
    has_channels = isinstance(x.type.sizes[-1], int)
    return is_constant(weight) and weight.type.is_static and has_channels


def _pack(rewriter: Rewriter, name: str, weight: Value, unit: VectorUnit, **given: Any) -> None:
    """The first axis of `weight` is the filters."""
    op, groups, filters = rewriter.op, given.get("groups", 1), weight.type.shape[0]
    pixels, lanes = product(op.result.type.sizes[:-1]), lanes_for(filters // groups, unit)
    tile = best_tile(pixels, filters // groups, lanes, unit.registers)
    terms = math.prod(weight.type.shape[1:])
    panels = _panels(rewriter, rewriter.reshape(weight, [groups, filters // groups, terms]), tile)
    given |= {"filters": filters, "rows": tile.rows, "lanes": lanes}
    Chain.after(op).replace(rewriter.program, name, [op.operands[0], panels], **given)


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
    by_panel = rewriter.reshape(weight, [groups * count, tile.width, terms])
    return rewriter.transpose(by_panel, [0, 2, 1])
