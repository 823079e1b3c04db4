"""The `oneflow-translate` command: prints a program in the `oneflow` dialect."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from oneflow_iree.cli import options
from oneflow_iree.cli.options import file_or_stdout, spare_inputs
from oneflow_iree.cli.reporting import Result, exit_status, report
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import BUNDLE_SUFFIX, has_suffix, write_bytes


def main(argv: Sequence[str] | None = None) -> int:
    """In this process. The installed command goes through `launch.py`."""
    arguments = parse(argv)
    return exit_status(lambda: run(arguments))


def parse(argv: Sequence[str] | None = None) -> Namespace:
    parser = ArgumentParser(
        prog="oneflow-translate", description="Print a OneFlow program in the oneflow dialect."
    )
    options.add_model_options(parser)
    parser.add_argument(
        "-o", dest="output", type=file_or_stdout, metavar="FILE", help="write the IR here"
    )
    parser.add_argument(
        "--print-locations", action="store_true", help="give each op's source line and module"
    )
    parser.add_argument(
        "--print-weights", action="store_true", help="put the weights' values in the IR"
    )
    parser.set_defaults(toolchain=None, device=None)
    return parser.parse_args(argv)


def run(arguments: Namespace) -> int:
    return report(lambda: _translate(arguments))


def _translate(arguments: Namespace) -> Result:
    # Imported here so that --help is instant.
    from oneflow_iree.cli.loading import open_model
    from oneflow_iree.compiler import to_program

    if has_suffix(arguments.model, BUNDLE_SUFFIX):
        raise Error("a bundle is already translated: `oneflow-iree compile --emit` prints its IR")
    spare_inputs(arguments)
    model = open_model(arguments)
    program = to_program(model.program, *model.inputs) if model.runs_eagerly else model.program
    text = program.text(locations=arguments.print_locations, weights=arguments.print_weights)
    if arguments.output is None:
        return Result(text)
    write_bytes(arguments.output, text.encode())
    return Result("")
