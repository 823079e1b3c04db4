"""Finds the first op that is wrong given right inputs, and what it takes to trigger that.

Each op runs alone on eager's values. If all are right, ever wider windows of ops do, since a fault
may need ops to fuse or fold. Many such parts share a compile. A branch or a loop counts as one op.
If it is wrong, the search goes on in its first step that is wrong alone.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE, Tolerance, compare
from oneflow_iree.checks.example import Example, side_by_side
from oneflow_iree.checks.report import Cause, Localisation, PlacedOp, Triggers
from oneflow_iree.checks.running import Call, compiled_alone, to_linalg
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Graph, Op, Value
from oneflow_iree.ir.operations import backward_slice
from oneflow_iree.ir.types import Array
from oneflow_iree.support import progress
from oneflow_iree.support.errors import DeviceError, Error

_OPS_PER_COMPILE = 64
_WINDOW_GROWTH = 8
# Up to this many times an op's tolerance, one op's error can be that of a long sum.
_MOST_ROUNDING_IN_ONE_OP = 100


@dataclass(frozen=True)
class _Wrong:
    part: Example
    actual: list[Array]
    tolerance: Tolerance

    def comparisons(self) -> list[tuple[Value, float, str]]:
        """Each wrong output, with how far out it is and in what way."""
        pairs = zip(self.part.graph.results, self.actual, strict=False)
        found = ((x, compare(got, self.part.values[x], self.tolerance)) for x, got in pairs)
        return [(x, each.severity, each.problem) for x, each in found if each.problem]

    def is_rounding(self) -> bool:
        return self.part.is_rounding(self.actual, self.tolerance)

    def is_more_precise(self) -> bool:
        return self.part.matches_in_float64(self.actual, self.tolerance)

    def is_slight_rounding(self) -> bool:
        is_slight = all(x <= _MOST_ROUNDING_IN_ONE_OP for _, x, _ in self.comparisons())
        return is_slight and self.is_rounding()


def find_culprit(
    program: Graph,
    inputs: Sequence[Array],
    actual: Sequence[Array],
    config: Config,
    *,
    if_ops_agree: Localisation,
    tolerance: Tolerance = MODEL_TOLERANCE,
) -> Localisation:
    """Explain `actual`, the wrong results of `program`. It raises no `Error`: a verdict stands.

    `actual` has the first of `Graph.results`, or all of them.
    `if_ops_agree` is the answer if those are just what its ops give in eager.
    """
    try:
        with progress.step("Looking for the wrong op"):
            program.require_one_function("the search for it")
            whole = Example.of(program, inputs)
            differs = _Wrong(whole, list(actual), tolerance).comparisons()
            return _search(whole, config, tolerance) if differs else if_ops_agree
    except Error as error:
        return Localisation("unknown", str(error))


def _search(whole: Example, config: Config, tolerance: Tolerance) -> Localisation:
    for single in _wrong_ops(whole, config):
        if found := _explained(single, config, tolerance):
            return found
    if not (window := _first_wrong_window(whole, config, tolerance)):
        return Localisation("unknown", "the results were right when the model ran again")
    window = _narrowed(window, config)
    if window.is_more_precise():
        return _described("precision", window, config)
    if window.is_rounding():
        return _described("rounding", window, config)
    return _described("op" if len(window.part.ops) == 1 else "ops together", window, config)


def _explained(single: _Wrong, config: Config, tolerance: Tolerance) -> Localisation | None:
    """None for a loop that only adds up the rounding errors of its steps."""
    part = single.part
    if len(part.ops) != 1:  # Its sizes have decided a branch, and these ops are that side.
        return _inside(part, config, tolerance)
    if (op := part.ops[0]).regions:
        step = _first_wrong_step(part, op, config)
        if found := step and _inside(step, config, tolerance):
            return found
        if single.is_rounding():
            return None
    return _described("op", single, config)


def _inside(part: Example, config: Config, tolerance: Tolerance) -> Localisation | None:
    found = _search(part, config, tolerance)
    return found if found.op else None


def _first_wrong_step(part: Example, op: Op, config: Config) -> Example | None:
    calls: dict[str, Call | None] = {}
    for step in part.runs_inside(op):
        # A loop's steps are one program, unless a size from data decides a branch in them.
        if (text := step.graph.text(locations=True)) not in calls:
            calls[text] = _compiled(step.graph, config)
        if (call := calls[text]) and (actual := _called(call, step.inputs)):
            wrong = _Wrong(step, actual, OP_TOLERANCE)
            if wrong.comparisons() and not wrong.is_slight_rounding():
                return step
    return None


def _wrong_ops(whole: Example, config: Config) -> Iterator[_Wrong]:
    found = _wrong_among(whole, [[op] for op in whole.ops], config, OP_TOLERANCE)
    return (wrong for wrong in found if not (wrong.is_slight_rounding() or wrong.is_more_precise()))


def _first_wrong_window(whole: Example, config: Config, tolerance: Tolerance) -> _Wrong | None:
    ops, width = whole.ops, _WINDOW_GROWTH
    while width < len(ops):
        starts = range(0, len(ops) - width // 2, width // 2)
        for wrong in _wrong_among(whole, [ops[i : i + width] for i in starts], config, tolerance):
            return wrong
        width *= _WINDOW_GROWTH
    return next(_wrong_among(whole, [ops], config, tolerance), None) if ops else None


def _narrowed(wrong: _Wrong, config: Config) -> _Wrong:
    """Bisect for the window's earliest end, and then for its latest start."""
    for keeps_start in (True, False):
        whole, ops = wrong.part, wrong.part.ops
        right, enough = 0, len(ops)
        while enough - right > 1:
            count = (right + enough) // 2
            chosen = ops[:count] if keeps_start else ops[-count:]
            if found := next(_wrong_among(whole, [chosen], config, wrong.tolerance), None):
                wrong, enough = found, count
            else:
                right = count
    return wrong


