"""Compile OneFlow programs with IREE, and check them against eager execution."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

import _oneflow_iree_autoload
from oneflow_iree.support.errors import (
    CompilerError,
    DeviceError,
    Error,
    ExecutionError,
    InputError,
    SizeError,
)

if TYPE_CHECKING:
    from oneflow_iree.bench.profile import Profile, profile
    from oneflow_iree.checks.report import Report
    from oneflow_iree.checks.verify import verify
    from oneflow_iree.compiler import CompiledModel, compile, load
    from oneflow_iree.compiler.quantization import CalibrationTable, QuantizedModel, quantize
    from oneflow_iree.frontend.decompositions.control_flow import cond, scan, while_loop
    from oneflow_iree.models.conditioning import conditioned
    from oneflow_iree.runtime.devices import Device

__all__ = [
    "CalibrationTable",
    "CompiledModel",
    "CompilerError",
    "Device",
    "DeviceError",
    "Error",
    "ExecutionError",
    "InputError",
    "Profile",
    "QuantizedModel",
    "Report",
    "SizeError",
    "compile",
    "cond",
    "conditioned",
    "load",
    "profile",
    "quantize",
    "scan",
    "verify",
    "while_loop",
]

# Imported on first use, so that `--help` and lit's configuration do not wait for MLIR.
_HOMES = {
    **dict.fromkeys(("CompiledModel", "compile", "load"), "compiler"),
    **dict.fromkeys(("CalibrationTable", "QuantizedModel", "quantize"), "compiler.quantization"),
    **dict.fromkeys(("Profile", "profile"), "bench.profile"),
    **dict.fromkeys(("cond", "scan", "while_loop"), "frontend.decompositions.control_flow"),
    "Device": "runtime.devices",
    "Report": "checks.report",
    "conditioned": "models.conditioning",
    "verify": "checks.verify",
}

# The .pth file does this too, but Python does not read it in every kind of install.
_oneflow_iree_autoload.install()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
