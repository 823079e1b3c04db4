"""What differs between IREE versions, in one record.

It is found by asking the programs, since a build from source reports no version.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from oneflow_iree.toolchain import faults, process

if TYPE_CHECKING:  # A toolchain imports this module, to find its capabilities.
    from oneflow_iree.toolchain.discovery import Toolchain


@dataclass(frozen=True)
class Capabilities:
    flags: frozenset[str]
    """The options that `iree-compile` knows, without their values."""

    _toolchain: Toolchain
    _tried: dict[faults.Fault, bool] = field(default_factory=dict, compare=False)

    @property
    def backend_flags(self) -> list[str]:
        """The options that choose the CPU."""
        if "--iree-hal-local-target-device-backends" not in self.flags:
            return ["--iree-hal-target-backends=llvm-cpu"]
        return [
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
        ]

    def has_fault(self, fault: faults.Fault) -> bool:
        """The first time, this compiles a module. So ask only where the answer matters."""
        if fault not in self._tried:
            self._tried[fault] = faults.is_present(fault, self._toolchain, self.backend_flags)
        return self._tried[fault]


def probe(toolchain: Toolchain) -> Capabilities:
    usage = process.run([toolchain.program("iree-compile"), "--help"]).stdout
    return Capabilities(frozenset(re.findall(r"^\s*(--[\w-]+)", usage, re.MULTILINE)), toolchain)
