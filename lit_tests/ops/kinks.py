# REQUIRES: oneflow
# RUN: %differential %s
"""Where a function has no one slope, or a NaN is masked. These are here for their gradients."""

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32

nan, inf = np.nan, np.inf
STEPS = np.float32([-2, -1, -0.0, 0, 1, 2, 6])
TIED = np.float32([[1, 3, 3, 1], [2, 2, 2, 2], [0, -0.0, 5, 1]])
ZEROS = np.float32([[2, 0, 3, 4], [0, 5, 0, 2], [2, 3, 4, 0], [1, 2, 3, 4]])
COUNTS = np.int32([[1, 2, 3, 4]] * 3)

for name in ("max", "min"):
    whole, pairwise, over = (getattr(flow, x) for x in (name, f"{name}imum", f"a{name}"))
    case(f"tie/{name}imum", pairwise, TIED, TIED[::-1].copy())
    case(f"tie/{name}imum/broadcast", pairwise, STEPS[:, None], STEPS)
    case(f"tie/{name}imum/itself", lambda x, f=pairwise: f(x, x), STEPS, slow=True)
    case(f"tie/{name}/rows", lambda x, f=over: f(x, 1), TIED)
    case(f"tie/{name}/all", whole, TIED[:2], slow=True)
    case(f"tie/{name}/with_indices", lambda x, f=whole: f(x, 1)[0], TIED, slow=True)
    case(
        f"tie/{name}/device_stage",
        lambda x, op=f"reduce_{name}_device_stage": getattr(flow._C, op)(x, [1])[0],
        TIED,
        slow=True,
    )
    case(
        f"tie/{name}/global_stage",
        lambda x, n, op=f"reduce_{name}_global_stage": getattr(flow._C, op)(x, n, [1], True)[0],
        TIED,
        COUNTS,
        slow=True,
    )
case("tie/infinity_norm", lambda x: flow.linalg.vector_norm(x, inf), STEPS[:-1], slow=True)

case("kink/clamp", lambda x: (x.clamp(-1, 2), x.clamp(min=0), x.clamp(max=1)), STEPS)
case("kink/relu6", nn.ReLU6(), STEPS)
case("kink/prelu", F.prelu, STEPS[None], f32(1), slow=True)
case("kink/softplus", nn.Softplus(2, 2), STEPS, slow=True)
case("kink/l1_loss", nn.L1Loss(reduction="none"), STEPS, STEPS[::-1].copy(), slow=True)
case("kink/smooth_l1", lambda x: nn.SmoothL1Loss(reduction="none")(x, x.detach() * 0), STEPS)
case(
    "kink/smooth_l1/beta_zero",
    nn.SmoothL1Loss(reduction="none", beta=0.0),
    TIED,
    ZEROS[:3],
    slow=True,
)
case("kink/fmod", flow.fmod, STEPS[:, None], np.float32([1, -2, 3]), slow=True)

case("zero/prod", lambda x: x.prod(1), ZEROS)
case("zero/cumprod", lambda x: x.cumprod(1), ZEROS)
case("zero/norm", lambda x: x.norm(dim=1), np.float32([[0, 0], [3, 4]]))
case("zero/norm/all", flow.norm, np.float32([0, 0]), slow=True)
case("zero/std", lambda x: x.std(1), TIED, slow=True)
case("zero/pow", flow.pow, ZEROS, ZEROS.T.copy(), slow=True)

# A gradient of 0 times an infinite slope is NaN, though the result was never used.
case("masked/sqrt", lambda x: flow.where(x > 0, x.sqrt(), x), STEPS)
case("masked/log", lambda x: x.log().masked_fill(x <= 0, 0), STEPS)
case("masked/div", lambda x, y: flow.where(y != 0, x / y, x), f32(7), STEPS, slow=True)
case("masked/floor", lambda x: x.abs().sqrt().floor(), STEPS, slow=True)
case("masked/twice", lambda x: flow.where(x > 0, flow.where(x > 0, x, x + 9).log(), x), STEPS)
# Eager's slope is a float64, so it stays finite up to 709.
FAR_OUT = np.float32([-800, -100, -1, 1, 89, 100, 200, 700, 800])
for name in ("exp", "expm1", "sinh", "cosh"):
    case(
        f"masked/{name}",
        lambda x, name=name: flow.where(x.abs() < 2, getattr(flow, name)(x), x),
        FAR_OUT,
        slow=name != "exp",
    )
MASKED = np.float32([[1, -inf, 2], [-inf, 0, -inf]])
case("masked/log_softmax", lambda x: x.log_softmax(1), MASKED)
case("masked/logsumexp", lambda x: flow.logsumexp(x, 1, True), MASKED, slow=True)
case("masked/cross_entropy", F.cross_entropy, MASKED, np.int64([2, 1]), slow=True)
case("masked/beside_nan", flow.maximum, STEPS[:2], np.float32([nan, 1]), slow=True)
