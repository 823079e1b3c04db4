"""`oneflow-iree profile`: the time of each dispatch, and of each phase of compilation."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from oneflow_iree.backend.iree import cache
from oneflow_iree.cli import options
from oneflow_iree.cli.options import count, output_file
from oneflow_iree.cli.reporting import Result
from oneflow_iree.toolchain import find_toolchain


def add_options(parser: ArgumentParser) -> None:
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


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.bench.dispatches import profiler_of
    from oneflow_iree.bench.profile import profile
    from oneflow_iree.cli.loading import compile_model, open_model

    profiler_of(find_toolchain(arguments.toolchain))
    with profile(repeats=arguments.repeats) as report, cache.bypassed("modules"):
        model = open_model(arguments, arguments.threads)
        inputs = [x.copy() for x in model.inputs]  # The call may change them.
        compile_model(model, arguments, arguments.threads).call_flat(inputs)
    if arguments.trace:
        report.save_trace(arguments.trace)
    return Result(report.table(arguments.top), {"model": arguments.model, **report.to_json()})
