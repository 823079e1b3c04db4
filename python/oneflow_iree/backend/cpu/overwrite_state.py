"""Computes the new values of some states in one pass, in the memory of the old ones.

An optimizer's update of a parameter and its moments is such a chain of elementwise ops.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from oneflow_iree.backend.cpu.formulas import (
    Formula,
    as_stored,
    is_step,
    loaded,
    operands_of,
    steps_of,
)
from oneflow_iree.backend.cpu.tasks import run_tasks_with_results
from oneflow_iree.backend.cpu.tiles import ceil_div
from oneflow_iree.ir import Builder, Graph, Op, Region, Value
from oneflow_iree.ir.attributes import INTS, POWER_OF_TWO, STRINGS
from oneflow_iree.ir.graph import state_of
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, type_rule
from oneflow_iree.ir.types import BOOL, FLOAT32, TensorType
from oneflow_iree.lowering.aliasing import OVERWRITE, readers_of
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import host_target
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "overwrite-state",
    "Compute a state's new value in one pass and in its own memory, if that is elementwise.",
    (Stage.CPU, 5),  # before a layer's kernel takes a step of the update for a post-op
    optional=True,
)

LEAST_BYTES = 64 << 10
"""Of all the state that a call updates. Less costs nothing to copy."""
_MOST_OPERANDS = 24
"""IREE limits those of a dispatch."""
_MOST_STEPS = 128
_ELEMENTS_OF_A_TASK = 2**13


@dataclass(eq=False)
class _Group:
    """Updates that share ops, or read each other's old values."""

    updates: list[Op]
    cone: set[Op] = field(default_factory=set)
    """The steps that lead to their values."""


@dataclass(frozen=True)
class _Plan:
    olds: dict[Op, Value]
    """For each update that may be overwritten."""
    groups: dict[Op, _Group]
    """By one of their updates."""
    places: dict[Op, int]


@PASS.rule("update_state")
def overwrite(rewriter: Rewriter) -> None:
    unit = (rewriter.target or host_target()).vector_unit
    if not unit or not (group := (plan := rewriter.once(_plan)).groups.get(rewriter.op)):
        return
    olds, news = [plan.olds[x] for x in group.updates], [x.operands[0] for x in group.updates]
    ops = _own_steps(group, set(news), plan.places)
    operands = list(dict.fromkeys([*olds, *operands_of(ops)]))
    users = (plan.places[op] for new in news for op in new.users if op and op not in ops)
    first_use = min(users)
    if (
        len(operands) > _MOST_OPERANDS
        or len(ops) > _MOST_STEPS
        or plan.places[ops[-1]] >= first_use
    ):
        return
    # It follows the readers of the old values if it can. A later one needs a copy.
    readers = (op for old in olds for op in readers_of(old) if plan.places[op] < first_use)
    last = max((*ops, *readers), key=plan.places.__getitem__)
    positions = {x: index for index, x in enumerate([*operands, *(op.result for op in ops)])}
    ports = {"states": olds, "operands": operands[len(olds) :]}
    given = {"steps": steps_of(ops, positions), "results": [positions[x] for x in news]}
    builder = Builder.after(last, ops[-1].source)
    fused = builder.op(OVERWRITE, ports, lanes=unit.lanes, **given)
    for read in filter(None, (x.producer for x in olds)):
        if plan.places[read] > plan.places[last]:  # No step reads that one, as in `copy_`.
            plan.places[early := Builder.in_front_of(fused).clone(read, {})] = plan.places[last]
            read.result.replace_with(early.result)
            read.erase()
    plan.places[fused] = plan.places[last]
    for new, result in zip(news, fused.results, strict=True):
        new.replace_with(result)
    for op in reversed(ops):
        op.erase()
    rewriter.note_change()


def _plan(graph: Graph) -> _Plan:
    plan = _Plan({}, {}, {op: index for index, op in enumerate(graph.ops())})
    for entry in graph.entries.values():
        olds = dict(_candidates(entry))
        if sum(x.type.size for x in olds.values()) * FLOAT32.itemsize >= LEAST_BYTES:
            plan.olds.update(olds)
            plan.groups.update((x.updates[-1], x) for x in _groups(olds))
    return plan


def _candidates(entry: Region) -> Iterator[tuple[Op, Value]]:
    reads, updates = state_of(entry)
    olds = {op.attributes["op_name"]: op.result for op in reads}
    counts = Counter(op.attributes["op_name"] for op in reads)
    for update in updates:
        name, new = update.attributes["op_name"], update.operands[0]
        is_kept_once = sum(bool(x and x.name == "update_state") for x in new.users) == 1
        is_computed = new.producer is not None and is_step(new.producer)
        is_floats = new.type.dtype == FLOAT32 and new.type.size > 1
        if counts[name] == 1 and is_kept_once and is_computed and is_floats:
            yield update, olds[name]


