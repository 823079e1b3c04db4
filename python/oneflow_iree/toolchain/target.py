"""The processor that code is compiled for."""

from __future__ import annotations

import functools
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from oneflow_iree.support.errors import Error


@dataclass(frozen=True)
class VectorUnit:
    """Registers that take a fused multiply-add. A lane holds a float32."""

    lanes: int
    registers: int
    dot_product: str | None = None
    """Its best instruction for int8, by the name that `backend/cpu/dot_products.py` gives it."""
    has_adders: bool = False
    """Whether it starts as many additions beside its multiply-adds as it starts of those."""


_VNNI = ("avx512f", "avx512bw", "avx512vl", "avx512_vnni")
_ZEN_5 = (*_VNNI, "avx512_vp2intersect", "sse4a")
"""Only AMD has the last, and no older core of its has the one before."""
_VECTOR_UNITS = {
    _ZEN_5: VectorUnit(16, 32, "avx512-vnni", has_adders=True),
    _VNNI: VectorUnit(16, 32, "avx512-vnni"),
    ("avx512f", "avx512bw"): VectorUnit(16, 32, "pmaddwd"),
    ("avx2", "fma", "avx_vnni"): VectorUnit(8, 16, "avx-vnni"),
    ("avx2", "fma"): VectorUnit(8, 16, "pmaddwd"),
    ("asimd", "asimddp"): VectorUnit(4, 32, "sdot"),
    ("asimd",): VectorUnit(4, 32),
}
_GPUS = ("cuda", "vulkan", "metal")
_CHOSEN_CPU = "cpu:"


@dataclass(frozen=True)
class Target:
    triple: str
    """LLVM's for a CPU, and otherwise "cuda", "vulkan", "metal" or "vmvx"."""
    cpu: str
    """LLVM's or IREE's name for the processor, or "host"."""
    features: tuple[str, ...] = ()
    """As Linux lists them."""
    flags: tuple[str, ...] = ()
    """The user's own, for `iree-compile`."""

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def kind(self) -> str:
        """The triple, or "cpu" for any of LLVM's."""
        return "cpu" if self.is_native_cpu else self.triple

    @property
    def is_gpu(self) -> bool:
        return self.triple in _GPUS

    @property
    def takes_spirv(self) -> bool:
        """IREE makes Metal's shaders from SPIR-V too."""
        return self.triple in ("vulkan", "metal")

    @property
    def is_native_cpu(self) -> bool:
        """Not a GPU, nor IREE's interpreter."""
        return self.triple != self.architecture

    @property
    def is_interpreted(self) -> bool:
        return self.triple == "vmvx"

    @property
    def may_cut_loops_short(self) -> bool:
        """Vulkan's driver may be llvmpipe, which gives a thread's loops 65,535 steps in all."""
        return self.triple == "vulkan"

    @property
    def may_flush_denormals(self) -> bool:
        return self.takes_spirv or self.is_interpreted

    @property
    def has_named_processor(self) -> bool:
        return _CHOSEN_CPU + self.cpu in self.features

    @property
    def has_unknown_features(self) -> bool:
        """The user named its CPU, and only LLVM knows which instructions that has."""
        return self.is_native_cpu and self.has_named_processor

    @property
    def vector_unit(self) -> VectorUnit | None:
        found = (unit for needs, unit in _VECTOR_UNITS.items() if set(needs) <= set(self.features))
        return next(found, None)

    def lacks_for(self, other: Target) -> list[str]:
        """The features of `other` that this one does not have, as far as they are known."""
        missing = (x for x in other.features if x not in self.features)
        return [x for x in missing if not x.startswith(_CHOSEN_CPU)]

    def runs_code_for(self, other: Target) -> bool:
        is_alike = (self.triple, self.flags) == (other.triple, other.flags)
        return is_alike and set(other.features) <= set(self.features)

    def portable(self) -> Target:
        """The best that another machine can compile for, where "host" would mean its own CPU."""
        if self.cpu != "host":
            return self
        fitting = [x for x in _NAMED.values() if x.triple == self.triple and not self.lacks_for(x)]
        if not fitting:
            raise Error(f"no named target fits this {self.architecture} machine")
        return replace(fitting[-1], flags=self.flags)

    def __str__(self) -> str:
        return f"{self.architecture} ({self.cpu})" if self.cpu else self.architecture


def _cpu(architecture: str, cpu: str, *features: str) -> Target:
    return Target(f"{architecture}-unknown-unknown-eabi-elf", cpu, features)


_AVX2 = ("abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe")
_AVX512 = ("avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl")
_NAMED = {
    "x86-64": _cpu("x86_64", "x86-64"),
    "x86-64-avx2": _cpu("x86_64", "x86-64-v3", *_AVX2),
    "x86-64-avx512": _cpu("x86_64", "x86-64-v4", *_AVX2, *_AVX512),
    "x86-64-vnni": _cpu("x86_64", "cascadelake", *_AVX2, *_AVX512, "avx512_vnni"),
    "aarch64": _cpu("aarch64", "generic", "asimd"),
    "aarch64-dotprod": _cpu("aarch64", "neoverse-n1", "asimd", "asimddp", "asimdhp", "asimdrdm"),
    "riscv64": _cpu("riscv64", "generic-rv64"),
    "vmvx": Target("vmvx", ""),
    "cuda": Target("cuda", "sm_60"),
    "vulkan": Target("vulkan", ""),
    "metal": Target("metal", ""),
}
TARGET_NAMES = ("host", *_NAMED)


def find_target(text: str, flags: Sequence[str] = ()) -> Target:
    """`text` is a name, or a name and a processor, such as "aarch64:cortex-a72" or "cuda:sm_90"."""
    name, colon, cpu = text.partition(":")
    if name not in TARGET_NAMES:
        raise Error(f"there is no target '{name}'; choose among {', '.join(TARGET_NAMES)}")
    target = replace(host_target() if name == "host" else _NAMED[name], flags=tuple(flags))
    if not colon:
        return target
    if name in ("host", "vmvx", "metal") or cpu == "host" or not re.fullmatch(r"[\w.-]+", cpu):
        raise Error(f"the target {name} does not take the processor '{cpu}'")
    return replace(target, cpu=cpu, features=(*target.features, _CHOSEN_CPU + cpu))


@functools.cache
def host_target() -> Target:
    machine = platform.machine().lower()
    architecture = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    return _cpu(architecture, "host", *_host_features())


def _host_features() -> tuple[str, ...]:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        label, _, values = line.partition(":")
        if label.strip() in ("flags", "Features", "isa"):
            return tuple(sorted(values.split()))
    # With no list of features, code is known to fit only the machine that it was built on.
    return (f"machine:{platform.node()}",)
