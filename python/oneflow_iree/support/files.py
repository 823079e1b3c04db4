"""Files: their names as people type them, where ours go, and writing them whole or not at all."""

from __future__ import annotations

import errno
import functools
import hashlib
import io
import json
import os
import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import platformdirs

from oneflow_iree.support.errors import Error

PathName: TypeAlias = "str | os.PathLike[str]"

BLOCK = 4096
"""What a file system gives the smallest file."""
BUNDLE_SUFFIX = ".ofi"
_ARRAY_FILE = re.compile(r"(?is)(.*\.np[yz])|(.*?\.npz):(.+)")
_OPEN_FILES = ("/dev/std", "/dev/fd/", "/proc/self/fd/")


def trimmed(name: str) -> str:
    """Without the spaces of a paste or the CR of a Windows script, unless a file has that name."""
    return name if os.path.lexists(name) else name.strip()


def has_suffix(name: PathName, *suffixes: str) -> bool:
    return os.fspath(name).lower().endswith(suffixes)


def array_file(spec: PathName) -> tuple[str, str | None] | None:
    """The file and the array's name in `FILE.npy`, `FILE.npz` or `FILE.npz:NAME`."""
    match = _ARRAY_FILE.fullmatch(trimmed(os.fspath(spec)))
    return (match[1] or match[2], match[3]) if match else None


def cache_root() -> Path:
    """`$ONEFLOW_IREE_CACHE`, or this package's folder in the user's cache."""
    chosen = os.environ.get("ONEFLOW_IREE_CACHE")
    return (
        Path(os.path.expanduser(chosen)).absolute()
        if chosen
        else platformdirs.user_cache_path("oneflow-iree")
    )


def digest(*parts: object) -> str:
    """A name for what depends on these, such as an entry of the cache."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@functools.cache
def package_digest() -> str:
    """Stands for the code of this package."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest(*(hashlib.sha256(path.read_bytes()).hexdigest() for path in files))


@contextmanager
def atomic_write(path: PathName) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole."""
    destination = Path(os.path.realpath(path))
    partial = destination.parent / f".{uuid.uuid4().hex}.partial"
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A device or a pipe, such as /dev/null, must be written to and not replaced.
            with Path(path).open("wb") as stream:
                yield stream
            return
        if os.path.abspath(path).startswith(_OPEN_FILES):
            raise Error(f"cannot write {path}: it would replace {destination}, which is open")
        with partial.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(destination, partial)
            yield file
        partial.replace(destination)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: PathName, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


@contextmanager
def atomic_folder(path: Path, mode: int = 0o777) -> Iterator[Path]:
    """A new folder that takes the place of `path`, and of all in it, only once it is whole."""
    destination = Path(os.path.realpath(path))
    partial, old = (destination.parent / f".{uuid.uuid4().hex}.{x}" for x in ("partial", "old"))
    try:
        partial.mkdir(mode, parents=True)
        with suppress(OSError):
            partial.chmod(mode & destination.stat().st_mode)
        yield partial
        if destination.exists():
            destination.rename(old)
        partial.rename(destination)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if old.exists() and not destination.exists():
            old.rename(destination)
        for leftover in (partial, old):
            shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that lasts as long as the block."""
    with naming_full_tmpdir(), tempfile.TemporaryDirectory(prefix="oneflow-iree-") as folder:
        yield Path(folder)


@contextmanager
def naming_full_tmpdir() -> Iterator[None]:
    """For a block that writes temporary files: a failed write does not say where it went."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Error(
            f"cannot write temporary files in {tempfile.gettempdir()}: {error.strerror}; "
            "make room there, or set TMPDIR to another folder"
        ) from error


class FileWithOwnPosition(io.RawIOBase):
    """A file to read. An ordinary one shares its position with the processes forked from this."""

    def __init__(self, path: PathName) -> None:
        self._descriptor, self._position = os.open(path, os.O_RDONLY), 0
        weakref.finalize(self, os.close, self._descriptor)

    def fileno(self) -> int:
        return self._descriptor

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        size = os.fstat(self._descriptor).st_size
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._descriptor, [buffer], self._position)
        self._position += count
        return count


def is_library_code(file: PathName) -> bool:
    """Whether it is of this package or an installed one, and so not the user's."""
    path = Path(file)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or path.is_relative_to(Path(__file__).parents[1])


def disk_usage(path: Path) -> int:
    """Of a file or a folder, in whole blocks. What goes while it is measured counts as nothing."""
    total = 0
    for each in (path, *(Path(x, name) for x, _, names in os.walk(path) for name in names)):
        with suppress(OSError):
            total += -(-each.lstat().st_size // BLOCK) * BLOCK
    return total


def check_writable_folder(folder: Path, content: str) -> None:
    """For a folder that is made only later: a slip in its path is refused before the long steps."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise Error(f"cannot write {content} to {folder}: '{existing}' is not a writable folder")


def read_bytes(path: PathName) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror or error}") from error


def read_toml(path: PathName, version: int) -> dict[str, Any]:
    """All but its `format_version`, which may be left out while there has been only one."""
    import msgspec  # `--help` does not wait for it.

    try:
        content: dict[str, Any] = msgspec.toml.decode(decode_text(read_bytes(path), path))
    except (msgspec.DecodeError, RecursionError) as error:
        raise Error(f"{path} is not valid TOML: {error}") from None
    check_version(path, content.pop("format_version", 1), version)
    return content


def check_version(path: PathName, found: object, newest: int) -> None:
    """A release reads each version of a format, from 1 to its own."""
    if type(found) is not int or found < 1:
        hint = ", without quotes" if isinstance(found, str) else ""
        raise Error(
            f"{path} gives its format version as {found!r:.40}; "
            f"it must be a whole number such as {newest}{hint}"
        )
    if found > newest:
        raise Error(
            f"{path} has format version {found}, and this release reads up to {newest}; "
            "upgrade oneflow-iree"
        )


def decode_text(content: bytes, name: PathName) -> str:
    """Decode UTF-8 as editors save it: with or without a byte-order mark and CRLF."""
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise Error(f"{name} is not UTF-8 text (at byte {error.start})") from error
