"""Activation functions."""

from __future__ import annotations

import math
import operator

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, where
from oneflow_iree.ir.attributes import FLOAT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import axis_index, has_sizes, size_at, type_rule
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder import functions
from oneflow_iree.lowering.builder.generic import along, cast, elementwise
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.processor import uses_named_ops
from oneflow_iree.lowering.builder.reductions import reduce, sum_over
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select, working_dtype
from oneflow_iree.lowering.builder.tensors import Tensor, product
from oneflow_iree.lowering.named_ops import named_softmax
from oneflow_iree.lowering.registry import lowers, lowers_elementwise

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772
_FAST_GELU_CUBIC = 0.044714998453855515  # 0.044715 as a float32, which eager uses at any width
_QUICK_GELU_SCALE = 1.702
_TANH_IS_ONE = 20

define("relu", "x -> y", Trait.ELEMENTWISE)
define("softsign hardsigmoid hardswish", "in -> out", Trait.ELEMENTWISE)
define("leaky_relu", "x -> y", Trait.ELEMENTWISE, alpha=FLOAT)
define("hardtanh", "in -> out", Trait.ELEMENTWISE, min_val=FLOAT, max_val=FLOAT)
define("softshrink", "in -> out", Trait.ELEMENTWISE, alpha=FLOAT)
define("hardshrink", "in -> out", Trait.ELEMENTWISE, lambd=FLOAT)
define("threshold", "in -> out", Trait.ELEMENTWISE, threshold_val=FLOAT, value=FLOAT)
define("sigmoid log_sigmoid tanh quick_gelu", "x -> y", Trait.ELEMENTWISE | Trait.FLOAT)
define("gelu fast_gelu silu mish selu", "in -> out", Trait.ELEMENTWISE | Trait.FLOAT)
define("elu celu", "in -> out", Trait.ELEMENTWISE | Trait.FLOAT, alpha=FLOAT)
define("softplus", "in -> out", Trait.ELEMENTWISE | Trait.FLOAT, beta=1.0, threshold=20.0)


@lowers_elementwise("relu")
def relu(x: Scalar) -> Scalar:
    return select(x <= 0, 0, x)


@gradient("relu")
def _relu_gradient(g: Term, _: Term, *, y: Term) -> Term:
    return where(y <= 0, 0, g)


@lowers_elementwise("leaky_relu")
def leaky_relu(x: Scalar, *, alpha: Scalar | float) -> Scalar:
    return select(x > 0, x, x * alpha)


@gradient("leaky_relu")
def _leaky_relu_gradient(g: Term, x: Term, *, alpha: float) -> Term:
    return where(x > 0, g, g * alpha)


define("prelu", "x alpha -> y")


@type_rule("prelu")
def _prelu(x: TensorType, alpha: TensorType) -> TensorType:
    if math.prod(alpha.sizes) != 1:
        has_sizes(alpha, size_at(x, 1))
    return x


@lowers("prelu")
def prelu(x: Tensor, alpha: Tensor) -> Tensor:
    slopes = reshape(alpha, []) if product(alpha.shape) == 1 else along(alpha, 1, x)
    return elementwise(lambda element, slope: leaky_relu(element, alpha=slope), x, slopes)


@gradient("prelu")
def _prelu_gradient(g: Term, x: Term, alpha: Term) -> tuple[Term, Term]:
    is_shared = math.prod(alpha.sizes) == 1
    slopes = alpha.reshape([] if is_shared else [*alpha.sizes, *[1] * (x.rank - 2)])
    of_slopes = where(x > 0, 0, g * x).sum_to(slopes.sizes)
    return where(x > 0, g, g * slopes), of_slopes.reshape(alpha.sizes)


@lowers_elementwise("threshold")
def threshold(x: Scalar, *, threshold_val: float, value: float) -> Scalar:
    return select(x <= threshold_val, value, x)


@gradient("threshold")
def _threshold_gradient(g: Term, x: Term, *, threshold_val: float) -> Term:
    return where(x <= threshold_val, 0, g)


