"""For each op that gives a view in eager: where its elements lie, and how to write through it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from oneflow_iree.ir import Op, Trait, Value
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.sizes import Extent, ShapeGuard, evaluate, product
from oneflow_iree.ir.types import Array

Conditions: TypeAlias = tuple[ShapeGuard, ...]
CUTS = ("stop_gradient", "refuse_gradient")
"""The views that differ from their base only in their gradient."""
_ONE_BYTE = np.zeros(1, np.uint8)


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements lie in its memory."""

    sizes: tuple[Extent, ...]
    strides: tuple[Extent, ...]
    offset: Extent = 0

    @classmethod
    def contiguous(cls, sizes: Sequence[Extent]) -> Layout:
        return cls(tuple(sizes), tuple(product(sizes[axis + 1 :]) for axis in range(len(sizes))))

    @property
    def axes(self) -> list[tuple[Extent, Extent]]:
        """The size and stride of each axis on which the stride matters."""
        return [pair for pair in zip(self.sizes, self.strides, strict=True) if pair[0] != 1]

    @property
    def is_contiguous(self) -> bool:
        """Whether it is, whatever the dynamic sizes are."""
        return self.gap() is None

    def gap(self, sizes: Sequence[Extent] | None = None) -> Conditions | None:
        """What keeps it from being contiguous or, given `sizes`, from having a view of those.

        None if nothing does. Else conditions on the dynamic sizes under which something does.
        """
        gaps = [
            tuple(x for x in gap if not isinstance(x.left - x.right, int))
            for gap in self._gaps(sizes)
            if all(x.left != x.right for x in gap)
        ]
        return min(gaps, key=len) if gaps and 0 not in self.sizes else None

    def _gaps(self, sizes: Sequence[Extent] | None) -> Iterator[list[ShapeGuard]]:
        axes, breaks = self.axes, list(accumulate(sizes or (), mul))
        ends = accumulate((size for size, _ in axes), mul)
        for end, (size, stride), (inner, step) in zip(ends, axes, axes[1:], strict=False):
            pairs = [(size, 1), (inner, 1), (stride, inner * step), *((end, x) for x in breaks)]
            yield [ShapeGuard(left, "!=", right) for left, right in pairs]
        if axes and sizes is None:
            yield [ShapeGuard(x, "!=", 1) for x in axes[-1]]

    def reshaped(self, sizes: Sequence[Extent]) -> Layout:
        """It has no `gap` for these sizes."""
        axes, strides = self.axes, []
        left: Extent = 1
        step: Extent = 1
        for size in reversed(sizes):
            if left == 1 and size != 1 and axes:
                left, step = axes.pop()
                while axes and axes[-1][1] == left * step:
                    left *= axes.pop()[0]
            strides.append(step)
            left, step = left // size if size != 0 else 1, step * size
        return Layout(tuple(sizes), tuple(strides[::-1]), self.offset)


def keeps_order(op: Op) -> bool:
    """Whether its result has the elements of its first operand, in the same order."""
    return op.has(Trait.RESHAPE) or op.name in ("reshape_like", "identity", *CUTS)


def has_layout(op: Op) -> bool:
    """Whether `layout_after` and `inverse_of` know this view. They do not know `diagonal`, say."""
    return keeps_order(op) or op.name in ("transpose", "expand", "slice", "narrow")


