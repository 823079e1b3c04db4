"""`oneflow-iree toolchain`: lists, installs, examines and compares toolchains."""

from __future__ import annotations

import textwrap
from argparse import SUPPRESS, ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oneflow_iree.cli import bump, corpus
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import check_writable_folder

if TYPE_CHECKING:
    from oneflow_iree.toolchain.pins import Pin


def add_options(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)

    def add(name: str, summary: str) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "--json", action="store_true", default=SUPPRESS, help="print the result as JSON"
        )
        return command

    add("list", "show the pinned toolchains")
    _add_install_options(add("install", "install toolchains, checking the hashes of pinned ones"))
    _add_bugs_options(add("bugs", "try each known bug of IREE on a toolchain"))
    bump.add_bump_options(add("bump", "say whether moving to another toolchain is safe"))
    bump.add_merge_options(add("merge", "join the reports of a bump's shards"))
    corpus.add_options(add("corpus", "record the cases that a bump replays, or export them"))
    bump.add_bisect_options(add("bisect", "find the first toolchain at which a case fails"))


def execute(arguments: Namespace) -> Result:
    subcommands = {
        "list": _list,
        "install": _install,
        "bugs": _bugs,
        "bump": bump.execute_bump,
        "merge": bump.execute_merge,
        "corpus": corpus.execute,
        "bisect": bump.execute_bisect,
    }
    return subcommands[arguments.subcommand](arguments)


def _list(arguments: Namespace) -> Result:
    from oneflow_iree.toolchain.pins import read_pins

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
    from oneflow_iree.toolchain.discovery import installed_folder
    from oneflow_iree.toolchain.releases import Release, is_imported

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


def _add_install_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="TOOLCHAIN", help="a version or a name; by default every pin"
    )


def _install(arguments: Namespace) -> Result:
    from oneflow_iree.toolchain import find_toolchain
    from oneflow_iree.toolchain.pins import read_pins

    names = arguments.names or [pin.version for pin in read_pins().toolchains]
    entries = [
        {"version": x.version, "llvm_version": x.llvm_version, "folder": str(x.folder)}
        for x in map(find_toolchain, names)
    ]
    lines = (f"IREE {x['version']} (LLVM {x['llvm_version']}) is in {x['folder']}" for x in entries)
    return Result("\n".join(lines), {"toolchains": entries})


def _add_bugs_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", metavar="TOOLCHAIN", help="a version, a name or a folder")
    add("--only", action="append", default=[], metavar="BUG", help="try just this; repeatable")
    add(
        "-o",
        dest="output",
        type=Path,
        metavar="FOLDER",
        help="write a report for each that is present",
    )


def _bugs(arguments: Namespace) -> Result:
    from oneflow_iree.backend.iree.workarounds import KNOWN_BUGS
    from oneflow_iree.checks.known_bugs import examine, write_report
    from oneflow_iree.toolchain import find_toolchain

    if unknown := [name for name in arguments.only if name not in KNOWN_BUGS]:
        raise Error(f"there is no known bug {unknown[0]!r}; choose among {', '.join(KNOWN_BUGS)}")
    if arguments.output:
        check_writable_folder(arguments.output, "the reports")
    toolchain = find_toolchain(arguments.name)
    lines, entries = [f"IREE {toolchain.version} (LLVM {toolchain.llvm_version})"], []
    for bug in map(KNOWN_BUGS.__getitem__, dict.fromkeys(arguments.only or KNOWN_BUGS)):
        found = examine(bug, toolchain)
        if arguments.output and found.status in ("present", "UNFIXED"):
            write_report(bug, found, toolchain, arguments.output / bug.name)
        lines.append(f"{found.status:<11}{bug.name}")
        for text in (bug.description, found.detail):
            lines += textwrap.wrap(text, 100, initial_indent=" " * 13, subsequent_indent=" " * 13)
        facts = {"description": bug.description, "devices": bug.devices, "caveat": bug.caveat}
        entries.append(
            {"name": bug.name, **asdict(found), "releases": bug.releases.split(), **facts}
        )
    ok = all(x["status"] != "UNFIXED" for x in entries)
    return Result("\n".join(lines), {"toolchain": toolchain.version, "bugs": entries}, ok)
