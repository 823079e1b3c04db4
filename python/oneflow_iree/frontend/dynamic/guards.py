"""What one trace assumes of the dynamic sizes. Its result is right wherever all of that holds."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

from oneflow_iree.frontend.dynamic.domain import all_hold, implies
from oneflow_iree.frontend.sources import here
from oneflow_iree.ir.sizes import Extent, ShapeGuard, evaluate
from oneflow_iree.support.errors import Error, Source


@dataclass(frozen=True)
class Guard:
    condition: ShapeGuard
    reason: str
    source: Source
    is_branch: bool = False
    """Python chose a side, and the other side may run the same ops."""
    is_tentative: bool = False
    """It may come of a guess that is right at this trace's sizes alone."""


class SizeLog:
    def __init__(self, hints: Mapping[str, int], preferred: Collection[ShapeGuard] = ()) -> None:
        self._preferred = preferred
        self.hints = hints
        """The value of each name in this trace."""
        self.guards: dict[ShapeGuard, Guard] = {}
        self.refusal: Error | None = None
        """Kept, since the program may catch it."""
        self.is_open = False
        """Outside the traced call, a symbol is just its hint."""
        self.has_guessed = False
        self.is_lenient = False
        """Set while Python may read a hint without a guard, since it cannot act on it."""

    def hint(self, extent: Extent) -> int:
        value: int = evaluate(extent, self.hints)
        return value

    def branch(self, left: Extent, relation: str, right: Extent) -> bool:
        """Answer one of the program's comparisons."""
        return self.choose(left, relation, right, "it branches on that", is_branch=True)

    def choose(
        self, left: Extent, relation: str, right: Extent, reason: str, is_branch: bool = False
    ) -> bool:
        """Whether the relation holds in this trace. The answer becomes a guard."""
        condition = ShapeGuard(left, relation, right)
        holds = condition.holds(self.hints)
        self.add(condition if holds else condition.negated(), reason, is_branch=is_branch)
        return holds

    def require(self, left: Extent, relation: str, right: Extent, reason: str = "") -> None:
        """A condition without which eager fails, or does something else."""
        if not self.choose(left, relation, right, reason):
            needed = ShapeGuard(self.hint(left), relation, self.hint(right))
            self.refuse(f"the program needs {needed}{reason and f': {reason}'}")

    def is_at_most(
        self, first: Extent, second: Extent, reason: str, is_branch: bool = False
    ) -> bool:
        """For a clamp. A tie may count as either side."""
        holds = self.hint(first) <= self.hint(second)
        if self.hint(first) == self.hint(second):
            # It takes the side that is `preferred`, or else one on which a size of 1 can grow.
            own, grown = (
                ShapeGuard(first, "<=", second),
                {x: max(n, 2) for x, n in self.hints.items()},
            )
            is_other = ShapeGuard(second, "<=", first) in self._preferred
            holds = own in self._preferred or (not is_other and all_hold([own], grown))
        low, high = (first, second) if holds else (second, first)
        self.add(ShapeGuard(low, "<=", high), reason, is_branch=is_branch)
        return holds

    def fix(self, extent: Extent, reason: str) -> int:
        """The hint, for code that cannot take a symbol."""
        self.add(ShapeGuard(extent, "==", self.hint(extent)), reason)
        return self.hint(extent)

    def add(
        self,
        condition: ShapeGuard,
        reason: str,
        source: Source | None = None,
        is_branch: bool = False,
    ) -> None:
        if not self.is_open or isinstance(condition.left - condition.right, int):
            return
        if known := self.guards.get(condition):
            if known.is_branch and not is_branch:
                self.guards[condition] = replace(known, is_branch=False)
        elif not implies([], condition):
            self.guards[condition] = Guard(
                condition,
                reason,
                source or here(),
                is_branch,
                self.has_guessed and condition.relation == "==",
            )

    def note(self, message: str, source: Source | None = None) -> None:
        """Refuse the program once it has returned."""
        self.refusal = self.refusal or Error(message, source or here())

    def refuse(self, message: str) -> NoReturn:
        self.fail(Error(message, here()))

    def fail(self, error: Error) -> NoReturn:
        self.refusal = self.refusal or error
        raise error