def _wrong_among(
    whole: Example, groups: Sequence[Sequence[Op]], config: Config, tolerance: Tolerance
) -> Iterator[_Wrong]:
    """The groups of ops that give wrong results, in order."""
    count = max(1, _OPS_PER_COMPILE // max(map(len, groups), default=1))
    for start in range(0, len(groups), count):
        parts = [whole.part(group) for group in groups[start : start + count]]
        for part, actual in _results([x for x in parts if x.graph.results], config):
            if (wrong := _Wrong(part, actual, tolerance)).comparisons():
                yield wrong


def _results(parts: Sequence[Example], config: Config) -> Iterator[tuple[Example, list[Array]]]:
    """A part that does not compile or run by itself is left out: that is another fault."""
    if not parts:
        return
    joined, inputs = side_by_side(x.graph for x in parts), [x for y in parts for x in y.inputs]
    if (call := _compiled(joined, config)) and (results := _called(call, inputs)):
        count = len(joined.outputs)
        outputs, state = iter(results[:count]), iter(results[count:])
        for part in parts:
            own = [next(outputs) for _ in part.graph.outputs]
            yield part, own + [next(state) for _ in part.graph.state_names]
    elif half := len(parts) // 2:
        yield from _results(parts[:half], config)
        yield from _results(parts[half:], config)


def _compiled(graph: Graph, config: Config) -> Call | None:
    with _unless_it_fails():
        return compiled_alone(graph, to_linalg(graph, config), config)
    return None


def _called(call: Call, inputs: Sequence[Array]) -> list[Array] | None:
    with _unless_it_fails():
        return call(inputs)
    return None


@contextmanager
def _unless_it_fails() -> Iterator[None]:
    try:
        with progress.reported_to(nullcontext):  # A search is one step, however many compiles.
            yield
    except DeviceError:
        raise
    except Error:
        pass


def _described(cause: Cause, wrong: _Wrong, config: Config) -> Localisation:
    output, _, problem = wrong.comparisons()[-1]
    ops = wrong.part.ops
    # The new value of some state may come from outside the part.
    updates = [op for op in ops if op.name == "update_state" and output in op.operands]
    culprit = next((op for op in ops if output in op.results), (updates or ops)[-1])
    earlier = backward_slice(ops[: ops.index(culprit)], culprit.operands)
    feeding = [op for op in earlier if op.results or op.defined_sizes]
    # A window also holds whatever lies between the ops that feed the culprit.
    related = feeding or [op for op in ops if op is not culprit]
    return Localisation(
        cause,
        f"result {problem}",
        PlacedOp(culprit.name, culprit.source),
        tuple(PlacedOp(op.name, op.source) for op in related),
        None if cause in ("rounding", "precision") else _triggers(wrong, config),
    )


def _triggers(wrong: _Wrong, config: Config) -> Triggers:
    passes, optimizes = config.portable_passes + config.target_passes, config.optimize

    def shows(chosen: tuple[str, ...], optimize: bool) -> bool:
        if (chosen, optimize) == (passes, optimizes):
            return True
        results = _results([wrong.part], replace(config, passes=chosen, optimize=optimize))
        return any(replace(wrong, actual=actual).comparisons() for _, actual in results)

    needs_passes, needs_theirs = not shows((), optimizes), not shows(passes, False)
    if not needs_passes:
        return Triggers(False, needs_theirs, needs_either=not (needs_theirs or shows((), False)))
    ends = range(1, len(passes))
    first = bisect.bisect_left(ends, True, key=lambda end: shows(passes[:end], optimizes))
    return Triggers(True, needs_theirs, first_pass=passes[first])
