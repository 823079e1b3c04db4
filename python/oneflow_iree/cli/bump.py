"""`toolchain bump`, `merge` and `bisect`: is a toolchain safe, and which one broke a case?"""

from __future__ import annotations

import textwrap
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from oneflow_iree.cli import corpus, options
from oneflow_iree.cli.options import seconds, whole_number
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error

if TYPE_CHECKING:
    from oneflow_iree.checks.bump.bisection import Bisection
    from oneflow_iree.checks.bump.verdict import Verdict
    from oneflow_iree.runtime.devices import Device

_TOOLCHAIN = "a version, 'default', 'latest', 'llvm-22' or a folder"
_IREE = "https://github.com/iree-org/iree"
_PATHS = (
    *("default", "plain", "plain-tiled"),
    *("x86-64", "x86-64-avx2", "x86-64-avx512", "aarch64", "riscv64"),
)
_SECONDS = 120


def add_bump_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("candidate", metavar="CANDIDATE", help=_TOOLCHAIN)
    add("--base", default="default", metavar="TOOLCHAIN", help="by default, the default pin")
    corpus.add_scope_options(parser)
    add("--apply", action="store_true", help="if it is safe, make the candidate the default pin")
    _add_output_option(parser)
    add(
        "--reruns",
        type=whole_number,
        default=2,
        metavar="N",
        help="times to try a new failure again (default: 2)",
    )
    add(
        "--max-slowdown",
        type=_slowdown,
        default=1.25,
        metavar="RATIO",
        help="unsafe if a model takes over RATIO times as long (default: 1.25)",
    )
    add(
        "--max-failures",
        type=whole_number,
        default=200,
        metavar="N",
        help="stop once N cases newly fail, or with 0 never (default: 200)",
    )
    add(
        "--fail-fast",
        action="store_true",
        help="only give a verdict: stop at the first new failure, and write no diff or reproducer",
    )
    add(
        "--paths",
        type=_paths,
        default=",".join(_PATHS),
        metavar="A,B",
        help=f"the ways to compile each case (default: {','.join(_PATHS)})",
    )
    add(
        "--reduce",
        type=whole_number,
        default=5,
        metavar="N",
        help="reduce a case for each of the N largest causes (default: 5)",
    )
    add(
        "--keep-values",
        action="store_true",
        help="let a reproducer hold the inputs and weights of your own cases and models",
    )
    options.add_spreading_options(parser)
    _add_device_options(parser)


def _add_output_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        default=Path("build", "bump"),
        metavar="FOLDER",
        help="where the reports go (default: build/bump)",
    )


def execute_bump(arguments: Namespace) -> Result:
    from oneflow_iree.checks.bump.applying import CHECKOUT, check_checkout
    from oneflow_iree.checks.bump.reports import remove_reports
    from oneflow_iree.checks.bump.run import Plan, bump
    from oneflow_iree.checks.corpus.sources import DEFAULT_MODELS
    from oneflow_iree.checks.shards import write_shard

    device, time_limit = _device_and_time_limit(arguments)
    scope, output = corpus.chosen_scope(arguments), arguments.output
    if arguments.apply and arguments.shard:
        raise Error("one shard cannot say that a bump is safe: give --apply to `toolchain merge`")
    if arguments.apply:
        check_checkout(CHECKOUT)
    plan = Plan(
        scope,
        arguments.paths,
        device,
        time_limit,
        arguments.reruns,
        arguments.max_slowdown,
        1 if arguments.fail_fast else arguments.max_failures,
        arguments.reduce,
        None if arguments.keep_values else [model.test for model in DEFAULT_MODELS],
        corpus.is_own_test(scope.suite),
        arguments.shard,
        arguments.workers,
        explains=not arguments.fail_fast,
    )
    output.mkdir(parents=True, exist_ok=True)
    remove_reports(output)
    verdict = bump(arguments.base, arguments.candidate, plan, output)
    if arguments.shard:
        write_shard(verdict, output)
    return _reported(verdict, arguments)


def add_merge_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("shards", nargs="+", type=Path, metavar="FOLDER", help="the -o of each shard")
    add("--apply", action="store_true", help="if it is safe, make the candidate the default pin")
    _add_output_option(parser)


def execute_merge(arguments: Namespace) -> Result:
    from oneflow_iree.checks.bump.applying import CHECKOUT, check_checkout
    from oneflow_iree.checks.bump.merging import merge, read_shards
    from oneflow_iree.checks.bump.reports import remove_reports

    output, shards = arguments.output, read_shards(arguments.shards)
    if any(output.resolve() == folder.resolve() for folder in shards):
        raise Error(f"the reports would replace those of the shard in {output}; give another -o")
    if arguments.apply:
        check_checkout(CHECKOUT)
    output.mkdir(parents=True, exist_ok=True)
    remove_reports(output)
    return _reported(merge(shards, output), arguments)


