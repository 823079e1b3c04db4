"""Weights in the host's memory: one copy of each, aligned as IREE's runtime takes them.

Each specialization folds and packs the weights again, under names of its own, so they are told
apart by their bytes. Nothing may write to a weight once it is shared.
"""

from __future__ import annotations

import hashlib
import mmap
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.support.memory import (
    ALIGNMENT,
    forget_mapped_pages,
    is_mapped,
    release_free_memory,
    spilled,
)

_SAMPLED_ELEMENTS = 61

_BYTES_AT_A_TIME = 4 << 20
"""After so many are copied, the memory that they came from is given back."""

_Known = weakref.WeakValueDictionary[object, Array]
_weights, _parameters = _Known(), _Known()


def shared_weights(weights: Mapping[str, Array]) -> dict[str, Array]:
    """For a graph that is kept to be saved or compiled again. Large ones move to a file."""
    shared = {}
    for name, x in weights.items():
        shared[name] = _shared(_weights, x, _on_its_own)
        if x.nbytes >= _BYTES_AT_A_TIME // 4:  # To compare it may have read a file.
            forget_mapped_pages()
    held = list({id(x): x for x in shared.values() if not is_mapped(x)}.values())
    moved = dict(zip(map(id, held), spilled(held) or (), strict=False))
    for key, array in list(_weights.items()):
        _weights[key] = moved.get(id(array), array)
    return {name: moved.get(id(x), x) for name, x in shared.items()}


def shared_parameters(parameters: dict[str, Array]) -> None:
    """Replace each by a copy that IREE uses in place. The old one is freed, if it can be."""
    arena = _Arena(sum(x.nbytes + ALIGNMENT for x in parameters.values()))
    for name in parameters:
        parameters[name] = _shared(_parameters, parameters[name], arena.copy)


def _shared(pool: _Known, array: Array, prepare: Callable[[Array], Array]) -> Array:
    array = np.asarray(array)
    # A sample tells most weights apart, so a model with one shape is never read in full.
    sample = array.flat[:: array.size // _SAMPLED_ELEMENTS + 1].tobytes()
    known = pool.get(key := (array.shape, array.dtype, sample))
    if known is not None and not _have_the_same_bits(known, array):
        digest = hashlib.sha256(array.tobytes()).digest()
        known = pool.get(key := (array.shape, array.dtype, b"digest " + digest))
    if known is None:
        known = pool[key] = prepare(array)
    return known


def _have_the_same_bits(first: Array, second: Array) -> bool:
    bits = f"u{first.itemsize}"
    return first is second or np.array_equal(first.view(bits), second.view(bits))


def _on_its_own(array: Array) -> Array:
    """A small slice would keep the whole of what it was cut from."""
    is_slice = isinstance(array.base, np.ndarray) and array.base.nbytes > 4 * array.nbytes + 4096
    return array.copy() if is_slice and not is_mapped(array) else array


class _Arena:
    """One block for a module's weights, so that they can lie in huge pages, which stream faster.

    Room that is never written takes no memory. Each weight gives its pages back when it dies, since
    another model may share, and so keep, any of the others.
    """

    def __init__(self, size: int) -> None:
        self._room = mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE)
        self._used = self._unreleased = 0
        with suppress(AttributeError, OSError):  # Only Linux has them, and it may have none.
            self._room.madvise(mmap.MADV_HUGEPAGE)

    def copy(self, array: Array) -> Array:
        start = self._used + -self._used % ALIGNMENT
        copy: Array = np.ndarray(array.shape, array.dtype, self._room, start)
        self._used = start + array.nbytes
        first, stop = start + -start % mmap.PAGESIZE, self._used - self._used % mmap.PAGESIZE
        if first < stop:
            release = partial(self._room.madvise, mmap.MADV_DONTNEED, first, stop - first)
            weakref.finalize(copy, release).atexit = False
        for part in _parts(array):
            copy[part] = array[part]
            self._unreleased += copy[part].nbytes
            if self._unreleased >= _BYTES_AT_A_TIME:
                self._unreleased = 0
                release_free_memory()
        return copy


def _parts(array: Array) -> Iterator[Any]:
    if array.nbytes <= _BYTES_AT_A_TIME:
        return iter([...])
    rows = max(len(array) * _BYTES_AT_A_TIME // array.nbytes, 1)
    return (slice(start, start + rows) for start in range(0, len(array), rows))


def parameter_index(parameters: Mapping[str, Array]) -> Any:
    from iree.runtime import ParameterIndex  # A command that only prints IR does not wait for it.

    index = ParameterIndex()
    for key, value in parameters.items():
        index.add_buffer(key, np.ascontiguousarray(value).reshape(-1).view(np.uint8))
    return index
