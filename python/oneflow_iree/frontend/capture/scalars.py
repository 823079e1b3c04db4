"""Ops that compute with a number that only a call can tell, as ops on a tensor with that number.

OneFlow is given a stand-in for the number, so that it promotes dtypes as it does in eager. The op
whose attribute holds the stand-in is then replaced.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.capture.importer import UNTYPED, infer
from oneflow_iree.frontend.capture.numbers import USUAL_SIZE, TracedNumber
from oneflow_iree.frontend.framework import is_oneflow_tensor
from oneflow_iree.ir import Builder, Op, Region, Value
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule
from oneflow_iree.ir.types import BOOL, FLOAT64, DType, TensorType
from oneflow_iree.ops import OPS
from oneflow_iree.ops.comparisons import RELATION_NAMES
from oneflow_iree.support.errors import Error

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
_ARITHMETIC: dict[str, Callable[[Sequence[float]], float]] = {
    **dict.fromkeys(("constant", "identity", "reshape", "cast", "add", "add_n"), sum),
    "sub": lambda parts: parts[0] - parts[1],
    "mul": math.prod,
}
_DEEPEST_SUM = 12
_LARGEST_HINT = 2**16
_FIRST_STAND_IN = 7_654_321
_MOST_TENSORS = 4
_LONGEST = 64

N = TypeVar("N")

# It gives `copy`, which in eager is a view of `whole`. A write that must reach both is refused.
define("copied_view", "whole:any copy -> out", Trait.MARKER | Trait.OURS | Trait.VIEW)


@type_rule("copied_view")
def _copied_view(_: TensorType, copy: TensorType) -> TensorType:
    return copy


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


def usual_distance(stop: Any, start: Any = None) -> int:
    """A hint for `stop - start`, of two tensors. For `i` and `i + 3` it is 3.

    Any other value from data counts as `USUAL_SIZE`, as it does where it is a size.
    """
    call = current_call()

    def hint(value: Value, depth: int = _DEEPEST_SUM) -> float:
        if not (depth and (op := value.producer)) or value.type.size != 1:
            return USUAL_SIZE
        if op.name == "reduce_sum":
            return call.usual_count(value) or USUAL_SIZE
        if op.name == "size":
            return call.hint_of(op.attributes["of"])
        kind = op.name.removeprefix("scalar_").removeprefix("broadcast_")
        if kind not in _ARITHMETIC:
            return USUAL_SIZE
        parts = [hint(x, depth - 1) for x in op.operands]
        return _ARITHMETIC[kind]([*parts, *numbers_of(op).values()])

    first, last = (0 if x is None else hint(call.sizing.resolved(x)[0]) for x in (start, stop))
    return int(last - first) if 1 <= last - first <= _LARGEST_HINT else USUAL_SIZE


def with_tensors(
    op: Op, numbers: Mapping[str, N], as_value: Callable[[Emitter, N, DType], Value]
) -> list[Op] | None:
    """Rewrite `op` to read these numbers from tensors. Returns the new ops, and then `op`.

    None if no ops can do that.
    """
    own, dtype = op.operands, infer(op).types[0].dtype
    dtype = own[0].type.dtype if op.name.startswith("scalar_logical") else dtype
    is_truncated = dtype.kind != "f" and not all(isinstance(x, int) for x in numbers.values())
    if dtype == BOOL or (is_truncated and op.name in _BINARY):
        return None
    emitter = Emitter(op)
    values = {role: as_value(emitter, number, dtype) for role, number in numbers.items()}
    match op.name:
        case "scalar_floordiv" | "scalar_truncdiv" if dtype.kind != "f":
            emitter.add("broadcast_div", own[0], values[""])  # `floordiv` keeps only 53 bits.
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
                extreme, side = ("maximum", "greater") if role == "min" else ("minimum", "less")
                clipped = emitter.add(f"broadcast_{extreme}", bound, x)
                if dtype.kind == "f":  # At the bound, an extreme would pass on half the gradient.
                    is_inside = emitter.add(f"broadcast_{side}_equal", x, bound)
                    clipped = emitter.add("where", is_inside, x, clipped)
                x = clipped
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


class Emitter:
    def __init__(self, before: Op) -> None:
        self._builder = Builder.in_front_of(before)
        self.ops: list[Op] = []

    def add(self, name: str, *operands: Value, **attributes: object) -> Value:
        self.ops.append(self._builder.unchecked(name, operands, [UNTYPED], attributes))
        return self.ops[-1].result

    def constant(self, number: float, dtype: DType) -> Value:
        given = {"integer_value" if isinstance(number, int) else "floating_value": number}
        is_float = isinstance(number, float)
        return self.add("constant", shape=(), dtype=dtype, is_floating_value=is_float, **given)


def with_numbers(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of OneFlow's functions, whose numbers may be tensors' values."""
    given = [_mapped(x, _is_slice, _items) for x in (*args, *kwargs.values())]

    def call(values: Sequence[Any]) -> Any:
        keywords = dict(zip(kwargs, values[len(args) :], strict=True))
        return function(*values[: len(args)], **keywords)

    try:
        return _with_stand_ins(name, call, given)
    except TypeError:
        # Where it wants a number, OneFlow takes a tensor without axes, but only in eager.
        places = [i for i, x in enumerate(given) if _holds(x, _is_scalar)][::-1][:_MOST_TENSORS]
        for count in range(1, len(places) + 1):
            for chosen in itertools.combinations(places, count):
                with suppress(TypeError):
                    values = [_items(x) if i in chosen else x for i, x in enumerate(given)]
                    return _with_stand_ins(name, call, values)
        raise


