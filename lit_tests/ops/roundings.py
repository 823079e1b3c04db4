# REQUIRES: oneflow
# RUN: %differential %s
"""A multiply and an add that the program has apart round apart."""

import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, seeded

for dtype in ("float16", "float32", "float64"):
    case(
        f"bins/{dtype}",
        lambda x: (x * 100 - 7).float().long(),
        (np.arange(128) / 100).astype(dtype),
    )
case("bins/odd_size", lambda x: (x * 100 - 7).long(), np.float32(np.arange(101) / 100))


def distance_to_itself(x):
    return ((x * x)[:, None] + (x * x)[None] - 2 * x[:, None] * x[None]).sqrt().diagonal()


def rounding_error(x, y, product):
    """It is 0, unless the product is fused into the sum."""
    return x * y - product, product + x * -y


def with_product(dtype):
    x, y = np.random.default_rng(0).standard_normal((2, 8, 32)).astype(dtype)
    return x, y, x * y


case("distance_to_itself", distance_to_itself, f32(16))
case("error/float32", rounding_error, *with_product("float32"))
case("error/float64", rounding_error, *with_product("float64"))
case("error/summed", lambda x, y, z: (x * y - z).abs().sum(1), *with_product("float32"))
case("error/dynamic", lambda x: x * x - flow.square(-x), f64("n"), sizes=[{"n": 3}, {"n": 70}])
case("error/inside_an_op", lambda x, y, z: flow.addcmul(-z, x, y), *with_product("float32"))

# The kernel of a layer takes in the product and the difference after it.
IDENTITY = seeded(nn.Linear(32, 32, bias=False))
IDENTITY.weight.data.copy_(flow.eye(32))
case("error/after_a_layer", lambda x, y, z: IDENTITY(x) * y + -z, *with_product("float32"))
