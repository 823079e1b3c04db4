"""How a case ended, and what that means for the suite."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from oneflow_iree.testing.cases import ExpectedFailure


@dataclass(frozen=True)
class Outcome:
    """`status` is PASS, FAIL, CRASH, TIMEOUT, XFAIL or XPASS; `stage` is where it went wrong."""

    name: str
    status: str
    stage: str = ""
    detail: str = ""
    kind: str = ""
    """How it went wrong, in the words of a bump's report."""

    @property
    def is_failure(self) -> bool:
        return self.status not in ("PASS", "XFAIL")

    def given(self, xfail: ExpectedFailure | None, features: Collection[str]) -> Outcome:
        if xfail is None or not xfail.applies(features):
            return self
        if self.status == "PASS":
            return Outcome(self.name, "XPASS", "", f"passed, but should fail: {xfail.reason}")
        if self.stage == xfail.stage:
            return Outcome(self.name, "XFAIL", self.stage, xfail.reason, self.kind)
        return self