@lowers_elementwise("hardshrink")
def hardshrink(x: Scalar, *, lambd: float) -> Scalar:
    return select(abs(x) <= lambd, 0, x)


@lowers_elementwise("softshrink")
def softshrink(x: Scalar, *, alpha: float) -> Scalar:
    return select(abs(x) <= alpha, 0, select(x > alpha, x - alpha, x + alpha))


@gradient("hardshrink softshrink")
def _shrink_gradient(g: Term, _: Term, *, y: Term) -> Term:
    return where(y.equals(0), 0, g)


@lowers_elementwise("hardsigmoid")
def hardsigmoid(x: Scalar) -> Scalar:
    return select(x <= -3, 0, select(x >= 3, 1, x / 6 + 0.5))


gradient("hardsigmoid")(lambda g, x: where((x <= -3) | (x >= 3), 0, g / 6))


@lowers_elementwise("hardswish")
def hardswish(x: Scalar) -> Scalar:
    return select(x <= -3, 0, select(x >= 3, x, x * (x + 3) / 6))


gradient("hardswish")(lambda g, x: where(x <= -3, 0, where(x >= 3, g, (x / 3 + 0.5) * g)))


@lowers_elementwise("hardtanh")
def hardtanh(x: Scalar, *, min_val: float, max_val: float) -> Scalar:
    return select(x <= min_val, min_val, select(x >= max_val, max_val, x))


@gradient("hardtanh")
def _hardtanh_gradient(g: Term, _: Term, *, y: Term, min_val: float, max_val: float) -> Term:
    return where(y.equals(min_val) | y.equals(max_val), 0, g)


@lowers_elementwise("sigmoid")
def sigmoid(x: Scalar) -> Scalar:
    tail = functions.exp(-abs(x))  # A loss may take the logarithm of a denormal result.
    return select(x < 0, tail, 1) / (1 + tail)


@gradient("sigmoid")
def _sigmoid_gradient(g: Term, _: Term, *, y: Term) -> Term:
    return g * (y * (1 - y))


@lowers_elementwise("silu")
def silu(x: Scalar) -> Scalar:
    return x / (1 + functions.normal_exp(-x))


@gradient("silu")
def _silu_gradient(g: Term, x: Term) -> Term:
    gate = apply("sigmoid", x)
    return g * (gate * (1 + x * (1 - gate)))


lowers_elementwise("tanh")(functions.tanh)


@gradient("tanh")
def _tanh_gradient(g: Term, _: Term, *, y: Term) -> Term:
    return g * (1 - y * y)


@lowers_elementwise("gelu")
def gelu(x: Scalar) -> Scalar:
    return 0.5 * x * (1 + functions.erf(x * math.sqrt(0.5)))


