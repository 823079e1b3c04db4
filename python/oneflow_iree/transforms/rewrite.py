"""The rewrite driver, which applies rules to a graph, and the `Rewriter` that a rule edits with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias, TypeVar

from oneflow_iree.ir import Builder, Graph, Op, Trait, Value
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import OPS
from oneflow_iree.ir.types import TensorType
from oneflow_iree.ops.canonical import add_number
from oneflow_iree.toolchain.target import Target

T = TypeVar("T")
Rewrite: TypeAlias = Callable[["Rewriter"], None]
"""Looks at `rewriter.op`, and either ends with `rewriter.replace` or leaves the graph alone."""

MOST_SWEEPS = 8
"""A rule sees what the rules did to earlier ops, so one sweep does nearly everything. The bound
keeps the work linear in the graph's size, even if two rules undo each other."""


@dataclass(frozen=True)
class Rule:
    rewrite: Rewrite
    roots: tuple[str | Trait, ...] = ()
    """The names and traits of the ops that it is tried on. Without any, it is tried on all."""
    names: tuple[str, ...] = ()
    """For a rule that a user can leave out, with any of these in `disable`."""

    def is_for(self, name: str) -> bool:
        traits = OPS[name].traits
        matches = (x in traits if isinstance(x, Trait) else x == name for x in self.roots)
        return not self.roots or any(matches)


def apply_rules(graph: Graph, rules: Sequence[Rule], target: Target | None = None) -> None:
    """Try the rules on each op in order, in regions too, until nothing changes.

    No rule sees a dead op, and none is left.
    """
    graph.remove_dead_code()
    for _ in range(MOST_SWEEPS):
        if not sweep(graph, rules, target):
            return
        graph.remove_dead_code()


def sweep(graph: Graph, rules: Sequence[Rule], target: Target | None = None) -> bool:
    """Try the rules once on each op that is there now. Returns whether one replaced anything."""
    rewrites_for = cache(lambda name: [rule.rewrite for rule in rules if rule.is_for(name)])
    state = _Sweep(graph, target)
    for op in graph.ops():
        for rewrite in rewrites_for(op.name):
            if op.parent is not None:
                rewrite(Rewriter(state, op))
    return state.has_changed


@dataclass
class _Sweep:
    graph: Graph
    target: Target | None
    memo: dict[Any, Any] = field(default_factory=dict)
    has_changed: bool = False


@dataclass(frozen=True)
class Rewriter:
    """Adds ops in front of `op`, with its source, and then replaces it."""

    _sweep: _Sweep
    op: Op

    @property
    def graph(self) -> Graph:
        return self._sweep.graph

    @property
    def target(self) -> Target | None:
        """None stands for this machine."""
        return self._sweep.target

    @property
    def memo(self) -> dict[Any, Any]:
        """For what a rule must remember from one op to the next. Each sweep starts a new one."""
        return self._sweep.memo

    def once(self, analysis: Callable[[Graph], T]) -> T:
        """`analysis(graph)`, computed only once in a sweep, so that it may look at every op."""
        if analysis not in self.memo:
            self.memo[analysis] = analysis(self.graph)
        result: T = self.memo[analysis]
        return result

    def at(self, op: Op) -> Rewriter:
        """For a pattern that ends at another op than the one where it was found."""
        return Rewriter(self._sweep, op)

    def add(
        self,
        name: str,
        operands: Sequence[Value],
        result: TensorType | None = None,
        /,
        **attributes: Any,
    ) -> Value:
        """Without `result`, the op's type rule gives its type."""
        return Builder.in_front_of(self.op).add(name, operands, result, **attributes)

    def clone(
        self, op: Op, operands: Sequence[Value], results: Sequence[TensorType], /, **changes: Any
    ) -> Op:
        """Add `op` again, with its own source, on other operands and with attributes changed."""
        attributes = op.attributes | changes
        return Builder.in_front_of(self.op, op.source).op(op.name, operands, results, **attributes)

    def filled(self, result: TensorType, number: float) -> Value:
        value = {"is_floating_value": True, "floating_value": float(number)}
        return self.add("constant", [], result, shape=result.sizes, dtype=result.dtype, **value)

    def with_number(self, name: str, x: Value, number: float) -> Value:
        """`x + number`, if `name` is "add", and so on."""
        return self.add(name, [x, add_number(Builder.in_front_of(self.op), number, x)], x.type)

    def transpose(self, x: Value, permutation: Sequence[int]) -> Value:
        result = permuted(x.type, permutation)
        return self.add("transpose", [x], result, perm=tuple(permutation))

    def reshape(self, x: Value, shape: Sequence[Extent]) -> Value:
        if tuple(shape) == x.type.sizes:
            return x
        return self.add("reshape", [x], x.type.with_shape(*shape), shape=tuple(shape))

    def note_change(self) -> None:
        """For a rule that edits the graph without `replace`."""
        self._sweep.has_changed = True

    def replace(self, *values: Value) -> None:
        """Use `values` for the op's leading results; its others must be unused.

        This erases the op, and all that only it used.
        """
        for result, value in zip(self.op.results, values, strict=False):
            result.replace_with(value)
        self._sweep.has_changed = True
        dead = [self.op]
        while dead:
            op = dead.pop()
            producers = dict.fromkeys(x.producer for x in op.operands)
            op.erase()
            dead += [producer for producer in producers if producer and producer.is_dead]


def permuted(tensor_type: TensorType, permutation: Sequence[int]) -> TensorType:
    return tensor_type.with_shape(*(tensor_type.sizes[axis] for axis in permutation))


def is_constant(value: Value) -> bool:
    return value.produced_by("variable", "constant") is not None
