"""Ops on each element, with broadcasting."""

from __future__ import annotations

import numpy as np

from oneflow_iree.checks.fuzz.draft import (
    ANY,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Draft,
    Extremes,
    Operand,
    recipe,
)

_RELATIONS = ("==", "!=", "<", "<=", ">", ">=")
_CONNECTIVES = ("logical_and", "logical_or", "logical_xor")


def positive(x: Operand) -> str:
    return x.code if x.array.min() > 0.05 else f"({x}.abs() + 0.5)"


def within_one(x: Operand) -> str:
    return x.code if abs(x.array).max() < 0.95 else f"{x}.clamp(-0.9, 0.9)"


def away_from_zero(d: Draft, logarithm: str) -> str:
    """The logarithm of a probability near 1 is mostly error, of a kind that noise does not show."""
    (result,) = d.evaluate(logarithm, True)
    shift = " + 1" if result.min() > -0.02 else " - 1"
    return logarithm + shift * bool(abs(result).min() < 0.02)


def _nonzero(x: Operand) -> str:
    return x.code if abs(x.array.astype(float)).min() > 0.05 else f"{x}.clamp(min=1)"


def _scalar(d: Draft, x: Operand) -> float:
    return d.number() if x.is_float or d.chance(0.2) else d.between(-5, 5)


@recipe(14, extremes=Extremes.ALL)
def function(d: Draft) -> str:
    names = "exp expm1 sin cos tan sinh cosh tanh atan asinh erf erfc sigmoid square"
    return f"flow.{d.choice(*names.split())}({d.operand()})"


@recipe(12, extremes=Extremes.ALL)
def partial_function(d: Draft) -> str:
    x = d.operand()
    names = "log log2 log10 log1p sqrt rsqrt reciprocal _C.lgamma _C.reciprocal_no_nan"
    return d.choice(
        *(f"flow.{name}({positive(x)})" for name in names.split()),
        *(f"flow.{name}({within_one(x)})" for name in ("asin", "acos", "atanh", "erfinv")),
        f"flow.acosh({positive(x)} + 1)",
    )


@recipe(14, extremes=Extremes.NOT_FINITE)
def activation(d: Draft) -> str:
    x, slope = d.operand(), d.number(0.1, 1.5)
    names = "gelu silu selu mish hardswish hardsigmoid softsign softplus logsigmoid"
    # Eager's overflow, or lose all digits of a small result.
    is_far = d.spikes or not np.all(np.abs(x.array) < 10)
    overflowing = ("mish", "softplus", "logsigmoid") if is_far else ()
    return d.choice(
        *(f"F.{name}({x})" for name in names.split() if name not in overflowing),
        *(f"nn.{name}({slope})({x})" for name in ("ELU", "CELU", "LeakyReLU", "Softshrink")),
        f'F.gelu({x}, approximate="tanh")',
        f"flow._C.quick_gelu({x})",
    )


@recipe(9, exact=True, extremes=Extremes.ALL)
def clipping(d: Draft) -> str:
    x, low, high = d.operand(NUMBERS), d.number(-1.5, 0), d.number(0.1, 2)
    floats: tuple[str, ...] = (
        f"nn.Hardtanh({low}, {high})({x})",
        f"nn.Hardshrink({high})({x})",
        f"nn.Threshold({low}, {high})({x})",
        f"nn.ReLU6()({x})",
    )
    if not x.is_float:
        low, high, floats = 0 if x.dtype == "uint8" else -2, 3, ()
    return d.choice(
        *[f"{x}.relu()"] * 3,
        f"{x}.clamp({low}, {high})",
        f"{x}.clamp(min={low})",
        f"{x}.clamp(max={high})",
        *floats,
    )


@recipe(8, exact=True, extremes=Extremes.ALL)
def rounding(d: Draft) -> str:
    if d.chance(0.35):
        return f"flow.{d.choice('abs', 'neg', 'sign')}({d.operand(NUMBERS)})"
    return f"flow.{d.choice('floor', 'ceil', 'round', 'trunc', '_C.rint')}({d.operand()})"


@recipe(16, extremes=Extremes.ALL)
def arithmetic(d: Draft) -> str:
    x = d.operand((*NUMBERS, "float16"))
    y = d.broadcastable(x, d.dtype(NUMBERS) if d.chance(0.1) else None)
    if d.chance():
        x, y = y, x
    return d.choice(f"{x} + {y}", f"{x} + {y}", f"{x} - {y}", f"{x} * {y}", f"{x} / {_nonzero(y)}")


