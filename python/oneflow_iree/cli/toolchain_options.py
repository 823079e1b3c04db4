"""The subcommands of `oneflow-iree toolchain`, and their options."""

from __future__ import annotations

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from contextlib import suppress
from pathlib import Path

from oneflow_iree.cli.option_types import seconds, whole_number
from oneflow_iree.cli.options import add_device_option

_TOOLCHAIN = "a version, 'default', 'latest', 'llvm-22' or a folder"


def add_options(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, add_own_options, summary in (
        ("list", lambda _: None, "show the pinned toolchains"),
        ("install", _add_install_options, "install toolchains, checking the hashes of pinned ones"),
        ("bump", _add_bump_options, "say whether moving to another toolchain is safe"),
        ("bisect", _add_bisect_options, "find the first toolchain at which a case fails"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        add_own_options(command)
        command.add_argument(
            "--json", action="store_true", default=SUPPRESS, help="print the result as JSON"
        )


def _add_install_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="TOOLCHAIN", help="a version or a name; by default every pin"
    )


def _add_bump_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("candidate", metavar="CANDIDATE", help=_TOOLCHAIN)
    add("--base", default="default", metavar="TOOLCHAIN", help="by default, the default pin")
    add("--filter", type=_pattern, metavar="REGEX", help="keep only matching tests and models")
    add(
        "--model",
        dest="models",
        action="append",
        nargs="+",
        metavar=("MODEL", "INPUT"),
        help="a model and its inputs, in place of ResNet-50, MobileNetV2 and ViT-small; repeatable",
    )
    add("--apply", action="store_true", help="if it is safe, make the candidate the default pin")
    add(
        "-o",
        dest="output",
        type=Path,
        default=Path("build", "bump"),
        metavar="FOLDER",
        help="where the reports go (default: build/bump)",
    )
    add(
        "--reruns",
        type=whole_number,
        default=2,
        metavar="N",
        help="times to try a new failure again (default: 2)",
    )
    add(
        "--max-slowdown",
        type=_slowdown,
        default=1.25,
        metavar="RATIO",
        help="a model that is slower by more than this is unsafe (default: 1.25)",
    )
    _add_suite_options(parser)


def _add_bisect_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("case", metavar="CASE", help="a lit test, TEST::NAME for one case in it, or a MODEL")
    add(
        "toolchains",
        nargs="+",
        metavar="TOOLCHAIN",
        help="a good release and a bad one, to search those between; or a list of toolchains",
    )
    add("--input", dest="inputs", action="append", default=[], help="an input of the MODEL")
    _add_suite_options(parser)


def _add_suite_options(parser: ArgumentParser) -> None:
    add_device_option(parser)
    parser.add_argument(
        "--suite",
        type=Path,
        metavar="FOLDER",
        help="the lit suite; by default ./lit_tests, else the one in this package's checkout",
    )
    parser.add_argument(
        "--time-limit",
        type=seconds,
        metavar="SECONDS",
        help="for one compile or run (default: $ONEFLOW_IREE_TIME_LIMIT, else 120)",
    )


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None


def _slowdown(text: str) -> float:
    with suppress(ValueError):
        if float(text) >= 1:
            return float(text)
    raise ArgumentTypeError(f"'{text}' is not a ratio from 1 up")
