"""A cache on disk that any number of processes can share.

An entry is a checksum and its content, put in place by one rename. A damaged entry is a miss, and
a cache that cannot be written only costs time.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import filelock

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import atomic_write, cache_root
from oneflow_iree.toolchain import cache_limit

_CHECKSUM_BYTES = hashlib.sha256().digest_size

_bypassed: ContextVar[str | None] = ContextVar("bypassed_kind", default=None)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@contextmanager
def bypassed(kind: str) -> Iterator[None]:
    """For timing what the cache would save."""
    token = _bypassed.set(kind)
    try:
        yield
    finally:
        _bypassed.reset(token)


def cached(kind: str, key: str, produce: Callable[[], bytes]) -> bytes:
    if kind == _bypassed.get():
        return produce()
    path = cache_root() / kind / key
    if (content := _read(path)) is not None:
        return content
    with ExitStack() as stack:
        # The lock only saves work: processes that want the same entry wait for the first one.
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(f"{path}.lock"))
        if (content := _read(path)) is not None:
            return content
        cache_limit.limit()  # A slip in it is refused before the long step.
        content = produce()
        with suppress(Error), atomic_write(path) as file:
            file.write(hashlib.sha256(content).digest() + content)
        cache_limit.make_room_for(path)
        return content


def _read(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # The limit goes by the last use.
    checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None
