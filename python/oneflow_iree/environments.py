"""Makes side environments with uv: on demand, in the cache, and whole or not at all."""

from __future__ import annotations

import configparser
import hashlib
import json
import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import filelock
import uv

from oneflow_iree import progress
from oneflow_iree.errors import Error
from oneflow_iree.files import cache_root

_OUR_PACKAGES = ("oneflow_iree", "_oneflow_iree_autoload")
_UV_VARIABLE_OF_PIP_OPTION = {
    "index-url": "UV_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "trusted-host": "UV_INSECURE_HOST",
    "proxy": "HTTPS_PROXY",
}


@dataclass(frozen=True)
class Environment:
    """A version of Python with some packages. Any change to them makes another environment."""

    name: str
    python_version: str
    requirements: tuple[str, ...]

    @property
    def folder(self) -> Path:
        described = json.dumps([asdict(self), platform.system(), platform.machine()])
        key = hashlib.sha256(described.encode()).hexdigest()[:16]
        return cache_root() / "environments" / f"{self.name}-{key}"

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def is_installed(self) -> bool:
        # `python` is a link, which dangles once the Python that it was made from is removed.
        return self.python.exists()

    def install(self) -> None:
        """Make it unless it is there. Processes that ask at once wait for the first."""
        if self.is_installed:
            return
        with progress.step(f"Installing the {self.name} environment"):
            try:
                self.folder.parent.mkdir(parents=True, exist_ok=True)
                with filelock.FileLock(f"{self.folder}.lock"):
                    if not self.is_installed:
                        self._build()
            except OSError as error:
                raise Error(
                    f"cannot make {self.folder}: {error.strerror or error}; "
                    "ONEFLOW_IREE_CACHE names another place for it"
                ) from error

    @contextmanager
    def variables(self) -> Iterator[dict[str, str]]:
        """Install it, and give the variables under which its `python` can import this package.

        The packages that are installed beside this one stay out of its sight.
        """
        self.install()
        with tempfile.TemporaryDirectory() as links:
            for package in _OUR_PACKAGES:
                Path(links, package).symlink_to(Path(__file__).absolute().parents[1] / package)
            yield {**os.environ, "PYTHONPATH": links}

    def _build(self) -> None:
        parent, prefix = self.folder.parent, f".{self.folder.name}-"
        for leftover in [self.folder, *parent.glob(f"{prefix}*")]:
            shutil.rmtree(leftover, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=parent, prefix=prefix) as staging:
            version = ("--python", self.python_version)
            self._uv(staging, "venv", "--relocatable", "--no-project", *version, "venv")
            if self.requirements:
                self._uv(staging, "pip", "install", "--python", "./venv", "--", *self.requirements)
            Path(staging, "venv").rename(self.folder)

    def _uv(self, folder: str, *arguments: str) -> None:
        variables = _pip_settings_for_uv() | dict(os.environ)
        # uv sees only those of pyenv's versions that are active.
        pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
        inactive = sorted(pyenv.glob(f"versions/{self.python_version}*/bin"))
        variables["PATH"] = os.pathsep.join([*os.get_exec_path(), *map(str, inactive)])
        finished = subprocess.run(
            [uv.find_uv_bin(), "--quiet", *arguments],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if finished.returncode:
            raise Error(
                f"cannot install the {self.name} environment (Python {self.python_version} with "
                f"{', '.join(self.requirements) or 'no package'}):\n{finished.stderr.strip()}"
            )


REFERENCE = Environment("reference", "3.11", ("torch==2.13.0", "numpy==2.4.6"))
"""Current PyTorch. It must never share a process with OneFlow."""


def _pip_settings_for_uv() -> dict[str, str]:
    """Where pip would look for packages, as uv's variables. uv reads none of pip's settings."""
    settings = _pip_settings()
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
    folders = (Path("/etc/xdg/pip"), Path("/etc"), Path.home() / ".pip", user / "pip")
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser()
    if chosen != os.devnull:
        for file in [*(folder / "pip.conf" for folder in folders), Path(chosen)]:
            with suppress(configparser.Error, UnicodeDecodeError):
                parser.read(file)
    pairs = [pair for x in ("global", "install") if x in parser for pair in parser.items(x)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs}
