"""Where a compiled module runs: here, under an emulator, over SSH, or through a tracker."""

from oneflow_iree.runtime.devices.connection import Connection
from oneflow_iree.runtime.devices.device import Device
from oneflow_iree.runtime.devices.selection import DEVICE_VARIABLE, find_device

__all__ = ["DEVICE_VARIABLE", "Connection", "Device", "find_device"]
