"""Folders of the cache that hold installed programs, and that are whole or absent."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import filelock

from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import cache_root

_KINDS = ("environments", "toolchains")
_INSTALLED_NAME = re.compile(r"({0})|\.({0})-\w{{8}}".format(r"\w[\w.]*-[0-9a-f]{12,16}(?:-\w+)?"))
_INVENTORY = ".inventory.json"


def install_once(folder: Path, title: str, fill: Callable[[Path], None]) -> None:
    """Make `folder` unless it is whole. Processes that ask at once wait for the first.

    `fill` makes the folder at the path that it is given, from where one rename puts it in place.
    """
    if is_whole(folder):
        return
    with progress.step(f"Installing {title}"):
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(f"{folder}.lock"):
                if is_whole(folder):
                    return
                _remove(folder)
                with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as x:
                    content = Path(x, "content")
                    fill(content)
                    (content / _INVENTORY).write_text(json.dumps(_file_sizes(content)))
                    content.rename(folder)
        except OSError as error:
            raise Error(
                f"cannot make {folder}: {error.strerror or error}; "
                "ONEFLOW_IREE_CACHE names another place for it"
            ) from error


def is_whole(folder: Path) -> bool:
    """Whether each installed file still has its size. A link to a removed Python has none."""
    try:
        sizes = json.loads((folder / _INVENTORY).read_bytes())
        return all(size in (os.stat(f"{folder}/{x}").st_size, None) for x, size in sizes.items())
    except (OSError, ValueError, AttributeError):
        return False


def installed_folders() -> list[Path]:
    """Also those whose install was interrupted."""
    paths = (path for kind in _KINDS for path in (cache_root() / kind).glob("*") if path.is_dir())
    matches = ((path, _INSTALLED_NAME.fullmatch(path.name)) for path in paths)
    # A user's own folder may have such a name too.
    ours = ((x, match) for x, match in matches if match and (match[2] or (x / _INVENTORY).exists()))
    return sorted({path.with_name(match[1] or match[2]) for path, match in ours})


def uninstall(folder: Path) -> None:
    try:
        with filelock.FileLock(f"{folder}.lock"):
            _remove(folder)
    except OSError as error:
        raise Error(f"cannot remove {folder}: {error.strerror or error}") from error


def _remove(folder: Path) -> None:
    for leftover in [folder, *folder.parent.glob(f".{folder.name}-{'?' * 8}")]:
        with suppress(FileNotFoundError):
            shutil.rmtree(leftover)


def _file_sizes(folder: Path) -> dict[str, int | None]:
    """Python writes its bytecode anew, and the target of a link may be upgraded."""
    paths = (x for x in folder.rglob("*") if x.suffix != ".pyc" and x.is_file())
    return {str(x.relative_to(folder)): None if x.is_symlink() else x.stat().st_size for x in paths}
