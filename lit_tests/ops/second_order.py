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


def slope(name, function, *inputs, ops=""):
    """Only a case that names OneFlow's gradient ops is quick."""

    def program(x, *others):
        y = function(x, *others)
        return flow.autograd.grad((y * y + y).sum(), x, create_graph=True)[0]

    case(name, program, *inputs, ops=ops, slow=not ops)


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
IMAGE, CHANNELS = f32(2, 2, 5, 4), f32(2, low=0.5)
WEIGHT = f32(3, 2, 3, 2)
slope("conv", lambda x, w: F.conv2d(x, w, None, 2, 1), IMAGE, WEIGHT, ops="conv_data_grad")
slope(
    "conv/of_weight", lambda w, x: F.conv2d(x, w, None, 2, 1), WEIGHT, IMAGE, ops="conv_filter_grad"
)
slope("max_pool", nn.MaxPool2d(3, 2, 1), IMAGE)
slope("avg_pool", nn.AvgPool2d(3, 2, 1), IMAGE)
slope("adaptive_avg_pool", nn.AdaptiveAvgPool2d((2, 3)), IMAGE)


def in_each_rank(op, *window):
    pool = op.removesuffix("_")

    def program(*inputs):
        pooled = (getattr(F, f"{pool}{x.ndim - 2}d")(x, *window) for x in inputs)
        return tuple(
            flow.autograd.grad(sum((y * y).sum() for y in pooled), inputs, create_graph=True)
        )

    ops = " ".join(f"{op}{rank}d_grad" for rank in (1, 2, 3))
    case(f"{pool}/each_rank", program, f32(2, 2, 5), IMAGE, f32(1, 2, 3, 5, 4), ops=ops)


in_each_rank("max_pool_", 3, 2, 1)
in_each_rank("avg_pool_", 3, 2, 1)
in_each_rank("adaptive_avg_pool", 2)


def curvature(norm):
    def program(*inputs):
        (first,) = flow.autograd.grad(norm(*inputs).sin().sum(), inputs[0], create_graph=True)
        return tuple(flow.autograd.grad((first * first).sum(), inputs))

    return program


def plain_batch_norm(x, gamma, beta):
    """Eager has no second gradient for its own op."""
    centred = x - x.mean([0, 2, 3], keepdim=True)
    inverse = ((centred * centred).mean([0, 2, 3], keepdim=True) + 1e-5).rsqrt()
    return centred * inverse * gamma.reshape(-1, 1, 1) + beta.reshape(-1, 1, 1)


def by_plain_ops(*arrays):
    found = curvature(plain_batch_norm)(*(flow.tensor(x, requires_grad=True) for x in arrays))
    return tuple(x.numpy() for x in found)


NORM = curvature(lambda x, *affine: flow._C.normalization(x, None, None, *affine, is_training=True))
case("batch_norm", NORM, IMAGE, CHANNELS, CHANNELS, expected=by_plain_ops, ops="normalization_grad")
