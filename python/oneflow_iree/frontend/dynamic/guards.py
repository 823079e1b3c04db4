"""What one trace assumes of the dynamic sizes. Its result is right wherever all of that holds.

`implies` tells what follows from such conditions, and `points` finds sizes that meet them.
"""

from __future__ import annotations

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, TypeAlias

from oneflow_iree.frontend.sources import here
from oneflow_iree.ir import Op
from oneflow_iree.ir.sizes import Extent, ShapeGuard, SymExpr, describe_sizes, evaluate, least
from oneflow_iree.support.errors import Error, Source

Sizes: TypeAlias = dict[str, int]

_PRIMES = [n for n in range(5, 400) if all(n % k for k in range(2, n))]
_LARGEST = 2**31
_MOST_FAILURES = 24
_NEARBY = 70

OUTSIDE = -1


@dataclass(frozen=True)
class Guard:
    condition: ShapeGuard
    reason: str
    source: Source
    is_branch: bool = False
    """Python chose a side, and the other side may run the same ops."""
    is_tentative: bool = False
    """It may come of a guess that is right at this trace's sizes alone."""
    is_choice: bool = False
    """The program may work on the other side too, with other ops."""
    asked: int = 0
    """How many branches on tensors came before it."""
    regions: frozenset[int] = frozenset({OUTSIDE})
    """The numbers of the branches and loop bodies that need it."""
    is_arbitrary: bool = True
    """It holds a size to this trace's value, though the program itself may take any."""


class SizeLog:
    def __init__(self, hints: Mapping[str, int], preferred: Collection[ShapeGuard] = ()) -> None:
        self._preferred = preferred
        self.hints = dict(hints)
        """The value of each name in this trace."""
        self.guards: dict[ShapeGuard, Guard] = {}
        self.refusal: Error | None = None
        """Kept, since the program may catch it."""
        self.is_open = False
        """Outside the traced call, a symbol is just its hint."""
        self.has_guessed = False
        self.is_lenient = False
        """Set while Python may read a hint without a guard, since it cannot act on it."""
        self._asked, self._regions = 0, [OUTSIDE]

    def follow(self, op: Op) -> None:
        """Each op comes here in order, so that a guard knows its place in the program."""
        self._asked += op.name == "branch_on"
        if op.name == "enter_region":
            self._regions.append(op.attributes["number"])
        elif op.name == "leave_region":
            self._regions.pop()

    def hint(self, extent: Extent) -> int:
        value: int = evaluate(extent, self.hints)
        return value

    def branch(self, left: Extent, relation: str, right: Extent) -> bool:
        """Answer one of the program's comparisons."""
        return self.choose(left, relation, right, "it branches on that", is_branch=True)

    def choose(
        self,
        left: Extent,
        relation: str,
        right: Extent,
        reason: str,
        is_branch: bool = False,
        is_choice: bool = True,
    ) -> bool:
        """Whether the relation holds in this trace. The answer becomes a guard."""
        condition = ShapeGuard(left, relation, right)
        holds = condition.holds(self.hints)
        self.add(condition if holds else condition.negated(), reason, None, is_branch, is_choice)
        return holds

    def require(self, left: Extent, relation: str, right: Extent, reason: str = "") -> None:
        """A condition without which eager fails, or does something else."""
        if not self.choose(left, relation, right, reason, is_choice=False):
            needed = ShapeGuard(left, relation, right)
            sizes = describe_sizes({name: self.hints[name] for name in sorted(needed.names)})
            found = sizes and f", but it has {sizes}"
            self.refuse(f"the program needs {needed}{found}{reason and f': {reason}'}")

    def is_at_most(
        self, first: Extent, second: Extent, reason: str, is_branch: bool = False
    ) -> bool:
        """For a clamp. A tie may count as either side."""
        holds = self.hint(first) <= self.hint(second)
        if self.hint(first) == self.hint(second):
            # It takes the side that is `preferred`, or else one on which a size of 1 can grow.
            own = ShapeGuard(first, "<=", second)
            grown = {x: max(n, 2) for x, n in self.hints.items()}
            is_other = ShapeGuard(second, "<=", first) in self._preferred
            holds = own in self._preferred or (not is_other and all_hold([own], grown))
        low, high = (first, second) if holds else (second, first)
        self.add(ShapeGuard(low, "<=", high), reason, None, is_branch, is_choice=True)
        return holds

    def fix(self, extent: Extent, reason: str) -> int:
        """The hint, for code that cannot take a symbol."""
        self.add(ShapeGuard(extent, "==", self.hint(extent)), reason, is_arbitrary=True)
        return self.hint(extent)

    def add(
        self,
        condition: ShapeGuard,
        reason: str,
        source: Source | None = None,
        is_branch: bool = False,
        is_choice: bool = False,
        is_arbitrary: bool = False,
    ) -> None:
        if not self.is_open or isinstance(condition.left - condition.right, int):
            return
        regions = frozenset(self._regions[-1:])
        if known := self.guards.get(condition):
            is_branch, regions = known.is_branch and is_branch, known.regions | regions
            self.guards[condition] = replace(known, is_branch=is_branch, regions=regions)
        elif not implies([], condition):
            tentative = self.has_guessed and condition.relation == "=="
            self.guards[condition] = Guard(
                condition,
                reason,
                source or here(),
                is_branch,
                tentative,
                is_choice,
                self._asked,
                regions,
                is_arbitrary or tentative,
            )

    def note(self, message: str, source: Source | None = None) -> None:
        """Refuse the program once it has returned."""
        self.refusal = self.refusal or Error(message, source or here())

    def refuse(self, message: str) -> NoReturn:
        self.fail(Error(message, here()))

    def fail(self, error: Error) -> NoReturn:
        self.refusal = self.refusal or error
        raise error


