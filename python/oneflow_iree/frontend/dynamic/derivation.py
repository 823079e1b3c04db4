"""Derives a program with dynamic sizes, and the conditions under which it is right.

One trace with symbols is the proof. The others find generic sizes for it, check it, and show which
of the program's branches make no difference.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice

from oneflow_iree.frontend.capture.numbers import TEXT_MARK
from oneflow_iree.frontend.capture.views import Guesses
from oneflow_iree.frontend.dynamic.calls import Factoring
from oneflow_iree.frontend.dynamic.guards import (
    OUTSIDE,
    Guard,
    SizeLog,
    Sizes,
    all_hold,
    implies,
    points,
)
from oneflow_iree.frontend.dynamic.mode import SymbolicMode
from oneflow_iree.frontend.dynamic.placement import add_guard
from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.state.rehearsal import check_purity
from oneflow_iree.frontend.tracing import Trace, first_difference, trace_path
from oneflow_iree.ir.graph import guard_of, names_in
from oneflow_iree.ir.sizes import ShapeGuard, SymExpr, describe_sizes, substituted
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Diagnostic, Error, Source
from oneflow_iree.support.trees import TreeSpec

# A trace reserves addresses for its inputs, though it does not touch them.
_MOST_ELEMENTS = 2**28
_ATTEMPTS = 4
_OTHER_SIDES = 12
_FEWEST_VALUES = 4
_OTHER_EXAMPLE = "if a size of 1 is a special case there, give an example with larger sizes"


@dataclass(frozen=True)
class _Sample:
    """One trace, or its failure, and what it assumed until then."""

    sizes: Sizes
    result: Trace | Error
    guards: list[Guard]
    coincidences: list[Guard]
    """What it assumed only because its sizes are not generic."""

    @property
    def trace(self) -> Trace:
        if isinstance(self.result, Error):
            raise self.result
        return self.result


class Derivation:
    """Of one path. `types` have named sizes, and `example` gives each a value that takes the path.

    `assumed` are the branches on sizes that led here, and so need no guard.
    """

    def __init__(
        self,
        eager: EagerProgram,
        inputs: TreeSpec,
        types: Sequence[TensorType],
        example: Sizes,
        assumed: Sequence[ShapeGuard] = (),
    ) -> None:
        self._eager, self._inputs, self._types = eager, inputs, types
        self._zeros = {name: 0 for name, size in example.items() if size == 0}
        self._example = {name: size for name, size in example.items() if size}
        self._of_inputs = names_in(types)
        self._assumed = [x for x in map(self._without_zeros, assumed) if x.names]
        self._at_least_two: dict[SymExpr, None] = {}
        self._factorings: dict[Factoring, None] = {}
        self._sides_left = _OTHER_SIDES
        self._notices: Mapping[str, str] | None = None
        self._preferred: set[ShapeGuard] = set()
        self._accepted: list[ShapeGuard] = []
        self._required: list[Guard] = []
        self.order: list[ShapeGuard] = []
        """All that the path needs, as the program came to it."""

    def run(self) -> tuple[Trace, list[Guard]]:
        """The trace that serves as the proof, and the choices on sizes that it has made.

        It is right where those hold. Its other guards are in the graph.
        """
        with progress.step("Tracing"), progress.reported_to(lambda _: nullcontext()):
            proof = self._most_generic(self._at_example())
            guards = [*self._without_idle_branches(proof, self._assumed), *proof.coincidences]
        for guard in guards:
            if not self._fits_example([guard]):
                raise Error(
                    f"the program needs {guard.condition}, but the example has "
                    f"{describe_sizes(self._example)}{_because(guard)}; {_OTHER_EXAMPLE}",
                    guard.source,
                )
        found, graph = proof.trace, proof.trace.program
        for op in graph.ops():
            if op.name == "require_size":  # It is among the guards, unless they imply it.
                op.erase()
        outer = self._of_inputs.union(*(op.defined_sizes for op in graph.body.ops()))
        choices: list[Guard] = []
        for guard in guards:
            if implies([*self._assumed, *(x.condition for x in choices)], guard.condition):
                continue
            self.order.append(guard.condition)
            if guard.is_choice and guard.condition.names <= outer:
                choices.append(guard)
                continue
            self._required.append(guard)
            for number in sorted(guard.regions)[: 1 if OUTSIDE in guard.regions else None]:
                add_guard(graph, found.regions.get(number, graph.body), guard)
        return found, choices

    def accept(self, choice: Guard) -> None:
        """Its other side is compiled too."""
        self._accepted.append(choice.condition)

    def check_room(self, choices: Sequence[Guard]) -> None:
        """`choices` are those that have become guards."""
        guards = sorted([*self._required, *choices], key=lambda x: self.order.index(x.condition))
        self._check_room(guards, self._example, self._accepted)

    def sizes_for(self, conditions: Sequence[ShapeGuard]) -> Sizes:
        """The example's, of the inputs and of the sizes that the conditions name."""
        names = self._of_inputs.union(*(x.names for x in conditions))
        return {name: size for name, size in self._example.items() if name in names} | self._zeros

    def sizes_meeting(self, conditions: Sequence[ShapeGuard]) -> Sizes | None:
        """Like `sizes_for`, for another path. A size is 0 only if nothing else meets the last."""
        conditions = list(map(self._without_zeros, conditions))
        place = self.order.index(conditions[-1].negated())
        needed = [x.condition for x in self._required if x.condition in self.order[:place]]
        later = [x.condition for x in self._required]
        sizes = self._first_point([*conditions, *needed], (later, ()), self._example)
        if sizes is None and len(names := conditions[-1].names) == 1:
            empty = self._example | dict.fromkeys(names, 0)
            is_only = implies(conditions, ShapeGuard(SymExpr.named(min(names)), "<=", 0))
            sizes = empty if is_only and all_hold(conditions, empty) else None
        known = self.sizes_for(conditions)
        return sizes and {name: sizes.get(name, 0) for name in known}

    def _without_zeros(self, guard: ShapeGuard) -> ShapeGuard:
        left, right = (substituted(side, self._zeros) for side in (guard.left, guard.right))
        return ShapeGuard(left, guard.relation, right)

    def _at_example(self) -> _Sample:
        sample = self._sample(self._example)
        self._example = sample.sizes
        # First, since a size that cannot be dynamic may be why the trace failed.
        certain = [x for x in sample.guards if not (x.is_choice or x.is_tentative)]
        chosen = [x.condition for x in sample.guards if x.is_choice]
        self._check_room(certain, sample.sizes, chosen)
        self._notices = sample.trace.notices
        self._preferred = {guard.condition for guard in sample.guards}
        return sample

    def _most_generic(self, first: _Sample) -> _Sample:
        """The example's sample, or a better one from elsewhere. A second sample checks it."""
        second = self._elsewhere(first)
        if second is None:
            return first
        # It can stand in for the first only if what it assumes by coincidence holds there too.
        can_replace = self._fits_example(second.coincidences)
        if not first_difference(first.trace, second.trace):
            return second if can_replace and first.coincidences else first
        # They differ, as when the example's sizes let OneFlow take a short cut.
        chosen, witness = (second, self._elsewhere(second)) if can_replace else (first, second)
        if witness and not (chosen.coincidences or witness.coincidences):
            _check_agreement(chosen, witness)
        return chosen

    def _fits_example(self, guards: Iterable[Guard]) -> bool:
        conditions = [guard.condition for guard in guards]
        return self._are_known(conditions) and all_hold(conditions, self._example)

    def _are_known(self, conditions: Iterable[ShapeGuard]) -> bool:
        """A trace down another path may find more sizes in data."""
        return all(x.names <= self._example.keys() for x in conditions)

    def _sample(self, sizes: Sizes) -> _Sample:
        modes: list[SymbolicMode] = []

        def new_mode(guesses: Guesses) -> SymbolicMode:
            modes.append(SymbolicMode(self._types, SizeLog(sizes, self._preferred), guesses))
            return modes[-1]

        types, eager = [tensor_type.at(sizes) for tensor_type in self._types], self._at(sizes)
        try:
            result: Trace | Error = trace_path(eager, self._inputs, types, new_mode, self._notices)
        except Error as error:
            found = error.diagnostics
            result = Error(Diagnostic(x.message.replace(TEXT_MARK, ""), x.source) for x in found)
            result.__cause__ = error.__cause__
        guards = [guard for mode in modes for guard in mode.log.guards.values()]
        ops = result.program.ops() if isinstance(result, Trace) else ()
        required = (op for op in ops if op.name == "require_size")
        guards += (
            Guard(guard_of(op), op.attributes["reason"], op.source, is_arbitrary=False)
            for op in required
        )
        for mode in modes:
            self._at_least_two.update(mode.calls.at_least_two)
            self._factorings.update(mode.calls.factorings)
        coincidences = [x for mode in modes for x in mode.calls.coincidences.values()]
        hints = {name: hint for mode in modes for name, hint in mode.log.hints.items()}
        return _Sample(sizes | hints, result, guards, coincidences)

    def _at(self, sizes: Sizes) -> EagerProgram:
        counts = tuple(x for x in (sizes | self._zeros).items() if x[0] not in self._of_inputs)
        return replace(self._eager, path=replace(self._eager.path, counts=counts))

    def _point(self, conditions: Sequence[ShapeGuard], unlike: Sizes) -> Sizes | None:
        """The most generic of the first few."""

        def faults(sizes: Sizes) -> tuple[int, int]:
            ones = sum(
                not all_hold([ShapeGuard(x, ">", 1)], sizes)
                for x in self._at_least_two
                if x.names <= sizes.keys()
            )
            shared = ones or sum(
                not x.is_unique(sizes) for x in self._factorings if x.names <= sizes.keys()
            )
            return ones + shared, sum(sizes[name] == unlike[name] for name in sizes)

        best = None
        conditions = [x for x in (*self._assumed, *conditions) if self._are_known([x])]
        for sizes in islice(points(conditions, self._example), 200):
            if all(x.at(sizes).size <= _MOST_ELEMENTS for x in self._types) and sizes != unlike:
                best = min(best or sizes, sizes, key=faults)
                if faults(best) == (0, 0):
                    break
        return best and {name: best[name] for name in self._example}

    def _first_point(
        self, path: Sequence[ShapeGuard], wishes: Iterable[Sequence[ShapeGuard]], unlike: Sizes
    ) -> Sizes | None:
        """The other side of a branch probably needs what this side needs further on."""
        distinct = dict.fromkeys(map(tuple, wishes))
        return next(filter(None, (self._point([*path, *x], unlike) for x in distinct)), None)

    def _elsewhere(self, sample: _Sample) -> _Sample | None:
        """A trace at other sizes, generic if possible, that takes the example's branches."""
        known = [
            x.condition for x in sample.guards if not x.is_tentative and self._fits_example([x])
        ]
        best = None
        for _ in range(_ATTEMPTS):
            wishes = len(self._at_least_two), len(self._factorings)
            if not (sizes := self._point(known, unlike=sample.sizes)):
                break
            found = self._sample(sizes)
            # The first sample may have taken a short cut past a condition that this one meets.
            astray = [x for x in found.guards if not self._fits_example([x])]
            if isinstance(found.result, Trace):
                best = found
                is_news = wishes != (len(self._at_least_two), len(self._factorings))
                if not (found.coincidences and is_news) and not any(x.is_branch for x in astray):
                    break
            elif not astray:
                known.append(_other_than(sizes))
            known += [guard.condition.negated() for guard in astray[:1]]
        return best

    def _without_idle_branches(self, sample: _Sample, outer: list[ShapeGuard]) -> list[Guard]:
        """Its guards, but for each branch whose other side gives the same program.

        That side must need nothing more than this one. `outer` is what led to this sample.
        """
        guards = [x for x in sample.guards if not implies(outer, x.condition)]
        for index in reversed(range(len(guards))):
            guard, before = guards[index], [*outer, *(x.condition for x in guards[:index])]
            if not guard.is_branch or self._sides_left <= 0 or implies(before, guard.condition):
                continue
            path = [*before, guard.condition.negated()]
            later = [x.condition for x in guards[index + 1 :] if not x.is_branch]
            every = [x.condition for x in guards[index + 1 :]]
            sizes = self._first_point(path, (every, later, ()), sample.sizes)
            if sizes is None:
                continue
            self._sides_left -= 1
            other = self._sample(sizes)
            if isinstance(other.result, Error):
                guard = replace(guard, is_choice=False)
                cause = other.result.diagnostics[0].message.partition(" failed: ")
                reason = f"at {describe_sizes(sizes)} it fails: {cause[2] or cause[0]}"
            elif first_difference(sample.trace, other.trace):
                reason = "otherwise it runs other ops; compile it for those sizes too"
            else:
                own = self._without_idle_branches(other, path)
                own += [x for x in other.coincidences if not implies(path, x.condition)]
                rest = [*before, *(x.condition for x in guards[index + 1 :])]
                if all(implies(rest, x.condition) for x in own) and self._is_stateless(sizes):
                    del guards[index]
                    continue
                reason = guard.reason
            guards[index] = replace(guard, reason=reason)
        return guards

    def _is_stateless(self, sizes: Sizes) -> bool:
        """The caller has looked for state on the example's side only."""
        try:
            if self._eager.rehearsed is not None:
                check_purity(self._at(sizes), self._inputs, [x.at(sizes) for x in self._types])
        except Error:
            return False
        return True

    def _check_room(
        self, guards: Sequence[Guard], sizes: Sizes, chosen: Sequence[ShapeGuard]
    ) -> None:
        """Refuse a program in which a size that was to be dynamic can hardly change.

        A size may be fixed by the branches that were `chosen`, since other paths serve the rest.
        """
        branches = [
            Guard(x, "", Source()) for x in (*self._assumed, *chosen) if x.names <= sizes.keys()
        ]
        fixing = [guard for guard in guards if guard.condition.relation == "=="]
        for name, size in sizes.items():
            change = SymExpr.named(name) - size
            wishes = (
                ShapeGuard(change, "!=", 0),
                ShapeGuard(change * change, ">", _FEWEST_VALUES**2),
            )
            if _first_against(wishes[1], branches, sizes):
                continue
            # A size from data may have to be what the program says, as in a reshape. A call checks.
            own = [x for x in fixing if x.is_arbitrary or name in self._of_inputs]
            guard = _first_against(wishes[0], guards if name in self._of_inputs else own, sizes)
            guard = guard or _first_against(wishes[1], own, sizes)
            if guard:
                names = guard.condition.names
                advice = f"; {_OTHER_EXAMPLE}" * any(sizes[x] == 1 for x in names)
                if (fixed := name if name in names else min(names)) not in self._of_inputs:
                    problem = (
                        "this size comes from a tensor's values, which are not known while tracing"
                    )
                    raise Error(f"data-dependent shape: {problem}{_because(guard)}", guard.source)
                raise Error(
                    f"the size '{fixed}' cannot be dynamic, since "
                    f"the program needs {guard.condition}{_because(guard)}{advice}",
                    guard.source,
                )


def _first_against(wish: ShapeGuard, guards: Sequence[Guard], near: Sizes) -> Guard | None:
    """The guard from which on no sizes meet the wish."""

    def is_lost(count: int) -> bool:
        conditions = [wish, *(guard.condition for guard in guards[:count])]
        return next(points(conditions, near), None) is None

    if not guards or not is_lost(len(guards)):
        return None
    return guards[bisect.bisect(range(1, len(guards)), False, key=is_lost)]


def _because(guard: Guard) -> str:
    return guard.reason and f": {guard.reason}"


def _other_than(sizes: Sizes) -> ShapeGuard:
    total = sum(SymExpr.named(name) * (index + 1) for index, name in enumerate(sizes))
    return ShapeGuard(total, "!=", sum(size * (i + 1) for i, size in enumerate(sizes.values())))


def _check_agreement(main: _Sample, other: _Sample) -> None:
    if difference := first_difference(main.trace, other.trace):
        at = " and at ".join(describe_sizes(sample.sizes) for sample in (main, other))
        raise Error(
            f"{difference.message} at {at}, in a way that cannot be followed; keep its axes static",
            difference.source,
        )
