"""What the name of a toolchain means: a pin, any other release, or a folder."""

from __future__ import annotations

import functools
import os
import re
from importlib import metadata
from pathlib import Path

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName
from oneflow_iree.toolchain.discovery import Toolchain, installed_folder
from oneflow_iree.toolchain.pins import read_pins
from oneflow_iree.toolchain.releases import Release, latest_version

_VERSION = re.compile(r"[0-9]+(\.[0-9]+)+(rc[0-9]+)?")
_PIN_NAME = re.compile(r"default|llvm-[0-9]+")


def find_toolchain(name: PathName | Toolchain | None = None) -> Toolchain:
    """Installs a release if need be. None means `$ONEFLOW_IREE_TOOLCHAIN`, else the default pin."""
    if isinstance(name, Toolchain):
        return name
    chosen = name or os.environ.get("ONEFLOW_IREE_TOOLCHAIN") or "default"
    if release := find_release(chosen):
        if not is_imported(release):
            return release.install()
        return Toolchain(installed_folder(), answers=_imported(release).answers)
    folder = Path(chosen).expanduser().resolve()
    if not folder.is_dir():
        raise Error(
            f"the toolchain '{chosen}' is not a folder, a version such as "
            f"{read_pins().default.version}, or a name that `toolchain list` shows"
        )
    toolchain = Toolchain(folder)
    toolchain.program("iree-compile")
    return toolchain


def find_release(name: PathName) -> Release | None:
    """None if `name` can only be a folder. A folder with a release's name is written `./NAME`."""
    if not isinstance(name, str):
        return None
    pins, version = read_pins(), latest_version() if name == "latest" else name
    if re.fullmatch(r"[0-9]{1,3}\.[0-9]+", version):
        version += ".0"
    if pin := pins.named(version):
        return Release(pin.version, pin)
    if _PIN_NAME.fullmatch(name):
        known = ", ".join(pin.llvm_name for pin in pins.toolchains)
        raise Error(f"no pin has {name}, only {known}; write ./{name} for a folder of that name")
    return Release(version) if _VERSION.fullmatch(version) else None


def is_imported(release: Release) -> bool:
    """Whether it is the IREE that this Python imports, whose runtime can run in process."""
    try:
        return all(metadata.version(x.name) == release.version for x in release.packages)
    except metadata.PackageNotFoundError:
        return False


@functools.cache
def _imported(release: Release) -> Toolchain:
    toolchain = Toolchain(installed_folder())
    release.check(toolchain)
    return toolchain
