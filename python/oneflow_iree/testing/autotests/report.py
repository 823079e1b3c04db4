"""Counts how the calls ended, and says whether that is good enough."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from oneflow_iree.testing.autotests.calls import COUNTED, Verdict

LEAST_PERCENT = 99


def summary(verdicts: Sequence[Verdict], tests: int) -> Iterator[str]:
    counts = Counter(x.status for x in verdicts)
    skipped, ended = counts["test skipped"], counts["test ended"]
    yield f"{tests} tests: OneFlow skips {skipped}, and {ended} fail by themselves"
    for status in ("left out", *COUNTED):
        yield f"{status}: {counts[status]}"
        if status in ("left out", "differs", "refused"):
            reasons = Counter(x.reason for x in verdicts if x.status == status)
            yield from (f"{count:>8}  {reason}" for reason, count in reasons.most_common())
    if total := sum(counts[x] for x in COUNTED):
        share = 10_000 * counts["matched"] // total / 100
        yield f"{counts['matched']} of {total} calls match eager ({share:.2f}%)"


def shortfall(verdicts: Sequence[Verdict]) -> str | None:
    counts = Counter(x.status for x in verdicts)
    if not (total := sum(counts[x] for x in COUNTED)):
        return "the tests made no call to compare"
    if counts["wrong"] or counts["crashed"]:
        return "a call is wrong or crashed"
    if 100 * counts["matched"] < LEAST_PERCENT * total:
        return f"under {LEAST_PERCENT}% of the calls match"
    return None
