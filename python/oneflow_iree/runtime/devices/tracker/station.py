"""What runs inside a worker. Clients name these functions in their tasks."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from distributed import Reschedule, Status, get_worker
from distributed.worker import thread_state

from oneflow_iree.runtime.devices import routes
from oneflow_iree.runtime.devices.connection import Connection
from oneflow_iree.runtime.devices.device import Device
from oneflow_iree.runtime.devices.runtimes import Revision
from oneflow_iree.runtime.devices.tracker.store import Store
from oneflow_iree.runtime.jobs import Job, Reply
from oneflow_iree.support.errors import DeviceError, Error
from oneflow_iree.toolchain import Toolchain, find_toolchain
from oneflow_iree.toolchain.selection import find_release

STATION = "oneflow_iree"
"""Its name among a worker's extensions, and that of its offer in what the scheduler knows."""


@dataclass(frozen=True)
class Request:
    job: Job
    """Without its shared files."""
    revision: Revision
    shared: Mapping[str, tuple[str, int]]
    """The digest and the size of each."""
    enclosed: Mapping[str, bytes]
    """By digest, those that are too small to be worth a second trip."""


@dataclass(frozen=True)
class Missing:
    worker: str
    digests: list[str]


@dataclass(frozen=True)
class Refusal:
    worker: str
    """Its address."""
    reason: str

    @classmethod
    def of(cls, worker: Any, error: Error) -> Refusal:
        return cls(worker.address, f"the worker {worker.name}: {error}")


@dataclass(frozen=True)
class Station:
    device: Device
    toolchain: Toolchain
    time_limit: float
    store: Store

    def connection(self, wanted: Revision) -> Connection:
        return self.device.connection(self._toolchain(wanted))

    def description(self, wanted: Revision) -> str:
        """The device is asked anew, since it may have been turned off."""
        return routes.connect(self.device, self._toolchain(wanted)).description

    def _toolchain(self, wanted: Revision) -> Toolchain:
        """For any other release than the worker's own, it installs that release."""
        toolchain = self.toolchain
        if Revision.of(toolchain) != wanted and find_release(wanted.version):
            toolchain = find_toolchain(wanted.version)
        if (found := Revision.of(toolchain)) != wanted:
            raise DeviceError(
                f"its runtime is IREE {found.version} ({found.commit[:12]}), and the toolchain is "
                f"{wanted.version} ({wanted.commit[:12]}); start it with that --toolchain"
            )
        return toolchain


def run_request(request: Request) -> Reply | Missing | Refusal:
    worker, key = get_worker(), thread_state.key
    station: Station = worker.extensions[STATION]

    def is_cancelled() -> bool:
        # Dask cannot stop a thread. It only marks a task that no client wants any more.
        task = worker.state.tasks.get(key)
        return worker.status != Status.running or task is None or task.state == "cancelled"

    answer: Reply | Missing | Refusal
    try:
        for digest, content in request.enclosed.items():
            if not station.store.find(digest, len(content)):
                station.store.receive(uuid.uuid4().hex, content, digest)
        found = {name: station.store.find(*facts) for name, facts in request.shared.items()}
        if missing := [request.shared[name][0] for name, file in found.items() if not file]:
            return Missing(worker.address, missing)
        job = replace(
            request.job,
            shared={name: file for name, file in found.items() if file},
            seconds=min(request.job.seconds, station.time_limit),
        )
        answer = station.connection(request.revision).launcher.run(job, is_cancelled)
    except Error as error:
        answer = Refusal.of(worker, error)
    if is_cancelled():
        raise Reschedule
    return answer


async def describe(revision: Revision, dask_worker: Any) -> str | Refusal:
    station: Station = dask_worker.extensions[STATION]
    try:
        return await asyncio.to_thread(station.description, revision)
    except Error as error:
        return Refusal.of(dask_worker, error)


async def receive(
    upload: str, chunk: bytes, digest_at_end: str | None, dask_worker: Any
) -> Refusal | None:
    store = dask_worker.extensions[STATION].store
    try:
        await asyncio.to_thread(store.receive, upload, chunk, digest_at_end)
    except Error as error:
        return Refusal.of(dask_worker, error)
    return None
