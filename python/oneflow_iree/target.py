"""The processor that code is compiled for."""

from __future__ import annotations

import functools
import platform
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class VectorUnit:
    """Registers that take a fused multiply-add. A lane holds a float32."""

    lanes: int
    registers: int
    sums_pairs: bool = False
    """Whether it has x86's `pmaddwd`, which the int8 kernel needs."""


_VECTOR_UNITS = {
    ("avx512f", "avx512bw"): VectorUnit(16, 32, sums_pairs=True),
    ("avx2", "fma"): VectorUnit(8, 16, sums_pairs=True),
    ("asimd",): VectorUnit(4, 32),
}


@dataclass(frozen=True)
class Target:
    """`cpu` is LLVM's name for a processor, or "host", whose `features` the system lists."""

    triple: str
    cpu: str
    features: tuple[str, ...] = ()

    @property
    def vector_unit(self) -> VectorUnit | None:
        found = (unit for needs, unit in _VECTOR_UNITS.items() if set(needs) <= set(self.features))
        return next(found, None)

    def runs_code_for(self, other: Target) -> bool:
        return self.triple == other.triple and set(other.features) <= set(self.features)


@functools.cache
def host_target() -> Target:
    machine = platform.machine().lower()
    architecture = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    return Target(f"{architecture}-unknown-unknown-eabi-elf", "host", _host_features())


def _host_features() -> tuple[str, ...]:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        label, _, values = line.partition(":")
        if label.strip() in ("flags", "Features", "isa"):
            return tuple(sorted(values.split()))
    # With no list of features, code is known to fit only the machine that it was built on.
    return (f"machine:{platform.node()}",)
