"""Kernels for a transformer's attention and layer norms."""

from __future__ import annotations

import math

from oneflow_iree.dialect import Op, Program
from oneflow_iree.dialect.ops.attention import LONGEST_NARROW_SUM
from oneflow_iree.dialect.ops.kernels import widest_attention
from oneflow_iree.passes.kernels.tiling import best_tile
from oneflow_iree.passes.rewriter import Rewriter
from oneflow_iree.target import VectorUnit
from oneflow_iree.tensor_types import BOOL, FLOAT32


def layer_normalization(program: Program, op: Op, unit: VectorUnit) -> None:
    x = op.operands[0].type
    count, is_last = x.sizes[-1], op.attributes["axis"] % x.rank == x.rank - 1
    is_short = isinstance(count, int) and count <= LONGEST_NARROW_SUM
    if is_last and is_short and len(op.operands) == 3:
        given = {"epsilon": op.attributes["epsilon"], "lanes": math.gcd(x.shape[-1], unit.lanes)}
        rewriter = Rewriter(program, op)
        rewriter.replace(rewriter.add("row_normalization", op.operands, x, **given))


def whole_attention(program: Program, context: Op, unit: VectorUnit) -> None:
    weights, value = context.operands
    softmax = weights.produced_by("masked_softmax", "softmax")
    if not softmax or not weights.has_one_use:
        return
    products, *operands = softmax.operands
    scores = products.produced_by("attention_scores")
    if not scores or not products.has_one_use:
        return
    attributes = scores.attributes | context.attributes
    most_vectors = widest_attention(attributes["head_size"]) // unit.lanes
    is_alike = all(attributes[name] == x for name, x in scores.attributes.items())
    if not is_alike or not most_vectors:
        return
    if any(x.type.dtype not in (BOOL, FLOAT32) for x in operands):
        return
    queries = products.type.sizes[2]
    tile = best_tile(attributes["head_size"], queries, unit.lanes, unit.registers, most_vectors)
    attributes |= {"rows": tile.rows, "vectors": tile.vectors, "lanes": tile.lanes}
    attributes["steps"] = softmax.attributes.get("steps", ())
    rewriter, inputs = Rewriter(program, context), [*scores.operands, value, *operands]
    rewriter.replace(rewriter.add("attention", inputs, context.result.type, **attributes))
    softmax.erase()
    scores.erase()
