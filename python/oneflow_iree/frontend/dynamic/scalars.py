"""Ops that compute with a size as a number, such as `x / n`, as ops on a tensor of that size.

OneFlow is given a stand-in for the number, so that it promotes dtypes as it does in eager. The op
whose attribute holds the stand-in is then replaced.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from oneflow_iree.frontend.capture.importer import UNTYPED, infer
from oneflow_iree.frontend.dynamic.symbols import Number, Symbol, SymbolicFloat, SymbolicInt
from oneflow_iree.ir import Builder, Op, Value
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import BOOL, FLOAT64, DType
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


def numbers_of(op: Op) -> dict[str, float]:
    """The numbers that an op computes with, by their role."""
    attributes = op.attributes
    if op.name in ("constant", "fill_"):
        whole = attributes["integer_value" if op.name == "constant" else "integral_value"]
        return {"": attributes["floating_value"] if attributes["is_floating_value"] else whole}
    if op.name.startswith("clip_by_scalar"):
        kind = "floating" if op.operands[0].type.dtype.kind == "f" else "integral"
        return {x: attributes[f"{kind}_{x}"] for x in ("min", "max") if f"{kind}_{x}" in attributes}
    return {
        role: attributes[f"{role}{kind}_operand"]
        for role in ("", "x_", "y_")
        for kind in ("int", "float")
        if attributes.get(f"has_{role}{kind}_operand")
    }


def with_tensors(op: Op, numbers: Mapping[str, Number]) -> list[Op] | None:
    """Rewrite `op` to read these numbers from tensors. Returns the new ops, and then `op`.

    None if no ops can do that.
    """
    own, dtype = op.operands, infer(op).types[0].dtype
    dtype = own[0].type.dtype if op.name.startswith("scalar_logical") else dtype
    is_truncated = dtype.kind != "f" and not all(isinstance(x, int) for x in numbers.values())
    if dtype == BOOL or (is_truncated and op.name in _BINARY):
        return None
    emitter = _Emitter(op)
    values = {role: emitter.number(number, dtype) for role, number in numbers.items()}
    match op.name:
        case name if name in _BINARY:
            emitter.add(_BINARY[name], own[0], values[""])
        case "scalar_reverse_pow":
            emitter.add("broadcast_pow", values[""], own[0])
        case "constant" | "fill_":
            shape = own[0].type.sizes if own else op.attributes["shape"]
            emitter.add("expand", values[""], expand_shape=shape)
        case name if name.startswith("clip_by_scalar"):
            x = own[0]
            for role, bound in values.items():
                x = emitter.add(f"broadcast_{'max' if role == 'min' else 'min'}imum", x, bound)
        case "masked_fill":
            emitter.add("where", own[-1], values[""], own[0])
        case "where_scalar_x":
            emitter.add("where", own[0], values[""], own[-1])
        case "where_scalar_y":
            emitter.add("where", own[0], own[-1], values[""])
        case "where_scalar_xy":
            emitter.add("where", own[0], values["x_"], values["y_"])
        case _:
            for unused in reversed(emitter.ops):
                unused.erase()
            return None
    # The marks and the later ops refer to `op`, so it takes the place of the last new op.
    *earlier, last = emitter.ops
    op.name, op.operands, op.attributes, op.segments = (
        last.name,
        last.operands,
        last.attributes,
        None,
    )
    last.erase()
    return [*earlier, op]


class _Emitter:
    def __init__(self, before: Op) -> None:
        self._builder = Builder.in_front_of(before)
        self.ops: list[Op] = []

    def add(self, name: str, *operands: Value, **attributes: object) -> Value:
        self.ops.append(self._builder.unchecked(name, operands, [UNTYPED], attributes))
        return self.ops[-1].result

    def number(self, number: Number, dtype: DType) -> Value:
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
