"""Spreads calls over worker processes: on this machine, or on a tracker's workers."""

from __future__ import annotations

import collections
import os
import queue
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from oneflow_iree.runtime.devices import Device, find_device
from oneflow_iree.runtime.devices.device import tracker_of
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import Worker, WorkerDiedError
from oneflow_iree.toolchain.target import TARGET_NAMES, find_target, host_target

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

_WAITING_FOR_EACH_JOB = 8


@dataclass(frozen=True)
class Pool:
    jobs: int
    device: Device
    """What runs a module, as the workers see it."""
    _call: Callable[..., Any]
    fills_cores: bool = False
    """Whether each core has a job, so that threads within a job only get in each other's way."""

    def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """In whichever worker is idle. If that dies, the call is made once more."""
        try:
            result: T = self._call(function, *args, **kwargs)
        except WorkerDiedError:
            result = self._call(function, *args, **kwargs)
        return result

    def map(self, work: Callable[[U], T], items: Iterable[U]) -> Generator[T, None, None]:
        """`work` runs in a thread here, and uses `call`. The results are in order."""
        threads, pending = ThreadPoolExecutor(self.jobs), collections.deque[Future[T]]()
        try:
            for item in items:
                pending.append(threads.submit(work, item))
                if len(pending) > _WAITING_FOR_EACH_JOB * self.jobs:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            # A thread that is still at work ends when the pool closes.
            threads.shutdown(wait=False, cancel_futures=True)


@contextmanager
def open_pool(jobs: int, tracked: str | None, device: Device, seconds: float) -> Iterator[Pool]:
    """`tracked` names a tracker's device, whose workers then compile and run on their own CPUs.

    `seconds` limits each step of a call.
    """
    if tracked:
        yield _on_tracker(tracked, device, seconds)
        return
    idle: queue.LifoQueue[Worker] = queue.LifoQueue()

    def call(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        worker = idle.get()
        try:
            return worker.call(function, *args, **kwargs)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        for _ in range(jobs):  # Each starts its process only once it has work.
            idle.put(stack.enter_context(Worker(seconds)))
        yield Pool(jobs, device, call, fills_cores=jobs >= (os.cpu_count() or 1))


def _on_tracker(name: str, device: Device, seconds: float) -> Pool:
    if not device.is_host_cpu:
        raise Error("--workers runs each module on the CPU that compiled it, so it takes no device")
    if not (tracked := find_device(name)).key:
        raise Error(f"--workers takes tracker:KEY, or a device that has a key, not '{name}'")
    tracker = tracker_of(tracked)
    hosts = tracker.hosts()
    if set(hosts) != {host_target()}:  # A result must not depend on which worker it came from.
        fitting = [x for x in TARGET_NAMES if all(y.runs_code_for(find_target(x)) for y in hosts)]
        if not (fitting := [x for x in fitting if x != "host"]):
            raise Error(f"the workers with the key '{tracked.key}' have no target in common")
        device = Device(fitting[-1], target=fitting[-1])
    return Pool(len(hosts), device, lambda *call, **kwargs: tracker.call(seconds, *call, **kwargs))
