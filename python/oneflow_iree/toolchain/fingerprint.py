"""Tells one build of the compiler from another, by content."""

from __future__ import annotations

import hashlib
from pathlib import Path

from oneflow_iree.toolchain import cache
from oneflow_iree.toolchain.discovery import Toolchain


def fingerprint(toolchain: Toolchain) -> str:
    # `iree-compile` is a stub that is the same in every release: the library is the compiler.
    compiler = toolchain.program("iree-compile").resolve()
    folders = (compiler.parent, compiler.parent.parent / "lib")
    libraries = {path.resolve() for folder in folders for path in folder.glob("libIREECompiler*")}
    files = [compiler, *sorted(libraries)]
    return cache.digest(toolchain.version_text, [_content_hash(path) for path in files])


def _content_hash(path: Path) -> str:
    def read_and_hash() -> bytes:
        checksum = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                checksum.update(block)
        return checksum.digest()

    # Any write changes the ctime, so the hash of a large library is computed once.
    status = path.stat()
    key = cache.digest(str(path), status.st_ino, status.st_size, status.st_ctime_ns)
    return cache.cached("fingerprints", key, read_and_hash).hex()
