"""Small patterns that several fusions look for."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import FLOAT32, FLOAT64
from oneflow_iree.ops.arithmetic import scalar_operand

# Beyond this, a divisor's reciprocal may not be a normal float32.
_LARGEST_FACTOR = 2.0**100


def is_fusible(value: Value) -> bool:
    """Not float16, whose intermediate results round and overflow where a fused op's would not."""
    kind = value.type
    return kind.dtype in (FLOAT32, FLOAT64) and kind.has_known_sizes and not kind.is_empty


def is_private(result: Value, inputs: Collection[Value]) -> bool:
    """Whether the values between `inputs` and `result` serve nothing else."""
    inside: set[Op | None] = set()
    between: set[Value] = set()
    pending = [result]
    while pending:
        value = pending.pop()
        if value not in inputs and value not in between and (op := value.producer):
            inside.add(op)
            between.add(value)
            pending += op.operands
    return all(inside.issuperset(value.users) for value in between - {result})


def number_of(op: Op) -> float:
    """The number of a `scalar_*` op."""
    return float(scalar_operand(op.attributes))


def factor_of(op: Op | None) -> float | None:
    """What `op` multiplies its one operand by."""
    if op is None or op.name not in ("scalar_mul", "scalar_div"):
        return None
    number = number_of(op)
    if not 1 / _LARGEST_FACTOR < abs(number) < _LARGEST_FACTOR:
        return None
    return number if op.name == "scalar_mul" else 1 / number


def orders(op: Op | None, *names: str) -> list[tuple[Value, Value]]:
    """Both orders of the operands, if `op` has two and one of these names."""
    if op is None or op.name not in names or len(op.operands) != 2:
        return []
    first, second = op.operands
    return [(first, second), (second, first)]


def addends(op: Op | None) -> list[tuple[Value, Value]]:
    """Each way to read `op` as a tensor of its result's type plus one that is broadcast to it."""
    pairs = orders(op, "broadcast_add", "add_n")
    if op and op.name == "bias_add" and op.attributes["axis"] in (-1, op.result.type.rank - 1):
        pairs = orders(op, "bias_add")[:1]
    return [(x, addend) for x, addend in pairs if op and x.type == op.result.type]


def spans(parameter: Value, sizes: Sequence[Extent]) -> bool:
    """Whether `parameter` has these sizes, after any leading axes of size 1."""
    own = parameter.type.sizes
    return own == (*[1] * (len(own) - len(sizes)), *sizes)


def unexpanded(value: Value) -> Value:
    """What `value` is a broadcast of."""
    while expand := value.produced_by("expand"):
        value = expand.operands[0]
    return value
