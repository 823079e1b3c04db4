"""`oneflow-iree toolchain bump`: says whether a toolchain is safe to move to, and moves the pin."""

from __future__ import annotations

from argparse import Namespace

from oneflow_iree.checks.bump.applying import CHECKOUT, apply_pin, check_checkout
from oneflow_iree.checks.bump.bindings import BINDINGS
from oneflow_iree.checks.bump.models import DEFAULT_MODELS, ModelChoice
from oneflow_iree.checks.bump.report_files import as_json, remove_reports, write_reports
from oneflow_iree.checks.bump.run import Plan, bump
from oneflow_iree.checks.bump.tables import terminal_text
from oneflow_iree.checks.bump.verdict import Verdict
from oneflow_iree.cli.reporting import Result
from oneflow_iree.cli.suite_choice import chosen_suite, set_time_limit
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.selection import find_release


def execute(arguments: Namespace) -> Result:
    set_time_limit(arguments)
    suite, output = chosen_suite(arguments), arguments.output
    if not [*suite.glob("lit.cfg*"), *suite.glob("lit.site.cfg*")]:
        raise Error(
            f"there is no lit suite at {suite}; give --suite the folder of a lit.cfg.py, "
            "and choose among its tests with --filter"
        )
    if arguments.apply:
        check_checkout(CHECKOUT)
    models = [ModelChoice(model, tuple(inputs)) for model, *inputs in arguments.models or ()]
    plan = Plan(
        suite, models or DEFAULT_MODELS, arguments.filter, arguments.reruns, arguments.max_slowdown
    )
    output.mkdir(parents=True, exist_ok=True)
    remove_reports(output)
    verdict = bump(arguments.base, arguments.candidate, plan, output)
    write_reports(verdict, output)
    lines, rewritten = [terminal_text(verdict), f"The reports are in {output}."], []
    if arguments.apply:
        rewritten = _apply(verdict, lines) if verdict.is_safe else []
        lines.append(f"Rewrote {', '.join(rewritten)}." if rewritten else "The pins are unchanged.")
    return Result("\n".join(lines), as_json(verdict) | {"rewritten": rewritten}, verdict.is_safe)


def _apply(verdict: Verdict, lines: list[str]) -> list[str]:
    release = find_release(verdict.candidate.name)
    bindings = next((x.candidate for x in verdict.changes if x.name == BINDINGS), None)
    if release and bindings and bindings.works:
        return [str(path.relative_to(CHECKOUT)) for path in apply_pin(CHECKOUT, release.as_pin())]
    print(*lines, sep="\n")
    cause = "its Python bindings do not work" if release else "only a release can be pinned"
    raise Error(f"{verdict.candidate.name} is safe, but cannot be the default: {cause}")
