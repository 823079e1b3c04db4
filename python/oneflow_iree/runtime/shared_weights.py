"""Keeps one copy of each weight, however many shapes a model is compiled for.

Each shape folds and packs the weights again, under names of its own, so they are told apart by
their bytes. Nothing may write to a weight once it is here.
"""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Callable, Mapping

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.runtime.memory import aligned

_SAMPLED_ELEMENTS = 61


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
shared_parameters = _Pool(lambda array: aligned(_on_its_own(array)))
"""As IREE uses them in place."""
