"""Traces each path through a program's branches, and joins them into one graph.

A branch on a tensor must be followed on both sides. So is one on a dynamic size, where that works.
Where it does not, the example's side becomes a guard.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from oneflow_iree.frontend.capture.call import ADVICE_ON_PATHS, Path
from oneflow_iree.frontend.capture.random_keys import drop_unused_key
from oneflow_iree.frontend.dynamic.derivation import Derivation
from oneflow_iree.frontend.dynamic.guards import Guard, Sizes
from oneflow_iree.frontend.dynamic.placement import add_guard, tidy_guards
from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.merging import merged, with_common_names
from oneflow_iree.frontend.state.rehearsal import check_purity
from oneflow_iree.frontend.tracing import Trace, needs_symbols, trace_path
from oneflow_iree.ir import Builder, Graph, Op, Value
from oneflow_iree.ir.sizes import ShapeGuard
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Error, Source
from oneflow_iree.support.trees import TreeSpec
from oneflow_iree.transforms.differentiate import expand_gradients, remove_gradient_notes

MOST_PATHS = 16
"""Of those that return."""
MOST_SIZE_BRANCHES = 8
_MOST_TRACES = 100


class _RestartError(Exception):
    """A trace has found something that all the traces must take into account."""


class _TooManyPathsError(Error):
    pass


def trace(
    eager: EagerProgram,
    inputs: TreeSpec,
    types: Sequence[TensorType],
    example: Mapping[str, int] | None = None,
) -> Trace:
    """`example` gives each named size of `types` a value at which the program works.

    Only a program from `rehearsed` is known to have no hidden state, and cannot crash.
    """
    known = _Known(has_symbols=bool(example), keeps_guards=eager.is_straight)
    while True:
        with suppress(_RestartError):
            return _Explorer(eager, inputs, known).run(types, dict(example or {}))


@dataclass
class _Known:
    """What earlier attempts have found."""

    has_symbols: bool
    keeps_guards: bool
    """Whether to follow each branch on a size on the example's side only."""
    is_checked: bool = True
    """Whether the caller's check for hidden state holds for the first path."""


@dataclass(frozen=True)
class _Start:
    """How a trace comes to a path."""

    types: Sequence[TensorType]
    sizes: Sizes
    answers: tuple[bool, ...] = ()
    assumed: tuple[ShapeGuard, ...] = ()


