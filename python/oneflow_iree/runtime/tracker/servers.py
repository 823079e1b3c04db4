"""Runs a tracker or a worker until it is told to stop."""

from __future__ import annotations

import asyncio
import logging
import os
import secrets
import signal
import socket
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask.config
from distributed import Scheduler, Worker
from distributed.scheduler import DEFAULT_EXTENSIONS
from distributed.stealing import WorkStealing
from tornado import httputil, routing, web

from oneflow_iree.runtime.tracker.addresses import (
    LOOPBACK,
    Address,
    ensure_own_certificates,
    own_certificates,
    security_of,
)
from oneflow_iree.runtime.tracker.client import session
from oneflow_iree.runtime.tracker.protocol import (
    STATION,
    OfferedDevice,
    Station,
    Store,
    announcement,
    resource_of,
)
from oneflow_iree.support.errors import DeviceError, Error
from oneflow_iree.support.files import cache_root
from oneflow_iree.toolchain import Toolchain

_SETTINGS = {
    "distributed.scheduler.work-stealing-interval": "100 ms",
    "distributed.scheduler.worker-ttl": "60 s",
    "distributed.worker.profile.enabled": False,
    # A worker always has a web server, which would answer anyone.
    "distributed.worker.http.routes": [],
}


def serve_tracker(address: Address, dashboard_port: int, announce: Callable[[str], None]) -> None:
    if address.certificates == own_certificates():
        ensure_own_certificates()
    security = security_of(address.certificates)

    async def serve() -> None:
        scheduler = Scheduler(
            host=address.host,
            port=address.port,
            protocol="tls",
            security=security,
            extensions={**DEFAULT_EXTENSIONS, "stealing": _InTurn},
            # It is not encrypted, so it stays on loopback wherever the tracker listens.
            dashboard_address=f"{LOOPBACK}:{dashboard_port}",
        )
        pages = scheduler.http_server
        pages.request_callback = guard = _TokenGuard(scheduler.http_application, pages.port)
        await _started(scheduler, f"cannot listen at {address}")
        dashboard = f"http://{LOOPBACK}:{pages.port}/?token={guard.token}"
        announce(f"The tracker is at {replace(address, port=scheduler.port)} ({dashboard})")
        await _until_stopped(scheduler)

    _run(serve)


def serve_device(
    address: Address,
    key: str,
    device: OfferedDevice,
    toolchain: Toolchain,
    time_limit: float,
    announce: Callable[[str], None],
) -> None:
    if device.key:
        raise Error(f"the device '{device.name}' is itself behind a tracker")
    device.connection(toolchain)
    with session(address) as client:  # For its errors, which say more than a worker's.
        client.close()
    target = device.compiler_target.portable()
    offer = announcement(key, device.name, target)

    async def serve() -> None:
        worker = Worker(
            str(address),
            name=f"{socket.gethostname()}:{os.getpid()}",
            host=LOOPBACK if address.is_loopback else None,
            protocol="tls",
            security=security_of(address.certificates),
            dashboard_address=f"{LOOPBACK}:0",
            nthreads=1,
            resources={resource_of(key): 1},
            startup_information={STATION: lambda _: offer},
            memory_limit=0,
            death_timeout=30,
        )
        store = Store(cache_root() / "device-files")
        station = worker.extensions[STATION] = Station(device, toolchain, time_limit, store)
        await _started(worker, f"cannot join the tracker at {address}")
        announce(f"Offering {device.name}, for {target}, as '{key}' at {address}")
        is_signalled = await _until_stopped(worker)
        station.stop_helpers()
        if not is_signalled:
            raise DeviceError(f"the tracker at {address} has gone")

    _run(serve)


def _run(serve: Callable[[], Any]) -> None:
    logging.getLogger("distributed").setLevel(logging.ERROR)
    # Dask clears this folder of what a killed process has left.
    with dask.config.set({**_SETTINGS, "temporary-directory": str(cache_root())}):
        asyncio.run(serve())


async def _started(server: Any, problem: str) -> None:
    try:
        await server
    except (OSError, RuntimeError, asyncio.TimeoutError) as error:
        raise DeviceError(f"{problem}: {error.__cause__ or error}") from None


async def _until_stopped(server: Any) -> bool:
    """Whether a signal stopped it."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    waits = [asyncio.ensure_future(x) for x in (stop.wait(), server.finished())]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    await server.close()
    return stop.is_set()


class _InTurn(WorkStealing):
    """Gives a worker that comes free the job that has waited longest for it.

    Dask queues each job at one worker, and moves it by its own balancing. That keeps no order, and
    passes over one key's workers while another's are crowded.
    """

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        super().transition(key, start, finish, *args, **kwargs)
        if start == "processing":  # Before that client can ask again, and go first.
            self.scheduler.loop.add_callback(self.balance)

    def balance(self) -> None:
        workers = self.scheduler.running
        claimed = {move["thief"] for move in self.in_flight.values()}
        idle = [worker for worker in workers if not worker.processing and worker not in claimed]
        waiting = (task for worker in workers for task in _waiting_at(worker))
        for task in sorted(waiting, key=lambda task: task.priority) if idle else ():
            fitting = (worker for worker in idle if _may_run(worker, task))
            if task not in self.in_flight and (thief := next(fitting, None)):
                self.move_task_request(task, task.processing_on, thief)
                idle.remove(thief)


def _waiting_at(worker: Any) -> list[Any]:
    """The scheduler hears late of what runs. A worker never gives that up, so a slip is safe."""
    tasks = sorted(worker.processing, key=lambda task: task.priority)
    return [x for x in tasks if x not in worker.executing] if worker.executing else tasks[1:]


def _may_run(worker: Any, task: Any) -> bool:
    is_allowed = not task.worker_restrictions or worker.address in task.worker_restrictions
    return is_allowed and all(x in worker.resources for x in task.resource_restrictions or ())


class _TokenGuard(routing.Router):
    """Keeps a tracker's web pages for whoever has its token, since a browser has no certificate.

    It takes the token from an address's `?token=`, or from the cookie that `/?token=` sets.
    """

    def __init__(self, pages: web.Application, port: int) -> None:
        self.token = secrets.token_urlsafe(32)
        # Browsers share cookies among the ports of a host.
        self._pages, self._cookie = pages, f"oneflow-iree-{port}"
        self._entrance = web.Application([("/", _Entrance, {"cookie": self._cookie})])
        self._refusal = web.Application(default_handler_class=_Refusal, log_function=lambda _: None)

    def find_handler(
        self, request: httputil.HTTPServerRequest, **kwargs: Any
    ) -> httputil.HTTPMessageDelegate | None:
        cookie = request.cookies.get(self._cookie)
        is_in_address = self._is_token(request.query_arguments.get("token", [b""])[-1])
        if is_in_address and request.path == "/":
            return self._entrance.find_handler(request, **kwargs)
        if is_in_address or (cookie and self._is_token(cookie.value.encode(errors="replace"))):
            return self._pages.find_handler(request, **kwargs)
        return self._refusal.find_handler(request, **kwargs)

    def _is_token(self, given: bytes) -> bool:
        return secrets.compare_digest(given, self.token.encode())


class _Entrance(web.RequestHandler):
    def initialize(self, cookie: str) -> None:
        self._cookie = cookie

    def get(self) -> None:
        token = self.get_query_argument("token")
        self.set_cookie(self._cookie, token, httponly=True, samesite="Lax")
        self.redirect("/")


class _Refusal(web.RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.finish("Open the address that `oneflow-iree tracker` printed, with its token.\n")
