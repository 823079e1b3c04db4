"""Recovers a Vulkan device that IREE has lost by itself.

Two of IREE's threads can signal one semaphore out of order, and the driver then gives the device
up. It is rare, and a module has no state, so it is loaded and called again on a new device.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.runtime.executable import Runtime
from oneflow_iree.support.errors import ExecutionError

DEVICE_LOST = "VK_ERROR_DEVICE_LOST"
_RETRIES = 2

Result = TypeVar("Result")


class RecoveringRuntime:
    def __init__(self, load: Callable[[], Runtime]) -> None:
        self._load = load
        self._runtime: Runtime | None = None
        self._persistently(lambda _: None)

    def invoke(
        self, function: str, inputs: Sequence[Array], outputs: Sequence[TensorType]
    ) -> list[Array]:
        return self._persistently(lambda runtime: runtime.invoke(function, inputs, outputs))

    def abandon(self) -> None:
        if self._runtime:
            self._runtime.abandon()

    def _persistently(self, use: Callable[[Runtime], Result], retries: int = _RETRIES) -> Result:
        try:
            self._runtime = runtime = self._runtime or self._load()
            return use(runtime)
        except ExecutionError as error:
            if DEVICE_LOST not in str(error):
                raise
            self._runtime = None
            if not retries:
                raise
        return self._persistently(use, retries - 1)
