"""`Device`: its settings, and the way from them to a connection."""

from __future__ import annotations

import functools
import importlib.util
import math
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import TYPE_CHECKING

from oneflow_iree.runtime.devices import runtimes
from oneflow_iree.runtime.devices.shell import SECONDS_TO_ANSWER, Machine, ShellLauncher
from oneflow_iree.runtime.devices.ssh import SshMachine
from oneflow_iree.runtime.jobs import Connection, Job, Launcher, Revision
from oneflow_iree.runtime.tracker import require_dask
from oneflow_iree.support import process
from oneflow_iree.support.errors import DeviceError, Error
from oneflow_iree.support.files import PathName
from oneflow_iree.toolchain import Toolchain, find_toolchain
from oneflow_iree.toolchain.target import Target, find_target, host_target

if TYPE_CHECKING:  # Dask is optional.
    from oneflow_iree.runtime.tracker.client import TrackerClient

LIST_SETTINGS = ("flags", "emulator", "ssh_options")
_NEEDS = {"ssh_options": "ssh", "folder": "ssh", "certificates": "key", "tracker": "key"}
_WORKERS_OWN = ("driver", "runtime", "emulator", "ssh")

_CPU_DRIVER = "local-task"
_QEMU_PACKAGES = "on Debian, install qemu-user, libc6-arm64-cross and libstdc++6-arm64-cross"
_ADVICE = {
    "cuda": "it needs an NVIDIA GPU and its driver",
    "vulkan": "install a GPU's Vulkan driver, or Mesa's (on Debian, mesa-vulkan-drivers)",
}
_DRIVER_TRIAL = """
import sys
sys.path[:] = sys.argv[2:]
import oneflow, iree.runtime
iree.runtime.get_device(sys.argv[1])
print("opened", flush=True)
"""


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
            self.connect(find_toolchain(toolchain))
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
            return _offered_target(self)
        return find_target(self.target or "host", self.flags)

    def connect(self, toolchain: Toolchain) -> Connection:
        """Ask the device now. A `DeviceError` says why it is not available."""
        target = self.compiler_target
        with _naming(self):
            if self.key:
                return tracker_of(self).connect(Revision.of(toolchain), target)
            return _direct(self, toolchain)

    def connection(self, toolchain: Toolchain) -> Connection:
        """As `connect`, but it asks only once."""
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


_connected = functools.cache(Device.connect)


@functools.cache  # A worker that restarts must not fail a run that is under way.
def _offered_target(device: Device) -> Target:
    with _naming(device):
        target = tracker_of(device).offered_target()
    return replace(target, flags=(*target.flags, *device.flags))


def features_of(toolchain: Toolchain, device: Device) -> set[str]:
    """The lit features of this toolchain and device. Raises if the device is not available."""
    connection = device.connection(toolchain)
    present = {
        f"target-{device.compiler_target.architecture}": True,
        "host-cpu": device.is_host_cpu,
        "llvmpipe": "llvmpipe" in connection.description,
    }
    return {*toolchain.features, *(name for name, is_present in present.items() if is_present)}


def driver_of(device: Device) -> str:
    target = device.compiler_target
    return device.driver or (target.triple if target.is_gpu else _CPU_DRIVER)


@contextmanager
def _naming(device: Device) -> Iterator[None]:
    try:
        yield
    except DeviceError as error:
        raise DeviceError(f"the device '{device.name}' is not available: {error}") from None


def tracker_of(device: Device) -> TrackerClient:
    require_dask()
    from oneflow_iree.runtime.tracker.client import TrackerClient

    return TrackerClient(device.tracker, device.certificates, device.key, device.wait)


