"""What the name of a device means: a built-in one, or one from a file or the environment."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import msgspec
import platformdirs

from oneflow_iree.runtime.devices.device import LIST_SETTINGS, Device
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_toml

DEVICE_VARIABLE, FILE_VARIABLE = "ONEFLOW_IREE_DEVICE", "ONEFLOW_IREE_DEVICES"
_FORMAT_VERSION = 1
_TRACKED = "tracker:"
_SETTINGS = [field.name for field in fields(Device)][1:]
_SETTING_VARIABLE = re.compile(rf"{DEVICE_VARIABLE}_(\w+?)__(\w+)")
_BUILT_IN: dict[str, dict[str, Any]] = {
    "cpu": {},
    "vmvx": {"target": "vmvx"},
    "vulkan": {"target": "vulkan"},
    "cuda": {"target": "cuda"},
    "qemu-aarch64": {
        "target": "aarch64",
        # Debian's cross libraries. With qemu's default CPU, code could use what boards lack.
        "emulator": ["qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu"],
    },
}


class _DeviceFile(msgspec.Struct, forbid_unknown_fields=True):
    """`Device` checks the settings, once variables have been laid over them."""

    devices: dict[str, Annotated[dict[str, Any], msgspec.Meta(min_length=1)]] = {}


def find_device(name: str | Device | None = None) -> Device:
    """None means `$ONEFLOW_IREE_DEVICE`, else the CPU."""
    if isinstance(name, Device):
        return name
    if name is None:
        name = os.environ.get(DEVICE_VARIABLE) or "cpu"
    if not isinstance(name, str):
        raise Error(f"device takes a name or a Device, not {name!r}")
    if name.startswith(_TRACKED) and name != _TRACKED:
        return Device(name, key=name.removeprefix(_TRACKED))
    if name == "cpu":  # Always this machine, whatever the state of the user's file.
        return Device(name)
    known = _known_settings()
    if _canonical(name) not in known:
        raise Error(
            f"there is no device '{name}'; choose among {', '.join(known)} and {_TRACKED}KEY, "
            f"or define it in {device_file()}"
        )
    return Device(name, **known[_canonical(name)])


def device_names() -> list[str]:
    return list(_known_settings())


def device_file() -> Path:
    """Never one in the current folder, since a device names commands to run."""
    usual = platformdirs.user_config_path("oneflow-iree") / "devices.toml"
    return Path(os.environ.get(FILE_VARIABLE) or usual).absolute()


def _canonical(name: str) -> str:
    """A variable's name has no hyphen, and is in capitals."""
    return name.lower().replace("_", "-")


def _known_settings() -> dict[str, dict[str, Any]]:
    known = {name: dict(settings) for name, settings in _BUILT_IN.items()}
    for origin, name, setting, value in (*_from_file(device_file()), *_from_variables()):
        if setting not in _SETTINGS:
            raise Error(
                f"{origin} gives the device '{name}' the unknown setting '{setting}'; "
                f"choose among {', '.join(_SETTINGS)}"
            )
        if _canonical(name) == "cpu":
            raise Error(f"{origin} cannot change the device 'cpu'; give yours another name")
        known.setdefault(_canonical(name), {})[setting] = value
    return known


def _from_file(path: Path) -> Iterator[tuple[str, str, str, Any]]:
    if not (os.environ.get(FILE_VARIABLE) or path.exists()):
        return
    try:
        devices = msgspec.convert(read_toml(path, _FORMAT_VERSION), _DeviceFile).devices
    except msgspec.ValidationError as error:
        raise Error(
            f"{path} must hold only tables [devices.NAME], each with some setting: {error}"
        ) from None
    for name, settings in devices.items():
        for setting, value in settings.items():
            is_path = setting == "certificates" and isinstance(value, str)
            found = str(path.parent / os.path.expanduser(value)) if is_path else value
            yield str(path), name, setting, found


def _from_variables() -> Iterator[tuple[str, str, str, Any]]:
    for variable, text in sorted(os.environ.items()):
        if match := _SETTING_VARIABLE.fullmatch(variable):
            setting = match[2].lower()
            read = shlex.split if setting in LIST_SETTINGS else float if setting == "wait" else str
            try:
                yield variable, match[1], setting, read(text)
            except ValueError as error:
                raise Error(f"{variable} cannot be read: {error}") from None
