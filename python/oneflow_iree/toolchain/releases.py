"""IREE's releases: which one a toolchain's name means, and listing, installing and pinning them."""

from __future__ import annotations

import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, cache_root, digest
from oneflow_iree.support.installations import install_once, is_whole, run_uv
from oneflow_iree.toolchain.discovery import Toolchain, installed_folder
from oneflow_iree.toolchain.pins import Package, Pin, is_dated, read_pins, release_order

_VERSION = re.compile(r"[0-9]+(\.[0-9]+)+(rc[0-9]+)?")
_PIN_NAME = re.compile(r"default|llvm-[0-9]+")
_UV_OPTIONS = ("--no-deps", "--only-binary=:all:", f"--python={sys.executable}")


@dataclass(frozen=True)
class Release:
    version: str
    pin: Pin | None = None

    @property
    def packages(self) -> tuple[Package, Package]:
        if self.pin:
            return self.pin.compiler, self.pin.runtime
        prefix = "iree" if is_dated(self.version) else "iree-base"
        return Package(f"{prefix}-compiler"), Package(f"{prefix}-runtime")

    @property
    def folder(self) -> Path:
        # The wheels hold bindings for one version of Python.
        key = digest(repr(self), sys.version_info[:2], sysconfig.get_platform())
        return cache_root() / "toolchains" / f"{self.version}-{key[:12]}"

    @property
    def is_installed(self) -> bool:
        return is_whole(self.folder)

    def install(self) -> Toolchain:
        install_once(self.folder, f"IREE {self.version}", self._fill)
        return Toolchain(self.folder.resolve())

    def install_runtime_for(self, architecture: str) -> Path:
        """The runtime alone, for Linux on another processor."""
        folder = self.folder.with_name(f"{self.folder.name}-{architecture}")
        platform = f"--python-platform={architecture}-manylinux_2_35"
        title = f"IREE {self.version}'s runtime for {architecture}"
        install_once(folder, title, lambda x: self._unpack(x, self.packages[1:], platform))
        return folder

    def check(self, toolchain: Toolchain) -> None:
        """Refuse a toolchain whose compiler says that it is not this release."""
        # The compiler of a nightly build, such as 3.9.0rc20251101, is read without its suffix.
        facts = [("version", toolchain.version, self.version.partition("rc")[0])]
        if self.pin:
            facts.append(("commit", toolchain.commit, self.pin.iree_commit))
            facts.append(("LLVM version", toolchain.llvm_version, self.pin.llvm_version))
        for fact, found, wanted in facts:
            if found != wanted:
                raise Error(
                    f"IREE {self.version} is refused: its compiler reports the {fact} {found}, "
                    f"which should be {wanted}"
                )

    def as_pin(self) -> Pin:
        """Its own pin, or else a new one, proved by installing the release with it."""
        if self.pin:
            return self.pin
        toolchain = self.install()
        compiler, runtime = (replace(x, sha256=self._hashes(x)) for x in self.packages)
        pin = Pin(self.version, toolchain.commit, toolchain.llvm_version, compiler, runtime)
        Release(self.version, pin).install()
        return pin

    def _hashes(self, package: Package) -> tuple[str, ...]:
        locked = _resolve(f"{package.name}=={self.version}", "--generate-hashes")
        if hashes := re.findall(r"sha256:(\w+)", locked):
            return tuple(sorted(hashes))
        raise Error(f"the package index gives no hash for {package.name} {self.version}")

    def _fill(self, folder: Path) -> None:
        self._unpack(folder, self.packages)
        self.check(Toolchain(folder))

    def _unpack(self, folder: Path, packages: Sequence[Package], *options: str) -> None:
        lines = (
            " ".join([f"{x.name}=={self.version}", *(f"--hash=sha256:{h}" for h in x.sha256)])
            for x in packages
        )
        command = ["pip", "install", *_UV_OPTIONS, f"--target={folder}", "--requirements=-"]
        command += ["--require-hashes"] if self.pin else []
        try:
            run_uv(*command, *options, folder=folder.parent, stdin="\n".join(lines))
        except Error as error:
            raise Error(f"cannot install IREE {self.version}:\n{error}") from None


def latest_version() -> str:
    return next(_newest_first("iree-base-compiler", ""))


def versions_between(oldest: str, newest: str) -> list[str]:
    """The releases from one version to another, both included, oldest first."""
    found = {oldest, newest}
    if not is_dated(newest):
        above = "" if is_dated(oldest) else f",>={oldest}"
        found.update(_newest_first("iree-base-compiler", f"<={newest}{above}"))
    if is_dated(oldest):
        below = f",<={newest}" if is_dated(newest) else ""
        found.update(_newest_first("iree-compiler", f">={oldest}{below}"))
    return sorted(found, key=release_order)


def _newest_first(package: str, bounds: str) -> Iterator[str]:
    """uv has no command that lists versions, so it is asked for the newest below each in turn."""
    version = None
    while True:
        try:
            version = _resolve(package + bounds).strip().partition("==")[2]
        except Error as error:
            # An index that cannot be read has no solution either, so one release must be found.
            if version and "No solution found" in str(error):
                return
            raise Error(f"cannot list the releases of {package}:\n{error}") from None
        yield version
        bounds = f"{bounds},<{version}".lstrip(",")


def _resolve(requirement: str, *options: str) -> str:
    quiet = ("--no-header", "--no-annotate", "--refresh")
    return run_uv("pip", "compile", "-", *_UV_OPTIONS, *quiet, *options, stdin=requirement)


def find_toolchain(name: PathName | Toolchain | None = None) -> Toolchain:
    """Installs a release if need be. None means `$ONEFLOW_IREE_TOOLCHAIN`, else the default pin."""
    if isinstance(name, Toolchain):
        return name
    if release := find_release(chosen := _chosen(name)):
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


def portable_name(name: str | None) -> str:
    """What finds the toolchain from another folder or machine: a version, or a whole path."""
    release = find_release(_chosen(name))
    return release.version if release else str(find_toolchain(name).folder)


def _chosen(name: PathName | None) -> PathName:
    return name or os.environ.get("ONEFLOW_IREE_TOOLCHAIN") or "default"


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
