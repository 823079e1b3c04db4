"""Compiles and runs a part of a program, with our passes and IREE's optimisations set apart."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir.records import Listing, graph_of
from oneflow_iree.ir.types import Array
from oneflow_iree.lowering import Lowered
from oneflow_iree.runtime.devices import Device, find_device
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.support import progress
from oneflow_iree.toolchain import Toolchain


@dataclass(frozen=True)
class Trial:
    toolchain: Toolchain
    passes: tuple[str, ...]
    toolchain_optimizes: bool
    device: Device
    disable: Collection[str] = ()

    @classmethod
    def of(
        cls,
        toolchain: Toolchain,
        *,
        optimize: bool,
        disable: Collection[str] = (),
        device: Device | None = None,
    ) -> Trial:
        """What `compile` does."""
        config = Config(toolchain, optimize, disable, device=find_device(device))
        return cls(
            toolchain,
            config.portable_passes + config.target_passes,
            optimize,
            config.device,
            disable,
        )

    @property
    def _options(self) -> Config:
        return Config(
            self.toolchain,
            self.toolchain_optimizes,
            self.disable,
            device=self.device,
            passes=self.passes,
        )

    def lower(self, listing: Listing) -> Lowered:
        options = self._options
        return driver.lower([driver.optimize(graph_of(listing), options)], options)

    def run(self, listing: Listing, inputs: Sequence[Array]) -> list[Array]:
        return self.run_lowered(self.lower(listing), listing, inputs)

    def run_lowered(
        self, lowered: Lowered, listing: Listing, inputs: Sequence[Array]
    ) -> list[Array]:
        options, types = self._options, [listing.types[x] for x in listing.outputs]
        with progress.reported_to(nullcontext):  # A search is one step, however many compiles.
            module = driver.compile(lowered, options)
            executable = Executable(options.connection, module, lowered.parameters, isolated=True)
            return executable.call(listing.name, inputs, types)
