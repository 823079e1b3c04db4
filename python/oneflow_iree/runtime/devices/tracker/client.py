"""Asks a tracker for a device by its key, and runs jobs on it."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace

import dask.config
from distributed import Client, Future, KilledWorker

from oneflow_iree.runtime.devices.connection import Connection
from oneflow_iree.runtime.devices.runtimes import Revision
from oneflow_iree.runtime.devices.tracker import overview, station
from oneflow_iree.runtime.devices.tracker.addresses import Address
from oneflow_iree.runtime.devices.tracker.session import ask_tracker, ask_workers, session
from oneflow_iree.runtime.devices.tracker.station import Missing, Refusal, Request
from oneflow_iree.runtime.jobs import Job, Reply, SharedFile
from oneflow_iree.support import progress
from oneflow_iree.support.errors import DeviceError
from oneflow_iree.toolchain.target import Target

_MOST_ENCLOSED_BYTES = 1 << 20
_SECONDS_BETWEEN_LOOKS = 0.5
_SPARE_TRIPS = 3


class TrackerClient:
    def __init__(self, address: str, certificates: str, key: str, seconds_to_wait: float) -> None:
        self.address = Address.of(address, certificates)
        self.key = key
        self.seconds_to_wait = seconds_to_wait

    def offers(self) -> list[overview.Offer]:
        with session(self.address) as client:
            offers: list[overview.Offer] = ask_tracker(client, overview.offers)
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

    def connect(self, revision: Revision, target: Target) -> Connection:
        """One worker that has the runtime is enough. Jobs pass over those that refuse them."""
        offers = self.offers()
        for offer in offers:
            _check_fit(offer, target)
        with session(self.address) as client:
            answers = ask_workers(client, [x.address for x in offers], station.describe, revision)
        if descriptions := [answer for answer in answers.values() if isinstance(answer, str)]:
            return Connection(_Launcher(self, revision), descriptions[0])
        reasons = (x.reason if isinstance(x, Refusal) else str(x) for x in answers.values())
        raise DeviceError("; ".join(reasons) or "none of its workers answers")


def _check_fit(offer: overview.Offer, target: Target) -> None:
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
            {digest: b"".join(file.chunks()) for digest, file in small.items()},
        )
        trips: list[str] = []
        with session(self.tracker.address) as client:
            while isinstance(
                answer := self._ask(client, request, workers, bool(trips or workers)), Missing
            ):
                trips.append(answer.worker)
                if trips.count(answer.worker) > _SPARE_TRIPS:
                    return Refusal(answer.worker, f"{answer.worker} does not keep its files")
                for digest in answer.digests:
                    if refusal := _send(client, files[digest], answer.worker):
                        return refusal
        return answer

    def _ask(
        self, client: Client, request: Request, workers: list[str] | None, has_waited: bool
    ) -> Reply | Missing | Refusal:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            future = client.submit(
                station.run_request,
                request,
                key=f"job-{uuid.uuid4().hex}",
                resources={overview.resource_of(self.tracker.key): 1},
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

    def _answer(
        self, client: Client, future: Future[object], workers: list[str] | None
    ) -> Reply | Missing | Refusal:
        """The worker ends a job that runs for too long, and the tracker drops a silent worker."""
        waited, is_done = 0.0, threading.Event()
        future.add_done_callback(lambda _: is_done.set())
        while waited < self.tracker.seconds_to_wait:
            start = time.monotonic()
            if is_done.wait(_SECONDS_BETWEEN_LOOKS):
                answer: Reply | Missing | Refusal = future.result()
                return answer
            if not ask_tracker(client, overview.is_running, future.key):
                waited += time.monotonic() - start
                if workers and not {x.address for x in self.tracker.offers()}.intersection(workers):
                    return Refusal(workers[0], f"the worker at {workers[0]} has gone")
        raise DeviceError(
            f"no device with the key '{self.tracker.key}' came free in "
            f"{self.tracker.seconds_to_wait:g} s; `oneflow-iree tracker status` shows the queue"
        )


def _send(client: Client, file: SharedFile, worker: str) -> Refusal | None:
    """In chunks, so that the tracker holds little. If the worker dies, another will ask again."""
    upload, sent = uuid.uuid4().hex, 0
    with progress.step(f"Sending {file.path.name} ({file.size / 1e6:.1f} MB) to {worker}"):
        for chunk in file.chunks():
            sent += len(chunk)
            digest = file.digest if sent == file.size else None
            answers = ask_workers(client, [worker], station.receive, upload, chunk, digest)
            if (answer := answers.get(worker)) is not None:
                return answer if isinstance(answer, Refusal) else None
    return None
