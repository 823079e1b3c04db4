"""Where the elements of a reshaped, transposed and sliced tensor lie in the original."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from oneflow_iree.ir import Op, Trait, Value
from oneflow_iree.ir.sizes import Extent, exact_quotient, product

Run: TypeAlias = "tuple[Extent, Extent]"
"""A count of elements, and the stride between them."""


@dataclass(frozen=True)
class View:
    """Each axis is a sequence of runs, outermost first. Equal views read the same elements."""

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


def rearranges(op: Op) -> bool:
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
