"""Builds the checkout's .venv, for tools/environment.sh. Usage: bootstrap.py STAMP

It runs on the system's Python, so it keeps to the standard library of Python 3.8.
"""

from __future__ import annotations

import ast
import fcntl
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONSTRAINTS = ROOT / "constraints.txt"
PIN_FILE = ROOT / "python" / "oneflow_iree" / "toolchain" / "pins.json"
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
VENV = ROOT / ".venv"
VENV_PYTHON = VENV / "bin" / "python"
STAMP = VENV / ".stamp"
TOOLS = ROOT / ".tools"
UNFINISHED = TOOLS / "unfinished"

UV_VARIABLE_OF_PIP_OPTION = {
    "index-url": "UV_INDEX_URL",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "trusted-host": "UV_INSECURE_HOST",
    "proxy": "HTTPS_PROXY",
}


class SetupError(Exception):
    """A step failed. The text says what to do."""


def announce(step: str) -> None:
    print(f"[set-up] {step}", file=sys.stderr, flush=True)


def succeeds(*command: str | Path) -> bool:
    # Children inherit the lock, so that it is held for as long as any of them is writing.
    return subprocess.run(command, cwd=ROOT, close_fds=False, check=False).returncode == 0


def output_of(*command: str | Path) -> str:
    """What the command prints, or nothing if it fails."""
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return done.stdout.strip()


@contextmanager
def locked() -> Iterator[None]:
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        os.set_inheritable(lock.fileno(), True)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            announce("Waiting for another set-up of this checkout")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def share_pip_settings_with_uv() -> None:
    """uv reads none of pip's configuration. Its own variables win where they are set."""
    listing = output_of(sys.executable, "-m", "pip", "config", "list")
    settings = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    for option, variable in UV_VARIABLE_OF_PIP_OPTION.items():
        for section in (":env:", "install", "global"):
            value = settings.get(f"{section}.{option}")
            if value:
                os.environ.setdefault(variable, ast.literal_eval(value).strip().replace("\n", " "))


def get_uv() -> Path:
    pin = next(line for line in CONSTRAINTS.read_text().splitlines() if line.startswith("uv=="))
    folder = TOOLS / pin.replace("==", "-")
    if not folder.exists():
        announce(f"Installing {pin}")
        staging = TOOLS / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        # --target needs no venv module, and is allowed on an externally managed Python.
        os.environ.update(PIP_REQUIRE_VIRTUALENV="0", PIP_ROOT_USER_ACTION="ignore", PIP_USER="0")
        if not succeeds(sys.executable, "-m", "pip", "install", "-q", "--target", staging, pin):
            raise SetupError(f"{sys.executable} needs pip and a package index to install {pin}")
        staging.rename(folder)
    return folder / "bin" / "uv"


def is_wanted_python(python: str | Path) -> bool:
    return output_of(python, "--version").startswith(f"Python {PYTHON_VERSION}.")


def get_python(uv: Path) -> str | Path:
    """A Python that is already on this machine, or else one that uv downloads."""
    find = (uv, "python", "find", "--system", "--no-project", PYTHON_VERSION)
    found = output_of(*find)
    if found:
        return found
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for python in sorted(pyenv.glob(f"versions/{PYTHON_VERSION}.*/bin/python")):
        if is_wanted_python(python):
            return python
    announce(f"Downloading Python {PYTHON_VERSION}")
    if succeeds(uv, "python", "install", "--no-bin", PYTHON_VERSION):
        return output_of(*find)
    raise SetupError(
        f"OneFlow needs Python {PYTHON_VERSION}, which is neither on PATH nor in pyenv, and could "
        f"not be downloaded. Put python{PYTHON_VERSION} on PATH, then run this again."
    )


def can_update_in_place() -> bool:
    if UNFINISHED.exists() or not VENV.exists():
        return False
    if STAMP.exists():
        # The scripts of an environment that has moved still name its old place.
        return STAMP.read_text().startswith(f"{ROOT}\n") and is_wanted_python(VENV_PYTHON)
    if not is_wanted_python(VENV_PYTHON):
        raise SetupError(f"{VENV} is not a Python {PYTHON_VERSION} environment. Move it away.")
    return True


def write_iree_requirements() -> Path:
    """The default pin with its hashes. In constraints.txt, pip would demand one for all."""
    pins = json.loads(PIN_FILE.read_text(encoding="utf-8-sig"))
    (pin,) = (each for each in pins["toolchains"] if each["version"] == pins["default"])
    path = TOOLS / "iree.txt"
    with path.open("w") as file:
        for package in (pin["compiler"], pin["runtime"]):
            hashes = (f"--hash=sha256:{checksum}" for checksum in package["sha256"])
            print(f"{package['name']}=={pin['version']}", *hashes, file=file)
    return path.relative_to(ROOT)


def set_up(stamp: str) -> None:
    if VENV_PYTHON.exists() and STAMP.exists() and STAMP.read_text() == stamp:
        return
    in_place = can_update_in_place()
    share_pip_settings_with_uv()
    uv = get_uv()
    UNFINISHED.touch()
    STAMP.unlink(missing_ok=True)
    if not in_place:
        python = get_python(uv)
        announce(f"Creating {VENV}")
        shutil.rmtree(VENV, ignore_errors=True)
        if not succeeds(uv, "venv", "--quiet", "--no-project", "--python", python, VENV):
            raise SetupError(f"could not create {VENV}")
    announce("Installing the pinned packages (about 2 GB to download the first time)")
    # uv splits the value of these two options at spaces, so the path is relative.
    pins = ("--constraints", CONSTRAINTS.name, "--build-constraints", CONSTRAINTS.name)
    project = (
        *("--requirements", str(write_iree_requirements())),
        *("--reinstall-package", "oneflow-iree", "--editable", ".[flowvision,tracker,test,dev]"),
    )
    if not succeeds(
        uv, "pip", "install", "--compile-bytecode", "--python", VENV_PYTHON, *pins, *project
    ):
        raise SetupError("could not install the packages. Mend the cause above and run this again.")
    UNFINISHED.unlink()
    STAMP.write_text(stamp)


def main() -> int:
    try:
        with locked():
            set_up(stamp=sys.argv[1])
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
