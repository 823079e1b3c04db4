"""Keeps the cache within its size, by removing the entries that were used longest ago.

Measuring the cache after each write would be slow. So the length of one file is a tally: a byte
for each block in use. Any process can add to it, without a lock.
"""

from __future__ import annotations

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import BLOCK, cache_root, disk_usage

_KINDS = ("modules", "reproducers", "fingerprints", "faults")
# The user may have named a folder that holds other things too.
_OUR_NAME = re.compile(r"[0-9a-f]{16}|[0-9a-f]{64}(\.lock)?|\.[0-9a-f]{32}\.(partial|old)")
_TALLY = ".tally"
_SIZE = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([KMGT])(I?)B?")
_SHARE_KEPT = 0.8
_SECONDS_OF_A_WRITE = 3600


def limit() -> int:
    """In bytes: `$ONEFLOW_IREE_CACHE_LIMIT`, or 2 GB."""
    text = os.environ.get("ONEFLOW_IREE_CACHE_LIMIT") or "2GB"
    if not (match := _SIZE.fullmatch(text.strip().upper())):
        raise Error(f"ONEFLOW_IREE_CACHE_LIMIT must be a size such as 500MB or 2GB, not '{text}'")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".index(match[2]) + 1))


def entries() -> list[Path]:
    paths = (path for kind in _KINDS for path in (cache_root() / kind).glob("*"))
    return [path for path in paths if _OUR_NAME.fullmatch(path.name)]


def make_room_for(entry: Path) -> None:
    """Count an entry that was just written. It stays, even if it alone is over the limit."""
    most = limit()
    with suppress(OSError), (cache_root() / _TALLY).open("ab", buffering=0) as tally:
        is_new = not tally.tell()
        tally.write(bytes(disk_usage(entry) // BLOCK))
        if is_new or tally.tell() * BLOCK > most:
            tally.truncate(_trim(most if is_new else int(most * _SHARE_KEPT), entry) // BLOCK)


def clear() -> None:
    try:
        for path in entries():
            _remove(path)
        (cache_root() / _TALLY).unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot remove {error.filename}: {error.strerror}") from error


def _trim(size: int, spared: Path) -> int:
    """Gives the size of what is left."""
    times = {}
    for path in entries():
        with suppress(FileNotFoundError):
            times[path] = path.stat().st_mtime
    sizes = {path: disk_usage(path) for path in times}
    total = sum(sizes.values())
    for path in sorted(times, key=times.__getitem__):
        is_in_work = "." in path.name and time.time() - times[path] < _SECONDS_OF_A_WRITE
        if total > size and path != spared and not is_in_work:
            _remove(path)
            _remove(path.with_suffix(".lock"))
            total -= sizes[path]
    return total


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
