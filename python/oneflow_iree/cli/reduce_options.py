"""The options of `oneflow-iree reduce`."""

from __future__ import annotations

import os
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from oneflow_iree.cli import options
from oneflow_iree.cli.option_types import seconds


def add_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    parser.add_argument(
        "-o",
        dest="output",
        type=_output_folder,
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


def _output_folder(text: str) -> Path:
    """A slip in the path is refused now, rather than after the search."""
    path = Path(text)
    nearest = next(x for x in (path, *path.absolute().parents) if os.path.lexists(x))
    if not nearest.is_dir():
        raise ArgumentTypeError(f"'{nearest}' is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise ArgumentTypeError(f"cannot write in '{nearest}'")
    return path
