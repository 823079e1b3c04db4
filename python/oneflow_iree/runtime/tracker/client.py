"""Asks a tracker for a device by its key, and runs jobs on it."""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import pickle
import socket
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import dask.config
import msgspec
from distributed import Client, Future, KilledWorker
from distributed.versions import VersionMismatchWarning

from oneflow_iree.runtime.jobs import Connection, Job, Reply, Revision, SharedFile
from oneflow_iree.runtime.tracker import protocol
from oneflow_iree.runtime.tracker.addresses import Address, security_of
from oneflow_iree.runtime.tracker.protocol import Missing, Offer, Refusal, Request
from oneflow_iree.support import process, progress
from oneflow_iree.support.errors import DeviceError
from oneflow_iree.support.worker import pickled
from oneflow_iree.toolchain.target import Target, host_target

T = TypeVar("T")

_MOST_ENCLOSED_BYTES = 1 << 20
_SECONDS_BETWEEN_LOOKS = 0.5
_SPARE_TRIPS = 3

_SECONDS_TO_CONNECT = 10
_SECONDS_TO_ANSWER = 60

_clients: dict[tuple[Address, int], Client] = {}
_lock = threading.Lock()


class TrackerClient:
    def __init__(self, address: str, certificates: str, key: str, seconds_to_wait: float) -> None:
        self.address = Address.of(address, certificates)
        self.key = key
        self.seconds_to_wait = seconds_to_wait

    def offers(self) -> list[Offer]:
        with session(self.address) as client:
            offers: list[Offer] = ask_tracker(client, protocol.offers)
        if fitting := [offer for offer in offers if offer.key == self.key]:
            return fitting
        keys = ", ".join(sorted({offer.key for offer in offers})) or "none"
        raise DeviceError(f"no worker at {self.address} has the key '{self.key}'; it has {keys}")

    def offered_target(self) -> Target:
        targets = {offer.target for offer in self.offers()}
        if len(targets) > 1:
            raise DeviceError(
                f"its workers have different targets ({', '.join(sorted(map(str, targets)))}); "
                "give them different keys, or the device a target that they all run"
            )
        return targets.pop()

    def hosts(self) -> list[Target]:
        """The CPU of each worker itself, whatever device it offers."""
        addresses = [offer.address for offer in self.offers()]
        with session(self.address) as client:
            answers = ask_workers(client, addresses, host_target).values()
        if hosts := [answer for answer in answers if isinstance(answer, Target)]:
            return hosts
        raise DeviceError(f"no worker with the key '{self.key}' answers")

    def call(
        self, seconds: float, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """As `Worker.call`, on whichever worker comes free. If one is lost, another takes over."""
        request = pickled((seconds, function, args, kwargs))
        with session(self.address) as client:
            answer = self.submit(client, protocol.run_call, request)
        assert isinstance(answer, bytes)
        is_error, value = pickle.loads(answer)
        if is_error:
            raise value
        return value

    def submit(
        self,
        client: Client,
        function: Callable[[Any], T],
        request: object,
        workers: list[str] | None = None,
        has_waited: bool = False,
    ) -> T | Refusal:
        """Only a job for named `workers` can be refused, once they have all gone."""
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            future = client.submit(
                function,
                request,
                key=f"job-{uuid.uuid4().hex}",
                resources={protocol.resource_of(self.key): 1},
                workers=workers,
                priority=int(has_waited),
                fifo_timeout="0 ms",
            )
        try:
            return self._answer(client, future, workers)
        except KilledWorker as error:
            raise DeviceError(f"{error.allowed_failures + 1} workers died with this job") from None
        finally:
            future.release()

    def _answer(self, client: Client, future: Future[T], workers: list[str] | None) -> T | Refusal:
        """The worker ends a job that runs for too long, and the tracker drops a silent worker."""
        waited, is_done = 0.0, threading.Event()
        future.add_done_callback(lambda _: is_done.set())
        while waited < self.seconds_to_wait:
            start = time.monotonic()
            if is_done.wait(_SECONDS_BETWEEN_LOOKS):
                answer: T = future.result()
                return answer
            if not ask_tracker(client, protocol.is_running, future.key):
                waited += time.monotonic() - start
                if workers and not {x.address for x in self.offers()}.intersection(workers):
                    return Refusal(workers[0], f"the worker at {workers[0]} has gone")
        raise DeviceError(
            f"no device with the key '{self.key}' came free in "
            f"{self.seconds_to_wait:g} s; `oneflow-iree tracker status` shows the queue"
        )

    def connect(self, revision: Revision, target: Target) -> Connection:
        """One worker that has the runtime is enough. Jobs pass over those that refuse them."""
        offers = self.offers()
        for offer in offers:
            _check_fit(offer, target)
        with session(self.address) as client:
            answers = ask_workers(client, [x.address for x in offers], protocol.describe, revision)
        if descriptions := [answer for answer in answers.values() if isinstance(answer, str)]:
            return Connection(_Launcher(self, revision), descriptions[0])
        reasons = (x.reason if isinstance(x, Refusal) else str(x) for x in answers.values())
        raise DeviceError("; ".join(reasons) or "none of its workers answers")


def _check_fit(offer: Offer, target: Target) -> None:
    offered = offer.target
    is_other_cpu = target.has_unknown_features and target.cpu != offered.cpu
    if offered.triple != target.triple or offered.lacks_for(target) or is_other_cpu:
        raise DeviceError(f"{offer.worker} offers {offered}, which may not run {target}")
    if missing := [flag for flag in offered.flags if flag not in target.flags]:
        raise DeviceError(f"{offer.worker} needs the flags {' '.join(missing)}; give them too")


@dataclass(frozen=True)
class _Launcher:
    tracker: TrackerClient
    revision: Revision
    is_remote = True

    def run(self, job: Job, is_cancelled: Callable[[], bool] = bool) -> Reply:
        refusals: dict[str, str] = {}
        others = None
        while isinstance(answer := self._run_on(others, job), Refusal):
            refusals[answer.worker] = answer.reason
            others = [x.address for x in self.tracker.offers() if x.address not in refusals]
            if not others:
                raise DeviceError("; ".join(refusals.values()))
        return answer

    def _run_on(self, workers: list[str] | None, job: Job) -> Reply | Refusal:
        """None means any worker of the key."""
        files = {file.digest: file for file in job.shared.values()}
        small = {x: file for x, file in files.items() if file.size <= _MOST_ENCLOSED_BYTES}
        request = Request(
            replace(job, shared={}),
            self.revision,
            {name: (file.digest, file.size) for name, file in job.shared.items()},
            {digest: b"".join(file) for digest, file in small.items()},
        )
        trips: list[str] = []
        with session(self.tracker.address) as client:
            ask = partial(self.tracker.submit, client, protocol.run_request, request, workers)
            while isinstance(answer := ask(bool(trips or workers)), Missing):
                trips.append(answer.worker)
                if trips.count(answer.worker) > _SPARE_TRIPS:
                    return Refusal(answer.worker, f"{answer.worker} does not keep its files")
                for digest in answer.digests:
                    if refusal := _send(client, files[digest], answer.worker):
                        return refusal
        return answer


def _send(client: Client, file: SharedFile, worker: str) -> Refusal | None:
    """In chunks, so that the tracker holds little. If the worker dies, another will ask again."""
    upload, sent = uuid.uuid4().hex, 0
    with progress.step(f"Sending {file.path.name} ({file.size / 1e6:.1f} MB) to {worker}"):
        for chunk in file:
            sent += len(chunk)
            digest = file.digest if sent == file.size else None
            answers = ask_workers(client, [worker], protocol.receive, upload, chunk, digest)
            if (answer := answers.get(worker)) is not None:
                return answer if isinstance(answer, Refusal) else None
    return None


@contextmanager
def session(address: Address) -> Iterator[Client]:
    """This process's connection. Losing it is a `DeviceError`, and the next block tries anew."""
    client = _client(address)
    try:
        yield client
    except (ImportError, msgspec.ValidationError) as error:
        raise DeviceError(
            f"the tracker at {address}, or its worker, has another release of oneflow-iree "
            f"({error}); install this one there"
        ) from None
    except Exception as error:
        if client.status == "running" and not isinstance(error, OSError | CancelledError):
            raise
        raise DeviceError(f"the tracker at {address} was lost: {error}") from None


def ask_tracker(client: Client, function: Callable[..., Any], *arguments: Any) -> Any:
    call = partial(client.run_on_scheduler, function, *arguments)
    return _in_time(client, call, _SECONDS_TO_ANSWER)


def ask_workers(
    client: Client, workers: list[str], function: Callable[..., Any], *arguments: Any
) -> dict[str, Any]:
    """Each one's answer, or the exception that losing it gave."""
    call = partial(client.run, function, *arguments, workers=workers, on_error="return")
    return dict(_in_time(client, call, max(process.time_limit(), _SECONDS_TO_ANSWER)))


def _in_time(client: Client, call: Callable[[], Any], seconds: float) -> Any:
    try:
        return client.sync(call, callback_timeout=seconds)
    except (TimeoutError, asyncio.TimeoutError):
        raise ConnectionError(f"it did not answer in {seconds:g} s") from None


def _client(address: Address) -> Client:
    key = (address, os.getpid())  # A forked process has none of its parent's threads.
    with _lock:
        if key not in _clients or _clients[key].status != "running":
            if key in _clients:
                _close(_clients.pop(key))
            _clients[key] = _connect(address)
            atexit.register(_close, _clients[key])
        return _clients[key]


def _connect(address: Address) -> Client:
    # What it would log of a lost tracker is in our own error.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        # Dask would keep on trying until its time is up.
        socket.create_connection((address.host, address.port), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        raise DeviceError(f"no tracker answers at {address}: {error.strerror or error}") from None
    security = security_of(address.certificates)
    try:
        with warnings.catch_warnings():
            # Jobs hold only strings and bytes, so the versions of Python and NumPy do not matter.
            warnings.simplefilter("ignore", VersionMismatchWarning)
            return Client(
                str(address),
                name=f"{socket.gethostname()}:{os.getpid()}",
                security=security,
                timeout=_SECONDS_TO_CONNECT,
                set_as_default=False,
                direct_to_workers=False,
            )
    except (OSError, RuntimeError) as error:
        raise DeviceError(
            f"the tracker at {address} refused the connection ({error.__cause__ or error}); "
            f"a client needs the tracker's certificates, and this one has {address.certificates}"
        ) from None


def _close(client: Client) -> None:
    with suppress(Exception):
        client.close(timeout=_SECONDS_TO_CONNECT)
