"""Runs a tracker or a worker until it is told to stop."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Callable
from dataclasses import astuple, replace
from typing import Any

import dask.config
from distributed import Scheduler, Worker
from distributed.scheduler import DEFAULT_EXTENSIONS

from oneflow_iree.runtime.devices.device import Device
from oneflow_iree.runtime.devices.tracker.addresses import LOOPBACK, Address, own_certificates
from oneflow_iree.runtime.devices.tracker.certificates import ensure_own_certificates, security_of
from oneflow_iree.runtime.devices.tracker.dashboard import TokenGuard
from oneflow_iree.runtime.devices.tracker.overview import resource_of
from oneflow_iree.runtime.devices.tracker.session import session
from oneflow_iree.runtime.devices.tracker.station import STATION, Station
from oneflow_iree.runtime.devices.tracker.store import Store
from oneflow_iree.runtime.devices.tracker.turns import InTurn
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
            extensions={**DEFAULT_EXTENSIONS, "stealing": InTurn},
            # It is not encrypted, so it stays on loopback wherever the tracker listens.
            dashboard_address=f"{LOOPBACK}:{dashboard_port}",
        )
        pages = scheduler.http_server
        pages.request_callback = guard = TokenGuard(scheduler.http_application, pages.port)
        await _started(scheduler, f"cannot listen at {address}")
        dashboard = f"http://{LOOPBACK}:{pages.port}/?token={guard.token}"
        announce(f"The tracker is at {replace(address, port=scheduler.port)} ({dashboard})")
        await _until_stopped(scheduler)

    _run(serve)


def serve_device(
    address: Address,
    key: str,
    device: Device,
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
    offer = {"key": key, "device": device.name, "target": astuple(target)}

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
        worker.extensions[STATION] = Station(device, toolchain, time_limit, store)
        await _started(worker, f"cannot join the tracker at {address}")
        announce(f"Offering {device.name}, for {target}, as '{key}' at {address}")
        if not await _until_stopped(worker):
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
