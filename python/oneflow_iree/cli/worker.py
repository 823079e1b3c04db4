"""`oneflow-iree worker`: offers one device to a tracker's clients."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from oneflow_iree.cli import options
from oneflow_iree.cli.options import seconds
from oneflow_iree.cli.reporting import Result, announce
from oneflow_iree.cli.tracker import add_address_option, add_certificates_option
from oneflow_iree.toolchain import find_toolchain


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--key", required=True, type=_key, help="the name that clients ask for")
    options.add_device_option(parser)
    options.add_toolchain_option(parser)
    add_address_option(parser)
    add_certificates_option(parser, default=None)
    parser.add_argument(
        "--time-limit",
        type=seconds,
        default=600,
        metavar="SECONDS",
        help="end a job that runs for longer (default: %(default)s)",
    )


def _key(text: str) -> str:
    if not (text and text.isprintable() and text == text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a name, such as pi4")
    return text


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.runtime.devices import find_device
    from oneflow_iree.runtime.tracker import require_dask

    require_dask()
    from oneflow_iree.runtime.tracker.addresses import Address
    from oneflow_iree.runtime.tracker.servers import serve_device

    address = Address.of(arguments.tracker, arguments.certificates)
    device, toolchain = find_device(arguments.device), find_toolchain(arguments.toolchain)
    serve_device(address, arguments.key, device, toolchain, arguments.time_limit, announce)
    return Result("")
