"""Tells the kind of a file from its name, as people type it. It imports nothing slow."""

from __future__ import annotations

import os
import re

from oneflow_iree.support.files import PathName

BUNDLE_SUFFIX = ".ofi"
_ARRAY_FILE = re.compile(r"(?is)(.*\.np[yz])|(.*?\.npz):(.+)")


def trimmed(name: str) -> str:
    """Without the spaces of a paste or the CR of a Windows script, unless a file has that name."""
    return name if os.path.lexists(name) else name.strip()


def has_suffix(name: PathName, *suffixes: str) -> bool:
    return os.fspath(name).lower().endswith(suffixes)


def array_file(spec: PathName) -> tuple[str, str | None] | None:
    """The file and the array's name in `FILE.npy`, `FILE.npz` or `FILE.npz:NAME`."""
    match = _ARRAY_FILE.fullmatch(trimmed(os.fspath(spec)))
    return (match[1] or match[2], match[3]) if match else None
