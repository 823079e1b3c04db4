"""The options of `export`, `tracker` and `worker`."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from pathlib import Path

from oneflow_iree.cli import options
from oneflow_iree.cli.option_types import count, seconds, whole_number
from oneflow_iree.toolchain.target import TARGET_NAMES

_LAST_PORT = 65535

USUAL_HOST, USUAL_PORT = "127.0.0.1", 8786


def add_export_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_toolchain_option(parser)
    options.add_optimize_option(parser)
    options.add_specialization_options(parser)
    choice = parser.add_mutually_exclusive_group().add_argument
    choice(
        "--target",
        help=f"one of {', '.join(TARGET_NAMES)}; it may name a processor, as in cuda:sm_90",
    )
    choice(
        "--device",
        dest="target_device",
        metavar="DEVICE",
        help="take the target and the flags of this device, which need not be there",
    )
    parser.add_argument(
        "-o", dest="output", type=Path, required=True, metavar="FOLDER", help="write the files here"
    )


def add_tracker_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default=USUAL_HOST, help="the address to listen at (default: %(default)s)")
    add("--port", type=_port, default=USUAL_PORT, help="0 takes a free one (default: %(default)s)")
    add(
        "--dashboard-port",
        type=_port,
        default=8787,
        metavar="PORT",
        help="it is always on loopback (default: %(default)s)",
    )
    _add_certificates_option(parser, default=None)
    commands = parser.add_subparsers(dest="subcommand", metavar="[COMMAND]")
    for name, add_own_options, summary in (
        ("status", _add_status_options, "list a tracker's devices and its queue"),
        ("certificates", _add_new_folder_options, "make the certificates for mutual TLS"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        add_own_options(command)
        command.add_argument(
            "--json", action="store_true", default=SUPPRESS, help="print the result as JSON"
        )


def add_worker_options(parser: ArgumentParser) -> None:
    parser.add_argument("--key", required=True, type=_key, help="the name that clients ask for")
    options.add_device_option(parser)
    options.add_toolchain_option(parser)
    _add_address_option(parser)
    _add_certificates_option(parser, default=None)
    parser.add_argument(
        "--time-limit",
        type=seconds,
        default=600,
        metavar="SECONDS",
        help="end a job that runs for longer (default: %(default)s)",
    )


def _add_status_options(parser: ArgumentParser) -> None:
    _add_address_option(parser)
    _add_certificates_option(parser, default=SUPPRESS)


def _add_new_folder_options(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--days", type=_days, default=730, help="how long they last (default: %(default)s)"
    )


def _add_address_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tracker",
        metavar="HOST[:PORT]",
        help="by default $ONEFLOW_IREE_TRACKER, else 127.0.0.1:8786",
    )


def _add_certificates_option(parser: ArgumentParser, default: str | None) -> None:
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


def _key(text: str) -> str:
    if not (text and text.isprintable() and text == text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a name, such as pi4")
    return text
