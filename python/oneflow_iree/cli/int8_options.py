"""The options of `compile --int8`. It imports nothing slow, so that --help is instant."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from oneflow_iree.cli.output_files import output_file
from oneflow_iree.support.errors import Error

_NEED_INT8 = (
    *("calibration", "method", "percentile", "exclude"),
    *("error_budget", "table", "save_table", "no_refine"),
)


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("int8").add_argument
    add("--int8", action="store_true", help="quantise matmuls and convolutions")
    add(
        "--calibration",
        action="append",
        type=Path,
        metavar="FILE.npy",
        help="real inputs, joined or stacked along the first axis; one file for each input",
    )
    add(
        "--method",
        choices=("minmax", "entropy", "percentile"),
        help="how each activation's range is chosen (default: minmax)",
    )
    add("--percentile", type=float, metavar="P", help="for that method (default: 99.999)")
    add(
        "--exclude",
        action="append",
        metavar="LAYER",
        help="keep in float a layer, a module, or those that match a pattern such as '*.fc?'",
    )
    add(
        "--error-budget",
        type=float,
        metavar="FRACTION",
        help="keep layers in float until the output's relative error is within this, such as 0.01",
    )
    add("--table", type=Path, metavar="FILE.json", help="use a saved calibration")
    add("--save-table", type=output_file, metavar="FILE.json", help="save the calibration")
    add(
        "--no-refine",
        action="store_const",
        const=True,
        help="plain quantisation: one step for each activation, and weights rounded to nearest",
    )


def refuse_without_int8(arguments: Namespace) -> None:
    given = [name for name in _NEED_INT8 if getattr(arguments, name) is not None]
    if given and not arguments.int8:
        raise Error(f"--{given[0].replace('_', '-')} needs --int8")
