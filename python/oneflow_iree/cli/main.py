"""The `oneflow-iree` command. A subcommand's module is imported only when it runs."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module, metadata
from pathlib import Path

from oneflow_iree.cli import (
    bench_options,
    device_options,
    fuzz_options,
    int8_options,
    options,
    reduce_options,
    toolchain,
)
from oneflow_iree.cli.option_types import count
from oneflow_iree.cli.output_files import file_or_stdout, output_file, spare_inputs
from oneflow_iree.cli.reporting import Result, exit_status, report


def main(argv: Sequence[str] | None = None) -> int:
    """In this process. The installed command goes through `launch.py`."""
    arguments = parse(argv)
    return exit_status(lambda: run(arguments))


def parse(argv: Sequence[str] | None = None) -> Namespace:
    return _parser().parse_args(argv)


def run(arguments: Namespace) -> int:
    return report(lambda: _execute(arguments), as_json=arguments.json)


def _execute(arguments: Namespace) -> Result:
    spare_inputs(arguments)
    with _chosen_device(arguments):
        result: Result = import_module(f"oneflow_iree.cli.{arguments.command}").execute(arguments)
    return result


def _chosen_device(arguments: Namespace) -> AbstractContextManager[None]:
    if getattr(arguments, "device", None) is None:
        return nullcontext()
    from oneflow_iree.runtime.devices.selection import default_device

    return default_device(arguments.device)


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="oneflow-iree",
        description="Compile OneFlow programs with IREE, and check them against eager execution.",
        epilog="Exit status: 0 passed, 1 a check failed, 2 bad usage or input.",
    )
    parser.add_argument(
        "--version", action="version", version=f"%(prog)s {metadata.version('oneflow-iree')}"
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, add_options, summary in (
        ("verify", _add_verify_options, "compile a model and compare its results with eager's"),
        ("compile", _add_compile_options, "compile a model to a bundle, or print its IR"),
        ("run", _add_run_options, "run a model and summarise its outputs"),
        ("export", device_options.add_export_options, "write files that IREE's runtime runs"),
        ("bench", bench_options.add_options, "time models here and on other engines"),
        ("profile", _add_profile_options, "show where a compiled model's time goes"),
        ("reduce", reduce_options.add_options, "shrink a failing program to a ready test"),
        ("fuzz", fuzz_options.add_options, "compare random programs with eager"),
        ("toolchain", toolchain.add_options, "list, install, bump or bisect toolchains"),
        ("devices", options.add_toolchain_option, "list the devices, and which are available"),
        ("tracker", device_options.add_tracker_options, "share devices among many clients"),
        ("worker", device_options.add_worker_options, "offer a device to a tracker"),
        ("cache", _add_cache_options, "show what the cache holds, or clear it"),
        ("doctor", _add_doctor_options, "check this installation and name each fix"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        add_options(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _add_cache_options(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND")
    clear = commands.add_parser("clear", help="remove the compiled modules and reproducers")
    clear.add_argument(
        "--all", action="store_true", help="remove the installed toolchains and environments too"
    )
    clear.add_argument(
        "--json", action="store_true", default=SUPPRESS, help="print the result as JSON"
    )


def _add_doctor_options(parser: ArgumentParser) -> None:
    options.add_toolchain_option(parser)
    options.add_device_option(parser)


def _add_verify_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    options.add_specialization_options(parser)
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        type=Path,
        metavar="FILE.npy",
        help="compare with this array instead of with eager; one for each output",
    )
    parser.add_argument(
        "--repeats",
        type=int,
        default=5,
        metavar="N",
        help="time the median of N calls (default 5), or of fewer if they take over 15 s",
    )


def _add_compile_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    options.add_specialization_options(parser)
    parser.add_argument(
        "-o",
        dest="output",
        type=file_or_stdout,
        metavar="FILE",
        help="write the bundle (FILE.ofi), or the IR of --emit, here",
    )
    parser.add_argument(
        "--emit", choices=("oneflow", "optimized", "linalg"), help="give the IR at this stage"
    )
    int8_options.add_options(parser)


def _add_run_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    options.add_specialization_options(parser)
    options.add_threads_option(parser)
    parser.add_argument(
        "--save-outputs",
        type=Path,
        metavar="FOLDER",
        help="write the outputs here, as output0.npy, output1.npy and so on",
    )


def _add_profile_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    options.add_specialization_options(parser)
    options.add_threads_option(parser)
    parser.add_argument(
        "--repeats",
        type=count,
        default=9,
        metavar="N",
        help="take the median of N calls (default 9)",
    )
    parser.add_argument(
        "--top", type=count, default=20, metavar="N", help="show the N slowest rows (default 20)"
    )
    parser.add_argument(
        "--trace",
        type=output_file,
        metavar="FILE.json",
        help="write a Chrome trace, which Perfetto opens",
    )