@gradient("gelu")
def _gelu_gradient(g: Term, x: Term) -> Term:
    density = apply("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return g * ((apply("erf", x * math.sqrt(0.5)) + 1) * 0.5 + x * density)


@lowers_elementwise("fast_gelu")
def fast_gelu(x: Scalar) -> Scalar:
    cubic = x + _FAST_GELU_CUBIC * x * x * x
    return 0.5 * x * (1 + functions.tanh(cubic * math.sqrt(2 / math.pi)))


@gradient("fast_gelu")
def _fast_gelu_gradient(g: Term, x: Term) -> Term:
    scale, cubic = math.sqrt(2 / math.pi), x * x * x * _FAST_GELU_CUBIC
    gate = apply("tanh", (x + cubic) * scale)
    return g * ((1 + gate + (x + cubic * 3) * scale * (1 - gate * gate)) * 0.5)


@lowers_elementwise("quick_gelu")
def quick_gelu(x: Scalar) -> Scalar:
    return x * (1 / (1 + functions.normal_exp(-(x * _QUICK_GELU_SCALE))))


gradient("quick_gelu")(lambda g, x: _silu_gradient(g, x * _QUICK_GELU_SCALE))


@lowers_elementwise("elu")
def elu(x: Scalar, *, alpha: float) -> Scalar:
    return select(x > 0, x, alpha * functions.expm1(x))


@gradient("elu")
def _elu_gradient(g: Term, x: Term, *, alpha: float) -> Term:
    return where(x > 0, g, g * alpha * apply("exp", _not_positive(x)))


def _not_positive(x: Term) -> Term:
    """An overflow in the branch that is not taken would make a second gradient NaN."""
    return where(x > 0, 0, x)


@lowers_elementwise("celu")
def celu(x: Scalar, *, alpha: float) -> Scalar:
    return select(x > 0, x, alpha * functions.expm1(x / alpha))


@gradient("celu")
def _celu_gradient(g: Term, x: Term, *, alpha: float) -> Term:
    return g * apply("exp", _not_positive(x) / alpha)


@lowers_elementwise("selu")
def selu(x: Scalar) -> Scalar:
    return _SELU_SCALE * elu(x, alpha=_SELU_ALPHA)


gradient("selu")(lambda g, x: _elu_gradient(g * _SELU_SCALE, x, alpha=_SELU_ALPHA))


@lowers_elementwise("softsign")
def softsign(x: Scalar) -> Scalar:
    return x / (1 + abs(x))


gradient("softsign")(lambda g, x: g / apply("square", 1 + apply("abs", x)))


@lowers_elementwise("log_sigmoid")
def log_sigmoid(x: Scalar) -> Scalar:
    return minimum(x, 0) - functions.log1p(functions.exp(-abs(x)))


gradient("log_sigmoid")(lambda g, x: g * apply("sigmoid", -x))


@lowers_elementwise("softplus")
def softplus(x: Scalar, *, beta: float, threshold: float) -> Scalar:
    scaled = x * beta
    return select(scaled > threshold, x, -log_sigmoid(-scaled) / beta)


@gradient("softplus")
def _softplus_gradient(g: Term, x: Term, *, beta: float, threshold: float) -> Term:
    return where(x * beta > threshold, g, g * apply("sigmoid", x * beta))


@lowers_elementwise("mish")
def mish(x: Scalar) -> Scalar:
    """`x * tanh(log(1 + exp(x)))`, with the logarithm cancelled against the tanh."""
    growth = functions.normal_exp(minimum(x, _TANH_IS_ONE))
    numerator = growth * (growth + 2)
    return x * (numerator / (numerator + 2))


@gradient("mish")
def _mish_gradient(g: Term, x: Term) -> Term:
    gate = apply("tanh", apply("softplus", x))
    return g * (gate + x * ((1 - gate * gate) * apply("sigmoid", x)))


define("softmax", "in -> out", Trait.FLOAT)
define("log_softmax", "in -> prob", Trait.FLOAT)


@type_rule("softmax log_softmax")
def _softmax(x: TensorType) -> TensorType:
    axis_index(-1, x.rank)
    return x


@lowers("softmax")
def softmax(x: Tensor) -> Tensor:
    if uses_named_ops() and x.rank:
        return cast(named_softmax(cast(x, working_dtype(x.dtype))), x.dtype)
    weights = elementwise(functions.normal_exp, _below_row_maximum(x))
    totals = sum_over(weights, [-1], keepdims=True)
    return elementwise(operator.truediv, weights, totals, dtype=x.dtype)


@gradient("softmax")
def _softmax_gradient(g: Term, _: Term, *, y: Term) -> Term:
    return (g - (g * y).sum([-1], keepdims=True)) * y


@lowers("log_softmax")
def log_softmax(x: Tensor) -> Tensor:
    shifted = _below_row_maximum(x)
    totals = sum_over(elementwise(functions.normal_exp, shifted), [-1], keepdims=True)
    return elementwise(operator.sub, shifted, elementwise(functions.log, totals), dtype=x.dtype)


@gradient("log_softmax")
def _log_softmax_gradient(g: Term, _: Term, *, y: Term) -> Term:
    return g - apply("exp", y) * g.sum([-1], keepdims=True)


def _below_row_maximum(x: Tensor) -> Tensor:
    x = cast(x, working_dtype(x.dtype))
    return elementwise(operator.sub, x, reduce(x, [-1], -math.inf, maximum, keepdims=True))
