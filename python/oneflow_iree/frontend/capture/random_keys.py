"""Turns a trace's `draw` markers into random ops, and gives each its key.

The key is state, and each draw adds 1 to it. A branch or a loop that draws carries it along. This
comes before dead code is removed, since eager also counts a draw that nothing uses.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from oneflow_iree.ir import Builder, Graph, Op, Region, Value
from oneflow_iree.ops.random import KEY, RANDOM_STATE
from oneflow_iree.support.errors import Error

_STEPS = ("draw", "enter_region", "leave_region", "close_regions", "end_call")


@dataclass
class _Step:
    """A marker. `close_regions` has the steps of each region, from its first marker to its last."""

    op: Op
    regions: list[list[_Step]] = field(default_factory=list)

    @property
    def draws(self) -> bool:
        return self.op.name == "draw" or any(x.draws for steps in self.regions for x in steps)


@dataclass
class _Key:
    """`base + ahead`. So the draws do not wait for each other."""

    base: Value
    ahead: int = 0

    def value(self, before: Op) -> Value:
        if not self.ahead:
            return self.base
        number = {"has_int_operand": True, "int_operand": self.ahead}
        return Builder.in_front_of(before).add("scalar_add", [self.base], KEY, **number)


def add_random_keys(flat: Region) -> None:
    """For a trace whose regions are still markers."""
    if not any(op.name == "draw" for op in flat.ops()):
        return
    key: _Key | None = None
    for step in _nested(flat):
        if step.draws:
            builder = Builder.in_front_of(step.op if not step.regions else step.regions[0][0].op)
            key = key or _Key(builder.add("state", (), KEY, op_name=RANDOM_STATE))
            _advance(key, step)
        elif key and step.op.name == "end_call":
            builder = Builder.in_front_of(step.op)
            builder.op("update_state", [key.value(step.op)], (), op_name=RANDOM_STATE)
            key = None


def drop_unused_key(graph: Graph) -> None:
    """A finished program that ignores all that it draws needs no state."""
    own = [op for op in graph.body.ops() if op.attributes.get("op_name") == RANDOM_STATE]
    step = own[0].result.only_user if own else None
    if step and step.name == "scalar_add" and step.result.only_user is own[-1]:
        for op in (own[-1], step, own[0]):
            op.erase()
        del graph.weights[RANDOM_STATE]


def _nested(flat: Region) -> list[_Step]:
    scopes: list[list[_Step]] = [[]]
    left: list[list[list[_Step]]] = [[]]
    for op in (x for x in flat.ops() if x.name in _STEPS):
        if op.name == "enter_region":
            scopes.append([])
            left.append([])
        scopes[-1].append(step := _Step(op))
        if op.name == "leave_region":
            left.pop()
            left[-1].append(scopes.pop())
        elif op.name == "close_regions":
            step.regions, left[-1] = left[-1], []
    return scopes[0]


def _advance(key: _Key, step: _Step) -> None:
    if step.regions:
        _carry(key, step)
        return
    op, drawn = step.op, step.op.result
    settings = {"shape": drawn.type.sizes, **op.attributes["settings"]}
    name, builder = op.attributes["name"], Builder.in_front_of(op)
    drawn.replace_with(builder.add(name, [key.value(op)], drawn.type, **settings))
    op.erase()
    key.ahead += 1


def _carry(key: _Key, step: _Step) -> None:
    """The key becomes the first operand, after a predicate, and the first result."""
    op, name = step.op, step.op.attributes["name"]
    if name == "custom_gradient":
        raise Error(
            "the backward of this flow.autograd.Function draws random numbers; draw them in its "
            "forward, and save them",
            op.source,
        )
    in_test = 0
    for index, (first, *steps, last) in enumerate(step.regions):
        inner = _Key(_new_first_result(first.op), in_test)
        for each in (x for x in steps if x.draws):
            _advance(inner, each)
        if name != "while" or index:
            last.op.operands = [inner.value(last.op), *last.op.operands]
        elif inner.base is first.op.result:  # It gives no key, so what follows it counts its draws.
            in_test = inner.ahead
        else:
            raise Error(
                "the condition of ofi.while_loop draws random numbers inside a branch or a loop; "
                "draw them in its body, and carry the result",
                op.source,
            )
    place, operands = int(name == "cond"), op.operands
    op.operands = [*operands[:place], key.value(op), *operands[place:]]
    if name == "scan":
        settings = op.attributes["settings"]
        op.attributes["settings"] = {**settings, "carried": settings["carried"] + 1}
    key.base, key.ahead = _new_first_result(op), in_test


def _new_first_result(marker: Op) -> Value:
    marker.results.insert(0, Value(KEY, marker))
    marker.attributes["types"] = [KEY, *marker.attributes["types"]]
    return marker.result
