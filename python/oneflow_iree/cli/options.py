"""The options that several commands share, and the types that check their values."""

from __future__ import annotations

import math
import os
import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import BUNDLE_SUFFIX, PathName, array_file, has_suffix, trimmed

_STDOUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1")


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
        metavar="NAME",
        help="turn off a fusion, a CPU kernel or a workaround, such as pack-qkv or conv-kernel",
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


def add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        type=count,
        default=min(os.cpu_count() or 1, 8),
        metavar="N",
        help="the number of worker processes (default: one for each core, up to 8)",
    )


def add_spreading_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--workers", metavar="tracker:KEY", help="spread the work over a tracker's workers"
    )
    parser.add_argument(
        "--shard", type=_shard, metavar="I/N", help="do part I of N, for a merge to join"
    )


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]+)\s*/\s*([0-9]+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"'{text}' is not I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


def add_json_option(parser: ArgumentParser, default: object = SUPPRESS) -> None:
    """A nested command has no default, which would undo a `--json` that came before its name."""
    parser.add_argument(
        "--json", action="store_true", default=default, help="print the result as JSON"
    )


def _axes(text: str) -> list[tuple[int, int, str]]:
    matches = [re.fullmatch(r"([0-9]+):(-?[0-9]+)=(\w+)", part.strip()) for part in text.split(",")]
    if None in matches:
        raise ArgumentTypeError(f"'{text}' is not INPUT:AXIS=NAME, such as 0:0=batch,0:1=seq")
    return [(int(match[1]), int(match[2]), match[3]) for match in matches if match]


def whole_number(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise ArgumentTypeError(f"'{text}' is not a whole number from {least} up")
    return int(text)


def count(text: str) -> int:
    return whole_number(text, least=1)


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"'{text}' is not a positive number of seconds")


def output_file(text: str) -> Path:
    """The type of an option that names a file to write."""
    text = trimmed(text)
    path = Path(text)
    if text in _STDOUT_NAMES:
        raise ArgumentTypeError("standard output is for the result; name a file")
    try:
        if path.is_dir():
            raise ArgumentTypeError(f"'{text}' is a folder")
        if not path.parent.is_dir():
            raise ArgumentTypeError(f"there is no folder '{path.parent}'")
    except OSError as error:
        raise ArgumentTypeError(error.strerror) from error
    return path


def file_or_stdout(text: str) -> Path | None:
    return None if trimmed(text) in _STDOUT_NAMES else output_file(text)


def refuse_to_replace(output: PathName | None, inputs: Iterable[PathName | None]) -> None:
    for given in filter(None, inputs):
        with suppress(OSError):
            if output and os.path.isfile(output) and os.path.samefile(output, given):
                raise Error(f"cannot write '{output}': it would replace the input '{given}'")


def spare_inputs(arguments: Namespace) -> None:
    """Refuse an output path that would overwrite the model or its data."""
    options = vars(arguments)
    if not isinstance(model := options.get("model"), str):
        return
    arrays = [*options.get("inputs", ()), *(options.get("calibration") or ())]
    data = [options.get("weights"), *((array_file(x) or [x])[0] for x in arrays)]
    sources = [model.rpartition(":")[0], Path(model, "model.mlir"), *data]
    # A bundle or a table that is saved again loses nothing.
    is_resaved = has_suffix(model, BUNDLE_SUFFIX) and not options.get("emit")
    table = options.get("table")
    refuse_to_replace(options.get("output"), [*sources, table, None if is_resaved else model])
    for name in ("trace", "save_table"):
        refuse_to_replace(options.get(name), [*sources, model])
