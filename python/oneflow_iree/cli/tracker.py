"""`oneflow-iree tracker`: runs a tracker, lists its devices and queue, or makes certificates."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

from oneflow_iree.cli.device_options import USUAL_HOST, USUAL_PORT
from oneflow_iree.cli.reporting import Result, announce
from oneflow_iree.runtime.devices.tracker import require_dask
from oneflow_iree.runtime.devices.tracker.addresses import Address
from oneflow_iree.support.errors import Error
from oneflow_iree.support.text_tables import aligned


def execute(arguments: Namespace) -> Result:
    require_dask()
    from oneflow_iree.runtime.devices.tracker import certificates, servers

    if arguments.subcommand == "status":
        if (arguments.host, arguments.port) != (USUAL_HOST, USUAL_PORT):
            raise Error("--host and --port start a tracker; `status` takes --tracker HOST:PORT")
        return _status(Address.of(arguments.tracker, arguments.certificates))
    if arguments.subcommand == "certificates":
        certificates.make_certificates(folder := arguments.folder, arguments.days)
        advice = "Copy it to the tracker, its workers and its clients, and to nobody else."
        return Result(f"Made {folder}. {advice}", {"folder": str(folder)})
    host = arguments.host.strip("[]")
    place = f"[{host}]" if ":" in host else host
    address = Address.of(f"{place}:{arguments.port}", arguments.certificates)
    servers.serve_tracker(address, arguments.dashboard_port, announce)
    return Result("")


def _status(address: Address) -> Result:
    from oneflow_iree.runtime.devices.tracker import overview
    from oneflow_iree.runtime.devices.tracker.session import ask_tracker, session

    with session(address) as client:
        offers: list[overview.Offer] = ask_tracker(client, overview.offers)
        queue: list[overview.Waiting] = ask_tracker(client, overview.queue)
    rows = [(x.key, x.device, str(x.target), x.worker, x.running_for or "nobody") for x in offers]
    header = ("key", "device", "target", "worker", "running for")
    lines = aligned([header, *rows]) if rows else [f"No worker has joined {address}."]
    waiting = [(str(place), x.key, x.client) for place, x in enumerate(queue, 1)]
    lines += [
        "",
        *(aligned([("place", "key", "client"), *waiting]) if queue else ["No job waits."]),
    ]
    devices = [{**asdict(offer), "target": str(offer.target)} for offer in offers]
    return Result("\n".join(lines), {"devices": devices, "queue": list(map(asdict, queue))})
