"""The options that several commands share. It imports nothing slow, so that --help is instant."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError

from oneflow_iree.cli.option_types import count, whole_number
from oneflow_iree.models.names import trimmed


def add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model",
        type=trimmed,
        metavar="MODEL",
        help="flowvision:NAME, hf:REPO, FILE.py:NAME, a folder written by flow.save(graph), "
        "a .mlir file or a .ofi bundle",
    )
    add_input_options(parser)
    parser.add_argument(
        "--time-major", action="store_true", help="an hf: model takes and gives [sequence, batch]"
    )


def add_input_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        dest="inputs",
        action="append",
        default=[],
        metavar="INPUT",
        help="a shape to fill at random (1x3x224x224, 2x8xi64, scalar:int32) or a .npy or .npz "
        "file; one for each input",
    )
    parser.add_argument(
        "--weights",
        type=trimmed,
        metavar="SOURCE",
        help="a safetensors file, a Hugging Face repo, a OneFlow checkpoint, or 'random'",
    )
    parser.add_argument(
        "--seed", type=whole_number, default=0, help="seeds random inputs and weights (default: 0)"
    )


def add_compiler_options(parser: ArgumentParser) -> None:
    add_toolchain_option(parser)
    add_device_option(parser)
    add_optimize_option(parser)


def add_optimize_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-optimize", dest="optimize", action="store_false", help="turn the optimisations off"
    )


def add_specialization_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dynamic",
        action="append",
        nargs="?",
        type=_axes,
        default=[],
        metavar="AXES",
        help="compile for any size on the axes named, as in 0:0=batch,0:1=seq (INPUT:AXIS=NAME); "
        "alone, for any batch and a transformer's any sequence length",
    )
    add_disable_option(parser)


def add_disable_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--disable",
        action="append",
        default=[],
        metavar="FUSION",
        help="turn one fusion off, such as pack-qkv",
    )


def add_threads_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--threads",
        type=count,
        metavar="N",
        help="the threads that a call uses (default: one for each physical core)",
    )


def add_toolchain_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--toolchain",
        metavar="TOOLCHAIN",
        help="the IREE to use: a version, a name from `toolchain list`, or a folder",
    )


def add_device_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        help="where to run: cpu, vmvx, vulkan, cuda, qemu-aarch64, tracker:KEY or one of your own",
    )


def _axes(text: str) -> list[tuple[int, int, str]]:
    matches = [re.fullmatch(r"([0-9]+):(-?[0-9]+)=(\w+)", part.strip()) for part in text.split(",")]
    if None in matches:
        raise ArgumentTypeError(f"'{text}' is not INPUT:AXIS=NAME, such as 0:0=batch,0:1=seq")
    return [(int(match[1]), int(match[2]), match[3]) for match in matches if match]
