"""`oneflow-iree fuzz`: compares seeded random programs with eager."""

from __future__ import annotations

from argparse import Namespace

from oneflow_iree.checks.fuzz.campaign import Campaign
from oneflow_iree.checks.fuzz.dynamic.campaign import DynamicCampaign
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.cli.reporting import Result
from oneflow_iree.frontend.framework import require_oneflow
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import check_writable_folder
from oneflow_iree.toolchain import find_toolchain


def execute(arguments: Namespace) -> Result:
    if arguments.first is not None and (arguments.only or arguments.print is not None):
        raise Error("--first goes with --count, not with --only or --print")
    require_oneflow()
    toolchain = find_toolchain(arguments.toolchain)
    settings = arguments.seed, toolchain, arguments.folder, arguments.jobs, arguments.time_limit
    campaign = (
        DynamicCampaign(*settings) if arguments.dynamic else Campaign(*settings, arguments.reduces)
    )
    if arguments.print is not None:
        script = campaign.script(arguments.print)
        optimize = script.optimize if isinstance(script, Script) else True
        return Result(script.source, {"source": script.source, "optimize": optimize})
    check_writable_folder(arguments.folder, "findings")
    first = arguments.first or 0
    summary = campaign.run(arguments.only or range(first, first + arguments.count))
    return Result(str(summary), summary.to_json(), ok=summary.ok)
