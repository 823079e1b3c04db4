"""What the scheduler knows of devices and jobs. Clients have it run these functions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from oneflow_iree.runtime.devices.tracker.station import STATION
from oneflow_iree.toolchain.target import Target

_RESOURCE_PREFIX = "device:"
_UUID_CHARACTERS = 36


@dataclass(frozen=True)
class Offer:
    key: str
    worker: str
    address: str
    device: str
    target: Target
    running_for: str | None
    """The client whose job it runs."""


@dataclass(frozen=True)
class Waiting:
    key: str
    client: str


def resource_of(key: str) -> str:
    return _RESOURCE_PREFIX + key


def offers(dask_scheduler: Any) -> list[Offer]:
    found = []
    for worker in dask_scheduler.workers.values():
        if offer := worker.extra.get(STATION):
            triple, cpu, features, flags = offer["target"]
            target = Target(triple, cpu, tuple(features), tuple(flags))
            client = next(map(_client_of, worker.executing), None)
            found.append(
                Offer(offer["key"], worker.name, worker.address, offer["device"], target, client)
            )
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
