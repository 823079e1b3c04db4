# REQUIRES: oneflow
# RUN: %differential %s
"""Eager gets the compiled model's uniform draws here. `distributions.py` checks the outcome."""

import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, i64

TWICE = [{}, {}]
SIZES = [{"n": 3}, {"n": 70}, {"n": 1}]

case(
    "three_kinds",
    lambda x: (
        flow.rand(5, 7) + x,
        flow.rand(9, dtype=flow.float64),
        flow.randint(-3, 2**62, (9,)),
    ),
    f32(7),
    sizes=TWICE,
    ops="random_uniform random_integers",
)
case("rand/float16", lambda x: flow.rand(size=(2, 9), dtype=flow.float16), f32(1), slow=True)
case(
    "any_size",
    lambda x: (
        x + flow.rand(x.shape),
        x * flow.randn_like(x),
        flow.randn(len(x), 2),
        flow.randint(len(x), (len(x), 2)),
        flow.randint_like(x, 2, high=5, dtype=flow.int32),
        x[flow.randperm(len(x))],
    ),
    f32("n", 3),
    sizes=SIZES,
    slow=True,
)
case("randperm/empty", lambda x: (x * 2, flow.randperm(0)), f32(2), slow=True)
case("size_from_data", lambda x: flow.randn_like(x[x > 0]), f32(30), sizes=TWICE, slow=True)
case("normal", lambda x: x + flow.normal(1.0, 3.0, 40, dtype=flow.float64), f64(40), slow=True)
case(
    "numbers_from_data",
    lambda x, n: (flow.normal(x, 2.0, 9), flow.randint(n.item(), (9,))),
    f32(),
    i64(low=2, high=9),
    slow=True,
)
case(
    "bernoulli",
    lambda p: (flow.bernoulli(p), p.bernoulli(0.2, dtype=flow.int8)),
    f32(40, low=0, high=1),
    slow=True,
)


def filled(x):
    y = x * 2
    y[0].uniform_(-1, 3)
    y[1].normal_(2, 3)
    y[2].exponential_(4)
    y[3].bernoulli_(0.3)
    nn.init.trunc_normal_(y[4])
    return y.detach(), flow.empty(9, dtype=flow.int64).uniform_(3, 7)


case("in_place", filled, f32(6, 9), slow=True)
case(
    "multinomial",
    lambda x: [flow.multinomial(x, *how) for how in [(1,), (3,), (9, True)]],
    f32("n", 7, low=0, high=1),
    sizes=SIZES,
    slow=True,
)
case(
    "categorical",
    lambda x: flow.distributions.Categorical(probs=x.softmax(1)).sample(),
    f32(9, 5),
    slow=True,
)
case(
    "gumbel_softmax",
    lambda x: (nn.functional.gumbel_softmax(x, 0.5), nn.functional.gumbel_softmax(x, 2, 0, True)),
    f32(4, 6),
    slow=True,
)
case(
    "default_generator", lambda x: flow.rand(3, generator=flow.default_generator), f32(1), slow=True
)


def with_its_own_gradient(x):
    noise = flow.randn(9, requires_grad=True)
    return flow.autograd.grad((noise * noise * x.detach()).sum(), noise)


class NoisyBackward(flow.autograd.Function):
    forward = staticmethod(lambda _, x: x * 2)
    backward = staticmethod(lambda _, g: g + flow.rand(3))


case("requires_grad", with_its_own_gradient, f32(9), slow=True)
case(
    "refused/backward",
    lambda x: flow.autograd.grad(NoisyBackward.apply(y := x.detach().requires_grad_()).sum(), y),
    f32(3),
    raises="draw them in its forward",
)


def seeds_itself(x):
    flow.manual_seed(0)
    return x + flow.rand(3)


def rewinds(x):
    y = x + flow.rand(3)
    flow.default_generator.manual_seed(0)
    return y


case("refused/seeding", seeds_itself, f32(3), raises="seeds OneFlow's generator and also draws")
case("refused/rewinding", rewinds, f32(3), raises="seeds OneFlow's generator and also draws")
for name, program, message in [
    ("generator", lambda x: flow.rand(3, generator=flow.Generator()), "generator= cannot be"),
    ("bounds", lambda x: flow.randint(3, 3, (2,)), "must be less than the upper"),
    ("integers", lambda x: flow.randn(3, dtype=flow.int64), "draws floats"),
    ("probability", lambda x: x.bernoulli(1.5), "between 0 and 1"),
    ("samples", lambda x: flow.multinomial(x, 4), "at most all categories"),
]:
    case(f"refused/{name}", program, f32(3), raises=message)
NEGATIVE = np.float32([0.5, -0.1])
case("refused/probabilities", flow.bernoulli, NEGATIVE, raises="between 0 and 1", slow=True)
case(
    "refused/weights", lambda x: flow.multinomial(x, 1), NEGATIVE, raises="not negative", slow=True
)
