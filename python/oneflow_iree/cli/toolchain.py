"""`oneflow-iree toolchain`: lists and installs toolchains, and hands over to `bump` or `bisect`."""

from __future__ import annotations

from argparse import Namespace
from importlib import import_module
from typing import Any

from oneflow_iree.cli.reporting import Result
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.discovery import installed_folder
from oneflow_iree.toolchain.pins import Pin, read_pins
from oneflow_iree.toolchain.releases import Release
from oneflow_iree.toolchain.selection import is_imported


def execute(arguments: Namespace) -> Result:
    if arguments.subcommand == "list":
        return _list()
    if arguments.subcommand == "install":
        return _install(arguments.names or [pin.version for pin in read_pins().toolchains])
    result: Result = import_module(f"oneflow_iree.cli.{arguments.subcommand}").execute(arguments)
    return result


def _list() -> Result:
    pins = read_pins()
    entries = [_entry(pin, is_default=pin == pins.default) for pin in pins.toolchains]
    lines = [f"  {'version':<15}{'name':<9}{'LLVM':<12}{'IREE commit':<13}installed in"]
    lines += [
        f"{'*' if x['default'] else ' '} {x['version']:<15}{x['name']:<9}{x['llvm_version']:<12}"
        f"{x['iree_commit'][:10]:<13}{x['folder'] or '-'}"
        for x in entries
    ]
    return Result("\n".join([*lines, "* the default"]), {"toolchains": entries})


def _entry(pin: Pin, *, is_default: bool) -> dict[str, Any]:
    release = Release(pin.version, pin)
    folder = installed_folder() if is_imported(release) else release.folder
    return {
        "version": pin.version,
        "name": pin.llvm_name,
        "llvm_version": pin.llvm_version,
        "iree_commit": pin.iree_commit,
        "default": is_default,
        "folder": str(folder) if is_imported(release) or release.is_installed else None,
    }


def _install(names: list[str]) -> Result:
    entries = [
        {"version": x.version, "llvm_version": x.llvm_version, "folder": str(x.folder)}
        for x in map(find_toolchain, names)
    ]
    lines = (f"IREE {x['version']} (LLVM {x['llvm_version']}) is in {x['folder']}" for x in entries)
    return Result("\n".join(lines), {"toolchains": entries})
