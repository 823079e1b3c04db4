"""A dynamic size that an op computes with, as in `x / n`, as ops that give it in a tensor."""

from __future__ import annotations

import math

from oneflow_iree.frontend.capture.scalars import Emitter
from oneflow_iree.frontend.dynamic.symbols import Number, Symbol, SymbolicFloat, SymbolicInt
from oneflow_iree.ir import Value
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import FLOAT64, DType

_OF_FLOATS = {"truediv": "broadcast_div"} | {
    x: f"broadcast_{x}" for x in ("add", "sub", "mul", "pow")
}
_FIRST_STAND_IN = 1_234_567


def stand_in(number: Symbol, index: int) -> float:
    return (int if isinstance(number, int) else float)(_FIRST_STAND_IN + index)


def as_value(emitter: Emitter, number: Number, dtype: DType) -> Value:
    if isinstance(number, SymbolicInt):
        return emitter.add("size", of=number.formula, dtype=dtype)
    if not isinstance(number, Symbol):
        return emitter.constant(number, dtype)
    assert isinstance(number, SymbolicFloat)
    # That form rounds in another order than Python, which only float64 would show.
    if dtype.kind == "f" and dtype != FLOAT64 and (form := _as_power(number)):
        return emitter.add("size", scale=form[0], of=form[1], power=form[2], dtype=dtype)
    operands = [as_value(emitter, operand, FLOAT64) for operand in number.operands]
    value = operands[0]
    if number.operation != "float":
        value = emitter.add(_OF_FLOATS.get(number.operation, number.operation), *operands)
    return value if dtype == FLOAT64 else emitter.add("cast", value, dtype=dtype)


def _as_power(number: Number) -> tuple[float, Extent, float] | None:
    """As `scale * of ** power`, which the passes know."""
    if isinstance(number, SymbolicInt):
        return 1.0, number.formula, 1.0
    if not isinstance(number, SymbolicFloat):
        return None
    symbolic = [x for x in number.operands if isinstance(x, Symbol)]
    if len(symbolic) != 1 or not (form := _as_power(symbolic[0])):
        return None
    scale, of, power = form
    if symbolic[0].hint < 0:  # `size` would refuse to divide by a negative one.
        return form if number.operation == "float" else None
    match number.operation, [None if x is symbolic[0] else x for x in number.operands]:
        case "float", _:
            return form
        case "mul", [None, int() | float() as factor] | [int() | float() as factor, None]:
            return scale * factor, of, power
        case "truediv", [None, int() | float() as divisor]:
            return scale / divisor, of, power
        case "truediv", [int() | float() as dividend, None] if scale:
            return dividend / scale, of, -power
        case ("sqrt", _) | ("pow", [None, 0.5]) if abs(power) == 1 and scale > 0:
            return math.sqrt(scale), of, power / 2
        case "pow", [None, -0.5] if abs(power) == 1 and scale > 0:
            return 1 / math.sqrt(scale), of, -power / 2
    return None
