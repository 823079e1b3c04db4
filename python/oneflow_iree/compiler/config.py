"""The choices that a program is compiled with."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from numbers import Integral

from oneflow_iree.backend.cpu import KERNELS
from oneflow_iree.backend.iree.options import Options
from oneflow_iree.backend.iree.workarounds import FUSION_BUGS, KNOWN_BUGS
from oneflow_iree.runtime.devices import Device, find_device
from oneflow_iree.runtime.jobs import Connection
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName
from oneflow_iree.toolchain import Toolchain, find_toolchain
from oneflow_iree.toolchain.target import Target
from oneflow_iree.transforms import Stage, optional_passes, pipeline
from oneflow_iree.transforms.quantization import headroom

MOST_THREADS = 64
"""IREE's limit for one pool."""


@dataclass(frozen=True)
class Config:
    """Each stage of the driver is a function of its input and of this."""

    toolchain: Toolchain
    optimize: bool = True
    """Whether IREE optimises, and whether our default passes run."""
    disable: Collection[str] = ()
    """The fusions, CPU kernels and workarounds for IREE's known bugs that are turned off."""
    threads: int | None = None
    device: Device = field(default_factory=find_device)
    passes: tuple[str, ...] | None = None
    """Run these in place of the default passes."""
    plain: bool = False
    """Leave the work to IREE: linalg's named ops, and none of our fusions, kernels or barriers."""

    def __post_init__(self) -> None:
        threads = 1 if self.threads is None else self.threads
        if isinstance(threads, bool) or not isinstance(threads, Integral):
            raise Error(f"threads takes a whole number, not {threads!r}")
        if not 1 <= int(threads) <= MOST_THREADS:
            raise Error(f"threads must be from 1 to {MOST_THREADS}, not {threads}")
        if isinstance(self.disable, str) or not isinstance(self.disable, Collection):
            raise Error(f"disable takes a list of names, not {self.disable!r}")
        known = [*optional_passes(), *KERNELS, headroom.NAME]
        if unknown := [name for name in self.disable if name not in (*known, *KNOWN_BUGS)]:
            raise Error(
                f"there is no fusion or kernel {unknown[0]!r}; choose among {', '.join(known)}, "
                "or name a bug that `oneflow-iree toolchain bugs` lists"
            )

    @classmethod
    def connected(
        cls,
        toolchain: PathName | Toolchain | None,
        device: str | Device | None,
        optimize: bool = True,
        disable: Collection[str] = (),
        threads: int | None = None,
    ) -> Config:
        """A device that is not available is refused here, before the long steps."""
        config = cls(find_toolchain(toolchain), optimize, disable, threads, find_device(device))
        config.device.connection(config.toolchain)
        return config

    @property
    def target(self) -> Target:
        return self.device.compiler_target

    @property
    def iree(self) -> Options:
        disabled = frozenset(KNOWN_BUGS).intersection(self.disable)
        disabled |= FUSION_BUGS if self.plain else set()
        return Options(self.toolchain, self.target, self.optimize, disabled, self.plain)

    @property
    def connection(self) -> Connection:
        return self.device.connection(self.toolchain)

    @property
    def portable_passes(self) -> tuple[str, ...]:
        if self.passes is not None or not self.optimize:
            return self.passes or ()
        return self._enabled(Stage.CLEANUP, *([] if self.plain else [Stage.FUSION]))

    @property
    def target_passes(self) -> tuple[str, ...]:
        is_default = self.optimize and self.passes is None and not self.plain
        return self._enabled(Stage.CPU) if is_default and self.target.is_native_cpu else ()

    def _enabled(self, *stages: Stage) -> tuple[str, ...]:
        return tuple(name for name in pipeline(*stages) if name not in self.disable)
