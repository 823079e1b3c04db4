"""Finds the packed tensor whose heads an operand of a batched matmul is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul

from oneflow_iree.ir import Value
from oneflow_iree.ir.sizes import Extent, exact_quotient, product
from oneflow_iree.ops.attention import BATCH_MAJOR, LAYOUTS
from oneflow_iree.transforms.matching import factor_of
from oneflow_iree.transforms.views import REARRANGEMENTS, SLICES, View

LONGEST_CHAIN = 12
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


def find_heads(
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
    while len(chain) < LONGEST_CHAIN and (op := chain[0].producer) and may_bypass(chain[0]):
        if not is_scaled and factor_of(op) is not None:
            is_scaled = True
        elif op.name not in (*REARRANGEMENTS, *SLICES):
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
