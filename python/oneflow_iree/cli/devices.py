"""`oneflow-iree devices`: lists the devices, and says why any of them is not available."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from oneflow_iree.cli import options
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.text_tables import aligned
from oneflow_iree.toolchain import Toolchain, find_toolchain


def add_options(parser: ArgumentParser) -> None:
    options.add_toolchain_option(parser)


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.runtime.devices.selection import device_names

    toolchain = find_toolchain(arguments.toolchain)
    entries = [_entry(name, toolchain) for name in device_names()]
    rows = [(str(x["name"]), "yes" if x["available"] else "no", str(x["detail"])) for x in entries]
    return Result("\n".join(aligned([("device", "available", ""), *rows])), {"devices": entries})


def _entry(name: str, toolchain: Toolchain) -> dict[str, object]:
    from oneflow_iree.runtime.devices.selection import find_device

    try:
        with progress.step(f"Asking {name}"):
            device = find_device(name)
            processor = device.connection(toolchain).description
    except Error as error:
        reason = str(error).removeprefix(f"the device '{name}' is not available: ")
        return {"name": name, "available": False, "detail": " ".join(reason.split())}
    detail = str(device.compiler_target) + (f", on {processor}" if processor else "")
    return {"name": name, "available": True, "detail": detail}
