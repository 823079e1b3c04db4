"""`Device`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace

from oneflow_iree.runtime.devices import routes
from oneflow_iree.runtime.devices.connection import Connection
from oneflow_iree.support.errors import DeviceError, Error
from oneflow_iree.support.files import PathName
from oneflow_iree.toolchain import Toolchain, find_toolchain
from oneflow_iree.toolchain.target import Target, find_target

LIST_SETTINGS = ("flags", "emulator", "ssh_options")
_NEEDS = {"ssh_options": "ssh", "folder": "ssh", "certificates": "key", "tracker": "key"}
_WORKERS_OWN = ("driver", "runtime", "emulator", "ssh")


@dataclass(frozen=True)
class Device:
    """A target to compile for, and the way to a machine that runs its code.

    `docs/devices.md` describes the settings, which are those of a `devices.toml`.
    """

    name: str
    _: KW_ONLY
    target: str = ""
    flags: Sequence[str] = ()
    driver: str = ""
    runtime: str = ""
    emulator: Sequence[str] = ()
    ssh: str = ""
    ssh_options: Sequence[str] = ()
    folder: str = ""
    key: str = ""
    tracker: str = ""
    certificates: str = ""
    wait: float = 600

    def __post_init__(self) -> None:
        try:
            self._check_types()
            self._check_combination()
        except Error as error:
            raise Error(f"the device '{self.name}' is not valid: {error}") from None
        for name in LIST_SETTINGS:
            object.__setattr__(self, name, tuple(getattr(self, name)))

    def why_unavailable(self, toolchain: PathName | None = None) -> str | None:
        """None if the device answers now, and has the runtime of `toolchain`."""
        try:
            routes.connect(self, find_toolchain(toolchain))
        except DeviceError as error:
            return str(error)
        return None

    @property
    def is_host_cpu(self) -> bool:
        return self == Device(self.name, target=self.target) and self.target in ("", "host")

    @property
    def seconds_in_queue(self) -> float:
        """How long a job may wait for its turn, which is no sign of a hang."""
        return self.wait if self.key else 0

    @functools.cached_property
    def compiler_target(self) -> Target:
        if self.key and not self.target:
            return routes.offered_target(self)
        return find_target(self.target or "host", self.flags)

    def connection(self, toolchain: Toolchain) -> Connection:
        return replace(_connected(self, toolchain), time_limit=toolchain.time_limit)

    def _check_types(self) -> None:
        for name, value in ((x.name, getattr(self, x.name)) for x in fields(self)):
            if name in LIST_SETTINGS:
                if not isinstance(value, list | tuple) or not all(map(_is_text, value)):
                    raise Error(f"{name} takes a list of strings, not {value!r}")
            elif name == "wait":
                if type(value) not in (int, float) or not 0 < value < math.inf:
                    raise Error(f"wait takes a positive number of seconds, not {value!r}")
            elif not _is_text(value):
                raise Error(f"{name} takes a string, not {value!r}")

    def _check_combination(self) -> None:
        for setting, needed in _NEEDS.items():
            if getattr(self, setting) and not getattr(self, needed):
                raise Error(f"{setting} has no use without {needed}")
        if self.key and (own := [name for name in _WORKERS_OWN if getattr(self, name)]):
            raise Error(f"{own[0]} belongs to the worker's device, and not beside key")
        if self.target:
            find_target(self.target)
        is_foreign = self.ssh or self.emulator or (self.key and self.target)
        if is_foreign and self.target in ("", "host"):
            raise Error("it needs a target, such as aarch64 or x86-64-avx2")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


_connected = functools.cache(routes.connect)
