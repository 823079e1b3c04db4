"""For each op that gives a view in eager: where its elements lie, and how to write through it."""

from __future__ import annotations

from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np

from oneflow_iree.dialect.attributes import Attributes
from oneflow_iree.dialect.records import OpRecord
from oneflow_iree.tensor_types import Array

ALWAYS_VIEWS = ("reshape", "expand_dims", "squeeze")
"""Of a contiguous tensor, these give a view whichever function calls them."""
RESHAPES = (*ALWAYS_VIEWS, "reshape_like", "identity")
WINDOWS = ("as_strided", "diagonal", "unfold_tensor")
VIEW_OPS = frozenset({*RESHAPES, *WINDOWS, "transpose", "slice", "narrow", "expand"} - {"identity"})


def new_layout(shape: tuple[int, ...]) -> Array:
    """A stand-in for a tensor's memory, on which NumPy works out strides as OneFlow does."""
    return np.empty(shape, np.uint8)


def layout_after(op: OpRecord, layout: Array, shape: tuple[int, ...]) -> Array:
    """A view of `layout` if the op gives a view, and otherwise new memory."""
    if op.name in RESHAPES:
        return layout.reshape(shape) if _can_view(layout, shape) else new_layout(shape)
    if op.name == "transpose":
        return layout.transpose(op.attributes["perm"])
    if op.name == "expand":
        return np.broadcast_to(layout, shape)
    index: tuple[Any, ...] = (*map(slice, *_bounds_of(op, layout.shape).values()), ...)
    return np.asarray(layout[index])


def _can_view(layout: Array, shape: tuple[int, ...]) -> bool:
    """NumPy would tell only by making the copy, which touches all of the memory."""
    axes = [pair for pair in zip(layout.shape, layout.strides, strict=True) if pair[0] != 1]
    ends = accumulate((size for size, _ in axes), mul)
    gaps = {
        end
        for end, (_, stride), (size, step) in zip(ends, axes, axes[1:], strict=False)
        if stride != size * step
    }
    return not layout.size or gaps <= set(accumulate(shape, mul))


def _bounds_of(op: OpRecord, shape: tuple[int, ...]) -> Attributes:
    """The start, stop and step of a `slice`, `slice_update` or `narrow` of a tensor of `shape`."""
    if op.name != "narrow":
        return {name: op.attributes[name] for name in ("start", "stop", "step")}
    start, stop, axis = [0] * len(shape), list(shape), op.attributes["dim"]
    start[axis] = op.attributes["start"]
    stop[axis] = start[axis] + op.attributes["length"]
    return {"start": tuple(start), "stop": tuple(stop), "step": (1,) * len(shape)}


def inverse_of(
    op: OpRecord, base: str, base_shape: tuple[int, ...], view: str
) -> tuple[str, tuple[str, ...], Attributes]:
    """The name, operands and attributes of the op that gives `base` once its `view` has changed."""
    if op.name == "transpose":
        return "transpose", (view,), {"perm": tuple(np.argsort(op.attributes["perm"]).tolist())}
    if op.name in ("slice", "narrow"):
        return "slice_update", (base, view), _bounds_of(op, base_shape)
    return "reshape", (view,), {"shape": base_shape}


def repeats_elements(layout: Array) -> bool:
    return any(
        size > 1 and not stride for size, stride in zip(layout.shape, layout.strides, strict=True)
    )


def overlap_partly(first: Array, second: Array) -> bool:
    """Whether two layouts share memory, other than by being the same elements in the same order."""
    places = [
        (x.ctypes.data, [pair for pair in zip(x.shape, x.strides, strict=True) if pair[0] != 1])
        for x in (first, second)
    ]
    return places[0] != places[1] and bool(np.shares_memory(first, second))
