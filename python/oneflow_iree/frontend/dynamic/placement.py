"""Puts guards into a graph, as `require_size` ops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from oneflow_iree.frontend.dynamic.guards import Guard, implies
from oneflow_iree.ir import Builder, Graph, Region
from oneflow_iree.ir.attributes import attribute_items
from oneflow_iree.ir.graph import guard_of, names_in
from oneflow_iree.ir.sizes import ShapeGuard, SymExpr, product, within_64_bits


def add_guard(graph: Graph, region: Region, guard: Guard) -> None:
    """At the first place in the region where all its sizes have a value."""
    names = guard.condition.names
    defined = {name for op in graph.ops() for name in op.defined_sizes}
    if not names <= defined | names_in(graph.input_types):
        return  # It is about a branch or a loop whose results are not used.
    last = next(
        (x for x in reversed([*region.walk()]) if not names.isdisjoint(x.defined_sizes)), None
    )
    region = last.parent if last and last.parent else region
    later = region.ops()[region.ops().index(last) + 1 :] if last else region.ops()
    builder = Builder(
        region, next((x for x in later if x.name != "require_size"), None), guard.source
    )
    builder.op("require_size", (), (), **vars(guard.condition), reason=guard.reason)


def tidy_guards(graph: Graph, order: Sequence[ShapeGuard]) -> None:
    """Those on the inputs' sizes go first, in the program's order, after those against overflow."""
    known, place = names_in(graph.input_types), {x: i for i, x in reversed([*enumerate(order)])}
    ops = [x for x in graph.body.ops() if x.name == "require_size" and x.size_names <= known]
    guards = [Guard(guard_of(op), op.attributes["reason"], op.source) for op in ops]
    for op in ops:
        op.erase()
    guards = _pruned(sorted(guards, key=lambda x: place.get(x.condition, len(order))))
    for guard in (*_against_overflow(graph, guards), *guards):
        add_guard(graph, graph.body, guard)


def _against_overflow(graph: Graph, guards: Sequence[Guard]) -> Iterable[Guard]:
    """Python's integers do not overflow, and the module's do."""
    counts = [product(x.sizes) for x in {x.type for x in graph.values()} if not x.is_static]
    computed = {x: op.source for op in graph.ops() for x in attribute_items(op.attributes)}
    computed |= {x: y.source for y in guards for x in (y.condition.left, y.condition.right)}
    found = {
        condition: Guard(condition, f"otherwise {formula} is too large for 64 bits", source)
        for formula, source in computed.items()
        if isinstance(formula, SymExpr)
        for condition in within_64_bits(formula, counts)
    }
    return found.values()


def _pruned(guards: Iterable[Guard]) -> list[Guard]:
    """Without those that follow from the others. Of two alike, the earlier is the cause."""
    kept = list(guards)
    for index in reversed(range(len(kept))):
        others = [guard.condition for guard in (*kept[:index], *kept[index + 1 :])]
        if implies(others, kept[index].condition):
            del kept[index]
    return kept
