"""The choices that a program is compiled with, and the steps that they decide."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from numbers import Integral

from oneflow_iree.ir import Graph
from oneflow_iree.lowering import Lowered, lower
from oneflow_iree.runtime.devices import Connection, Device, find_device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import CompilerError, Error
from oneflow_iree.support.files import PathName
from oneflow_iree.toolchain import Toolchain, compile_module, find_toolchain
from oneflow_iree.toolchain.target import Target
from oneflow_iree.transforms import FUSIONS, PORTABLE_PIPELINE, pipeline_for, run_passes

MOST_THREADS = 64
"""IREE's limit for one pool."""


def portable_passes(disable: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in PORTABLE_PIPELINE if name not in disable)


@dataclass(frozen=True)
class Config:
    toolchain: Toolchain
    optimize: bool
    disable: Collection[str] = ()
    """The fusions that are turned off."""
    threads: int | None = None
    device: Device = field(default_factory=find_device)

    def __post_init__(self) -> None:
        threads = 1 if self.threads is None else self.threads
        if isinstance(threads, bool) or not isinstance(threads, Integral):
            raise Error(f"threads takes a whole number, not {threads!r}")
        if not 1 <= int(threads) <= MOST_THREADS:
            raise Error(f"threads must be from 1 to {MOST_THREADS}, not {threads}")
        if isinstance(self.disable, str) or not isinstance(self.disable, Collection):
            raise Error(f"disable takes a list of names, not {self.disable!r}")
        if unknown := [name for name in self.disable if name not in FUSIONS]:
            raise Error(f"there is no fusion {unknown[0]!r}; choose among {', '.join(FUSIONS)}")

    @classmethod
    def connected(
        cls,
        toolchain: PathName | None,
        device: str | Device | None,
        optimize: bool = True,
        disable: Collection[str] = (),
        threads: int | None = None,
    ) -> Config:
        """A device that is not available is refused here, before the long steps."""
        options = cls(find_toolchain(toolchain), optimize, disable, threads, find_device(device))
        options.device.connection(options.toolchain)
        return options

    @property
    def target(self) -> Target:
        return self.device.compiler_target

    @property
    def connection(self) -> Connection:
        return self.device.connection(self.toolchain)

    def portable(self, program: Graph) -> Graph:
        return run_passes(program, portable_passes(self.disable)) if self.optimize else program

    def for_target(self, portable: Graph) -> Graph:
        names = pipeline_for(self.target)
        return run_passes(portable, names, self.target) if self.optimize else portable

    def lower(self, programs: Sequence[Graph], *, fused: bool = True) -> Lowered:
        return lower(programs, self.toolchain.capabilities, self.target, fused=fused)

    def compile(self, lowered: Lowered) -> bytes:
        linalg = lowered.text(locations=True)
        return compile_module(linalg, self.toolchain, self.target, optimize=self.optimize)


def compile_program(program: Graph, lowered: Lowered, options: Config) -> bytes:
    try:
        return options.compile(lowered)
    except CompilerError as error:
        # Some of IREE's fusions need static sizes, as to keep a whole axis on the stack.
        if error.kind != "compile" or not program.formulas():
            raise
    with progress.step("Lowering again, with IREE's fusion off"):
        unfused = options.lower([program], fused=False)
    return options.compile(unfused)
