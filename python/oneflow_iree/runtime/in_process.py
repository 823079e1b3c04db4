"""Runs a module on the IREE runtime that this Python imports."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from iree import runtime

from oneflow_iree.ir.graph import PARAMETER_SCOPE
from oneflow_iree.ir.types import Array, DType, TensorType, element_type
from oneflow_iree.runtime.jobs import DEVICE_LOST
from oneflow_iree.runtime.run_module import thread_flag
from oneflow_iree.runtime.state import Held, on_host
from oneflow_iree.runtime.weights import parameter_index
from oneflow_iree.support.errors import ExecutionError
from oneflow_iree.support.memory import ALIGNMENT
from oneflow_iree.support.process import renew_in_forks

_IREE_ERRORS = (RuntimeError, ValueError, IndexError)

_LEAST_LENT_BYTES = 1 << 20

_instance = functools.cache(runtime.VmInstance)


@dataclass(eq=False)
class _Opened:
    """IREE's own device takes no weak reference."""

    device: Any


class _Devices:
    """One device, and so one pool of threads, for all the modules that ask for as many."""

    def __init__(self) -> None:
        self.open = weakref.WeakValueDictionary[tuple[str, int | None], _Opened]()
        self._kept: dict[tuple[str, int | None], _Opened | None] = {}
        self.drivers_of_parent: set[str] = set()
        self._lock = threading.Lock()
        renew_in_forks(self)

    def get(self, driver: str, threads: int | None) -> _Opened:
        """Vulkan's closes with its last user, since on llvmpipe two of its threads never sleep."""
        with self._lock:
            if (opened := self.open.get(key := (driver, threads))) is None:
                opened = self.open[key] = _Opened(_create_device(driver, threads))
                self._kept[key] = None if driver.startswith("vulkan") else opened
            return opened

    def renew_after_fork(self) -> None:
        if self.open:
            _never_free([*self.open.values()])
        self.drivers_of_parent |= {driver for driver, _ in self._kept}
        self.open, self._kept, self._lock = weakref.WeakValueDictionary(), {}, threading.Lock()


_devices = _Devices()


def can_drive(driver: str) -> bool:
    """A GPU's driver does not survive a fork. A CPU's only needs new threads."""
    return driver.startswith("local-") or driver not in _devices.drivers_of_parent


def _create_device(driver: str, threads: int | None) -> Any:
    if driver != "local-task":
        return runtime.get_device(driver, cache=False)
    if threads == 1:  # the caller's own
        return runtime._binding.create_hal_driver("local-sync").create_default_device()
    # A driver takes its settings only from the flags of the whole process.
    runtime.flags.parse_flags(thread_flag(None if threads == _cores_of_one_node() else threads))
    try:
        return runtime._binding.create_hal_driver("local-task").create_default_device()
    finally:
        runtime.flags.parse_flags(thread_flag(None))


def _cores_of_one_node() -> int | None:
    """The threads that IREE starts, and pins, if it is given no count. None if that is not sure.

    Two threads that are not pinned often wake on one core, and a short call ends before they part.
    """
    process, nodes = psutil.Process(), list(Path("/sys/devices/system/node").glob("node[0-9]*"))
    has_all = len(nodes) == 1 and len(process.cpu_affinity()) == psutil.cpu_count()
    return psutil.cpu_count(logical=False) if has_all else None


