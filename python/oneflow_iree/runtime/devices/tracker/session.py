"""This process's connection to a tracker."""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from distributed import Client
from distributed.versions import VersionMismatchWarning

from oneflow_iree.runtime.devices.tracker.addresses import Address
from oneflow_iree.runtime.devices.tracker.certificates import security_of
from oneflow_iree.support import process
from oneflow_iree.support.errors import DeviceError

_SECONDS_TO_CONNECT = 10
_SECONDS_TO_ANSWER = 60

_clients: dict[tuple[Address, int], Client] = {}
_lock = threading.Lock()


@contextmanager
def session(address: Address) -> Iterator[Client]:
    """Losing the tracker inside the block is a `DeviceError`, and the next block tries anew."""
    client = _client(address)
    try:
        yield client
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
