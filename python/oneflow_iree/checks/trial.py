"""Compiles and runs a part of a program, with our passes and IREE's optimisations set apart."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from oneflow_iree import progress
from oneflow_iree.compiler.variant import Options
from oneflow_iree.dialect import Program
from oneflow_iree.dialect.records import Listing
from oneflow_iree.lowering import Lowered, lower
from oneflow_iree.passes import CPU_PIPELINE, PORTABLE_PIPELINE, run_passes
from oneflow_iree.runtime import Executable
from oneflow_iree.runtime.run_module import RunModuleRuntime
from oneflow_iree.tensor_types import Array
from oneflow_iree.toolchain import Toolchain


@dataclass(frozen=True)
class Trial:
    toolchain: Toolchain
    passes: tuple[str, ...]
    toolchain_optimizes: bool

    @classmethod
    def of(cls, toolchain: Toolchain, *, optimize: bool, disable: Collection[str] = ()) -> Trial:
        """What `compile` does."""
        passes = tuple(x for x in (*PORTABLE_PIPELINE, *CPU_PIPELINE) if x not in disable)
        return cls(toolchain, passes if optimize else (), optimize)

    def lower(self, listing: Listing) -> Lowered:
        return lower([run_passes(Program(listing), self.passes)], self.toolchain.capabilities)

    def run(self, listing: Listing, inputs: Sequence[Array]) -> list[Array]:
        return self.run_lowered(self.lower(listing), listing, inputs)

    def run_lowered(
        self, lowered: Lowered, listing: Listing, inputs: Sequence[Array]
    ) -> list[Array]:
        """The module runs in a process of its own, since it may crash or hang."""
        with progress.reported_to(nullcontext):  # A search is one step, however many compiles.
            module = Options(self.toolchain, self.toolchain_optimizes).compile(lowered)
        program = self.toolchain.program("iree-run-module")
        executable = Executable(RunModuleRuntime(module, lowered.parameters, program))
        return executable.call(listing.name, inputs, [listing.types[x] for x in listing.outputs])