@contextmanager
def _behind_workers() -> Iterator[None]:
    """Keeps this thread from taking the core of the worker that wakes it.

    It would spin in IREE, for a whole time slice, on what that worker has yet to finish. Linux lets
    a batch thread wait for its turn.
    """
    is_changed = False
    with suppress(AttributeError, OSError):  # Other systems lack this, and a sandbox may forbid it.
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            is_changed = True
    try:
        yield
    finally:
        if is_changed:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def _never_free(inherited: object) -> None:
    """Not even at exit, since IREE would wait for threads that only the parent has."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
    runtime._binding.disable_leak_checker()


class InProcessRuntime:
    def __init__(
        self, module: bytes, parameters: Mapping[str, Array], driver: str, threads: int | None
    ) -> None:
        self._lock = threading.Lock()
        self._shares_memory = driver.startswith("local-")
        self._has_workers = driver == "local-task" and threads != 1
        try:
            instance, self._opened = _instance(), _devices.get(driver, threads)
            self._device = self._opened.device
            # Transfers that end at once make a lost device likelier (see `Executable`).
            transfers = 1 if driver.startswith("vulkan") else None
            provider = parameter_index(parameters).create_provider(PARAMETER_SCOPE, transfers)
            self._module = runtime.VmModule.copy_buffer(instance, module)
            modules = [
                runtime.create_io_parameters_module(instance, provider),
                runtime.create_hal_module(instance, self._device),
                self._module,
            ]
            self._context = runtime.VmContext(instance, modules)
        except _IREE_ERRORS as error:
            raise _execution_error(error) from error

    def invoke(
        self,
        function: str,
        inputs: Sequence[Held],
        outputs: Sequence[TensorType],
        only_read: Collection[int] = (),
        kept: int = 0,
    ) -> list[Held]:
        arguments, results = runtime.VmVariantList(len(inputs)), runtime.VmVariantList(len(outputs))
        try:
            for index, x in enumerate(inputs):
                is_lent = index in only_read
                view = x.view if isinstance(x, _Resident) else self._to_device(on_host(x), is_lent)
                arguments.push_ref(view)
            with self._lock, _behind_workers() if self._has_workers else nullcontext():
                self._context.invoke(self._module.lookup_function(function), arguments, results)
            views = [results.get_as_object(i, runtime.HalBufferView) for i in range(len(outputs))]
            held = [self._resident(x, y.dtype) for x, y in zip(views, outputs, strict=True)]
            count = len(held) - kept
            return [*(np.array(x.read()) for x in held[:count]), *held[count:]]
        except _IREE_ERRORS as error:
            raise _execution_error(error) from error

    def hold(self, value: Held) -> Held:
        if isinstance(value, _Resident) and value.device is self._device:
            return value
        array = np.asarray(on_host(value), order="C")
        try:
            return self._resident(self._to_device(array, may_lend=False), array.dtype)
        except _IREE_ERRORS as error:
            raise _execution_error(error) from error

    def lend(self, memory: Array) -> Held:
        try:
            return self._resident(self._to_device(memory, may_lend=True), memory.dtype)
        except _IREE_ERRORS as error:
            raise _execution_error(error) from error

    def _resident(self, view: Any, dtype: DType) -> _Resident:
        return _Resident(view, dtype, self._device, self._shares_memory)

    def abandon(self) -> None:
        _never_free(self)

    def _to_device(self, array: Array, may_lend: bool) -> Any:
        storage, allocator = element_type(array.dtype).storage, self._device.allocator
        kind = "FLOAT" if storage.startswith("f") else "INT"
        elements = getattr(runtime.HalElementType, f"{kind}_{storage[1:]}")
        memory, usage = runtime.MemoryType.DEVICE_LOCAL, runtime.BufferUsage.DEFAULT
        is_lent = may_lend and self._shares_memory and array.nbytes >= _LEAST_LENT_BYTES
        if is_lent and array.flags.writeable and array.ctypes.data % ALIGNMENT == 0:
            buffer = allocator.import_host_allocation(array, int(memory), int(usage))
            return runtime.HalBufferView(buffer, array.shape, int(elements))
        return allocator.allocate_buffer_copy(memory, usage, self._device, array, elements)


@dataclass
class _Resident:
    view: Any
    dtype: DType
    device: Any
    shares_memory: bool
    is_abandoned: bool = False
    _mapped: Array | None = None

    def read(self) -> Array:
        if self._mapped is not None:
            return self._mapped
        shape = self.view.shape
        if 0 in shape:
            return np.empty(shape, self.dtype)
        if self.shares_memory:
            array = self._mapped = np.asarray(self.view.map().asarray(shape, self.dtype))
            return array
        if self.is_abandoned:
            raise ExecutionError(
                "the model's state is on a GPU, which a forked child cannot use; call reset() there"
            )
        try:
            return np.asarray(self._staged(self.view.get_buffer()).map().asarray(shape, self.dtype))
        except _IREE_ERRORS as error:
            raise _execution_error(error) from error

    def abandon(self) -> None:
        self.is_abandoned = True
        _never_free(self)

    def _staged(self, source: Any) -> Any:
        """IREE's own `to_host` imports a NumPy array, which Vulkan finds misaligned."""
        memory, usage = runtime.MemoryType, runtime.BufferUsage
        staging = self.device.allocator.allocate_buffer(
            memory_type=int(memory.HOST_LOCAL | memory.DEVICE_VISIBLE),
            allowed_usage=int(usage.TRANSFER_TARGET | usage.MAPPING_SCOPED),
            allocation_size=source.byte_length(),
        )
        semaphore = self.device.create_semaphore(0)
        before, after = (runtime.HalFence.create_at(semaphore, step) for step in (0, 1))
        self.device.queue_copy(source, staging, wait_semaphores=before, signal_semaphores=after)
        after.wait()
        return staging


def _execution_error(error: Exception) -> ExecutionError:
    if DEVICE_LOST.search(str(error)):
        _devices.open.clear()
    return ExecutionError(f"IREE's runtime failed: {error}")
