"""Joins the ops between a training step's layers into `fused_rows` kernels.

These are the norms, softmaxes, activations and dropouts, their gradients, and those of the biases.
It matches no pattern, since a gradient has been expanded to plain ops by now.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from oneflow_iree.autodiff.terms import Term, apply, building, where
from oneflow_iree.backend.cpu.formulas import REDUCTIONS, is_step, operands_of, steps_of
from oneflow_iree.backend.cpu.fused_rows import COLUMNS, ELEMENTS, ROWS
from oneflow_iree.backend.cpu.training import LEAST_ELEMENTS, for_each_step
from oneflow_iree.ir import Builder, Op, Region, Trait, Value
from oneflow_iree.ir.types import FLOAT32, TensorType
from oneflow_iree.ops.attention import GELUS, unfused_scores
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.registry import Pass, Stage

PASS = Pass(
    "fuse-rows",
    "In a training step, compute a chain of elementwise ops and row or column sums in one pass.",
    (Stage.CPU, 93),
    optional=True,
)

_FEWEST_ROWS = 4
_MOST_OPS = 96
_MOST_TENSORS = 20
"""IREE limits the operands of a dispatch."""
_LONGEST_WAIT = 4
"""A chain keeps its operands in memory, so only this many other large ops may come between."""


@for_each_step(PASS)
def fuse_rows(entry: Region, unit: VectorUnit) -> None:
    for op in entry.ops():
        if op.parent and op.operands and _is_wide(op.operands[0].type, unit):
            _write_out(op)
    for chain in _chains(entry, unit):
        _fuse(chain, unit)


def _is_wide(x: TensorType, unit: VectorUnit) -> bool:
    if not x.is_static or x.size < LEAST_ELEMENTS:
        return False
    return x.shape[-1] >= unit.lanes and x.size >= _FEWEST_ROWS * x.shape[-1]


def _along_rows(kind: str, x: Term) -> Term:
    return apply("reduce", x, kind=kind, axis=(x.rank - 1,), keepdims=True)


def _softmax(x: Term, *, is_log: bool = False) -> Term:
    shifted = x - _along_rows("max", x)
    weights = apply("exp", shifted)
    total = _along_rows("sum", weights)
    return shifted - apply("log", total) if is_log else weights / total


def _variance(x: Term, *, unbiased: bool) -> Term:
    """The mean of the deviations makes up for the rounding of the mean."""
    count = x.type.shape[-1]
    deviation = x - _along_rows("sum", x * (1 / count))
    share = deviation * (1 / count)
    rest, squares = _along_rows("sum", share), _along_rows("sum", share * deviation)
    spread = where(squares < math.inf, apply("relu", squares - rest * rest), squares)
    return spread * (count / (count - 1)) if unbiased else spread


def _axes(op: Op) -> set[int]:
    given = op.attributes["dim" if op.name == "var" else "axis"]
    return {axis % op.operands[0].type.rank for axis in given}


def _in_steps(op: Op) -> Callable[..., Term] | None:
    """A function of its operands, if steps can compute it but for a reshape."""
    given, last = op.attributes, op.operands[0].type.rank - 1
    if op.name in ("softmax", "log_softmax"):
        return lambda x: _softmax(x, is_log=op.name == "log_softmax")
    if op.name == "masked_softmax":
        return lambda x, *others: _softmax(unfused_scores(given["steps"], x, *others))
    if op.name == "bias_gelu":
        return lambda x, bias: apply(GELUS[given["approximation"]], x + bias)
    if op.name == "var" and _axes(op) == {last}:
        return lambda x: _variance(x, unbiased=given["unbiased"])
    if op.name == "reduce" and given["kind"] in REDUCTIONS and _axes(op) == {last}:
        return None if given["keepdims"] else lambda x: _along_rows(given["kind"], x)
    if op.name == "reduce" and given["kind"] == "sum" and len(_axes(op)) > last:
        return lambda x: _along_rows("sum", x).sum(range(last))
    return None


def _write_out(op: Op) -> None:
    if op.operands[0].type.dtype != FLOAT32 or not (function := _in_steps(op)):
        return
    with building(Builder.in_front_of(op)):
        found = function(*map(Term, op.operands))
        result = found.reshape(op.result.type.sizes)
    for user in op.result.users:  # A gradient puts the axis of a sum back.
        if user and user.has(Trait.RESHAPE) and user.result.type == found.type:
            user.result.replace_with(found.value)
            user.erase()
    op.result.replace_with(result.value)
    op.erase()
    if result is not found and not result.value.is_used and result.value.producer:
        result.value.producer.erase()


def _sums_columns(op: Op) -> bool:
    is_sum = op.name == "reduce" and op.attributes["kind"] == "sum"
    return is_sum and _axes(op) == set(range(op.operands[0].type.rank - 1))


def _shape_of(op: Op, unit: VectorUnit) -> tuple[int, ...] | None:
    """Of the chains that it can join. It ends in 1 if the op has one value for each row."""
    if is_step(op):
        x = op.result.type
        return x.shape if _is_wide(x, unit) or (x.rank > 1 and x.shape[-1] == 1) else None
    if op.name != "reduce" or not _is_wide(x := op.operands[0].type, unit) or x.dtype != FLOAT32:
        return None
    is_by_row = op.attributes["kind"] in REDUCTIONS and _axes(op) == {x.rank - 1}
    return x.shape if is_by_row or _sums_columns(op) else None


@dataclass(eq=False)
class _Chain:
    """Nothing outside has used its results yet, so it can be computed where its last op is."""

    shape: tuple[int, ...]
    time: int
    ops: list[Op] = field(default_factory=list)

    def has(self, x: Value) -> bool:
        return x.producer in self.ops

    def reads(self, x: Value) -> bool:
        return x.type.shape == self.shape and any(user in self.ops for user in x.users)

    def joined(self, other: _Chain) -> _Chain | None:
        widths, ops = {self.shape[-1], other.shape[-1]} - {1}, [*other.ops, *self.ops]
        if self.shape[:-1] != other.shape[:-1] or len(widths) > 1 or len(ops) > _MOST_OPS:
            return None
        if len(operands_of(ops)) + len(_results_of(ops)) > _MOST_TENSORS:
            return None
        return _Chain((*self.shape[:-1], max(widths, default=1)), min(self.time, other.time), ops)


def _results_of(ops: Sequence[Op]) -> list[Op]:
    inner = set(ops)
    return [op for op in ops if not inner.issuperset(op.result.users)]


def _chains(entry: Region, unit: VectorUnit) -> list[_Chain]:
    closed, growing, time = list[_Chain](), list[_Chain](), 0
    for op in entry.ops():
        shape = _shape_of(op, unit)
        own = _Chain(shape, time, [op]) if shape else None
        time += not shape and any(x.type.is_static and _is_wide(x.type, unit) for x in op.results)
        for chain in list(growing):
            used = [x.producer for x in op.operands if chain.has(x) and x.producer]
            is_near = used or any(map(chain.reads, op.operands))
            # A column's sum is whole only once the kernel has ended.
            may_join = is_near and not any(map(_sums_columns, used))
            if own and may_join and (both := own.joined(chain)):
                own = both
                growing.remove(chain)
            elif used or time > chain.time + _LONGEST_WAIT:
                closed.append(chain)
                growing.remove(chain)
        growing += [own] if own else []
    places = {op: index for index, op in enumerate(entry.ops())}
    for chain in (chains := [*closed, *growing]):
        chain.ops.sort(key=places.__getitem__)
    return [x for x in chains if x.shape[-1] > 1]


def _fuse(chain: _Chain, unit: VectorUnit) -> None:
    builder, steps, results = Builder.after(chain.ops[-1]), list[Op](), _results_of(chain.ops)
    stored = {op: op.result for op in results}
    for op in chain.ops:
        if _sums_columns(op):  # A result is a step's value, and what is summed may be an operand.
            stored[op] = builder.add("expand", op.operands, expand_shape=chain.shape)
        steps.append(stored[op].producer or op if _sums_columns(op) else op)
    operands = operands_of(steps)
    if operands:
        values = itertools.chain(operands, (op.result for op in steps))
        positions = {x: index for index, x in enumerate(values)}
        forms = [
            COLUMNS if _sums_columns(op) else ROWS if op.result.type.shape[-1] == 1 else ELEMENTS
            for op in results
        ]
        given = {"steps": steps_of(steps, positions), "shape": chain.shape, "forms": forms}
        places = [positions[stored[op]] for op in results]
        fused = builder.op("fused_rows", operands, results=places, lanes=unit.lanes, **given)
        with building(builder):
            for op, form, new in zip(results, forms, map(Term, fused.results), strict=True):
                whole = new.sum([0]).reshape(op.result.type.sizes) if form == COLUMNS else new
                op.result.replace_with(whole.value)