def _reported(verdict: Verdict, arguments: Namespace) -> Result:
    from oneflow_iree.checks.bump.reports import as_json, terminal_text, write_reports

    write_reports(verdict, arguments.output)
    lines, rewritten = [terminal_text(verdict), f"The reports are in {arguments.output}."], []
    if arguments.apply:
        rewritten = _apply(verdict, lines) if verdict.is_safe else []
        lines.append(f"Rewrote {', '.join(rewritten)}." if rewritten else "The pins are unchanged.")
    return Result("\n".join(lines), as_json(verdict) | {"rewritten": rewritten}, verdict.is_safe)


def _apply(verdict: Verdict, lines: list[str]) -> list[str]:
    from oneflow_iree.checks.bump.applying import CHECKOUT, apply_pin
    from oneflow_iree.checks.bump.results import BINDINGS
    from oneflow_iree.toolchain.releases import find_release

    release = find_release(verdict.candidate.name)
    bindings = next((x.candidate for x in verdict.changes if x.name == BINDINGS), None)
    if release and bindings and bindings.works:
        return [str(path.relative_to(CHECKOUT)) for path in apply_pin(CHECKOUT, release.as_pin())]
    print(*lines, sep="\n")
    cause = "its Python bindings do not work" if release else "only a release can be pinned"
    raise Error(f"{verdict.candidate.name} is safe, but cannot be the default: {cause}")


def add_bisect_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("case", metavar="CASE", help="a lit test, TEST::NAME for one case in it, or a MODEL")
    add(
        "toolchains",
        nargs="+",
        metavar="TOOLCHAIN",
        help="a good release and a bad one, to search those between; or a list of toolchains",
    )
    add("--input", dest="inputs", action="append", default=[], help="an input of the MODEL")
    corpus.add_suite_options(parser)
    _add_device_options(parser)


def _add_device_options(parser: ArgumentParser) -> None:
    options.add_device_option(parser)
    parser.add_argument(
        "--time-limit",
        type=seconds,
        metavar="SECONDS",
        help="for one compile or run (default: $ONEFLOW_IREE_TIME_LIMIT, else 120)",
    )


def execute_bisect(arguments: Namespace) -> Result:
    from oneflow_iree.checks.bump.bisection import bisect, toolchains_to_search, trial_of
    from oneflow_iree.checks.bump.subjects import find_subject
    from oneflow_iree.checks.corpus.store import Corpus

    device, time_limit = _device_and_time_limit(arguments)
    subject = find_subject(arguments.case, arguments.inputs, corpus.chosen_suite(arguments))
    trial = trial_of(subject, Corpus(arguments.corpus.absolute()))
    found = bisect(trial, toolchains_to_search(arguments.toolchains), device, time_limit)
    tried = {
        index: {**asdict(identity), "failure": result.kind, "detail": result.detail}
        for index, (identity, result) in sorted(found.tried.items())
    }
    fields = {
        "last_good": None if found.last_good is None else tried[found.last_good],
        "first_bad": None if found.first_bad is None else tried[found.first_bad],
        "tried": list(tried.values()),
        "skipped": found.skipped,
        "flaky": found.flaky and asdict(found.flaky),
    }
    lines = [f"{x['failure'] or 'passes':<12} {x['name']}" for x in tried.values()]
    is_found = found.last_good is not None and found.first_bad is not None
    return Result("\n".join([*lines, "", *_conclusion(found)]), fields, ok=is_found)


def _conclusion(found: Bisection) -> list[str]:
    if found.flaky:
        return [f"The case both passes and fails on {found.flaky.name}, so it cannot be bisected."]
    if found.first_bad is None:
        return ["The case passes on the last toolchain, so there is nothing to find."]
    bad, failure = found.tried[found.first_bad]
    detail = textwrap.indent(failure.detail, "    ")
    if found.last_good is None:
        return [detail, "The case already fails on the first toolchain; start from an older one."]
    good = found.tried[found.last_good][0]
    lines = [detail, "", f"last good  {good}", f"first bad  {bad}"]
    if len({good.iree_commit, bad.iree_commit} - {"unknown"}) == 2:
        lines.append(f"between    {_IREE}/compare/{good.iree_commit}...{bad.iree_commit}")
    last, sought = found.tried[max(found.tried)]
    if sought.kind != failure.kind:
        lines.append(
            f"note: {last.name} fails in another way ({sought.kind}), which may have begun later"
        )
    return lines + [f"not tried  {name}: {reason}" for name, reason in found.skipped.items()]


def _device_and_time_limit(arguments: Namespace) -> tuple[Device, float]:
    from oneflow_iree.runtime.devices import find_device

    return find_device(arguments.device), arguments.time_limit or process.time_limit(_SECONDS)


def _paths(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in _PATHS]:
        raise ArgumentTypeError(f"'{unknown[0]}' is not a path; choose among {', '.join(_PATHS)}")
    return ["" if name == "default" else name for name in names]


def _slowdown(text: str) -> float:
    with suppress(ValueError):
        if float(text) >= 1:
            return float(text)
    raise ArgumentTypeError(f"'{text}' is not a ratio from 1 up")
