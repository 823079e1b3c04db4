"""The options of `oneflow-iree reduce`."""

from __future__ import annotations

from argparse import ArgumentParser
from pathlib import Path

from oneflow_iree.cli import options
from oneflow_iree.cli.option_types import seconds


def add_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        default="reduced",
        metavar="FOLDER",
        help="write the lit test and the IREE reproducer here (default: reduced)",
    )
    parser.add_argument(
        "--time-limit",
        type=seconds,
        metavar="SECONDS",
        help="count a compile or a run that takes longer as a hang "
        "(default: scaled to the toolchain's speed and the number of ops)",
    )
    parser.add_argument(
        "--keep-values",
        action="store_true",
        help="let the files hold values from the model's own weights and inputs, "
        "if random ones do not show the failure",
    )
