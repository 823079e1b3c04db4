"""What differs between IREE versions, in one record.

It is found by asking the programs, since a build from source reports no version.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from oneflow_iree.toolchain import faults, process


@dataclass(frozen=True)
class Capabilities:
    flags: frozenset[str]
    """The options that `iree-compile` knows, without their values."""

    _compiler: Path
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
            self._tried[fault] = faults.is_present(fault, self._compiler, self.backend_flags)
        return self._tried[fault]


def probe(iree_compile: Path) -> Capabilities:
    usage = process.run([iree_compile, "--help"]).stdout
    return Capabilities(frozenset(re.findall(r"^\s*(--[\w-]+)", usage, re.MULTILINE)), iree_compile)
