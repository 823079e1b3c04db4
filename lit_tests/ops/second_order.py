# REQUIRES: oneflow
# RUN: %differential %s
"""Each program gives a gradient, so its gradient case checks a gradient of the second order."""

import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, i64

FUNCTIONS = """abs acos asin asinh atan atanh cos cosh erf erfc exp expm1 log log1p log2
reciprocal rsqrt sigmoid sin sinh sqrt square tan tanh"""
ACTIVATIONS = "celu elu gelu hardswish leaky_relu logsigmoid mish relu selu silu softplus softsign"
X, UNIT = f32(3, 5), f32(3, 5, low=0.1, high=0.9)


def slope(name, function, *inputs):
    def program(x, *others):
        y = function(x, *others)
        return flow.autograd.grad((y * y + y).sum(), x, create_graph=True)[0]

    case(name, program, *inputs, slow=True)


for name in FUNCTIONS.split():
    slope(name, getattr(flow, name), UNIT)
for name in ACTIVATIONS.split():
    slope(name, {"elu": nn.ELU(), "leaky_relu": nn.LeakyReLU()}.get(name) or getattr(F, name), X)
slope("pow", flow.pow, UNIT, X)
slope("scalar_pow", lambda x: x**2.5 + 3**x, UNIT)
slope("div", lambda x, y: y / x, UNIT, f32(5))
slope("softmax", lambda x: x.softmax(1), X)
slope("cross_entropy", F.cross_entropy, X, i64(3, low=0, high=5))
slope("bce", nn.BCELoss(), UNIT, UNIT)
slope("bce_with_logits", nn.BCEWithLogitsLoss(), X, UNIT)
slope("smooth_l1", nn.SmoothL1Loss(), X, X)
slope("var", lambda x: x.var(1), X)
