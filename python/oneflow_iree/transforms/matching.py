"""Small patterns that several passes look for."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from oneflow_iree.ir import Op, Trait, Value
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import FLOAT16, FLOAT32, FLOAT64, INT8
from oneflow_iree.ops.arithmetic import scalar_operand
from oneflow_iree.ops.canonical import number_in

# Beyond this, a divisor's reciprocal may not be a normal float32.
_LARGEST_FACTOR = 2.0**100


def is_fusible(value: Value) -> bool:
    """Not float16, whose intermediate results round and overflow where a fused op's would not."""
    kind = value.type
    return kind.dtype in (FLOAT32, FLOAT64) and kind.has_known_sizes and not kind.is_empty


def is_private(result: Value, inputs: Collection[Value]) -> bool:
    """Whether the values between `inputs` and `result`, other than numbers, serve nothing else."""
    inside: set[Op | None] = set()
    between: set[Value] = set()
    pending = [result]
    while pending:
        value = pending.pop()
        is_boundary = value in inputs or number_in(value) is not None
        if not is_boundary and value not in between and (op := value.producer):
            inside.add(op)
            between.add(value)
            pending += op.operands
    return all(inside.issuperset(value.users) for value in between - {result})


def number_of(op: Op | None, *names: str) -> float | None:
    """The second operand of `op`, if that is a number and `op` has one of these names."""
    if op is None or op.name not in names:
        return None
    x, y = op.operands
    # A float16 constant beside a float32 tensor is not the number that is written in it.
    number = number_in(y) if x.type.dtype == y.type.dtype else None
    return None if number is None else float(number)


def exponent_of(op: Op) -> float | None:
    """The power that `op` raises its operand to, if it is a `scalar_pow`."""
    return float(scalar_operand(op.attributes)) if op.name == "scalar_pow" else None


def factor_of(op: Op | None) -> float | None:
    """The number that `op` multiplies its first operand by."""
    number = number_of(op, "mul", "div")
    if op is None or number is None or not 1 / _LARGEST_FACTOR < abs(number) < _LARGEST_FACTOR:
        return None
    return number if op.name == "mul" else 1 / number


def orders(op: Op | None, name: str) -> list[tuple[Value, Value]]:
    """Each order that the operands of `op` may have, if it is `name` of two tensors."""
    if op is None or op.name != name or number_of(op, name) is not None:
        return []
    first, second = op.operands
    return [(first, second), (second, first)][: 2 if op.has(Trait.COMMUTATIVE) else 1]


def addends(op: Op | None) -> list[tuple[Value, Value]]:
    """Each way to read `op` as a tensor of its result's type plus one that is broadcast to it."""
    return [(x, addend) for x, addend in orders(op, "add") if op and x.type == op.result.type]


def spans(parameter: Value, sizes: Sequence[Extent]) -> bool:
    """Whether `parameter` has these sizes, after any leading axes of size 1."""
    own = parameter.type.sizes
    return own == (*[1] * (len(own) - len(sizes)), *sizes)


def narrow_weight(value: Value) -> Value | None:
    """The matrix of int8 or float16 weights that `value` is in float32."""
    cast = value.produced_by("cast") if value.type.dtype == FLOAT32 else None
    if not cast or value.type.rank != 2 or not (stored := cast.operands[0]).produced_by("variable"):
        return None
    return stored if stored.type.dtype in (INT8, FLOAT16) else None


def unreshaped(value: Value) -> Value:
    while op := value.produced_by(Trait.RESHAPE):
        value = op.operands[0]
    return value


def unexpanded(value: Value) -> Value:
    """What `value` is a broadcast of."""
    while expand := value.produced_by("expand"):
        value = expand.operands[0]
    return value
