"""Fuses a bias with the GELU after it, be that one op or written out."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial

from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.ops.attention import GELUS
from oneflow_iree.ops.canonical import number_in
from oneflow_iree.transforms.matching import (
    addends,
    exponent_of,
    factor_of,
    is_fusible,
    is_private,
    number_of,
    orders,
    spans,
)
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "fuse-bias-gelu",
    "Fuse each GELU with a bias that is added just before it.",
    (Stage.FUSION, 50),
    optional=True,
)

_APPROXIMATIONS = {name: approximation for approximation, name in GELUS.items()}
_DEEPEST_FORMULA = 6


@dataclass(frozen=True)
class _Formula:
    """`factor * x * (shift + function(argument))`, whose argument is a polynomial in `x`."""

    approximation: str
    factor: float
    shift: float
    argument: tuple[float, ...]


_SLOPE = math.sqrt(2 / math.pi)
_FORMULA_OF_FUNCTION = {
    "erf": _Formula("none", 0.5, 1, (0, math.sqrt(0.5))),
    # The op's own constant is this float32 at any width.
    "tanh": _Formula("tanh", 0.5, 1, (0, _SLOPE, 0, _SLOPE * float(np.float32(0.044715)))),
    "sigmoid": _Formula("sigmoid", 1, 0, (0, 1.702)),
}


@PASS.rule(*_APPROXIMATIONS)
def fuse_gelu_op(rewriter: Rewriter) -> None:
    _fuse(rewriter, rewriter.op.operands[0], _APPROXIMATIONS[rewriter.op.name])


@PASS.rule(*_FORMULA_OF_FUNCTION)
def fuse_gelu_formula(rewriter: Rewriter) -> None:
    formula = _FORMULA_OF_FUNCTION[rewriter.op.name]
    if found := _written(rewriter.op, formula):
        last, x = found
        _fuse(rewriter.at(last), x, formula.approximation)


def _fuse(rewriter: Rewriter, biased: Value, approximation: str) -> None:
    result = rewriter.op.result
    if not is_fusible(result) or not result.type.rank:
        return
    width = result.type.sizes[-1:]
    for x, bias in addends(biased.producer):
        if spans(bias, width) and is_private(result, [x, bias]):
            operands = [x, rewriter.reshape(bias, width)]
            rewriter.replace(
                rewriter.add("bias_gelu", operands, result.type, approximation=approximation)
            )
            return


def _written(function: Op, formula: _Formula) -> tuple[Op, Value] | None:
    """The last op of `formula` around `function`, and its `x`."""
    last, factor, x = function, 1.0, None
    if formula.shift:
        shift = last.result.only_user
        if not shift or number_of(shift, "add") != formula.shift:
            return None
        last = shift
    while x is None or factor != formula.factor:
        user = last.result.only_user
        others = [other for own, other in orders(user, "mul") if own == last.result]
        if x is None and others:
            x = others[0]
            if x.producer and (scale := factor_of(x.producer)) is not None:
                x, factor = x.producer.operands[0], factor * scale
        elif factor == 1 and factor_of(user) == formula.factor:
            factor = formula.factor
        else:
            return None
        assert user
        last = user
    argument = _polynomial(function.operands[0], x, _DEEPEST_FORMULA)
    if argument is None or len(argument) != len(formula.argument):
        return None
    # Models write these constants with as few as six digits.
    tolerance = 5e-6 if x.type.dtype == FLOAT32 else 1e-14
    is_same = np.allclose(argument.coef, formula.argument, rtol=tolerance, atol=0)
    return (last, x) if is_same else None


def _polynomial(value: Value, x: Value, depth: int) -> Polynomial | None:
    if value == x:
        return Polynomial([0, 1])
    if value.type.dtype == x.type.dtype and (number := number_in(value)) is not None:
        return Polynomial([number]) if math.isfinite(number) else None
    if not depth or not (op := value.producer) or not 1 <= len(op.operands) <= 2:
        return None
    found = [_polynomial(operand, x, depth - 1) for operand in op.operands]
    terms = [term for term in found if term is not None]
    if len(terms) < len(found):
        return None
    result: Polynomial | None = None
    match op.name, terms:
        case "add", [first, second]:
            result = first + second
        case "mul", [first, second]:
            result = first * second
        case "div", [term, _] if (factor := factor_of(op)) is not None:
            result = term * factor
        case "square", [term]:
            result = term * term
        case "scalar_pow", [term] if (exponent := exponent_of(op)) in (2, 3):
            result = term ** int(exponent)
    return result
