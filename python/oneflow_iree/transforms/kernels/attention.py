"""Kernels for a transformer's attention and layer norms."""

from __future__ import annotations

import math

from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.types import BOOL, FLOAT32
from oneflow_iree.ops.attention import LONGEST_NARROW_SUM
from oneflow_iree.ops.kernels import widest_attention
from oneflow_iree.ops.shapes import RESHAPES
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.kernels.tiling import best_tile
from oneflow_iree.transforms.rewrite import Rewriter


def layer_normalization(rewriter: Rewriter, op: Op, unit: VectorUnit) -> None:
    x = op.operands[0].type
    count, is_last = x.sizes[-1], op.attributes["axis"] % x.rank == x.rank - 1
    is_short = isinstance(count, int) and count <= LONGEST_NARROW_SUM
    is_affine = [each.type.sizes for each in op.operands[1:]] == [(count,)] * 2
    if is_last and is_short and is_affine:
        given = {"epsilon": op.attributes["epsilon"], "lanes": math.gcd(x.shape[-1], unit.lanes)}
        rewriter.replace(rewriter.add("row_normalization", op.operands, x, **given))


def whole_attention(rewriter: Rewriter, context: Op, unit: VectorUnit) -> None:
    weights, value = context.operands
    from_softmax = _sole_producers(weights, "masked_softmax", "softmax")
    if not from_softmax:
        return
    softmax = from_softmax[-1]
    products, *operands = softmax.operands
    from_scores = _sole_producers(products, "attention_scores")
    if not from_scores or (scores := from_scores[-1]).result.type != weights.type:
        return
    # A model that uses `bmm` merges the batch and the heads, which matters only to a mask.
    has_same_rows = products.type.sizes[-1:] == weights.type.sizes[-1:]
    has_mask = any(x.type.rank > 1 for x in operands)
    if not has_same_rows or (has_mask and products.type != weights.type):
        return
    attributes = scores.attributes | context.attributes
    most_vectors = widest_attention(attributes["head_size"]) // unit.lanes
    is_alike = all(attributes[name] == x for name, x in scores.attributes.items())
    if not is_alike or not most_vectors:
        return
    if any(x.type.dtype not in (BOOL, FLOAT32) for x in operands):
        return
    queries = weights.type.sizes[2]
    tile = best_tile(attributes["head_size"], queries, unit.lanes, unit.registers, most_vectors)
    attributes |= {"rows": tile.rows, "vectors": tile.vectors, "lanes": tile.lanes}
    attributes["steps"] = softmax.attributes.get("steps", ())
    inputs = [*scores.operands, value, *operands]
    rewriter.replace(rewriter.add("attention", inputs, context.result.type, **attributes))


def _sole_producers(value: Value, *names: str) -> list[Op]:
    """The ops from `value` back to one of `names`, if each has one use and the rest only view."""
    ops = []
    while value.has_one_use and (op := value.producer):
        ops.append(op)
        if op.name in names:
            return ops
        # `masked_fill` expands its input even if only the mask is too small.
        is_same = op.name == "expand" and op.operands[0].type == value.type
        if not is_same and op.name not in RESHAPES:
            break
        value = op.operands[0]
    return []
