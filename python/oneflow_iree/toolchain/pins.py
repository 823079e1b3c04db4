"""The pinned toolchains. `pins.json`, beside this file, is also read by CMake and the set-up."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from packaging.version import Version

from oneflow_iree.support.errors import Error
from oneflow_iree.support.field_types import typed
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
        return Pins(pin, tuple(sorted([*kept, pin], key=lambda x: release_order(x.version))))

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


def read_pins(path: Path = PIN_FILE) -> Pins:
    try:
        content = json.loads(decode_text(read_bytes(path), path))
        check_version(path, content["format_version"], _FORMAT_VERSION)
        pins = {pin.version: pin for pin in map(_pin, content["toolchains"])}
        if content["default"] not in pins:
            raise Error(f"the default of {path}, {content['default']}, is not among its toolchains")
        ordered = tuple(pins[version] for version in sorted(pins, key=release_order))
        return Pins(pins[content["default"]], ordered)
    except KeyError as error:
        raise Error(f"{path} lacks the field {error}") from None
    except (RecursionError, TypeError, ValueError) as error:
        raise Error(f"{path} is not a pin file: {error}") from None


def _pin(entry: dict[str, Any]) -> Pin:
    compiler, runtime = (
        Package(entry[part]["name"], tuple(entry[part]["sha256"]))
        for part in ("compiler", "runtime")
    )
    if not (compiler.sha256 and runtime.sha256):
        raise ValueError(f"a package of {entry['version']} has no hash")
    return typed(
        Pin(entry["version"], entry["iree_commit"], entry["llvm_version"], compiler, runtime)
    )
