"""The pinned toolchains. `pins.json`, beside this file, is also read by CMake and the set-up."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec
from packaging.version import Version

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import check_version, decode_text, read_bytes

PIN_FILE = Path(__file__).with_name("pins.json")
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Package:
    name: str
    sha256: tuple[str, ...] = ()
    """A hash for each of the release's wheels."""


@dataclass(frozen=True)
class Pin:
    """A release of IREE, with the commit and the LLVM version that its compiler reports."""

    version: str
    iree_commit: str
    llvm_version: str
    compiler: Package
    runtime: Package

    @property
    def llvm_name(self) -> str:
        return f"llvm-{self.llvm_version.partition('.')[0]}"


@dataclass(frozen=True)
class Pins:
    default: Pin
    toolchains: tuple[Pin, ...]
    """Oldest first."""

    def named(self, name: str) -> Pin | None:
        """By its version, as "default", or as the newest with an LLVM such as "llvm-22"."""
        pins = {"default": self.default}
        pins |= {key: pin for pin in self.toolchains for key in (pin.version, pin.llvm_name)}
        return pins.get(name)

    def with_default(self, pin: Pin) -> Pins:
        """The old default stays pinned unless the new one has the same major version of LLVM."""
        is_superseded = self.default.llvm_name == pin.llvm_name
        dropped = {pin.version, self.default.version} if is_superseded else {pin.version}
        kept = [other for other in self.toolchains if other.version not in dropped]
        return Pins(pin, tuple(sorted([*kept, pin], key=_order)))

    def text(self) -> str:
        content = {
            "format_version": _FORMAT_VERSION,
            "default": self.default.version,
            "toolchains": [asdict(pin) for pin in self.toolchains],
        }
        return json.dumps(content, indent=2) + "\n"


def is_dated(version: str) -> bool:
    """Until November 2024 releases were numbered by date, and their packages had other names."""
    return Version(version).major > 20_000_000


def release_order(version: str) -> tuple[bool, Version]:
    return not is_dated(version), Version(version)


@dataclass(frozen=True)
class _Header:
    format_version: object


@dataclass(frozen=True)
class _Content:
    default: str
    toolchains: tuple[Pin, ...]


def read_pins(path: Path = PIN_FILE) -> Pins:
    text = decode_text(read_bytes(path), path)
    try:
        fields = json.loads(text)
        check_version(path, msgspec.convert(fields, _Header).format_version, _FORMAT_VERSION)
        content = msgspec.convert(fields, _Content)
        pins = {x.version: x for x in sorted(content.toolchains, key=_order)}
    except (RecursionError, ValueError, msgspec.ValidationError) as error:
        if missing := re.search(r"missing required field `(\w+)`", str(error)):
            raise Error(f"{path} lacks the field '{missing[1]}'") from None
        raise Error(f"{path} is not a pin file: {error}") from None
    if bare := [x.version for x in pins.values() if not (x.compiler.sha256 and x.runtime.sha256)]:
        raise Error(f"{path} is not a pin file: a package of {bare[0]} has no hash")
    if content.default not in pins:
        raise Error(f"the default of {path}, {content.default}, is not among its toolchains")
    return Pins(pins[content.default], tuple(pins.values()))


def _order(pin: Pin) -> tuple[bool, Version]:
    return release_order(pin.version)
