"""The lit features that a toolchain and a device have together."""

from __future__ import annotations

from oneflow_iree.devices import Device
from oneflow_iree.toolchain import Toolchain


def features_of(toolchain: Toolchain, device: Device) -> set[str]:
    """It is an error if the device is not available."""
    connection = device.connection(toolchain)
    present = {
        f"target-{device.compiler_target.architecture}": True,
        "host-cpu": device.is_host_cpu,
        "llvmpipe": "llvmpipe" in connection.description,
    }
    return {*toolchain.features, *(name for name, is_present in present.items() if is_present)}
