"""Fuses a softmax with the scaling and masking before it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from oneflow_iree.ir import Op, Trait, Value
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ops.masking import given_scalar
from oneflow_iree.transforms.matching import is_fusible, unexpanded
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter, is_constant

PASS = Pass(
    "fuse-softmax",
    "Fuse scales, biases and masks into the softmax after them.",
    (Stage.FUSION, 30),
    optional=True,
)

_Operand: TypeAlias = "Value | float | None"
_Sizes: TypeAlias = "tuple[Extent, ...]"

_STEP_OF_OP = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}


@dataclass(frozen=True)
class _Step:
    name: str
    scores: Value
    operands: Sequence[_Operand]


@PASS.rule("softmax")
def fuse_softmax(rewriter: Rewriter) -> None:
    if not is_fusible(rewriter.op.result) or not rewriter.op.result.type.rank:
        return
    steps, sizes = _steps_before(rewriter.op.operands[0])
    if not steps:
        return
    scores = rewriter.reshape(steps[0].scores, sizes)
    operands = [_as_tensor(rewriter, x, step, sizes) for step in steps for x in step.operands]
    names = tuple(step.name for step in steps)
    fused = rewriter.add("masked_softmax", [scores, *operands], scores.type, steps=names)
    rewriter.replace(rewriter.reshape(fused, rewriter.op.result.type.sizes))


def _steps_before(value: Value) -> tuple[list[_Step], _Sizes]:
    """The steps in order, and a shape that merges into each one's: a mask may need more axes."""
    steps: list[_Step] = []
    finest = value.type.sizes
    while value.has_one_use and (op := value.producer):
        if op.has(Trait.RESHAPE) or (op.name == "expand" and op.operands[0].type == value.type):
            value = op.operands[0]
            continue
        sizes = value.type.sizes
        if not is_fusible(value) or sizes[-1:] != finest[-1:] or not (step := _step_of(op)):
            break
        if _groups(finest, sizes) is not None:
            finest = sizes
        elif _groups(sizes, finest) is None:
            break
        steps.append(step)
        value = step.scores
    return steps[::-1], finest


def _step_of(op: Op) -> _Step | None:
    fitting = (x for x in _readings(op) if x.scores.type == op.result.type)
    return max((x for x in fitting if all(map(_is_usable, x.operands))), key=_rank, default=None)


def _readings(op: Op) -> Iterator[_Step]:
    """Each way to see `op` as something done to scores."""
    operands = op.operands
    match op.name:
        case name if name in _STEP_OF_OP:
            yield _Step(_STEP_OF_OP[name], operands[0], operands[1:])
            if op.has(Trait.COMMUTATIVE):
                yield _Step(_STEP_OF_OP[name], operands[1], operands[:1])
        case "masked_fill":
            yield _Step("fill", operands[0], [operands[1], given_scalar(op.attributes)])
        case "where_scalar_x" | "where_scalar_y":
            name = "fill" if op.name == "where_scalar_x" else "keep"
            yield _Step(name, operands[1], [operands[0], given_scalar(op.attributes)])
        case "where":
            mask, chosen, otherwise = operands
            yield _Step("keep", chosen, [mask, otherwise])
            yield _Step("fill", otherwise, [mask, chosen])


def _is_usable(operand: _Operand) -> bool:
    if isinstance(operand, Value):
        return unexpanded(operand).type.has_known_sizes
    return isinstance(operand, int | float)


def _rank(step: _Step) -> tuple[bool, ...]:
    """Where either operand could be the scores, a mask is the one that is stored or shared."""
    x = unexpanded(step.scores)
    is_computed = x.producer is not None and not is_constant(x)
    return x.type == step.scores.type, not is_constant(x), is_computed, x.has_one_use


def _as_tensor(rewriter: Rewriter, operand: _Operand, step: _Step, finest: _Sizes) -> Value:
    scores = step.scores.type
    if not isinstance(operand, Value):
        assert operand is not None
        return rewriter.filled(scores.with_shape(), operand)
    operand = unexpanded(operand)
    if scores.sizes == finest or not operand.type.rank:
        return operand
    groups = _groups(scores.sizes, finest)
    assert groups is not None
    own = (*[1] * (scores.rank - operand.type.rank), *operand.type.sizes)
    split = (1 if size == 1 else x for size, group in zip(own, groups, strict=True) for x in group)
    return rewriter.reshape(operand, tuple(split))


def _groups(coarse: _Sizes, fine: _Sizes) -> list[list[Extent]] | None:
    """The sizes of `fine` that make up each axis of `coarse`, if that is such a merge."""
    remaining, groups = list(fine), []
    for size in reversed(coarse):
        group: list[Extent] = []
        merged: Extent = 1
        while remaining and (merged != size or remaining[-1] == 1):
            group.insert(0, remaining.pop())
            merged *= group[0]
        if merged != size:
            return None
        groups.append(group)
    return None if remaining else groups[::-1]
