"""Arrays that lie in files, so that they take memory only while they are read."""

from __future__ import annotations

import ctypes
import mmap
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

ALIGNMENT = 64
"""IREE uses a weight in place only if it starts at a multiple of this."""

_LEAST_SPILLED_BYTES = 16 << 20
"""Each file takes a descriptor, so small models get none."""

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def mapped(descriptor: int) -> _Array:
    """The bytes of a whole file, to read. They outlast the descriptor."""
    _mappings.add(mapping := mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
    return np.frombuffer(mapping, np.uint8)


def in_huge_pages(size: int) -> _Array:
    """Bytes that take memory only once they are written."""
    room = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # Only Linux has them, and it may have none.
        room.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(room, np.uint8)


def is_mapped(array: _Array) -> bool:
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap) and owner in _mappings


def spilled(arrays: Sequence[_Array]) -> list[_Array] | None:
    """Read-only copies in a temporary file. None if they are small, or if there is no room."""
    if sum(array.nbytes for array in arrays) < _LEAST_SPILLED_BYTES:
        return None
    starts = []
    try:
        with tempfile.TemporaryFile() as file:
            for array in arrays:
                file.write(bytes(-file.tell() % ALIGNMENT))
                starts.append(file.tell())
                file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
                forget_mapped_pages()
            file.flush()
            whole = mapped(file.fileno())
    except OSError:
        return None
    return [np.ndarray(x.shape, x.dtype, whole, at) for x, at in zip(arrays, starts, strict=True)]


def set_aside(arrays: Sequence[_Array]) -> list[_Array]:
    """Copies that are seldom read: in a file if they can be, and else in memory."""
    return spilled(arrays) or [array.copy() for array in arrays]


def forget_mapped_pages() -> None:
    """The next read brings them back from the system's cache, or from the disk."""
    for mapping in list(_mappings):
        mapping.madvise(mmap.MADV_DONTNEED)


def release_free_memory() -> None:
    """glibc keeps freed blocks that lie between live ones. Other C libraries lack its call."""
    forget_mapped_pages()
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