@recipe(7, extremes=Extremes.ALL)
def scalar_arithmetic(d: Draft) -> str:
    x = d.operand((*NUMBERS, "float16"))
    number = _scalar(d, x)
    return d.choice(f"{x} + {number}", f"{number} - {x}", f"{x} * {number}", f"{x} / {number or 3}")


@recipe(3, extremes=Extremes.NOT_FINITE)
def sum_of_several(d: Draft) -> str:
    x = d.operand()
    terms = f"[{x}, {d.other(x.shape, x.dtype)}, {d.other(x.shape, x.dtype)}]"
    factors = [d.number() for _ in range(3)]
    # Eager's gradient multiplies each factor by the last one in float32, so that is a power of 2.
    return d.choice(f"flow._C.add({terms})", f"flow._C.fused_weighted_sum({terms}, {factors}, 0.5)")


@recipe(7)
def division(d: Draft) -> str:
    x = d.operand(NUMBERS)
    y = d.choice(
        _nonzero(d.broadcastable(x)), str(d.number(0.3) if x.is_float else d.between(2, 7))
    )
    return d.choice(f"{x} // {y}", f"flow.fmod({x}, {y})", f"flow._C.trunc_divide({x}, {y})")


@recipe(6, extremes=Extremes.ALL)
def power(d: Draft) -> str:
    x = d.operand()
    y = d.broadcastable(x)
    return d.choice(
        f"flow.pow({positive(x)}, {y})",
        f"flow.pow({positive(x)}, {y})",
        f"{x} ** {d.between(2, 4)}",
        f"{positive(x)} ** {d.choice(0.5, -0.5, -1, d.number())}",
        f"{d.number(0.5, 3)} ** {x}",
        f"flow.atan2({x}, {_nonzero(d.other(x.shape, x.dtype))})",
    )


@recipe(4, exact=True, extremes=Extremes.ORDERED)
def extreme_of_two(d: Draft) -> str:
    x = d.operand(NUMBERS)
    return f"flow.{d.choice('maximum', 'minimum')}({x}, {d.broadcastable(x)})"


@recipe(10, exact=True, extremes=Extremes.ORDERED)
def comparison(d: Draft) -> str:
    x = d.operand(NUMBERS)
    number = d.choice(0, 1, d.number() if x.is_float else 2)
    return f"{x} {d.choice(*_RELATIONS)} {d.choice(str(d.broadcastable(x)), str(number))}"


@recipe(6, exact=True, extremes=Extremes.ALL)
def logic(d: Draft) -> str:
    x = d.operand((*NUMBERS, "bool"))
    y = d.choice(str(d.broadcastable(x)), str(d.between(0, 1)))
    return d.choice(*(f"flow.{name}({x}, {y})" for name in _CONNECTIVES), f"flow.logical_not({x})")


@recipe(3, extremes=Extremes.ALL)
def float_test(d: Draft) -> str:
    x = d.operand()
    close = f"flow.isclose({x}, {d.broadcastable(x)}, atol=0.7, equal_nan={d.chance()})"
    return d.choice(close, close, *(f"flow.is{name}({x})" for name in ("nan", "inf", "finite")))


@recipe(8, exact=True, extremes=Extremes.ORDERED)
def selection(d: Draft) -> str:
    x = d.operand((*FLOATS, "int64", "int32", "int8", "bool"))
    mask, number = d.broadcastable(x, "bool"), _scalar(d, x)
    if x.dtype == "bool" and d.chance(0.8):
        mask, x = x, d.broadcastable(x, d.dtype(FLOATS + INTEGERS[:2]))
    return d.choice(
        f"flow.where({mask}, {x}, {d.broadcastable(x, grows=False)})",
        f"flow.where({x} > 0, {x}, {d.broadcastable(x)})",
        f"flow.where({mask}, {number}, {x})",
        f"flow.where({mask}, {x}, {number})",
        f"flow.where({x} > 0, {number}, {number * 2})",
        f"{x}.masked_fill({mask}, {number})",
    )


@recipe(8, exact=True, extremes=Extremes.ALL)
def cast(d: Draft) -> str:
    x = d.operand(ANY)
    for _ in range(d.choice(1, 1, 2, 3)):
        x = x.cast(d.choice(*(name for name in ANY if name != x.dtype)))
    return x.code