def layout_after(op: Op, layout: Layout, sizes: Sequence[Extent]) -> Layout:
    """Of a view with these sizes."""
    strides, offset = list(layout.strides), layout.offset
    if op.name in ("reshape", "reshape_like"):
        return layout.reshaped(sizes)
    if op.name == "expand_dims":
        axis = op.attributes["axis"] % len(sizes)
        strides.insert(axis, [*strides, 1][axis])
    elif op.name == "squeeze":
        dropped = {axis % len(strides) for axis in op.attributes["axes"]}
        strides = [stride for axis, stride in enumerate(strides) if axis not in dropped]
    elif op.name == "transpose":
        strides = [strides[axis] for axis in op.attributes["perm"]]
    elif op.name == "expand":
        added = len(sizes) - len(strides)
        kept = zip(strides, layout.sizes, sizes[added:], strict=True)
        strides = [*[0] * added, *(0 if old == 1 != new else x for x, old, new in kept)]
        for axis in reversed(range(min(added, len(sizes) - 1))):
            strides[axis] = strides[axis + 1] * sizes[axis + 1] if sizes[axis] == 1 else 0
    elif op.name != "identity":
        bounds = _bounds_of(op, layout.sizes)
        offset += sum(map(mul, bounds["start"], strides))
        strides = list(map(mul, bounds["step"], strides))
    return Layout(tuple(sizes), tuple(strides), offset)


def _bounds_of(op: Op, sizes: Sequence[Extent]) -> Attributes:
    """The start, stop and step of a `slice`, `slice_update` or `narrow` of a tensor of `sizes`."""
    if op.name != "narrow":
        return {name: op.attributes[name] for name in ("start", "stop", "step")}
    start, stop, axis = [0] * len(sizes), list(sizes), op.attributes["dim"]
    start[axis] = op.attributes["start"]
    stop[axis] = start[axis] + op.attributes["length"]
    return {"start": tuple(start), "stop": tuple(stop), "step": (1,) * len(sizes)}


def inverse_of(op: Op, base: Value, view: Value) -> tuple[str, tuple[Value, ...], Attributes]:
    """The name, operands and attributes of the op that gives `base` once its `view` has changed."""
    if op.name in CUTS:
        return "straight_through", (view, base), {}
    if op.name == "transpose":
        return "transpose", (view,), {"perm": tuple(np.argsort(op.attributes["perm"]).tolist())}
    if op.name in ("slice", "narrow"):
        return "slice_update", (base, view), _bounds_of(op, base.type.sizes)
    return "reshape", (view,), {"shape": base.type.sizes}


def repeats_elements(layout: Layout) -> bool:
    return any(size != 0 and stride == 0 for size, stride in layout.axes)


def may_overlap_partly(first: Layout, second: Layout) -> bool:
    """Whether two layouts of one memory may share elements, other than all in the same order."""
    if (first.offset, first.axes) == (second.offset, second.axes):
        return False
    numbers = (x for y in (first, second) for x in (*y.sizes, *y.strides, y.offset))
    if all(isinstance(x, int) for x in numbers):
        return bool(np.shares_memory(_stand_in(first), _stand_in(second)))
    return not _are_apart(first, second) and not _are_apart(second, first)


def _stand_in(layout: Layout) -> Array:
    """An array that NumPy can work out overlaps on. Nothing reads it."""
    sizes, strides = ([evaluate(x, {}) for x in xs] for xs in (layout.sizes, layout.strides))
    offset = evaluate(layout.offset, {})
    return as_strided(as_strided(_ONE_BYTE, [offset + 1], [1])[offset:], sizes, strides)


def _are_apart(first: Layout, second: Layout) -> bool:
    """Whether the first provably ends before the second starts, in all or in each of its rows."""
    strides = {stride for layout in (first, second) for _, stride in layout.axes}
    for row in (None, *(strides - {0})):
        reaches = [_reach_within(layout, row) for layout in (first, second)]
        distance = second.offset - first.offset
        margins = [distance - reaches[0] - 1]
        margins += [] if row is None else [row - distance - reaches[1] - 1]
        if all(ShapeGuard(margin, ">=", 0).always_holds for margin in margins):
            return True
    return False


def _reach_within(layout: Layout, row: Extent | None) -> Extent:
    """How far its last element lies past its first, leaving out the axes that step whole rows."""
    inner = [(n, stride) for n, stride in layout.axes if row is None or stride % row != 0]
    return sum((size - 1) * stride for size, stride in inner)
