"""The host's memory, as weights need it."""

from __future__ import annotations

import ctypes
from contextlib import suppress

import numpy as np

from oneflow_iree.ir.types import Array

_ALIGNMENT = 64


def aligned(array: Array) -> Array:
    """The elements, in order and aligned so that IREE uses them in place rather than copy them."""
    if not array.flags.c_contiguous or array.ctypes.data % _ALIGNMENT:
        room = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
        copy: Array = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % _ALIGNMENT)
        copy[...] = array
        return copy
    return array


def release_free_memory() -> None:
    """glibc keeps freed blocks that lie between live ones. Other C libraries lack this call."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
