"""A cache on disk that any number of processes can share.

An entry is a checksum and its content, put in place by one rename. A damaged entry is a miss, and
a cache that cannot be written only costs time.

The entries that were used longest ago make room for new ones. Measuring the cache after each write
would be slow, so the length of one file is a tally: a byte for each block in use. Any process can
add to it, without a lock.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import filelock

from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import BLOCK, atomic_write, digest, disk_usage
from oneflow_iree.toolchain import Toolchain

_KINDS = ("modules", "reproducers", "fingerprints", "faults", "results")
# The user may have named a folder that holds other things too.
_OUR_NAME = re.compile(r"[0-9a-f]{16}|[0-9a-f]{64}(\.lock)?|\.[0-9a-f]{32}\.(partial|old)")
_TALLY = ".tally"
_SIZE = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([KMGT])(I?)B?")
_SHARE_KEPT = 0.8
_SECONDS_OF_A_WRITE = 3600
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PARTS = ("libIREECompiler*", "iree-lld")
_LINKED_LLVM = re.compile(r"(?i)^\s*lib(?:iree|llvm|mlir|lld)\S* => (/.*) \(0x", re.MULTILINE)

_bypassed: ContextVar[str | None] = ContextVar("bypassed_kind", default=None)


@contextmanager
def bypassed(kind: str) -> Iterator[None]:
    """For timing what the cache would save."""
    token = _bypassed.set(kind)
    try:
        yield
    finally:
        _bypassed.reset(token)


def cached(root: Path, kind: str, key: str, produce: Callable[[], bytes]) -> bytes:
    if kind == _bypassed.get():
        return produce()
    path = root / kind / key
    if (content := _read(path)) is not None:
        return content
    with ExitStack() as stack:
        # The lock only saves work: processes that want the same entry wait for the first one.
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(f"{path}.lock"))
        if (content := _read(path)) is not None:
            return content
        limit()  # A mistyped limit is refused before the slow step.
        content = produce()
        with suppress(Error), atomic_write(path) as file:
            file.write(hashlib.sha256(content).digest() + content)
        make_room_for(path)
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


def limit() -> int:
    """In bytes: `$ONEFLOW_IREE_CACHE_LIMIT`, or 2 GB."""
    text = os.environ.get("ONEFLOW_IREE_CACHE_LIMIT") or "2GB"
    if not (match := _SIZE.fullmatch(text.strip().upper())):
        raise Error(f"ONEFLOW_IREE_CACHE_LIMIT must be a size such as 500MB or 2GB, not '{text}'")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".index(match[2]) + 1))


def entries(root: Path) -> list[Path]:
    paths = (path for kind in _KINDS for path in (root / kind).glob("*"))
    return [path for path in paths if _OUR_NAME.fullmatch(path.name)]


def make_room_for(entry: Path) -> None:
    """Count an entry that was just written. It stays, even if it alone is over the limit."""
    root, most = entry.parents[1], limit()
    with suppress(OSError), (root / _TALLY).open("ab", buffering=0) as tally:
        is_new = not tally.tell()
        tally.write(bytes(disk_usage(entry) // BLOCK))
        if is_new or tally.tell() * BLOCK > most:
            tally.truncate(_trim(most if is_new else int(most * _SHARE_KEPT), entry) // BLOCK)


def clear(root: Path) -> None:
    try:
        for path in entries(root):
            _remove(path)
        (root / _TALLY).unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot remove {error.filename}: {error.strerror}") from error


def _trim(size: int, spared: Path) -> int:
    """Gives the size of what is left."""
    times = {}
    for path in entries(spared.parents[1]):
        with suppress(FileNotFoundError):
            times[path] = path.stat().st_mtime
    sizes = {path: disk_usage(path) for path in times}
    total = sum(sizes.values())
    for path in sorted(times, key=times.__getitem__):
        is_being_written = "." in path.name and time.time() - times[path] < _SECONDS_OF_A_WRITE
        if total > size and path != spared and not is_being_written:
            _remove(path)
            _remove(path.with_suffix(".lock"))
            total -= sizes[path]
    return total


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def fingerprint(toolchain: Toolchain) -> str:
    """Tells one build of the compiler from another, by content."""
    # `iree-compile` is a stub that is the same in every release: the library is the compiler.
    compiler = toolchain.program("iree-compile").resolve()
    folders = (compiler.parent, compiler.parent.parent / "lib")
    parts = {path for folder in folders for name in _PARTS for path in folder.glob(name)}
    parts = {path.resolve() for path in parts | _linked_libraries(compiler) if path.is_file()}
    hashes = sorted(content_hash(path, toolchain.cache) for path in parts - {compiler})
    return digest(toolchain.version_text, content_hash(compiler, toolchain.cache), hashes)


def _linked_libraries(program: Path) -> set[Path]:
    """A build from source may load an LLVM that lives elsewhere, and is rebuilt on its own."""
    with suppress(Error):  # There is no ldd.
        listing = process.run(["ldd", program]).stdout
        return set(map(Path, _LINKED_LLVM.findall(listing)))
    return set()


def content_hash(path: Path, cache_folder: Path) -> str:
    def read_and_hash() -> bytes:
        checksum = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                checksum.update(block)
        return checksum.digest()

    # Any write changes the ctime, so the hash of a large library is computed once.
    status = path.stat()
    key = digest(str(path), status.st_ino, status.st_size, status.st_ctime_ns)
    return cached(cache_folder, "fingerprints", key, read_and_hash).hex()