def _groups(olds: dict[Op, Value]) -> list[_Group]:
    owners: dict[Value, _Group] = {}
    """Of each old value and each new one."""
    for update, old in olds.items():
        owners[old] = owners[update.operands[0]] = _Group([update])
    for update, old in olds.items():
        pending, seen = [update.operands[0]], set[Value]()
        while pending:
            if (x := pending.pop()) in seen or x.type.sizes != old.type.sizes:
                continue
            seen.add(x)
            if (other := owners.get(x, owners[old])) is not (group := owners[old]):
                group.updates += other.updates
                group.cone |= other.cone
                owners.update((y, group) for z in other.updates for y in (olds[z], z.operands[0]))
            if (
                (op := x.producer)
                and is_step(op)
                and all(_fits(y.type, old.type) for y in op.operands)
            ):
                group.cone.add(op)
                pending += op.operands
    groups = dict.fromkeys(owners.values())
    return [x for x in groups if all(y.operands[0].producer in x.cone for y in x.updates)]


def _fits(operand: TensorType, state: TensorType) -> bool:
    return operand.is_static and (operand.size == 1 or operand.shape == state.shape)


def _own_steps(group: _Group, news: set[Value], places: dict[Op, int]) -> list[Op]:
    """Without those whose results something else needs, which are then operands."""
    own: dict[Op | None, None] = {}
    for op in sorted(group.cone, key=places.__getitem__, reverse=True):
        if op.parent and (op.result in news or all(user in own for user in op.result.users)):
            own[op] = None
    return [op for op in reversed(own) if op]


# `results` are positions among the values of the `steps`. Each operand has the shape of the states,
# or one element.
define(
    OVERWRITE,
    "states* operands*?:any -> new*",
    Trait.OURS,
    steps=STRINGS,
    results=INTS,
    lanes=POWER_OF_TWO,
)


@type_rule(OVERWRITE)
def _types(
    states: Sequence[TensorType], operands: Sequence[TensorType], *, results: Sequence[int]
) -> list[TensorType]:
    like = states[0]
    is_floats = like.dtype == FLOAT32 and like.is_static and like.size > 1
    expect(is_floats and set(states) == {like}, "needs states of one static shape, in float32")
    expect(len(results) == len(states), "needs a result for each state")
    for x in operands:
        expect(_fits(x, like) and x.dtype in (FLOAT32, BOOL), f"cannot combine {x} with {like}")
    return list(states)


@lowers(OVERWRITE)
def overwrite_state(
    states: list[Tensor], operands: list[Tensor], *, context: Context
) -> list[Tensor]:
    given, count = context.attributes, len(states)
    olds = context.operands[:count]
    if len(set(olds)) < count or not all(x.produced_by("state") for x in olds):
        raise Error("can overwrite only states, and each only once")
    formula = Formula.parse(count + len(operands), given["steps"], given["results"])
    kernel = _Microkernel(formula, given["results"], given["lanes"])
    results = [(x.shape, x.dtype) for x in states]
    return run_tasks_with_results("update", [*states, *operands], results, kernel, 0, range(count))


@dataclass(frozen=True)
class _Microkernel:
    formula: Formula
    results: tuple[int, ...]
    lanes: int

    @staticmethod
    def tasks(shape: Sequence[Size]) -> Size:
        return ceil_div(product(shape), _ELEMENTS_OF_A_TASK)

    def __call__(self, task: Scalar, *buffers: Buffer) -> None:
        lanes, inputs = self.lanes, [as_stored(x).flat for x in buffers[len(self.results) :]]
        size = static(inputs[0].shape[0])
        numbers = {i: loaded(x, lanes, 0) for i, x in enumerate(inputs) if x.shape == (1,)}

        def update(at: Size, parts: Sequence[Buffer]) -> None:
            known = dict(numbers)
            values = [
                self.formula.value(x, known, lambda i: loaded(parts[i], lanes, at), lanes)
                for x in self.results
            ]
            for state, value in zip(parts, values, strict=False):
                state.store(value.to(FLOAT32), at)

        first, whole = task * _ELEMENTS_OF_A_TASK, size - size % lanes
        with for_(first, minimum(first + _ELEMENTS_OF_A_TASK, whole), lanes) as at:
            update(at, inputs)
        if whole < size:
            with only_if(first + _ELEMENTS_OF_A_TASK >= size):
                update(whole, [x.first_lanes(as_index(size - whole), lanes) for x in inputs])
