"""Weights whose products with any uint8s can be summed four at a time in an int16.

x86 without VNNI is half as fast again on such weights. `pmaddubsw` gives an int16 for two
neighbouring channels, and the kernel adds that of the two which lie four channels further on.
"""

from __future__ import annotations

import numpy as np

from oneflow_iree.ir.types import Array

NAME = "int8-headroom"
"""With it in `disable`, `quantize` leaves none."""
CHANNELS = 8
"""So many hold two sets of four."""
MOST_LOAD = 2**15 // 255
"""The positive weights of a set may add up to this, and so may the negative ones."""


def set_of(channel: int) -> list[int]:
    first = channel // CHANNELS * CHANNELS + channel % 4 // 2 * 2
    return [first, first + 1, first + 4, first + 5]


def loads(weights: Array) -> Array:
    """For each set of the last axis, the sum of its weights of one sign, whichever is larger."""
    sets = weights.reshape(*weights.shape[:-1], -1, 2, 2, 2)
    parts = [sets[..., i, :, j].astype(np.float32) for i in (0, 1) for j in (0, 1)]
    larger: Array = (sum(map(np.abs, parts)) + np.abs(sum(parts))) / 2
    return larger.reshape(*weights.shape[:-1], -1)


def room_beside(others: Array) -> tuple[Array, Array]:
    """The bounds of a weight, given others of its set along the first axis."""
    return -MOST_LOAD - np.minimum(others, 0).sum(0), MOST_LOAD - np.maximum(others, 0).sum(0)


def has_headroom(weights: Array) -> bool:
    return weights.shape[-1] % CHANNELS == 0 and bool(loads(weights).max() <= MOST_LOAD)
