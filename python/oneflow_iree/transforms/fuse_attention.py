"""Turns the splitting of heads and the two batched matmuls of attention into two ops."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ops.attention import BATCH_MAJOR
from oneflow_iree.transforms.heads import LONGEST_CHAIN, Heads, find_heads
from oneflow_iree.transforms.matching import is_fusible
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter
from oneflow_iree.transforms.views import REARRANGEMENTS, SLICES, View

PASS = Pass(
    "fuse-attention",
    "Make the products of attention read their heads in place, from the packed tensors.",
    (Stage.FUSION, 20),
    optional=True,
)


@PASS.rule("batch_matmul", "broadcast_matmul")
def fuse_attention(rewriter: Rewriter) -> None:
    if _is_batched_product(rewriter.op):
        may_bypass = rewriter.memo.setdefault("may_bypass", functools.cache(_serves_one_reader))
        if not _fuse_scores(rewriter, may_bypass):
            _fuse_context(rewriter, may_bypass)


def _serves_one_reader(value: Value) -> bool:
    """Or only slices, as a packed tensor does: each of those has its own part."""
    return value.has_one_use or all(user and user.name in SLICES for user in value.users)


def _is_batched_product(op: Op) -> bool:
    left, right = (operand.type.sizes[:-2] for operand in op.operands)
    return bool(left) and left == right and all(map(is_fusible, [*op.operands, op.result]))


def _fuse_scores(rewriter: Rewriter, may_bypass: Callable[[Value], bool]) -> bool:
    op = rewriter.op
    queries = find_heads(op.operands[0], op.attributes["transpose_a"], may_bypass)
    keys = find_heads(op.operands[1], not op.attributes["transpose_b"], may_bypass)
    for query, key in itertools.product(queries, keys):
        agree = _shared(query) == _shared(key) and query.batch == key.batch
        if agree and not (query.is_everything and key.is_everything):
            break
    else:
        return False
    scores = rewriter.add(
        "attention_scores",
        [rewriter.reshape(x.packed, x.packed_sizes) for x in (query, key)],
        op.result.type.with_shape(query.batch, query.count, query.tokens, key.tokens),
        **_shared(query),
        query_offset=query.offset,
        query_stride=query.stride,
        query_scale=query.scale,
        key_offset=key.offset,
        key_stride=key.stride,
        key_scale=key.scale,
    )
    if (alpha := op.attributes["alpha"]) != 1:
        factor = {"has_float_operand": True, "float_operand": alpha}
        scores = rewriter.add("scalar_mul", [scores], scores.type, **factor)
    rewriter.replace(rewriter.reshape(scores, op.result.type.sizes))
    return True


def _fuse_context(rewriter: Rewriter, may_bypass: Callable[[Value], bool]) -> None:
    op = rewriter.op
    if op.attributes["transpose_a"] or op.attributes["alpha"] != 1:
        return
    weights, values = op.operands
    queries = weights.type.sizes[-2]
    for value in find_heads(values, op.attributes["transpose_b"], may_bypass):
        if value.is_everything or value.scale != 1:
            continue
        by_head = (value.batch, value.count, queries)
        order = (0, 2, 1, 3) if value.layout == BATCH_MAJOR else (2, 0, 1, 3)
        if merged := _rearranged(op.result, (*by_head, value.size), order):
            break
    else:
        return
    rows = (by_head[axis] for axis in order[:2])
    context = rewriter.add(
        "attention_context",
        [
            rewriter.reshape(weights, (*by_head, value.tokens)),
            rewriter.reshape(value.packed, value.packed_sizes),
        ],
        merged.type.with_shape(*rows, value.count * value.size),
        **_shared(value),
        value_offset=value.offset,
        value_stride=value.stride,
    )
    assert merged.producer
    rewriter.at(merged.producer).replace(rewriter.reshape(context, merged.type.sizes))


def _rearranged(value: Value, sizes: Sequence[Extent], order: Sequence[int]) -> Value | None:
    """The last value to which nothing but `value` leads, and which has its axes in `order`."""
    wanted = View.whole(sizes).transposed(order).runs
    view: View | None = View.whole(value.type.sizes)
    found = None
    for _ in range(LONGEST_CHAIN):
        if view is None:
            break
        found = value if view.runs == wanted else found
        user = value.only_user
        if user is None or user.name not in REARRANGEMENTS or not is_fusible(user.result):
            break
        value, view = user.result, view.after(user, user.result)
    return found


def _shared(heads: Heads) -> Attributes:
    return {"heads": heads.count, "head_size": heads.size, "layout": heads.layout}
