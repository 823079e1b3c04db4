"""Ops that compute with a size as a number, such as `x / n`, as ops on a tensor of that size.

OneFlow is given a stand-in for the number, so that it promotes dtypes as it does in eager. The op
whose attribute holds the stand-in is then replaced.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from oneflow_iree.frontend.dynamic.symbols import Number, Symbol, SymbolicFloat, SymbolicInt
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.records import OpRecord
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import BOOL, FLOAT64, DType, TensorType
from oneflow_iree.ops.comparisons import RELATION_NAMES

_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_FUNCTIONS = (
    *("add", "sub", "mul", "div", "pow", "fmod", "floor_divide", "where", "masked_fill", "fill"),
    *("equal", "broadcast_equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    *("clamp", "clamp_min", "clamp_max", "clip", *_COMPARISONS),
)
TAKING_NUMBERS = frozenset(
    [
        *(f"__{side}{name}__" for name in (*_OPERATORS, *_COMPARISONS) for side in ("", "r", "i")),
        *(name + end for name in _FUNCTIONS for end in ("", "_")),
    ]
)
"""OneFlow's functions whose numbers go into ops as they are, and change no size."""

_BINARY = {
    **{f"scalar_{name}": f"broadcast_{name}" for name in ("add", "mul", "div", "fmod", "pow")},
    **{f"scalar_logical_{name}": f"broadcast_{name}" for name in RELATION_NAMES},
    "scalar_floordiv": "floordiv",
    "scalar_truncdiv": "truncdiv",
}
_OF_FLOATS = {"truediv": "broadcast_div"} | {
    x: f"broadcast_{x}" for x in ("add", "sub", "mul", "pow")
}
_FIRST_STAND_IN = 1_234_567


def stand_in(number: Symbol, index: int) -> float:
    return (int if isinstance(number, int) else float)(_FIRST_STAND_IN + index)


def numbers_of(op: OpRecord, dtype: DType) -> dict[str, float]:
    """The numbers that an op computes with, by their role. `dtype` is that of its first operand."""
    attributes = op.attributes
    if op.name in ("constant", "fill_"):
        whole = attributes["integer_value" if op.name == "constant" else "integral_value"]
        return {"": attributes["floating_value"] if attributes["is_floating_value"] else whole}
    if op.name.startswith("clip_by_scalar"):
        kind = "floating" if dtype.kind == "f" else "integral"
        return {x: attributes[f"{kind}_{x}"] for x in ("min", "max") if f"{kind}_{x}" in attributes}
    return {
        role: attributes[f"{role}{kind}_operand"]
        for role in ("", "x_", "y_")
        for kind in ("int", "float")
        if attributes.get(f"has_{role}{kind}_operand")
    }


def with_tensors(
    op: OpRecord, numbers: Mapping[str, Number], operands: list[TensorType], dtype: DType
) -> list[OpRecord] | None:
    """The ops that do what `op` would with these numbers, if any can. `dtype` is its result's."""
    is_comparison = op.name.startswith("scalar_logical")
    dtype = operands[0].dtype if is_comparison else dtype
    is_truncated = dtype.kind != "f" and not all(isinstance(x, int) for x in numbers.values())
    if dtype == BOOL or (is_truncated and op.name in _BINARY):
        return None
    emitter = _Emitter(op)
    values = {role: emitter.number(number, dtype) for role, number in numbers.items()}
    own = op.operands
    if op.name in _BINARY:
        emitter.add(_BINARY[op.name], own[0], values[""])
    elif op.name == "scalar_reverse_pow":
        emitter.add("broadcast_pow", values[""], own[0])
    elif op.name in ("constant", "fill_"):
        shape = operands[0].sizes if operands else op.attributes["shape"]
        emitter.add("expand", values[""], expand_shape=shape)
    elif op.name.startswith("clip_by_scalar"):
        value = own[0]
        for role, bound in values.items():
            value = emitter.add(f"broadcast_{'max' if role == 'min' else 'min'}imum", value, bound)
    elif choice := {
        "masked_fill": (own[-1], values.get(""), own[0]),
        "where_scalar_x": (own[0], values.get(""), own[-1]),
        "where_scalar_y": (own[0], own[-1], values.get("")),
        "where_scalar_xy": (own[0], values.get("x_"), values.get("y_")),
    }.get(op.name):
        emitter.add("where", *map(str, choice))
    else:
        return None
    return list(emitter.finish())


class _Emitter:
    def __init__(self, op: OpRecord) -> None:
        self._op = op
        self._ops: list[tuple[str, tuple[str, ...], Attributes]] = []

    def add(self, name: str, *operands: str, **attributes: object) -> str:
        self._ops.append((name, operands, attributes))
        return f"{self._op.results[0]}.{len(self._ops)}"

    def finish(self) -> Iterator[OpRecord]:
        """The last op gives the result of the one that is replaced."""
        for count, (name, operands, attributes) in enumerate(self._ops, 1):
            result = self._op.results[0] + f".{count}" * (count < len(self._ops))
            yield OpRecord(name, operands, (result,), attributes, self._op.source)

    def number(self, number: Number, dtype: DType) -> str:
        if isinstance(number, SymbolicInt):
            return self.add("size", of=number.formula, dtype=dtype)
        if not isinstance(number, Symbol):
            given = {"integer_value" if isinstance(number, int) else "floating_value": number}
            is_float = isinstance(number, float)
            return self.add("constant", shape=(), dtype=dtype, is_floating_value=is_float, **given)
        assert isinstance(number, SymbolicFloat)
        # That form rounds in another order than Python, which only float64 would show.
        if dtype.kind == "f" and dtype != FLOAT64 and (form := _as_power(number)):
            return self.add("size", scale=form[0], of=form[1], power=form[2], dtype=dtype)
        operands = [self.number(operand, FLOAT64) for operand in number.operands]
        value = operands[0]
        if number.operation != "float":
            value = self.add(_OF_FLOATS.get(number.operation, number.operation), *operands)
        return value if dtype == FLOAT64 else self.add("cast", value, dtype=dtype)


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
