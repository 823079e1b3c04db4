"""The options of `oneflow-iree bench`."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from oneflow_iree.bench.engines import ENGINES, OURS
from oneflow_iree.cli import options
from oneflow_iree.cli.option_types import count, seconds, whole_number

PEERS = [name for name in ENGINES if name != OURS]


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        metavar="MODEL",
        help="as for verify (default: flowvision:resnet50, at batch 1, 2, 4, 8 and 16)",
    )
    options.add_input_options(parser)
    parser.add_argument(
        "--batch", type=_counts, default=[], metavar="N,N", help="time each MODEL at these batches"
    )
    parser.add_argument(
        "--sequence",
        type=_counts,
        default=[],
        metavar="N,N",
        help="time each transformer at these lengths (default: 128)",
    )
    parser.add_argument(
        "--case",
        dest="cases",
        action="append",
        nargs="+",
        default=[],
        metavar=("MODEL", "INPUT"),
        help="one more model, with exactly these inputs; repeatable",
    )
    parser.add_argument(
        "--peers",
        type=_peers,
        metavar="NAME,NAME",
        help=f"the engines to compare with: none, or some of {', '.join(PEERS)} "
        "(default: all, or none with a --device)",
    )
    options.add_compiler_options(parser)
    parser.add_argument(
        "--dynamic", action="store_true", help="compile for any batch and sequence length"
    )
    options.add_disable_option(parser)
    options.add_threads_option(parser)
    parser.add_argument(
        "--rounds", type=_rounds, default=9, metavar="N", help="each engine's turns (default: 9)"
    )
    parser.add_argument(
        "--time-limit",
        type=seconds,
        default=1800.0,
        metavar="SECONDS",
        help="for an engine to compile, or to take a turn (default: 1800)",
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="FILE",
        help="an earlier results.json: fail if a case is slower than there, beyond the noise",
    )
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        metavar="FOLDER",
        help="write results.json, results.csv, chart.svg and comment.md here",
    )


def _counts(text: str) -> list[int]:
    return list(dict.fromkeys(count(part.strip()) for part in text.split(",")))


def _rounds(text: str) -> int:
    return whole_number(text, least=3)


def _peers(text: str) -> list[str]:
    names = [] if text == "none" else [part.strip() for part in text.split(",")]
    if unknown := [name for name in names if name not in PEERS]:
        raise ArgumentTypeError(f"'{unknown[0]}' is not one of {', '.join(PEERS)}")
    return [name for name in PEERS if name in names]