def implies(known: Collection[ShapeGuard], condition: ShapeGuard) -> bool:
    """Whether the condition provably follows, given that no name is negative."""
    if condition in known:
        return True
    ranges = _ranges(known)
    margins = [margin for each in known for margin in _margins(each)]

    def follows(margin: Extent) -> bool:
        gaps = (margin - other for other in margins)
        return least(margin, ranges) >= 0 or any(isinstance(x, int) and x >= 0 for x in gaps)

    if condition.relation != "!=":
        return all(map(follows, _margins(condition)))
    difference = condition.left - condition.right
    return follows(difference - 1) or follows(-difference - 1)


def _margins(condition: ShapeGuard) -> list[Extent]:
    """What the condition says is not negative."""
    difference = condition.left - condition.right
    return {
        "==": [difference, -difference],
        "!=": [],
        ">=": [difference],
        ">": [difference - 1],
        "<=": [-difference],
        "<": [-difference - 1],
    }[condition.relation]


def _ranges(known: Iterable[ShapeGuard]) -> dict[str, tuple[float, float]]:
    ranges: dict[str, tuple[float, float]] = defaultdict(lambda: (0, math.inf))
    for margin in (margin for each in known for margin in _margins(each)):
        match margin.terms if isinstance(margin, SymExpr) else ():
            case [((str(name),), factor), *rest] if not any(factors for factors, _ in rest):
                (low, high), constant = ranges[name], sum(k for _, k in rest)
                if factor > 0:
                    ranges[name] = max(low, -(constant // factor)), high
                else:
                    ranges[name] = low, min(high, constant // -factor)
    return ranges


def all_hold(conditions: Iterable[ShapeGuard], sizes: Mapping[str, int]) -> bool:
    try:
        return all(condition.holds(sizes) for condition in conditions)
    except ZeroDivisionError:
        return False


def points(conditions: Sequence[ShapeGuard], near: Mapping[str, int]) -> Iterator[Sizes]:
    """Positive sizes that meet the conditions. Multiples of primes come first: see `calls`."""
    names, generator = list(near), random.Random(0)
    uses = {condition: condition.names for condition in conditions}
    failures = 0
    for attempt in itertools.count():
        sizes: Sizes = {}
        for name in names:
            # A condition is tried as soon as its last name has a value.
            due = [x for x, used in uses.items() if name in used and used <= {name, *sizes}]
            options = _options(name, near[name], due, sizes, attempt, generator)
            most = _room(name, (x for x, used in uses.items() if name in used), sizes)
            fitting = (x for x in options if 0 < x <= most and all_hold(due, {**sizes, name: x}))
            if (size := next(fitting, None)) is None:
                break
            sizes[name] = size
        else:
            yield sizes
        failures += len(sizes) < len(names)
        if not sizes or failures == _MOST_FAILURES:
            return
        # The name that failed goes first, and the others then make room for it.
        generator.shuffle(names)
        names.sort(key=sizes.__contains__)


def _room(name: str, conditions: Iterable[ShapeGuard], sizes: Sizes) -> float:
    """A sum with a bound, such as a slice's start and length, must leave 1 for its other names."""
    most = math.inf
    for margin in (x for condition in conditions for x in _margins(condition)):
        terms = margin.terms if isinstance(margin, SymExpr) else ()
        if all(len(names) < 2 and all(isinstance(x, str) for x in names) for names, _ in terms):
            free = {names[0]: k for names, k in terms if names and names[0] not in sizes}
            if name in free and max(free.values()) < 0:
                spare = evaluate(margin, dict.fromkeys(map(str, free), 1) | sizes)
                most = min(most, 1 + spare // -free[name])
    return most


def _options(
    name: str,
    usual: int,
    conditions: Sequence[ShapeGuard],
    sizes: Sizes,
    attempt: int,
    generator: random.Random,
) -> Iterator[int]:
    primes = _PRIMES[2 : 12 + attempt]
    generator.shuffle(primes)
    # Chains of strides want a large size, and divisions want a multiple of the example's factors.
    powers = [2**k for k in range(max(usual.bit_length() - 4, 0), usual.bit_length() + 1)]
    scales = generator.sample(powers, len(powers)) if attempt % 2 else powers
    if attempt % 4 == 3 and not sizes:  # So that another name may be the one to differ.
        yield usual
    if attempt % 3 == 2:
        yield usual + generator.randrange(1, 4 * usual + 8 * attempt)
    yield from (scale * prime for scale in (*scales, usual, 1) for prime in primes[:6])
    centres = [usual, *(x for each in conditions for x in _crossings(each, name, usual, sizes))]
    nearby = [centre + offset for centre in centres for offset in range(-_NEARBY, _NEARBY + 1)]
    generator.shuffle(nearby)
    yield from dict.fromkeys(nearby)
    yield from (usual * factor for factor in range(2, _NEARBY))


def _crossings(condition: ShapeGuard, name: str, start: int, sizes: Sizes) -> Iterator[int]:
    """Where the two sides change order, below and above `start`."""
    difference = condition.left - condition.right

    def sign_at(size: int) -> int:
        try:
            value = evaluate(difference, {**sizes, name: size})
        except ZeroDivisionError:
            return 0
        return int(value > 0) - int(value < 0)

    usual = sign_at(start)
    for end in (1, _LARGEST):
        inside, outside = start, end
        while abs(outside - inside) > 1 and sign_at(end) != usual:
            middle = (inside + outside) // 2
            inside, outside = (middle, outside) if sign_at(middle) == usual else (inside, middle)
        if sign_at(end) != usual:
            yield outside
