"""`oneflow-iree fuzz`: compares seeded random programs with eager."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from oneflow_iree.checks.fuzz.campaign import Campaign
from oneflow_iree.cli.reporting import Result
from oneflow_iree.errors import Error
from oneflow_iree.toolchain import find_toolchain


def execute(arguments: Namespace) -> Result:
    if arguments.first is not None and (arguments.only or arguments.print is not None):
        raise Error("--first goes with --count, not with --only or --print")
    campaign = Campaign(
        arguments.seed,
        find_toolchain(arguments.toolchain),
        arguments.folder,
        arguments.jobs,
        arguments.time_limit,
        arguments.reduces,
    )
    if arguments.print is not None:
        script = campaign.script(arguments.print)
        return Result(script.source, {"source": script.source, "optimize": script.optimize})
    _check_writable(arguments.folder)
    first = arguments.first or 0
    summary = campaign.run(arguments.only or range(first, first + arguments.count))
    return Result(str(summary), summary.to_json(), ok=summary.ok)


def _check_writable(folder: Path) -> None:
    """The folder is made only for a finding, but a slip in its path is refused now."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise Error(f"cannot write findings to {folder}: '{existing}' is not a writable folder")
