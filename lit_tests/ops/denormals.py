# REQUIRES: oneflow
# UNSUPPORTED: target-vmvx
# RUN: %differential %s
"""Denormal numbers are kept. `devices/limits.py` has a device that cannot keep them."""

import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import case, f32, seeded

PROBABILITIES = np.float32([[0, 0.5, 0.5], [1, 0, 0]])
case("epsilon", lambda p: -(p * (p + 1e-40).log()).sum(-1), PROBABILITIES)
case("floor", lambda p: p / p.clamp(min=1e-42), PROBABILITIES)
case("float64_epsilon", lambda p: (p.double() + 1e-320).log(), PROBABILITIES)
case("product", lambda x: x * 1e-20 * 1e-20, f32(300, 300))
case("layer", seeded(nn.Linear(16, 16, bias=False)), np.full((4, 16), 1e-38, np.float32))
LOGITS, ONE = np.float32([[-80], [-87.5], [-89], [-92]]), flow.ones(1, 1)
# On the way to the gradient of these, float32 overflows.
case("sigmoid", lambda x: x.detach().sigmoid().log(), LOGITS)
case("sigmoid/of_a_layer", lambda x: (x.detach() @ ONE).sigmoid().log(), LOGITS)

for dtype, exponents in (("float32", [-87.5, -88, -90, -95]), ("float64", [-709, -712, -730])):
    TINY = np.finfo(dtype).tiny * np.array([0.9, 0.5, 0.013, 2**-20], dtype)
    for name in ("log", "log2", "log10", "sqrt", "rsqrt", "sign", "ceil", "lgamma"):
        case(f"{name}/{dtype}", getattr(flow, name), TINY, slow=name not in ("log", "log2"))
    for name in ("tanh", "erf", "expm1", "log1p", "sin", "asin", "sinh", "asinh", "atanh"):
        case(f"{name}/{dtype}", getattr(flow, name), TINY, slow=True)
    case(f"exp/{dtype}", flow.exp, np.array(exponents, dtype))
    case(f"pow/{dtype}", lambda x: x**0.3, TINY)
    case(f"fmod/{dtype}", flow.fmod, TINY * 7, TINY[::-1].copy())
    case(f"positive/{dtype}", lambda x: x > 0, TINY)
    SMALLEST = np.finfo(dtype).smallest_subnormal * np.array([1, -1], dtype)
    case(f"sinh/{dtype}/smallest", lambda x: flow.sinh(x) / x, SMALLEST, slow=True)
