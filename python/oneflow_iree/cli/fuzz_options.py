"""The options of `oneflow-iree fuzz`."""

from __future__ import annotations

import os
from argparse import ArgumentParser
from pathlib import Path

from oneflow_iree.cli import options
from oneflow_iree.cli.option_types import count, seconds, whole_number


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dynamic",
        action="store_true",
        help="check programs that compute with their sizes, at sizes from 0 to a million",
    )
    parser.add_argument(
        "--seed",
        type=whole_number,
        default=0,
        metavar="S",
        help="the series of programs (default: 0)",
    )
    parser.add_argument(
        "--first",
        type=whole_number,
        metavar="K",
        help="start at program K of the series (default: 0)",
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--count", type=count, default=100, metavar="N", help="check N programs (default: 100)"
    )
    which.add_argument("--only", type=_numbers, metavar="K,K", help="check just these programs")
    which.add_argument(
        "--print",
        type=whole_number,
        metavar="K",
        help="print program K as Python, and check nothing",
    )
    options.add_toolchain_option(parser)
    options.add_device_option(parser)
    parser.add_argument(
        "--jobs",
        type=count,
        default=min(os.cpu_count() or 1, 8),
        metavar="N",
        help="the number of worker processes (default: one for each core, up to 8)",
    )
    parser.add_argument(
        "--time-limit",
        type=seconds,
        default=120.0,
        metavar="SECONDS",
        help="when a compile or a call counts as a hang (default: 120)",
    )
    parser.add_argument(
        "--no-reduce", dest="reduces", action="store_false", help="leave the findings as they are"
    )
    parser.add_argument(
        "-o",
        dest="folder",
        type=Path,
        default=Path("fuzz-findings"),
        metavar="FOLDER",
        help="write failing programs and their reproducers here (default: fuzz-findings)",
    )


def _numbers(text: str) -> list[int]:
    return sorted({whole_number(part.strip()) for part in text.split(",")})
