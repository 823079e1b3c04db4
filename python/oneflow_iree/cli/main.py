"""The `oneflow-iree` command. Each subcommand is a module with `add_options` and `execute`."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module, metadata

from oneflow_iree.cli.options import add_json_option, spare_inputs
from oneflow_iree.cli.reporting import Result, exit_status, report

_COMMANDS = {
    "verify": "compile a model and compare its results with eager's",
    "compile": "compile a model to a bundle, or print its IR",
    "run": "run a model and summarise its outputs",
    "generate": "stream text from a language model, or from speech",
    "export": "write files that IREE's runtime runs",
    "bench": "time models here and on other engines",
    "profile": "show where a compiled model's time goes",
    "reduce": "shrink a failing program to a small test",
    "fuzz": "compare random programs with eager",
    "toolchain": "list, install, bump or bisect toolchains",
    "devices": "list the devices, and which are available",
    "tracker": "share devices among many clients",
    "worker": "offer a device to a tracker",
    "cache": "show what the cache holds, or clear it",
    "doctor": "check this installation and say how to fix it",
}


def main(argv: Sequence[str] | None = None) -> int:
    """In this process. The installed command goes through `launch.py`."""
    arguments = parse(argv)
    return exit_status(lambda: run(arguments))


def parse(argv: Sequence[str] | None = None) -> Namespace:
    words = sys.argv[1:] if argv is None else argv
    parser = ArgumentParser(
        prog="oneflow-iree",
        description="Compile OneFlow programs with IREE, and check them against eager execution.",
        epilog="Exit status: 0 passed, 1 a check failed, 2 bad usage or input.",
    )
    parser.add_argument(
        "--version", action="version", version=f"%(prog)s {metadata.version('oneflow-iree')}"
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in words:  # The modules of the other commands are not imported.
            module = import_module(f"{__package__}.{name}")
            module.add_options(command)
            add_json_option(command, default=False)
            command.set_defaults(execute=module.execute)
    return parser.parse_args(words)


def run(arguments: Namespace) -> int:
    def execute() -> Result:
        spare_inputs(arguments)
        result: Result = arguments.execute(arguments)
        return result

    if not vars(arguments).get("streams"):
        return report(execute, as_json=arguments.json)
    # While a command runs, standard output leads to standard error.
    encoding = sys.stdout.encoding
    with open(os.dup(1), "wb", buffering=0) as output:
        arguments.stream = lambda text: output.write(text.encode(encoding, errors="replace"))
        return report(execute, as_json=arguments.json)
