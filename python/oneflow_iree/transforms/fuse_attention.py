"""Turns the splitting of heads and the two batched matmuls of attention into two ops."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul

from oneflow_iree.ir import Op, Trait, Value
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.sizes import Extent, exact_quotient, product
from oneflow_iree.ops.attention import BATCH_MAJOR, LAYOUTS
from oneflow_iree.transforms.matching import factor_of, is_fusible
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter
from oneflow_iree.transforms.views import View, rearranges

PASS = Pass(
    "fuse-attention",
    "Make the matmuls of attention read their heads in place, from the packed tensors.",
    (Stage.FUSION, 20),
    optional=True,
)


_LONGEST_CHAIN = 12
"""Of ops that only move elements. With a bound, each matmul takes constant time."""


@dataclass(frozen=True)
class Heads:
    """Head `h` of each token is the `size` features of `packed` from `offset + h * stride`."""

    packed: Value
    layout: str
    batch: Extent
    tokens: Extent
    features: int
    count: int
    size: int
    offset: int
    stride: int
    scale: float

    @property
    def packed_sizes(self) -> tuple[Extent, ...]:
        rows = (self.batch, self.tokens)
        return (*(rows if self.layout == BATCH_MAJOR else rows[::-1]), self.features)

    @property
    def is_everything(self) -> bool:
        """Whether there is nothing to split."""
        return self.features == self.size

    @property
    def view(self) -> View:
        """As [batch and head, token, feature]."""
        first, second, _ = View.whole(self.packed_sizes).axes
        batch, token = (first, second) if self.layout == BATCH_MAJOR else (second, first)
        return View.of(self.offset, [[*batch, (self.count, self.stride)], token, [(self.size, 1)]])


@PASS.rule("matmul")
def fuse_attention(rewriter: Rewriter) -> None:
    if _is_batched(rewriter.op):
        may_bypass = rewriter.memo.setdefault("may_bypass", functools.cache(_serves_one_reader))
        if not _fuse_scores(rewriter, may_bypass):
            _fuse_context(rewriter, may_bypass)


def _serves_one_reader(value: Value) -> bool:
    """Or only slices, as a packed tensor does: each of those has its own part."""
    return value.has_one_use or all(user and user.has(Trait.SLICE) for user in value.users)


def _is_batched(op: Op) -> bool:
    left, right = (operand.type.sizes[:-2] for operand in op.operands)
    return bool(left) and left == right and all(map(is_fusible, [*op.operands, op.result]))


def _fuse_scores(rewriter: Rewriter, may_bypass: Callable[[Value], bool]) -> bool:
    op = rewriter.op
    queries = _find_heads(op.operands[0], op.attributes["transpose_a"], may_bypass)
    keys = _find_heads(op.operands[1], not op.attributes["transpose_b"], may_bypass)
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
        scores = rewriter.with_number("mul", scores, alpha)
    rewriter.replace(rewriter.reshape(scores, op.result.type.sizes))
    return True


def _fuse_context(rewriter: Rewriter, may_bypass: Callable[[Value], bool]) -> None:
    op = rewriter.op
    if op.attributes["transpose_a"] or op.attributes["alpha"] != 1:
        return
    weights, values = op.operands
    queries = weights.type.sizes[-2]
    for value in _find_heads(values, op.attributes["transpose_b"], may_bypass):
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
    for _ in range(_LONGEST_CHAIN):
        if view is None:
            break
        found = value if view.runs == wanted else found
        user = value.only_user
        if user is None or not rearranges(user) or not is_fusible(user.result):
            break
        value, view = user.result, view.after(user, user.result)
    return found


def _shared(heads: Heads) -> Attributes:
    return {"heads": heads.count, "head_size": heads.size, "layout": heads.layout}


def _find_heads(
    operand: Value, is_transposed: bool, may_bypass: Callable[[Value], bool]
) -> list[Heads]:
    """Each way to read `operand`, [..., token, feature] unless transposed, as heads; best first."""
    *leading, rows, columns = operand.type.sizes
    tokens, size = (columns, rows) if is_transposed else (rows, columns)
    if not isinstance(size, int):
        return []
    chain = _chain_to(operand, may_bypass)
    found: list[Heads] = []
    for start, packed in enumerate(chain):
        view, scale = _through(chain[start:])
        if view := view and view.reshaped([product(leading), rows, columns]):
            view = view.transposed([0, 2, 1]) if is_transposed else view
            fitting = (x for x in _guesses(packed, view, tokens, size, scale) if x.view == view)
            kept = [x for x in fitting if packed != operand or x.is_everything]
            found += sorted(kept, key=lambda x: x.packed_sizes != x.packed.type.sizes)
    return sorted(found, key=lambda x: x.is_everything)


def _chain_to(operand: Value, may_bypass: Callable[[Value], bool]) -> list[Value]:
    """The values that lead to `operand`, each made from the one before by a view or a scaling."""
    chain, is_scaled = [operand], False
    while len(chain) < _LONGEST_CHAIN and (op := chain[0].producer) and may_bypass(chain[0]):
        if not is_scaled and factor_of(op) is not None:
            is_scaled = True
        elif not rearranges(op) and not op.has(Trait.SLICE):
            break
        if not op.operands[0].type.has_known_sizes:
            break
        chain.insert(0, op.operands[0])
    return chain


def _through(chain: Sequence[Value]) -> tuple[View | None, float]:
    view: View | None = View.whole(chain[0].type.sizes)
    scale = 1.0
    for value in chain[1:]:
        if (factor := factor_of(value.producer)) is not None:
            scale = factor
        elif view and value.producer:
            view = view.after(value.producer, value)
    return view, scale


def _guesses(packed: Value, view: View, tokens: Extent, size: int, scale: float) -> Iterator[Heads]:
    """A token's features are some trailing axes of `packed`; the rest follows from which."""
    sizes, matrices, offset = packed.type.sizes, view.axes[0], view.offset
    for features in dict.fromkeys(accumulate(reversed(sizes), mul)):
        batch = exact_quotient(product(sizes), features * tokens)
        if batch is None or not isinstance(features, int) or not isinstance(offset, int):
            continue
        count = exact_quotient(product(count for count, _ in matrices), batch)
        if not isinstance(count, int):
            continue
        stride = matrices[-1][1] if count > 1 else size
        if not isinstance(stride, int) or not size <= stride <= features // count:
            continue
        if 0 <= offset <= features - (count - 1) * stride - size:
            for layout in LAYOUTS:
                placing = (features, count, size, offset, stride)
                yield Heads(packed, layout, batch, tokens, *placing, scale)
