"""Chains of elementwise ops as an attribute of one op, whose kernel computes them in registers.

A step such as "mul %0 0.9" names an op and its operands: numbers, or values by their position. The
kernel's operands are the first values, and each step adds one.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.activations import QUICKER
from oneflow_iree.backend.cpu.post_ops import ACTIVATIONS
from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.types import BOOL, FLOAT32, UINT8, DType
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, constant, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size
from oneflow_iree.lowering.registry import SCALAR_RULES
from oneflow_iree.ops.canonical import number_in
from oneflow_iree.ops.comparisons import RELATION_NAMES
from oneflow_iree.support.errors import Error

_UNARY = ("negative", "abs", "sign", "square", "sqrt", "rsqrt", "reciprocal", "exp", "log", "erf")
_EXTREMES = [f"{x}_{y}" for x in ("broadcast", "elementwise") for y in ("maximum", "minimum")]
_RELATIONS = [f"broadcast_{name}" for name in RELATION_NAMES]
_CONNECTIVES = ("broadcast_logical_and", "broadcast_logical_or")
_PREDICATES = (*_RELATIONS, *_CONNECTIVES, "logical_not")
_NUMBERS = ACTIVATIONS | {
    "clip_by_scalar": ("floating_min", "floating_max"),
    "clip_by_scalar_min": ("floating_min",),
    "clip_by_scalar_max": ("floating_max",),
}
"""The attributes that follow a step's operands."""

REDUCTIONS = ("sum", "max")
"""Steps over a whole row, which only `fused_rows` can take."""


def _activation(name: str) -> Callable[..., Scalar]:
    def apply(x: Scalar, *numbers: Scalar) -> Scalar:
        return SCALAR_RULES[name](x, **dict(zip(ACTIVATIONS[name], numbers, strict=True)))

    return QUICKER.get(name, apply)


_FUNCTIONS: dict[str, tuple[int, Callable[..., Scalar]]] = {
    **{name: (1, SCALAR_RULES[name]) for name in _UNARY},
    **{name: (2, SCALAR_RULES[name]) for name in (*_EXTREMES, *_RELATIONS, *_CONNECTIVES)},
    **{name: (1 + len(keys), _activation(name)) for name, keys in ACTIVATIONS.items()},
    **dict.fromkeys(("expand", "cast"), (1, lambda x: x.to(FLOAT32))),
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "mul": (2, operator.mul),
    "div": (2, operator.truediv),
    "where": (3, select),
    "logical_not": (1, lambda x: ~x.to(BOOL)),
    "clip_by_scalar": (3, lambda x, low, high: minimum(maximum(x, low), high)),
    "clip_by_scalar_min": (2, maximum),
    "clip_by_scalar_max": (2, minimum),
}
"""Each with the number of its operands."""


def is_step(op: Op) -> bool:
    if op.name not in _FUNCTIONS or not op.result.type.is_static:
        return False
    dtypes = [x.type.dtype for x in op.operands]
    if op.name in (*_CONNECTIVES, "logical_not", "cast"):
        return set(dtypes) == {BOOL} and op.result.type.dtype == _dtype_of(op.name)
    return dtypes == [BOOL, FLOAT32, FLOAT32] if op.name == "where" else set(dtypes) == {FLOAT32}


def _dtype_of(name: str) -> DType:
    return BOOL if name in _PREDICATES else FLOAT32


def is_number(x: Value) -> bool:
    return x.type.dtype == FLOAT32 and number_in(x) is not None


def operands_of(ops: Sequence[Op]) -> list[Value]:
    """What a kernel must be given to compute these ops."""
    inner = {op.result for op in ops}
    read = (x for op in ops for x in op.operands if x not in inner and not is_number(x))
    return list(dict.fromkeys(read))


def steps_of(ops: Sequence[Op], positions: Mapping[Value, int]) -> list[str]:
    """`positions` has each operand that is not a number."""

    def step(op: Op) -> str:
        words = [f"%{positions[x]}" if x in positions else repr(number_in(x)) for x in op.operands]
        words += [repr(op.attributes[key]) for key in _NUMBERS.get(op.name, ())]
        return " ".join([op.attributes["kind"] if op.name == "reduce" else op.name, *words])

    return list(map(step, ops))


@dataclass(frozen=True)
class Step:
    name: str
    words: tuple[str, ...]

    @property
    def positions(self) -> list[int]:
        return [int(x[1:]) for x in self.words if x.startswith("%")]

    @property
    def dtype(self) -> DType:
        return _dtype_of(self.name)


@dataclass(frozen=True)
class Formula:
    operand_count: int
    steps: tuple[Step, ...]

    @classmethod
    def parse(cls, operand_count: int, texts: Sequence[str], results: Sequence[int]) -> Formula:
        steps = [Step(name, tuple(words)) for name, *words in (x.split() or [""] for x in texts)]
        for position, (step, text) in enumerate(zip(steps, texts, strict=True), operand_count):
            try:
                count = 1 if step.name in REDUCTIONS else _FUNCTIONS[step.name][0]
                numbers = [float(x) for x in step.words if not x.startswith("%")]
                known = [x for x in step.positions if 0 <= x < position]
                is_valid = len(step.words) == len(numbers) + len(known) == count
            except (KeyError, ValueError):
                is_valid = False
            if not is_valid or (step.name in REDUCTIONS and numbers):
                raise Error(f"cannot take the step '{text}'")
        if not all(0 <= x - operand_count < len(steps) for x in results):
            raise Error("has a result that no step gives")
        return cls(operand_count, tuple(steps))

    def step(self, position: int) -> Step:
        return self.steps[position - self.operand_count]

    def value(
        self, position: int, known: dict[int, Scalar], load: Callable[[int], Scalar], lanes: int
    ) -> Scalar:
        """`load` gives an operand. `known` must have the reductions, and gets all that is found."""
        if position in known:
            return known[position]
        if position < self.operand_count:
            return known.setdefault(position, load(position).repeated(lanes))

        def read(word: str) -> Scalar:
            if word.startswith("%"):
                return self.value(int(word[1:]), known, load, lanes)
            return constant(float(word), FLOAT32).repeated(lanes)

        step = self.step(position)
        if step.name in REDUCTIONS:
            raise Error(f"cannot take the step '{step.name}'")
        return known.setdefault(position, _FUNCTIONS[step.name][1](*map(read, step.words)))


def as_stored(x: Buffer) -> Buffer:
    """A boolean takes a byte."""
    return Buffer(x.mlir, x.shape, UINT8 if x.dtype == BOOL else x.dtype, x.start)


def loaded(x: Buffer, lanes: int, *indices: Size) -> Scalar:
    """From a buffer `as_stored`."""
    vector = x.load(lanes, *indices)
    return vector.to(BOOL) if x.dtype == UINT8 else vector
