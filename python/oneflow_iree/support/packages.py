"""Runs uv, which gets packages from wherever pip would."""

from __future__ import annotations

import configparser
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import uv

from oneflow_iree.support.errors import Error

_TRUE = ("1", "true", "yes", "on")
_UV_VARIABLE_OF_PIP_OPTION = {
    "index-url": "UV_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "trusted-host": "UV_INSECURE_HOST",
    "proxy": "HTTPS_PROXY",
}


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