class _Explorer:
    def __init__(self, eager: EagerProgram, inputs: TreeSpec, known: _Known) -> None:
        self._eager, self._inputs, self._known = eager, inputs, known
        self._state = len(eager.state)
        self._traces = self._returned = self._size_branches = 0
        self._guards: list[ShapeGuard] = []
        self._names = (f"_chosen{index}" for index in itertools.count())
        self._calls: dict[tuple[TensorType, ...], list[Path]] = {}

    def run(self, types: Sequence[TensorType], sizes: Sizes) -> Trace:
        found = self._explore(_Start(types, sizes))
        if failure := _failure(found.program):
            raise Error(f"on each of its paths {failure.attributes['reason']}", failure.source)
        self._check_paths_together()
        if self._known.has_symbols:
            tidy_guards(found.program, self._guards)
        return _finished(found)

    def _explore(self, start: _Start) -> Trace:
        """All paths that begin as `start` says."""
        found, derivation, choices = self._one_path(start)
        questions = [op for op in found.program.body.ops() if op.name == "branch_on"]
        answers = tuple(op.attributes["taken"] for op in questions)
        kept: list[Guard] = []
        for asked in reversed(range(len(start.answers), len(questions) + 1)):
            while choices and max(choices[-1].asked, len(start.answers)) == asked:
                guard = choices.pop()
                assumed = (*start.assumed, *(x.condition for x in choices))
                before = replace(start, answers=answers[:asked], assumed=assumed)
                assert derivation
                try:
                    found = self._with_other_sizes(found, guard, before, derivation)
                    derivation.accept(guard)
                except Error as error:
                    kept.append(guard := _with_reason(guard, error))
                    add_guard(found.program, found.program.body, guard)
            if asked > len(start.answers):
                assumed = (*start.assumed, *(x.condition for x in choices))
                flipped = (*answers[: asked - 1], not answers[asked - 1])
                sizes = start.sizes | (derivation.sizes_for(assumed) if derivation else {})
                other = self._explore(_Start(start.types, sizes, flipped, assumed))
                found = self._with_other_answer(found, other, questions[asked - 1].source)
        if derivation:
            derivation.check_room(kept)
        return found

    def _one_path(self, start: _Start) -> tuple[Trace, Derivation | None, list[Guard]]:
        """Also gives its new branches on sizes, in order."""
        of_inputs = {name for x in start.types for size in x.formulas for name in size.names}
        counts = tuple(x for x in start.sizes.items() if x[0] not in of_inputs)
        eager = replace(self._eager, path=Path(start.answers, counts))
        types = [x.at(start.sizes) for x in start.types]
        if eager.rehearsed is not None and not (self._known.is_checked and self._traces == 0):
            writes = check_purity(eager, self._inputs, types).writes
            call = (self._inputs, eager.path, *types)
            eager.rehearsed[call] = writes
        self._traces += 1
        derivation, choices = None, list[Guard]()
        if self._known.has_symbols:
            derivation = Derivation(eager, self._inputs, start.types, start.sizes, start.assumed)
            found, choices = derivation.run()
            self._guards += derivation.order
        else:
            found = trace_path(eager, self._inputs, types)
        is_partial = derivation is None and needs_symbols(found.program)
        if is_partial or len(eager.state) > self._state:
            self._known.has_symbols |= is_partial
            self._known.is_checked &= len(eager.state) == self._state
            raise _RestartError
        self._calls.setdefault(tuple(types), []).append(eager.path)
        if eager.has_gradients:  # Before the paths are joined, while each is a straight line.
            unreached: set[Value] = set()
            found = replace(found, program=expand_gradients(found.program, unreached))
            if eager.training:
                eager.training.expand(found.program, unreached)
            if not eager.keeps_gradients:
                remove_gradient_notes(found.program)
        self._returned += not _failure(found.program)
        if self._returned > MOST_PATHS or self._traces > _MOST_TRACES:
            asked = (x.source for x in found.program.body.ops()[::-1] if x.name == "branch_on")
            raise _TooManyPathsError(
                f"Python's branches give the program over {MOST_PATHS} paths; {ADVICE_ON_PATHS}",
                next(asked, None),
            )
        return found, derivation, choices

    def _with_other_sizes(
        self, found: Trace, guard: Guard, before: _Start, derivation: Derivation
    ) -> Trace:
        """Raises an `Error` unless it can serve the sizes that break `guard` too."""
        if self._known.keeps_guards or _failure(found.program):
            raise Error("")
        assumed = (*before.assumed, guard.condition.negated())
        if (sizes := derivation.sizes_meeting(assumed)) is None:
            raise Error("")
        if self._size_branches == MOST_SIZE_BRANCHES:
            raise _TooManyPathsError("")
        self._size_branches += 1
        # OneFlow traces an empty tensor in another way, so such a size is no symbol.
        zeros = {name: 0 for name, size in sizes.items() if size == 0}
        types, returned = [x.at(zeros) for x in before.types], self._returned
        calls = {key: list(paths) for key, paths in self._calls.items()}
        try:
            other = self._explore(_Start(types, sizes, before.answers, assumed))
            if failure := _failure(other.program):
                raise Error(failure.attributes["reason"])
            return self._joined(found, other, guard.condition, guard.source)
        except Error:
            self._returned, self._calls = returned, calls
            raise

    def _with_other_answer(self, found: Trace, other: Trace, source: Source) -> Trace:
        """The two end in the same question, with opposite answers."""
        if not _last_question(found.program).attributes["taken"]:
            found, other = other, found
        for kept, lost in ((found, other), (other, found)):
            if failure := _failure(lost.program):
                question = _last_question(kept.program)
                builder, (holds,) = Builder.in_front_of(question, failure.source), question.operands
                if not question.attributes["taken"]:
                    holds = builder.add("logical_not", [holds])
                builder.op("require", [holds], (), **failure.attributes)
                question.erase()
                return kept
        return self._joined(found, other, None, source)

    def _joined(
        self, if_true: Trace, if_false: Trace, condition: ShapeGuard | None, source: Source
    ) -> Trace:
        if if_true.outputs != if_false.outputs:
            raise Error(
                "the two sides of this branch return results that are nested differently, or "
                "different Python values; return tensors, in one structure",
                source,
            )
        if_true, if_false = with_common_names(if_true, if_false)
        return replace(
            if_true,
            program=merged(if_true.program, if_false.program, condition, self._names, source),
            module_weights=if_true.module_weights | if_false.module_weights,
            notices={**if_false.notices, **if_true.notices},
            has_trainable_weights=if_true.has_trainable_weights or if_false.has_trainable_weights,
            names={**if_false.names, **if_true.names},
            values={**if_false.values, **if_true.values},
            bfloat16=if_true.bfloat16 | if_false.bfloat16,
            frozen=if_true.frozen | if_false.frozen,
            trainable={**if_true.trainable, **if_false.trainable},
        )

    def _check_paths_together(self) -> None:
        """One path may read what only another writes."""
        rehearsed = self._eager.rehearsed or {}
        calls = [(self._inputs, path, *types) for types, x in self._calls.items() for path in x]
        if len(calls) == 1 or not any(map(rehearsed.get, calls)):
            return
        if len(self._calls) > 1:  # One check cannot call it with inputs of several sizes.
            self._known.keeps_guards = True
            raise _RestartError
        ((types, paths),) = self._calls.items()
        for path in paths:
            others = tuple(x for x in paths if x != path)
            check_purity(replace(self._eager, path=path, other_paths=others), self._inputs, types)


def _with_reason(guard: Guard, error: Error) -> Guard:
    if isinstance(error, _TooManyPathsError):
        return replace(guard, reason="the program has too many branches to follow them all")
    return guard


def _failure(graph: Graph) -> Op | None:
    return next((op for op in graph.body.ops() if op.name == "fail"), None)


def _last_question(graph: Graph) -> Op:
    return next(op for op in reversed(graph.body.ops()) if op.name == "branch_on")


def _finished(found: Trace) -> Trace:
    """The new values of written inputs become results, and sizes that nothing has are dropped."""
    graph = found.program
    writes = {op.attributes["index"]: op for op in graph.ops() if op.name == "update_input"}
    for index in sorted(writes):
        graph.body.outputs += writes[index].operands
        writes[index].erase()
    for op in reversed(graph.ops()):
        if op.name == "define_size" and op.parent:
            name = op.attributes["name"]
            if not any(name in x.size_names for x in op.parent.walk()):
                op.erase()
    graph.remove_dead_code()
    drop_unused_key(graph)
    return replace(found, written_inputs=tuple(sorted(writes)), regions={})
