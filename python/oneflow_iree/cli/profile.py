"""`oneflow-iree profile`: the time of each dispatch, and of each phase of compilation."""

from __future__ import annotations

from argparse import Namespace

from oneflow_iree.backend.iree import cache
from oneflow_iree.bench.profile import profile
from oneflow_iree.bench.profile.events import profiler_of
from oneflow_iree.cli.loading import compile_model, open_model
from oneflow_iree.cli.reporting import Result
from oneflow_iree.toolchain import find_toolchain


def execute(arguments: Namespace) -> Result:
    profiler_of(find_toolchain(arguments.toolchain))
    with profile(repeats=arguments.repeats) as report, cache.bypassed("modules"):
        model = open_model(arguments, arguments.threads)
        compile_model(model, arguments, arguments.threads).call_flat(model.inputs)
    if arguments.trace:
        report.save_trace(arguments.trace)
    return Result(report.table(arguments.top), {"model": arguments.model, **report.to_json()})
