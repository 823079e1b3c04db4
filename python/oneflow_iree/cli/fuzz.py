"""`oneflow-iree fuzz`: compares seeded random programs with eager."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from oneflow_iree.cli import options
from oneflow_iree.cli.options import count, seconds, whole_number
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import check_writable_folder, scratch_folder
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.releases import portable_name


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dynamic",
        action="store_true",
        help="check programs that compute with their sizes, at sizes from 0 to a million",
    )
    parser.add_argument(
        "--seed",
        type=whole_number,
        default=0,
        metavar="S",
        help="the series of programs (default: 0)",
    )
    parser.add_argument(
        "--first",
        type=whole_number,
        metavar="K",
        help="start at program K of the series (default: 0)",
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--count", type=count, default=100, metavar="N", help="check N programs (default: 100)"
    )
    which.add_argument("--only", type=_numbers, metavar="K,K", help="check just these programs")
    which.add_argument(
        "--print",
        type=whole_number,
        metavar="K",
        help="print program K as Python, and check nothing",
    )
    options.add_toolchain_option(parser)
    options.add_device_option(parser)
    options.add_jobs_option(parser)
    options.add_spreading_options(parser)
    parser.add_argument(
        "--merge", nargs="+", type=Path, metavar="FOLDER", help="join the -o of each shard"
    )
    parser.add_argument(
        "--time-limit",
        type=seconds,
        default=120.0,
        metavar="SECONDS",
        help="when a compile or a call counts as a hang (default: 120)",
    )
    parser.add_argument(
        "--no-gradients",
        dest="gradients",
        action="store_false",
        help="do not compare the programs' gradients with eager's autograd",
    )
    parser.add_argument(
        "--no-reduce", dest="reduces", action="store_false", help="do not reduce failing programs"
    )
    parser.add_argument(
        "-o",
        dest="folder",
        type=Path,
        default=Path("fuzz-findings"),
        metavar="FOLDER",
        help="write failing programs and their reproducers here (default: fuzz-findings)",
    )


def _numbers(text: str) -> list[int]:
    return sorted({whole_number(part.strip()) for part in text.split(",")})


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.backend.iree.cache import fingerprint
    from oneflow_iree.checks.fuzz.campaign import Campaign
    from oneflow_iree.checks.fuzz.series import Series
    from oneflow_iree.checks.pool import open_pool
    from oneflow_iree.frontend.framework import require_oneflow
    from oneflow_iree.runtime.devices import find_device

    if arguments.first is not None and (arguments.only or arguments.print is not None):
        raise Error("--first goes with --count, not with --only or --print")
    if arguments.merge and (arguments.shard or arguments.workers):
        raise Error("--merge checks no program, so it takes no --shard or --workers")
    require_oneflow()
    device, name = find_device(arguments.device), portable_name(arguments.toolchain)
    build = fingerprint(find_toolchain(name))
    series = Series(
        arguments.seed,
        arguments.dynamic,
        name,
        build,
        device,
        arguments.time_limit,
        arguments.gradients,
    )
    if arguments.print is not None:
        with scratch_folder() as cache, series.worker(cache) as worker:
            script = series.script(worker, arguments.print)
        return Result(script.source, {"source": script.source, "optimize": script.optimize})
    check_writable_folder(arguments.folder, "findings")
    first = arguments.first or 0
    numbers = arguments.only or range(first, first + arguments.count)
    if arguments.shard and arguments.shard[1] > len(numbers):
        raise Error(f"there are more shards than the {len(numbers)} programs")
    if arguments.merge:
        campaign = Campaign(series, numbers, arguments.folder)
        answers = campaign.merged(arguments.merge)
    else:
        # The pool's workers start processes of their own, whose steps have the time limits.
        with open_pool(arguments.jobs, arguments.workers, device, math.inf) as pool:
            campaign = Campaign(replace(series, device=pool.device), numbers, arguments.folder)
            answers = campaign.run(pool, arguments.shard)
    summary = campaign.summary(answers, reduces=arguments.reduces and not arguments.shard)
    return Result(str(summary), summary.to_json(), ok=summary.ok)
