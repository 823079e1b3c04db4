"""The functions that a client has a worker or the tracker run, and their messages.

Dask sends them by name, so all the machines need the same release of this package.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import pickle
import shutil
import tempfile
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Protocol

import msgspec
from distributed import Reschedule, Status, get_worker
from distributed.worker import thread_state

from oneflow_iree.runtime.jobs import DAYS_KEPT, Connection, Job, Reply, Revision, SharedFile
from oneflow_iree.support.errors import DeviceError, Error
from oneflow_iree.support.files import atomic_write
from oneflow_iree.support.worker import Worker, WorkerDiedError, pickled
from oneflow_iree.toolchain import Toolchain, find_toolchain
from oneflow_iree.toolchain.releases import find_release
from oneflow_iree.toolchain.target import Target

STATION = "oneflow_iree"
"""Its name among a worker's extensions, and that of its offer in what the scheduler knows."""

_SECONDS_BETWEEN_CHUNKS = 600

_RESOURCE_PREFIX = "device:"
_UUID_CHARACTERS = 36


class Request(msgspec.Struct, frozen=True):
    job: Job
    """Without its shared files."""
    revision: Revision
    shared: Mapping[str, tuple[str, int]]
    """The digest and the size of each."""
    enclosed: Mapping[str, bytes]
    """By digest, those that are too small to be worth a second trip."""


class Missing(msgspec.Struct, frozen=True):
    worker: str
    digests: list[str]


class Refusal(msgspec.Struct, frozen=True):
    worker: str
    """Its address."""
    reason: str

    @classmethod
    def of(cls, worker: Any, error: Error) -> Refusal:
        return cls(worker.address, f"the worker {worker.name}: {error}")


class OfferedDevice(Protocol):
    """What a worker needs of its `Device`."""

    @property
    def name(self) -> str: ...

    @property
    def key(self) -> str: ...

    @property
    def compiler_target(self) -> Target: ...

    def connect(self, toolchain: Toolchain) -> Connection: ...

    def connection(self, toolchain: Toolchain) -> Connection: ...


@dataclass(frozen=True)
class Station:
    """What a worker runs jobs with."""

    device: OfferedDevice
    toolchain: Toolchain
    time_limit: float
    store: Store
    _helpers: dict[float, Worker] = field(default_factory=dict)

    def helper(self, seconds: float) -> Worker:
        """It stays for the next call, since starting one costs as much as a small compile."""
        if seconds not in self._helpers:
            self.stop_helpers()
            self._helpers[seconds] = Worker(seconds)
        return self._helpers[seconds]

    def stop_helpers(self) -> None:
        while self._helpers:
            self._helpers.popitem()[1].close()

    def connection(self, wanted: Revision) -> Connection:
        return self.device.connection(self._toolchain(wanted))

    def description(self, wanted: Revision) -> str:
        """The device is asked anew, since it may have been turned off."""
        return self.device.connect(self._toolchain(wanted)).description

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


def run_call(request: bytes) -> bytes:
    """A part of a bump. It runs in a process of its own, where a crash costs only this call."""
    seconds, function, args, kwargs = pickle.loads(request)
    station: Station = get_worker().extensions[STATION]
    try:
        answer = False, station.helper(seconds).call(function, *args, **kwargs)
    except (Error, WorkerDiedError) as error:
        answer = True, error
    if get_worker().status != Status.running:
        raise Reschedule
    return pickled(answer)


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


@dataclass
class _Upload:
    """Its file has no name, so a client or a worker that vanishes leaves nothing."""

    file: IO[bytes]
    checksum: Any = field(default_factory=hashlib.sha256)
    last_chunk_time: float = field(default_factory=time.monotonic)


@dataclass
class Store:
    """A worker's modules and weights, by their SHA-256. A file is there whole, or not at all."""

    folder: Path
    _uploads: dict[str, _Upload] = field(default_factory=dict)

    def find(self, digest: str, size: int) -> SharedFile | None:
        try:
            os.utime(self.folder / digest)
            file = SharedFile(self.folder / digest, digest)
        except OSError:
            return None
        return file if file.size == size else None

    def receive(self, name: str, chunk: bytes, digest_at_end: str | None) -> None:
        """Adds to the upload `name`. The digest of the whole comes with the last chunk."""
        try:
            if name not in self._uploads:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                self._forget_the_stale()
                self._uploads[name] = _Upload(tempfile.TemporaryFile(dir=self.folder))  # noqa: SIM115
            upload = self._uploads.pop(name)
            upload.file.write(chunk)
            upload.checksum.update(chunk)
            upload.last_chunk_time = time.monotonic()
            if digest_at_end is None:
                self._uploads[name] = upload
            else:
                self._keep(upload, digest_at_end)
        except OSError as error:
            raise DeviceError(f"cannot write to {self.folder}: {error.strerror}") from error

    def _keep(self, upload: _Upload, digest: str) -> None:
        with upload.file:
            if upload.checksum.hexdigest() != digest:
                raise DeviceError("a file arrived damaged")
            upload.file.seek(0)
            with atomic_write(self.folder / digest) as file:
                shutil.copyfileobj(upload.file, file)

    def _forget_the_stale(self) -> None:
        for name, upload in list(self._uploads.items()):
            if time.monotonic() - upload.last_chunk_time > _SECONDS_BETWEEN_CHUNKS:
                self._uploads.pop(name, upload).file.close()
        for path in self.folder.iterdir():
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > DAYS_KEPT * 24 * 3600:
                    path.unlink()


class Offer(msgspec.Struct, frozen=True):
    key: str
    worker: str
    address: str
    device: str
    target: Target
    running_for: str | None
    """The client whose job it runs."""


class Waiting(msgspec.Struct, frozen=True):
    key: str
    client: str


def resource_of(key: str) -> str:
    return _RESOURCE_PREFIX + key


def announcement(key: str, device: str, target: Target) -> dict[str, Any]:
    """The part of its `Offer` that a worker tells the tracker, which takes only plain data."""
    return {"key": key, "device": device, "target": msgspec.to_builtins(target)}


def offers(dask_scheduler: Any) -> list[Offer]:
    found = []
    for worker in dask_scheduler.workers.values():
        if announced := worker.extra.get(STATION):
            client = next(map(_client_of, worker.executing), None)
            known = {"worker": worker.name, "address": worker.address, "running_for": client}
            found.append(msgspec.convert(announced | known, Offer))
    return sorted(found, key=lambda offer: (offer.key, offer.worker))


def queue(dask_scheduler: Any) -> list[Waiting]:
    """In the order of their turns."""
    tasks = [x for x in dask_scheduler.tasks.values() if x.state in ("processing", "no-worker")]
    return [
        Waiting(resource.removeprefix(_RESOURCE_PREFIX), _client_of(task))
        for task in sorted(tasks, key=lambda task: task.priority)
        for resource in task.resource_restrictions or ()
        if not is_running(task.key, dask_scheduler)
    ]


def is_running(key: str, dask_scheduler: Any) -> bool:
    """As of its worker's last heartbeat."""
    task = dask_scheduler.tasks.get(key)
    if task is None or task.processing_on is None:
        return bool(task and task.state == "memory")
    return task in task.processing_on.executing


def _client_of(task: Any) -> str:
    # Dask spells it Client-NAME-UUID.
    names = (x.client_key.removeprefix("Client-") for x in task.who_wants or ())
    return next((name[: -_UUID_CHARACTERS - 1] for name in names), "a client that has gone")
