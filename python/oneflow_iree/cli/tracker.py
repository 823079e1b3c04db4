"""`oneflow-iree tracker`: runs a tracker, lists its devices and queue, or makes certificates."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from oneflow_iree.cli import options
from oneflow_iree.cli.options import count, whole_number
from oneflow_iree.cli.reporting import Result, announce
from oneflow_iree.support.errors import Error
from oneflow_iree.support.text_tables import aligned

if TYPE_CHECKING:
    from oneflow_iree.runtime.tracker.addresses import Address

_USUAL_HOST, _USUAL_PORT = "127.0.0.1", 8786
_LAST_PORT = 65535


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default=_USUAL_HOST, help="the address to listen at (default: %(default)s)")
    add("--port", type=_port, default=_USUAL_PORT, help="0 takes a free one (default: %(default)s)")
    add(
        "--dashboard-port",
        type=_port,
        default=8787,
        metavar="PORT",
        help="the dashboard listens only on loopback (default: %(default)s)",
    )
    add_certificates_option(parser, default=None)
    commands = parser.add_subparsers(dest="subcommand", metavar="[COMMAND]")
    for name, add_own_options, summary in (
        ("status", _add_status_options, "list a tracker's devices and its queue"),
        ("certificates", _add_new_folder_options, "make the certificates for mutual TLS"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        add_own_options(command)
        options.add_json_option(command)


def _add_status_options(parser: ArgumentParser) -> None:
    add_address_option(parser)
    add_certificates_option(parser, default=SUPPRESS)


def _add_new_folder_options(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--days", type=_days, default=730, help="how long they last (default: %(default)s)"
    )


def add_address_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tracker",
        metavar="HOST[:PORT]",
        help="by default $ONEFLOW_IREE_TRACKER, else 127.0.0.1:8786",
    )


def add_certificates_option(parser: ArgumentParser, default: str | None) -> None:
    parser.add_argument(
        "--certificates",
        default=default,
        metavar="FOLDER",
        help="from `tracker certificates`; by default $ONEFLOW_IREE_CERTIFICATES, else those that "
        "a tracker on loopback makes for its owner",
    )


def _port(text: str) -> int:
    if whole_number(text) > _LAST_PORT:
        raise ArgumentTypeError(f"'{text}' is past the last port, {_LAST_PORT}")
    return int(text)


def _days(text: str) -> int:
    if count(text) > 36500:
        raise ArgumentTypeError(f"'{text}' is over a hundred years")
    return int(text)


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.runtime.tracker import require_dask

    require_dask()
    from oneflow_iree.runtime.tracker import servers
    from oneflow_iree.runtime.tracker.addresses import Address, make_certificates

    if arguments.subcommand == "status":
        if (arguments.host, arguments.port) != (_USUAL_HOST, _USUAL_PORT):
            raise Error("--host and --port start a tracker; `status` takes --tracker HOST:PORT")
        return _status(Address.of(arguments.tracker, arguments.certificates))
    if arguments.subcommand == "certificates":
        make_certificates(folder := arguments.folder, arguments.days)
        advice = "Copy it to the tracker, its workers and its clients, and to nobody else."
        return Result(f"Made {folder}. {advice}", {"folder": str(folder)})
    host = arguments.host.strip("[]")
    place = f"[{host}]" if ":" in host else host
    address = Address.of(f"{place}:{arguments.port}", arguments.certificates)
    servers.serve_tracker(address, arguments.dashboard_port, announce)
    return Result("")


def _status(address: Address) -> Result:
    from msgspec.structs import asdict

    from oneflow_iree.runtime.tracker import protocol
    from oneflow_iree.runtime.tracker.client import ask_tracker, session

    with session(address) as client:
        offers: list[protocol.Offer] = ask_tracker(client, protocol.offers)
        queue: list[protocol.Waiting] = ask_tracker(client, protocol.queue)
    rows = [(x.key, x.device, str(x.target), x.worker, x.running_for or "nobody") for x in offers]
    header = ("key", "device", "target", "worker", "running for")
    lines = aligned([header, *rows]) if rows else [f"No worker has joined {address}."]
    waiting = [(str(place), x.key, x.client) for place, x in enumerate(queue, 1)]
    lines += [
        "",
        *(aligned([("place", "key", "client"), *waiting]) if queue else ["No job is waiting."]),
    ]
    devices = [{**asdict(offer), "target": str(offer.target)} for offer in offers]
    return Result("\n".join(lines), {"devices": devices, "queue": list(map(asdict, queue))})
