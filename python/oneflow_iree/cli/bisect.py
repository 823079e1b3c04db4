"""`oneflow-iree toolchain bisect`: names the first toolchain at which a case fails."""

from __future__ import annotations

import textwrap
from argparse import Namespace
from dataclasses import asdict

from oneflow_iree.checks.bump.bisection import Bisection, Subject, bisect, toolchains_to_search
from oneflow_iree.cli.reporting import Result
from oneflow_iree.cli.suite_choice import chosen_suite, set_time_limit

_IREE = "https://github.com/iree-org/iree"


def execute(arguments: Namespace) -> Result:
    set_time_limit(arguments)
    subject = Subject.of(arguments.case, arguments.inputs, chosen_suite(arguments))
    found = bisect(subject, toolchains_to_search(arguments.toolchains))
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