def _direct(device: Device, toolchain: Toolchain) -> Connection:
    """To a device without a tracker: this machine, an emulator, or one over SSH."""
    machine = Machine()
    if device.ssh:
        machine = SshMachine(device.ssh, device.ssh_options, device.folder)
    else:
        _check_this_machine(device)
    is_toolchains_own = not (device.ssh or device.emulator or device.runtime)
    program = toolchain.program if is_toolchains_own else _programs(device, toolchain, machine)
    driver = driver_of(device)
    launcher = ShellLauncher(
        machine,
        lambda name: [*device.emulator, str(program(name)), f"--device={driver}"],
        is_toolchains_own,
    )
    # An instruction that this CPU lacks would end the caller's process.
    is_safe = is_toolchains_own and not device.compiler_target.has_unknown_features
    is_certain = is_toolchains_own and driver == _CPU_DRIVER
    description = "" if is_certain else _description(launcher, driver, device)
    in_process = is_safe and toolchain.runs_in_process
    if in_process and driver.startswith("vulkan"):
        in_process = _opens_beside_oneflow(driver)
    return Connection(launcher, description, driver if in_process else None)


def _check_this_machine(device: Device) -> None:
    target, host = device.compiler_target, host_target()
    if device.emulator:
        if not shutil.which(device.emulator[0]):
            advice = f"; {_QEMU_PACKAGES}" if device.emulator[0] == "qemu-aarch64" else ""
            raise DeviceError(f"{device.emulator[0]} is not installed{advice}")
    elif target.is_native_cpu and target.triple != host.triple:
        raise DeviceError(f"this machine is not {target.architecture}; give it ssh or an emulator")
    elif target.is_native_cpu and (missing := host.lacks_for(target)):
        raise DeviceError(f"this machine's CPU lacks {', '.join(missing)}")


def _programs(device: Device, toolchain: Toolchain, machine: Machine) -> Callable[[str], str]:
    wanted, runtime = Revision.of(toolchain), device.runtime
    if not (runtime or device.ssh):
        runtime = str(runtimes.foreign_runtime(wanted, device.compiler_target.architecture))
    done = machine.run(runtimes.search_script(runtime, wanted), [], SECONDS_TO_ANSWER)
    if done.status is None:
        raise DeviceError(f"it did not answer in {SECONDS_TO_ANSWER} s")
    if done.status:
        raise DeviceError(f"its shell failed: {done.stderr}")
    folder = runtimes.checked_folder(done.stdout.decode(errors="replace"), runtime, wanted)
    return lambda name: f"{folder}/{name}"


def _description(launcher: Launcher, driver: str, device: Device) -> str:
    """Asks the runtime itself, which shows that it starts and that its driver finds a device."""
    family = driver.partition(":")[0]
    job = Job("iree-run-module", [f"--dump_devices={family}"], seconds=SECONDS_TO_ANSWER)
    finished = launcher.run(job).finished
    found = re.findall(r"^# --device=(\S*).*\n#(.*)", finished.stdout, re.MULTILINE)
    place = driver.partition("://")[2]
    for index, (address, name) in enumerate(found):
        if place in ("", str(index)) or driver == address:
            return str(name).strip()
    advice = _QEMU_PACKAGES if "qemu-aarch64" in device.emulator[:1] else _ADVICE.get(family)
    lines = finished.stderr.strip().splitlines()
    log = next((line for line in lines if line.strip() and "FLAGS ERROR" not in line), "")
    cause = f"IREE's {family} driver finds no device {place}".strip() + (f" ({log})" if log else "")
    if finished.failure and not finished.stdout.strip() and family == _CPU_DRIVER:
        cause = f"its iree-run-module {finished.failure}: {log}"
    raise DeviceError(f"{cause}; {advice}" if advice else cause)


def _opens_beside_oneflow(driver: str) -> bool:
    """Whether Vulkan's drivers can share a process with OneFlow, which exports its own LLVM.

    A driver that brings another, as conda-forge's lavapipe does, may bind to the wrong one, and
    then aborts the process as it loads.
    """
    if "oneflow" not in sys.modules and not importlib.util.find_spec("oneflow"):
        return True
    return "opened" in process.run([sys.executable, "-c", _DRIVER_TRIAL, driver, *sys.path]).stdout
