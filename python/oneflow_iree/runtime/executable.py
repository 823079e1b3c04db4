"""A compiled module with its weights, in whichever runtime its device has."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from typing import Protocol

import numpy as np

from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.runtime.jobs import DEVICE_LOST, Connection
from oneflow_iree.runtime.run_module import RunModuleRuntime
from oneflow_iree.runtime.weights import shared_parameters
from oneflow_iree.support.errors import ExecutionError, InputError
from oneflow_iree.support.process import renew_in_forks

_GUARD_MESSAGE = re.compile(r"\[\[(.*?)\]\](?!\])", re.DOTALL)
_RETRIES = 2


class Runtime(Protocol):
    def invoke(
        self,
        function: str,
        inputs: Sequence[Array],
        outputs: Sequence[TensorType],
        only_read: Collection[int] = (),
    ) -> list[Array]:
        """Take contiguous arrays and give new ones, none of them empty."""

    def abandon(self) -> None:
        """In a forked child: never touch what belongs to the parent, not even to free it."""


class Executable:
    """A module has no state. So it can be unloaded at any time, and the next call loads it.

    That also recovers a Vulkan device. Two of IREE's threads can signal one semaphore out of order,
    and the driver then gives the device up. It is rare, so we try again on a new device.
    """

    def __init__(
        self,
        connection: Connection,
        module: bytes,
        parameters: dict[str, Array],
        threads: int | None = None,
        *,
        isolated: bool = False,
        lazily: bool = False,
    ) -> None:
        """An `isolated` module runs in a process of its own, since it may crash or hang.

        Each of `parameters` is replaced by its shared copy, so that a model is never held twice.
        """
        self._connection, self._threads = connection, threads
        shared_parameters(parameters)
        self._module, self._parameters = module, dict(parameters)
        self._driver = None if isolated else connection.driver_in_process
        self._runtime: Runtime | None = None
        self.on_load: Callable[[Executable], None] = lambda _: None
        renew_in_forks(self)
        if not lazily:
            self.load()

    def load(self, retries: int = _RETRIES) -> Runtime:
        try:
            runtime = self._runtime = self._runtime or self._new_runtime()
        except ExecutionError as error:
            if not (DEVICE_LOST.search(str(error)) and retries):
                raise
        else:
            self.on_load(self)
            return runtime
        return self.load(retries - 1)

    def unload(self) -> None:
        self._runtime = None

    def renew_after_fork(self) -> None:
        if self._runtime:
            self._runtime.abandon()
            self.unload()

    def call(
        self,
        function: str,
        inputs: Sequence[Array],
        outputs: Sequence[TensorType],
        only_read: Collection[int] = (),
        retries: int = _RETRIES,
    ) -> list[Array]:
        """The results share no memory with the inputs, the weights or each other.

        `only_read` has the positions of the inputs that need no copy, since IREE cannot write them.
        """
        passed = [np.asarray(array, order="C") for array in inputs if array.size]
        returned = [output for output in outputs if not output.is_empty]
        try:
            runtime, lent = (
                self._runtime or self.load(0),
                only_read if len(passed) == len(inputs) else (),
            )
            results = iter(runtime.invoke(function, passed, returned, lent))
            return [np.empty(t.shape, t.dtype) if t.is_empty else next(results) for t in outputs]
        except ExecutionError as error:
            if guard := _GUARD_MESSAGE.search(str(error)):
                raise InputError(guard[1]) from None
            if is_lost := DEVICE_LOST.search(str(error)):
                self.unload()
            if not (is_lost and retries):
                raise
        return self.call(function, inputs, outputs, only_read, retries - 1)

    def _new_runtime(self) -> Runtime:
        # A command that only prints IR does not wait for IREE's runtime.
        from oneflow_iree.runtime.in_process import InProcessRuntime, can_drive

        if self._driver and can_drive(self._driver):
            return InProcessRuntime(self._module, self._parameters, self._driver, self._threads)
        return RunModuleRuntime(self._module, self._parameters, self._connection, self._threads)
