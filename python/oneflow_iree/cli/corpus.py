"""`oneflow-iree toolchain corpus`, and the options that say which cases a command takes."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from oneflow_iree.cli import options
from oneflow_iree.cli.options import whole_number
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import check_writable_folder, scratch_folder

if TYPE_CHECKING:
    from oneflow_iree.checks.bump.run import Scope

_SUITE = "lit_tests"


def add_suite_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--suite",
        type=Path,
        metavar="FOLDER",
        help="the lit suite; by default ./lit_tests, else the one in this package's checkout",
    )
    parser.add_argument(
        "--corpus",
        type=Path,
        default=Path("build", "corpus"),
        metavar="FOLDER",
        help="where the recorded cases are kept (default: build/corpus)",
    )


def add_scope_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--filter", type=_pattern, metavar="REGEX", help="keep only matching tests and models")
    add(
        "--model",
        dest="models",
        action="append",
        nargs="+",
        metavar=("MODEL", "INPUT"),
        help="a model and its inputs, in place of the usual five; repeatable",
    )
    add(
        "--fuzz",
        type=whole_number,
        default=200,
        metavar="N",
        help="the number of fuzzed programs (default: 200)",
    )
    add("--seed", type=whole_number, default=0, metavar="S", help="theirs (default: 0)")
    options.add_jobs_option(parser)
    add_suite_options(parser)


def chosen_suite(arguments: Namespace) -> Path:
    from oneflow_iree.checks.bump.applying import CHECKOUT

    nearby = Path(_SUITE) if Path(_SUITE).is_dir() else CHECKOUT / _SUITE
    return Path(arguments.suite or nearby).absolute()


def is_own_test(path: Path) -> bool:
    """The values of our own cases are no secret."""
    from oneflow_iree.checks.bump.applying import CHECKOUT

    return path.resolve().is_relative_to((CHECKOUT / _SUITE).resolve())


def chosen_scope(arguments: Namespace) -> Scope:
    from oneflow_iree.checks.bump.run import Scope
    from oneflow_iree.checks.corpus.sources import DEFAULT_MODELS, FuzzedPrograms, model_named
    from oneflow_iree.checks.corpus.store import Corpus

    suite = chosen_suite(arguments)
    if not [*suite.glob("lit.cfg*"), *suite.glob("lit.site.cfg*")]:
        raise Error(
            f"there is no lit suite at {suite}; give --suite the folder of a lit.cfg.py, "
            "and choose among its tests with --filter"
        )
    models = [model_named(model, inputs) for model, *inputs in arguments.models or ()]
    return Scope(
        suite,
        Corpus(arguments.corpus.absolute()),
        list(dict.fromkeys(models)) or DEFAULT_MODELS,
        FuzzedPrograms(arguments.seed, arguments.fuzz),
        arguments.filter,
        arguments.jobs,
    )


def add_options(parser: ArgumentParser) -> None:
    add_scope_options(parser)
    parser.add_argument(
        "--export", type=Path, metavar="FOLDER", help="also write it for IREE's own programs to run"
    )
    options.add_toolchain_option(parser)
    options.add_device_option(parser)


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.checks.bump.run import select
    from oneflow_iree.checks.bump.sides import Side
    from oneflow_iree.checks.corpus.export import check_export_folder, export
    from oneflow_iree.checks.corpus.sources import BugReproducers
    from oneflow_iree.compiler.config import Config
    from oneflow_iree.runtime.devices import find_device
    from oneflow_iree.toolchain import find_toolchain

    scope, toolchain = chosen_scope(arguments), find_toolchain(arguments.toolchain)
    if folder := arguments.export:
        check_writable_folder(folder, "the export")
        check_export_folder(folder)
    side = Side.of(str(toolchain.folder), find_device(arguments.device), process.time_limit())
    with scratch_folder() as work:
        selection = select(scope, [side], work)
    listings = [x for test, x in selection.listings.items() if test != BugReproducers.test]
    cases = sum(len(listing.entries) for listing in listings)
    lines = [*selection.notes, f"{cases} cases of {len(listings)} tests are in {arguments.corpus}."]
    exported = None
    if folder:
        config = Config(toolchain, device=side.device)
        exported = export(listings, scope.corpus, config, side.features, folder)
        lines.append(f"Wrote {exported} folders. {folder / 'run-all.sh'} runs them.")
    fields = {
        "tests": len(listings),
        "cases": cases,
        "exported": exported,
        "notes": selection.notes,
    }
    return Result("\n".join(lines), fields)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None
