"""`oneflow-iree cache`: shows what the cache holds, or clears it."""

from __future__ import annotations

from argparse import Namespace

from oneflow_iree.backend.iree import cache
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support import installations
from oneflow_iree.support.files import cache_root, disk_usage


def execute(arguments: Namespace) -> Result:
    if arguments.subcommand == "clear":
        cache.clear(cache_root())
        for folder in installations.installed_folders() if arguments.all else ():
            installations.uninstall(folder)
    used, limit = sum(map(disk_usage, cache.entries(cache_root()))), cache.limit()
    installed = {str(folder): disk_usage(folder) for folder in installations.installed_folders()}
    lines = [f"{_megabytes(used)}  compiled modules and the like, in {cache_root()}"]
    lines += [f"{_megabytes(limit)}  is their limit"]
    lines += [f"{_megabytes(size)}  {folder}" for folder, size in installed.items()]
    fields = {"folder": str(cache_root()), "bytes": used, "limit": limit, "installed": installed}
    return Result("\n".join(lines), fields)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:>8,.1f} MB"
