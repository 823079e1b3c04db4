"""The lit features that a toolchain and a device have together."""

from __future__ import annotations

import difflib
import re

from oneflow_iree.runtime.devices import Device
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import Toolchain
from oneflow_iree.toolchain.target import TARGET_NAMES, find_target

_NUMBER = "(0|[1-9][0-9]*)"
_RELEASE = re.compile(rf"iree-{_NUMBER}\.{_NUMBER}|llvm-{_NUMBER}")


def features_of(toolchain: Toolchain, device: Device) -> set[str]:
    """It is an error if the device is not available."""
    connection = device.connection(toolchain)
    present = {
        f"target-{device.compiler_target.architecture}": True,
        "host-cpu": device.is_host_cpu,
        "llvmpipe": "llvmpipe" in connection.description,
    }
    return {*toolchain.features, *(name for name, is_present in present.items() if is_present)}


def check_feature(name: object) -> None:
    """Refuse a name that `features_of` never gives, since a mark under it would never apply."""
    targets = sorted({f"target-{find_target(x).architecture}" for x in TARGET_NAMES})
    known = ["host-cpu", "llvmpipe", *targets]
    if name in known or (isinstance(name, str) and _RELEASE.fullmatch(name)):
        return
    guess = "".join(f" (is it '{x}'?)" for x in difflib.get_close_matches(str(name), known, 1))
    raise Error(
        f"no toolchain or device has the feature {name!r}{guess}; choose among "
        f"{', '.join(known)}, iree-MAJOR.MINOR and llvm-MAJOR"
    )
