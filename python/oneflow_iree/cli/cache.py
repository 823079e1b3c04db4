"""`oneflow-iree cache`: shows what the cache holds, or clears it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from oneflow_iree.backend.iree import cache
from oneflow_iree.cli import options
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support import installations
from oneflow_iree.support.files import cache_root, disk_usage


def add_options(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND")
    clear = commands.add_parser("clear", help="remove the compiled modules and reproducers")
    clear.add_argument(
        "--all", action="store_true", help="remove the installed toolchains and environments too"
    )
    options.add_json_option(clear)


def execute(arguments: Namespace) -> Result:
    if arguments.subcommand == "clear":
        cache.clear(cache_root())
        for folder in installations.installed_folders() if arguments.all else ():
            installations.uninstall(folder)
    used, limit = sum(map(disk_usage, cache.entries(cache_root()))), cache.limit()
    installed = {str(folder): disk_usage(folder) for folder in installations.installed_folders()}
    lines = [f"{_megabytes(used)}  compiled modules and other cached files, in {cache_root()}"]
    lines += [f"{_megabytes(limit)}  is their limit"]
    lines += [f"{_megabytes(size)}  {folder}" for folder, size in installed.items()]
    fields = {"folder": str(cache_root()), "bytes": used, "limit": limit, "installed": installed}
    return Result("\n".join(lines), fields)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:>8,.1f} MB"
