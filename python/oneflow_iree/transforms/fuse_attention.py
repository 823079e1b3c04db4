"""Turns the splitting of heads and the two batched matmuls of attention into two ops."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import mul
from typing import TypeAlias

from oneflow_iree.ir import Op, Trait, Value
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.sizes import Extent, exact_quotient, product
from oneflow_iree.ops.attention import BATCH_MAJOR, LAYOUTS
from oneflow_iree.transforms.matching import factor_of, is_fusible
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "fuse-attention",
    "Make the matmuls of attention read their heads in place, from the packed tensors.",
    (Stage.FUSION, 20),
    optional=True,
)

Run: TypeAlias = "tuple[Extent, Extent]"
"""A count of elements, and the stride between them."""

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
        if user is None or not _rearranges(user) or not is_fusible(user.result):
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
        elif not _rearranges(op) and not op.has(Trait.SLICE):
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
    for features in dict.fromkeys(itertools.accumulate(reversed(sizes), mul)):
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


@dataclass(frozen=True)
class View:
    """Where the elements of a reshaped, transposed and sliced tensor lie in the original.

    Each axis is a sequence of runs, outermost first. Equal views read the same elements.
    """

    offset: Extent
    axes: tuple[tuple[Run, ...], ...]

    @classmethod
    def of(cls, offset: Extent, axes: Iterable[Iterable[Run]]) -> View:
        return cls(offset, tuple(map(_joined, axes)))

    @classmethod
    def whole(cls, sizes: Sequence[Extent]) -> View:
        return cls.of(0, ([(size, product(sizes[i + 1 :]))] for i, size in enumerate(sizes)))

    @property
    def runs(self) -> tuple[Run, ...]:
        """The order of all the elements, whatever the shape."""
        return _joined(run for axis in self.axes for run in axis)

    def transposed(self, permutation: Sequence[int]) -> View:
        return View(self.offset, tuple(self.axes[axis] for axis in permutation))

    def reshaped(self, sizes: Sequence[Extent]) -> View | None:
        """None if an axis would end in the middle of a run."""
        runs = list(self.runs)
        axes: list[list[Run]] = []
        for size in reversed(sizes):
            needed = size
            axes.insert(0, [])
            while needed != 1 and runs:
                count, stride = runs.pop()
                if (rest := exact_quotient(needed, count)) is not None:
                    axes[0].insert(0, (count, stride))
                    needed = rest
                elif (rest := exact_quotient(count, needed)) is not None:
                    axes[0].insert(0, (needed, stride))
                    runs.append((rest, stride * needed))
                    needed = 1
                else:
                    return None
            if needed != 1:
                return None
        return None if runs else View.of(self.offset, axes)

    def sliced(self, starts: Sequence[Extent], sizes: Sequence[Extent]) -> View | None:
        offset, axes = self.offset, list(self.axes)
        for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
            if size == product(count for count, _ in axes[axis]):
                continue
            if len(axes[axis]) != 1 or not isinstance(start, int):
                return None
            ((count, stride),) = axes[axis]
            offset += (start if start >= 0 else start + count) * stride
            axes[axis] = ((size, stride),)
        return View.of(offset, axes)

    def after(self, op: Op, result: Value) -> View | None:
        """The view of `result`, where this is that of the first operand of its `op`."""
        sizes = result.type.sizes
        if op.has(Trait.RESHAPE):
            return self.reshaped(sizes)
        if op.name == "transpose":
            return self.transposed(op.attributes["perm"])
        if op.name == "slice":
            is_dense = set(op.attributes["step"]) <= {1}
            return self.sliced(op.attributes["start"], sizes) if is_dense else None
        starts: list[Extent] = [0] * len(sizes)
        if op.name == "narrow":
            starts[op.attributes["dim"]] = op.attributes["start"]
        else:
            axis, earlier = op.attributes["axis"], op.results[: op.results.index(result)]
            if axis < 0:  # It counts from the end of the other operands, whose rank may be lower.
                return None
            starts[axis] = sum(part.type.sizes[axis] for part in earlier)
        return self.sliced(starts, sizes)


def _rearranges(op: Op) -> bool:
    """Whether its result has just the elements of its operand."""
    return op.has(Trait.RESHAPE) or op.name == "transpose"


def _joined(runs: Iterable[Run]) -> tuple[Run, ...]:
    joined: list[Run] = []
    for count, stride in runs:
        if count == 1:
            continue
        if joined and joined[-1][1] == count * stride:
            joined[-1] = (joined[-1][0] * count, stride)
        else:
            joined.append((count, stride))
    return tuple(joined)
