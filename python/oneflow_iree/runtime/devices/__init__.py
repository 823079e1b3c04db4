"""Where a compiled module runs: here, under an emulator, over SSH, or through a tracker."""

from oneflow_iree.runtime.devices.device import Device, driver_of, features_of
from oneflow_iree.runtime.devices.selection import DEVICE_VARIABLE, find_device

__all__ = ["DEVICE_VARIABLE", "Device", "driver_of", "features_of", "find_device"]
