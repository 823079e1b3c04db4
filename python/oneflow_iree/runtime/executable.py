"""A compiled module with its weights, in whichever runtime its device has."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import compress
from typing import Any, Protocol

import numpy as np

from oneflow_iree.ir.conventions import CallingConvention
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.runtime.jobs import DEVICE_LOST, Connection
from oneflow_iree.runtime.run_module import RunModuleRuntime
from oneflow_iree.runtime.state import Held, State, on_host
from oneflow_iree.runtime.weights import shared_parameters
from oneflow_iree.support.errors import ExecutionError, InputError
from oneflow_iree.support.process import renew_in_forks

_GUARD_MESSAGE = re.compile(r"\[\[(.*?)\]\](?!\])", re.DOTALL)
_RETRIES = 2


class Runtime(Protocol):
    def invoke(
        self,
        function: str,
        inputs: Sequence[Held],
        outputs: Sequence[TensorType],
        only_read: Collection[int] = (),
        kept: int = 0,
    ) -> list[Held]:
        """Take contiguous arrays and give new ones. The last `kept` may stay on the device."""

    def hold(self, value: Held) -> Held:
        """The value where `invoke` takes it from. It never writes to an array."""

    def lend(self, memory: Array) -> Held:
        """Memory for `invoke` to work in, if it can."""

    def abandon(self) -> None:
        """In a forked child: never touch what belongs to the parent, not even to free it."""


class Executable:
    """State is outside the module. So it can be unloaded at any time, and the next call loads it.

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
        conventions: Mapping[str, CallingConvention] | None = None,
        state: State | None = None,
    ) -> None:
        """An `isolated` module runs in a process of its own, since it may crash or hang.

        Each of `parameters` is replaced by its shared copy, so that a model is never held twice.
        """
        self._connection, self._threads = connection, threads
        self._conventions, self._state = conventions or {}, state or State()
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
        retries: int = _RETRIES,
    ) -> list[Array]:
        """The results share no memory with the inputs, the weights or each other.

        A size in `outputs` that is still dynamic comes from data. A call that fails leaves the
        state as it was.
        """
        convention = self._conventions.get(function) or CallingConvention(
            [TensorType(x.shape, x.dtype) for x in inputs], outputs
        )
        declared = zip(inputs, convention.inputs, strict=True)
        passed = [np.asarray(array, order="C") for array, x in declared if not x.is_empty]
        is_returned = [not x.is_empty for x in convention.outputs]
        returned = list(compress(outputs, is_returned))
        lent = convention.only_read if len(passed) == len(inputs) else ()
        try:
            runtime = self._runtime or self.load(0)
            invoke: Callable[..., list[Held]] = partial(_invoke, runtime)
            if convention.reads or convention.updates:
                invoke = partial(self._with_state, runtime, convention, inputs)
            results = iter(invoke(function, passed, returned, lent))
            return [
                on_host(next(results)) if is_given else np.empty(x.shape, x.dtype)
                for x, is_given in zip(outputs, is_returned, strict=True)
            ]
        except ExecutionError as error:
            if is_lost := DEVICE_LOST.search(str(error)):
                self.unload()
            if not (is_lost and retries):
                raise
        return self.call(function, inputs, outputs, retries - 1)

    def _with_state(
        self,
        runtime: Runtime,
        convention: CallingConvention,
        inputs: Sequence[Array],
        function: str,
        passed: Sequence[Array],
        returned: Sequence[TensorType],
        lent: Collection[int],
    ) -> list[Held]:
        state, count = self._state, len(returned)
        reads = [name for name in convention.reads if state.initial[name].size]
        updates = {name: x for name, x in convention.updates.items() if not x.is_empty}
        with state.lock:
            state.require_whole()
            state.hold(reads, runtime.hold)
            arguments = [*passed, *(state.values[name] for name in reads)]
            overwrites = convention.overwritten and not isinstance(arguments[-1], np.ndarray)
            if convention.arena_bytes:
                arguments.append(runtime.lend(state.arena(convention.arena_bytes)))
            with (
                state.overwriting(updates) if overwrites else nullcontext(),
                state.undone_on_failure(convention.slices_written(inputs)),
            ):
                types = [*returned, *updates.values()]
                results = _invoke(runtime, function, arguments, types, lent, len(updates))
                for name, new in zip(updates, results[count:], strict=True):
                    is_same = name in convention.in_place and not isinstance(new, np.ndarray)
                    state.values[name] = state.values[name] if is_same else new
        return results[:count]

    def _new_runtime(self) -> Runtime:
        # A command that only prints IR does not wait for IREE's runtime.
        from oneflow_iree.runtime.in_process import InProcessRuntime, can_drive

        if self._driver and can_drive(self._driver):
            return InProcessRuntime(self._module, self._parameters, self._driver, self._threads)
        return RunModuleRuntime(self._module, self._parameters, self._connection, self._threads)


def _invoke(runtime: Runtime, *arguments: Any) -> list[Held]:
    try:
        return runtime.invoke(*arguments)
    except ExecutionError as error:
        if guard := _GUARD_MESSAGE.search(str(error)):
            raise InputError(guard[1]) from None
        raise
