"""A device that has answered, and that has the runtime of one toolchain."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oneflow_iree.runtime.jobs import Launcher

if TYPE_CHECKING:
    from oneflow_iree.ir.types import Array
    from oneflow_iree.runtime.executable import Executable, Runtime


@dataclass(frozen=True)
class Connection:
    launcher: Launcher
    description: str = ""
    """What IREE's driver calls the processor."""
    driver_in_process: str | None = None
    """Set if the runtime that this Python imports can drive the device."""
    is_vulkan: bool = False
    time_limit: float | None = None
    """The seconds that a call in another process may take."""

    def load(
        self,
        module: bytes,
        parameters: Mapping[str, Array],
        threads: int | None = None,
        *,
        isolated: bool = False,
        lazily: bool = False,
    ) -> Executable:
        """An `isolated` module runs in a process of its own, since it may crash or hang."""
        # These import MLIR, which lit's configuration and a tracker's worker should not wait for.
        from oneflow_iree.runtime.executable import Executable
        from oneflow_iree.runtime.in_process import InProcessRuntime, can_drive
        from oneflow_iree.runtime.recovery import RecoveringRuntime
        from oneflow_iree.runtime.run_module import RunModuleRuntime
        from oneflow_iree.runtime.shared_weights import shared_parameters

        parameters = shared_parameters(parameters)

        def load() -> Runtime:
            if self.driver_in_process and not isolated and can_drive(self.driver_in_process):
                return InProcessRuntime(module, parameters, self.driver_in_process, threads)
            return RunModuleRuntime(module, parameters, self.launcher, threads, self.time_limit)

        executable = Executable((lambda: RecoveringRuntime(load)) if self.is_vulkan else load)
        if not lazily:
            executable.load()
        return executable
