"""Tells one build of the compiler from another, by content."""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from oneflow_iree.backend.iree import cache
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import digest
from oneflow_iree.toolchain import Toolchain

_PARTS = ("libIREECompiler*", "iree-lld")
_LINKED_LLVM = re.compile(r"(?i)^\s*lib(?:iree|llvm|mlir|lld)\S* => (/.*) \(0x", re.MULTILINE)


def fingerprint(toolchain: Toolchain) -> str:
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
    return cache.cached(cache_folder, "fingerprints", key, read_and_hash).hex()
