"""How a lowered entry point is called. The lowering writes this, and the runtime reads it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from oneflow_iree.ir.sizes import Extent, SymExpr, evaluate
from oneflow_iree.ir.types import Array, TensorType

Window: TypeAlias = Sequence[tuple[Extent, Extent, int]]
"""For each axis, the start, the stop and the step of a slice."""


@dataclass(frozen=True)
class CallingConvention:
    """State follows the inputs, and updated state follows the outputs.

    A tensor whose type has a static 0 is neither passed nor returned. A dynamic size may be 0.
    """

    inputs: Sequence[TensorType]
    outputs: Sequence[TensorType]
    only_read: frozenset[int] = frozenset()
    """The positions of the inputs that need no copy, since IREE cannot write to them."""
    reads: Sequence[str] = ()
    updates: Mapping[str, TensorType] = field(default_factory=dict)
    in_place: Mapping[str, Sequence[Window]] = field(default_factory=dict)
    """The state whose own memory a call writes to, and where."""
    overwritten: frozenset[str] = frozenset()
    """The state whose memory a call may fill with the new value, once its checks have passed."""
    arena_bytes: int = 0
    """Unless 0, the last argument is so many bytes for the call to work in."""

    def slices_written(self, inputs: Sequence[Array]) -> list[tuple[str, tuple[slice, ...]]]:
        sizes = {
            str(size): found
            for declared, array in zip(self.inputs, inputs, strict=True)
            for size, found in zip(declared.sizes, array.shape, strict=True)
            if isinstance(size, SymExpr)
        }
        known = {x for windows in self.in_place.values() for x in windows}
        slices = {
            window: tuple(slice(*(evaluate(x, sizes) for x in axis)) for axis in window)
            for window in known
        }
        return [(name, slices[x]) for name, windows in self.in_place.items() for x in windows]
