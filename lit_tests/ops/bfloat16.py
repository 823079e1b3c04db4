# bfloat16 is held in float32, so these compare float32 arrays, within float32's tolerance.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import case, f16, f32, f64, i64, seeded

BF16 = flow.bfloat16
WEIGHT = flow.tensor(np.random.default_rng(0).standard_normal((4, 3), np.float32)).to(BF16)
# Ties both ways, next to ties, the largest, denormals, and NaNs whose payload would be cut off.
EDGES = np.uint32(
    [
        *(0x3F808000, 0x3F818000, 0x3F808001, 0x3F807FFF, 0xBF818000, 0x7F7FFFFF, 0x7F7F7FFF),
        *(0xFF800000, 0x00008000, 0x00018000, 0x80000000, 0x7FC00001, 0x7FFFFFFF, 0xFFFFFFFF),
    ]
).view(np.float32)
FUNCTIONS = """abs acos asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor log log10 log1p
log2 negative reciprocal round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc"""
ACTIVATIONS = "celu gelu hardsigmoid hardswish logsigmoid mish selu silu softplus softsign"


def narrow(name, program, *inputs, slow=True, **options):
    def wrapped(*xs):
        return program(*(x.to(BF16) for x in xs))

    case(name, wrapped, *inputs, slow=slow, **options)


def written(x, y):
    x[0].add_(y[1])
    x[1] = y[0].exp()
    return x


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", flow.zeros(3, dtype=BF16))

    def forward(self, x):
        return self.total.add_(x.to(BF16)).float()


case("weight", lambda x: x @ WEIGHT.float(), f32(2, 4))
narrow("edges", lambda x: x.unbind(0), EDGES, ops="round_to_bfloat16", slow=False)
narrow("from_others", lambda *xs: xs, f64(9), f16(9), i64(9, low=-9999, high=9999))
narrow(
    "to_others", lambda x: (x.double(), x.half(), x.long(), x.bool()), f32(9, low=-999, high=999)
)
narrow("each_sum_is_rounded", lambda x, y: (x + y + y + x).float() * 3, f32(40), f32(40))
narrow("promoted", lambda x: x + x.float().exp(), f32(9))
narrow(
    "functions",
    lambda x: [getattr(flow, name)(x) for name in FUNCTIONS.split()],
    f32(9, low=0.05, high=0.95),
)
narrow("acosh", flow.acosh, f32(9, low=1, high=9))
narrow("activations", lambda x: [getattr(F, name)(x) for name in ACTIVATIONS.split()], f32(9))
narrow(
    "with_settings",
    lambda x: (
        F.leaky_relu(x, 0.1),
        F.gelu(x, approximate="tanh"),
        flow._C.quick_gelu(x),
        x.var(1),
    ),
    f32(3, 9),
)
narrow(
    "moved",
    lambda x: (flow.cat([x.T, WEIGHT]), flow.stack([x, x])[:, 1:], x.repeat(2, 1).view(-1)),
    f32(3, 5),
)
narrow("constant", lambda x: x + flow.full((4,), 0.1, dtype=BF16), f32(4))
narrow("written", written, f32(2, 5), f32(2, 5))
narrow("dynamic", lambda x: flow.cat([x, WEIGHT]).tanh(), f32("n", 3), sizes=[{"n": 2}, {"n": 5}])
narrow("branch", lambda x: x.exp() if x.float().sum() > 0 else x.sin(), f32(5))
case("table", seeded(nn.Embedding(5, 4)).to(BF16), i64(3, low=0, high=5), slow=True)
case("input", lambda x: x.exp().float(), WEIGHT, slow=True)


def slopes(x, g):
    y = x.to(BF16)
    return flow.autograd.grad([y.exp().float(), y.float()], x, [g, g])[0]


def rounded(x):
    return flow.tensor(x).to(BF16).float().numpy()


# Eager has few backward kernels for bfloat16. A tensor's gradient is summed, and then rounded once.
case(
    "gradient",
    lambda x, g: slopes(x.detach().requires_grad_(), g),
    f32(40),
    f32(40),
    expected=lambda x, g: rounded(rounded(g) * np.exp(rounded(x)) + g),
    slow=True,
)

narrow("refused/product", lambda x: x * x, f32(3), raises="cannot take bfloat16")
narrow("refused/matmul", lambda x: x @ WEIGHT, f32(2, 4), raises="cannot take bfloat16")
narrow(
    "refused/cond",
    lambda x: ofi.cond(x.float().sum() > 0, flow.exp, flow.sin, x),
    f32(3),
    raises="a branch or a loop cannot take bfloat16",
)
case("refused/state", Total(), f32(3), raises="'total' in place, which is bfloat16", slow=True)
case("refused/input", lambda x: x.add_(x), WEIGHT.clone(), raises="input 0 in place", slow=True)
