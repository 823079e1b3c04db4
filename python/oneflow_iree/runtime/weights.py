"""Weights in the host's memory: one copy of each, aligned as IREE's runtime takes them.

Each specialization folds and packs the weights again, under names of its own, so they are told
apart by their bytes. Nothing may write to a weight once it is shared.
"""

from __future__ import annotations

import ctypes
import hashlib
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from oneflow_iree.ir.types import Array

_SAMPLED_ELEMENTS = 61

_ALIGNMENT = 64


class _Pool:
    def __init__(self, prepare: Callable[[Array], Array]) -> None:
        self._prepare = prepare
        self._arrays: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()

    def __call__(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        return {name: self._shared(np.asarray(array)) for name, array in weights.items()}

    def _shared(self, array: Array) -> Array:
        # A sample tells most weights apart, so a model with one shape is never read in full.
        sample = array.flat[:: array.size // _SAMPLED_ELEMENTS + 1].tobytes()
        known = self._arrays.get(key := (array.shape, array.dtype, sample))
        if known is not None and not _have_the_same_bits(known, array):
            digest = hashlib.sha256(array.tobytes()).digest()
            known = self._arrays.get(key := (array.shape, array.dtype, b"digest " + digest))
        if known is None:
            known = self._arrays[key] = self._prepare(array)
        return known


def _have_the_same_bits(first: Array, second: Array) -> bool:
    bits = f"u{first.itemsize}"
    return first is second or np.array_equal(first.view(bits), second.view(bits))


def _on_its_own(array: Array) -> Array:
    """A small slice would keep the whole of what it was cut from."""
    is_slice = isinstance(array.base, np.ndarray) and array.base.nbytes > 4 * array.nbytes + 4096
    return array.copy() if is_slice else array


shared_weights = _Pool(_on_its_own)
shared_parameters = _Pool(lambda array: _aligned(_on_its_own(array)))
"""As IREE uses them in place."""


def parameter_index(parameters: Mapping[str, Array]) -> Any:
    from iree.runtime import ParameterIndex  # A command that only prints IR does not wait for it.

    index = ParameterIndex()
    for key, value in parameters.items():
        index.add_buffer(key, _aligned(value).reshape(-1).view(np.uint8))
    return index


def _aligned(array: Array) -> Array:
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
