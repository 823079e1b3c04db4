"""From a device's settings to a connection, or to the reason why there is none."""

from __future__ import annotations

import functools
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from oneflow_iree.runtime.devices import runtimes
from oneflow_iree.runtime.devices.connection import Connection
from oneflow_iree.runtime.devices.driver_trial import opens_beside_oneflow
from oneflow_iree.runtime.devices.shell import (
    SECONDS_TO_ANSWER,
    Machine,
    ShellLauncher,
    ThisMachine,
)
from oneflow_iree.runtime.devices.ssh import SshMachine
from oneflow_iree.runtime.devices.tracker import require_dask
from oneflow_iree.runtime.jobs import Job, Launcher
from oneflow_iree.support.errors import DeviceError
from oneflow_iree.toolchain import Toolchain
from oneflow_iree.toolchain.target import Target, host_target

if TYPE_CHECKING:  # A device imports this module, to connect.
    from oneflow_iree.runtime.devices.device import Device
    from oneflow_iree.runtime.devices.tracker.client import TrackerClient

CPU_DRIVER = "local-task"
_QEMU_PACKAGES = "on Debian, install qemu-user, libc6-arm64-cross and libstdc++6-arm64-cross"
_ADVICE = {
    "cuda": "it needs an NVIDIA GPU and its driver",
    "vulkan": "install a GPU's Vulkan driver, or Mesa's (on Debian, mesa-vulkan-drivers)",
}


def connect(device: Device, toolchain: Toolchain) -> Connection:
    target = device.compiler_target
    with _naming(device):
        if device.key:
            connection = _tracker(device).connect(runtimes.Revision.of(toolchain), target)
        else:
            connection = _direct(device, toolchain)
    return replace(connection, is_vulkan=target.triple == "vulkan")


@functools.cache  # A worker that restarts must not fail a run that is under way.
def offered_target(device: Device) -> Target:
    with _naming(device):
        target = _tracker(device).offered_target()
    return replace(target, flags=(*target.flags, *device.flags))


def driver_of(device: Device) -> str:
    target = device.compiler_target
    return device.driver or (target.triple if target.is_gpu else CPU_DRIVER)


@contextmanager
def _naming(device: Device) -> Iterator[None]:
    try:
        yield
    except DeviceError as error:
        raise DeviceError(f"the device '{device.name}' is not available: {error}") from None


def _tracker(device: Device) -> TrackerClient:
    require_dask()
    from oneflow_iree.runtime.devices.tracker.client import TrackerClient

    return TrackerClient(device.tracker, device.certificates, device.key, device.wait)


def _direct(device: Device, toolchain: Toolchain) -> Connection:
    machine: Machine = ThisMachine()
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
    is_certain = is_toolchains_own and driver == CPU_DRIVER
    description = "" if is_certain else _description(launcher, driver, device)
    in_process = is_safe and toolchain.runs_in_process
    if in_process and driver.startswith("vulkan"):
        in_process = opens_beside_oneflow(driver)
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
    wanted, runtime = runtimes.Revision.of(toolchain), device.runtime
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
    if finished.failure and not finished.stdout.strip() and family == CPU_DRIVER:
        cause = f"its iree-run-module {finished.failure}: {log}"
    raise DeviceError(f"{cause}; {advice}" if advice else cause)