def _with_stand_ins(name: str, call: Callable[[Sequence[Any]], Any], given: Sequence[Any]) -> Any:
    if not any(_holds(x, _is_traced) for x in given):
        return call(given)
    traced, numbers = current_call(), {}
    usual = 1 if name in ("__getitem__", "__setitem__", "select") else USUAL_SIZE

    def as_size(number: TracedNumber) -> Any:
        is_unbounded = name in ("constant", "empty", "expand")
        return number.as_size(usual_distance(number.tensor) if is_unbounded else usual)

    def plain(index: int, x: Any) -> Any:
        if type(x) is TracedNumber and (name, index) == ("__setitem__", 2):
            return x.tensor
        is_number = name in TAKING_NUMBERS or (name, index) == ("constant", 1)
        if type(x) is not TracedNumber or not is_number:
            return _mapped(x, _is_traced, as_size)
        number = x.__class__(_FIRST_STAND_IN + next(traced.stand_ins))
        numbers[number] = x.tensor
        return number

    values = list(itertools.starmap(plain, enumerate(given)))
    if not numbers:
        return call(values)
    for number, tensor in numbers.items():
        traced.add_op("number", [tensor], (), stand_in=number)
    function = ""
    try:
        result, function = call(values), name.strip("_")
        return result
    finally:
        traced.add_op("end_numbers", (), (), function=function)


def _is_traced(value: object) -> bool:
    return type(value) is TracedNumber


def _is_slice(value: object) -> bool:
    return type(value) is slice


def _is_scalar(value: Any) -> bool:
    return is_oneflow_tensor(value) and value.ndim == 0


def _items(value: Any) -> Any:
    return _mapped(value, _is_scalar, lambda tensor: tensor.item())


def _parts(value: Any) -> Sequence[Any]:
    if type(value) is slice:
        return value.start, value.stop, value.step
    return value if type(value) in (tuple, list) and len(value) <= _LONGEST else ()


def _holds(value: Any, test: Callable[[Any], bool]) -> bool:
    return test(value) or any(_holds(part, test) for part in _parts(value))


def _mapped(value: Any, test: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Any:
    if test(value) or not _holds(value, test):
        return convert(value) if test(value) else value
    parts = [_mapped(part, test, convert) for part in _parts(value)]
    return slice(*parts) if type(value) is slice else type(value)(parts)


def replace_stand_ins(region: Region) -> None:
    """Make the ops that were given a stand-in read the number from its tensor."""
    numbers: dict[float, Value] = {}
    unmet: set[float] = set()
    for op in region.ops():
        if op.name == "copied_view":
            op.name, op.operands, op.attributes = "identity", op.operands[1:], {}
            continue
        if op.name == "number":
            numbers[op.attributes["stand_in"]] = op.operands[0]
            unmet.add(op.attributes["stand_in"])
        elif op.name == "end_numbers":
            if unmet and (function := op.attributes["function"]):
                problem = f"{function} cannot compute with a tensor's value here"
                raise Error(f"{problem}; give it the tensor itself, without item()", op.source)
            numbers, unmet = {}, set()
        else:
            unmet -= _replace_in(op, numbers) if numbers else set()
            continue
        op.erase()


def _replace_in(op: Op, numbers: Mapping[float, Value]) -> set[float]:
    """Gives the stand-ins that it has replaced."""
    # OneFlow subtracts by adding, and divides in place by multiplying.
    forms = {
        y: (x, form)
        for x in numbers
        for y, form in ((x, ""), (-x, "negative"), (1 / x, "reciprocal"))
    }
    given = numbers_of(op) if op.name in OPS else {}

    def as_value(emitter: Emitter, number: float, dtype: DType) -> Value:
        if number not in forms:
            return emitter.constant(number, dtype)
        stand_in, form = forms[number]
        value = numbers[stand_in]
        if form == "reciprocal":
            value = emitter.add("cast", value, dtype=FLOAT64)
        return emitter.add("cast", emitter.add(form, value) if form else value, dtype=dtype)

    found = {forms[x][0] for x in given.values() if x in forms}
    if not found or not (ops := with_tensors(op, given, as_value)):
        return set()
    for new in ops[:-1]:
        new.result.type = infer(new).types[0]
    return found
