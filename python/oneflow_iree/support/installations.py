"""Installs programs into folders of the cache, which are whole or absent.

uv gets the packages, from wherever pip would.
"""

from __future__ import annotations

import configparser
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import filelock
import uv

from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import cache_root

_KINDS = ("environments", "toolchains")
_INSTALLED_NAME = re.compile(r"({0})|\.({0})-\w{{8}}".format(r"\w[\w.]*-[0-9a-f]{12,16}(?:-\w+)?"))
_INVENTORY = ".inventory.json"

_TRUE = ("1", "true", "yes", "on")
_UV_VARIABLE_OF_PIP_OPTION = {
    "index-url": "UV_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "trusted-host": "UV_INSECURE_HOST",
    "proxy": "HTTPS_PROXY",
}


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


def run_uv(
    *arguments: str, folder: Path | None = None, stdin: str = "", python_version: str = ""
) -> str:
    """What uv prints. If it fails, an `Error` has its complaint."""
    settings = _pip_settings()
    # With hard links, damage to an installed file would be damage to uv's own cache too.
    variables = {"UV_LINK_MODE": "copy", **_as_variables_of_uv(settings), **os.environ}
    if arguments[0] == "pip" and settings.get("no-index", "").lower() in _TRUE:
        arguments = (*arguments[:2], "--no-index", *arguments[2:])
    if python_version:
        # uv sees only those of pyenv's versions that are active.
        pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
        inactive = sorted(pyenv.glob(f"versions/{python_version}*/bin"))
        variables["PATH"] = os.pathsep.join([*os.get_exec_path(), *map(str, inactive)])
    finished = subprocess.run(
        [uv.find_uv_bin(), "--quiet", *arguments],
        cwd=folder,
        env=variables,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if finished.returncode:
        raise Error(finished.stderr.strip())
    return finished.stdout


def _as_variables_of_uv(settings: dict[str, str]) -> dict[str, str]:
    """Where pip would look for packages, as uv's variables. uv reads none of pip's settings."""
    if links := settings.get("find-links"):
        places = (x if "://" in x else str(Path(x).expanduser().absolute()) for x in links.split())
        # pip passes over a folder that is not there, where uv would stop.
        settings["find-links"] = ",".join(x for x in places if "://" in x or Path(x).exists())
    return {
        variable: " ".join(settings[option].split())
        for option, variable in _UV_VARIABLE_OF_PIP_OPTION.items()
        if settings.get(option)
    }


def _pip_settings() -> dict[str, str]:
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    folders = (
        Path("/etc/xdg/pip"),
        Path("/etc"),
        Path.home() / ".pip",
        user / "pip",
        Path(sys.prefix),
    )
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser()
    if chosen != os.devnull:
        for file in [*(folder / "pip.conf" for folder in folders), Path(chosen)]:
            with suppress(configparser.Error, UnicodeDecodeError):
                parser.read(file)
    pairs = [pair for x in ("global", "install") if x in parser for pair in parser.items(x)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs}
