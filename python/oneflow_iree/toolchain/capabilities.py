"""What differs between IREE versions, in one record.

It is found by asking the programs, since a build from source reports no version.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from oneflow_iree.support import process
from oneflow_iree.toolchain import faults

if TYPE_CHECKING:  # A toolchain imports this module, to find its capabilities.
    from oneflow_iree.toolchain.discovery import Toolchain


@dataclass(frozen=True)
class Capabilities:
    flags: frozenset[str]
    """The options that `iree-compile` knows, without their values."""

    _toolchain: Toolchain
    _tried: dict[faults.Fault, bool] = field(default_factory=dict, compare=False)

    def local_backend_flags(self, backend: str) -> list[str]:
        """The options that choose a backend which runs on a CPU."""
        if "--iree-hal-local-target-device-backends" not in self.flags:
            return [f"--iree-hal-target-backends={backend}"]
        return [
            "--iree-hal-target-device=local",
            f"--iree-hal-local-target-device-backends={backend}",
        ]

    def has_fault(self, fault: faults.Fault) -> bool:
        """The first time, this compiles a module. So ask only where the answer matters."""
        if fault not in self._tried:
            flags = self.local_backend_flags("llvm-cpu")
            self._tried[fault] = faults.is_present(fault, self._toolchain, flags)
        return self._tried[fault]


def probe(toolchain: Toolchain) -> Capabilities:
    usage = process.run([toolchain.program("iree-compile"), "--help"]).stdout
    return Capabilities(frozenset(re.findall(r"^\s*(--[\w-]+)", usage, re.MULTILINE)), toolchain)
