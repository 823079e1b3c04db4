# REQUIRES: oneflow
# RUN: %differential %s
import oneflow as flow
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import case, f32, i64, seeded

HERE = flow.placement("cpu", ranks=[0])
WHOLE = {"placement": HERE, "sbp": flow.sbp.broadcast}
SPLIT = {"placement": HERE, "sbp": flow.sbp.split(0)}
linear = seeded(nn.Linear(4, 3)).to_global(**WHOLE)


def on_global(name, program, *inputs, where=WHOLE, slow=True, **options):
    def wrapped(*xs):
        return program(*(x.to_global(**where) for x in xs))

    case(name, wrapped, *inputs, slow=slow, **options)


def written(take):
    """Eager has no views of a global tensor, so most of these writes do not reach `x`."""

    def program(x):
        x = x * 2
        part = take(x)
        part.add_(1)
        return x, part

    return program


def assigned(x):
    x = x + 1
    x[0] = 5.0
    x[:, 1] += x[:, 2]
    x[x > 1] = 0.0
    return x


def created(x):
    rows, where = x.shape[0], {"placement": x.placement, "sbp": x.sbp}
    ramp = flow.arange(rows, dtype=flow.float32, **where).unsqueeze(1)
    table = flow.tensor([1.0, 2.0, 3.0, 4.0], **where)
    return x * ramp + table + flow.ones(rows, 4, **where) + x.new_zeros(rows, 1) + flow.ones_like(x)


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", flow.zeros(4, **WHOLE))

    def forward(self, x):
        return self.total.add_(x.to_global(**WHOLE)) * 2


on_global("weights", linear, f32(2, 4), slow=False)
on_global("round_trip", lambda x: linear(x).to_local() + flow.ones(3), f32(2, 4), where=SPLIT)
on_global("functions", lambda x: flow.to_local(flow.to_global(x + 1, **SPLIT)), f32(2, 4))
on_global("kinds", lambda x: (x.sum(), x.is_global, x.to_local().is_global), f32(2), where=SPLIT)
on_global("resplit", lambda x: x.to_global(sbp=flow.sbp.split(1)).exp(), f32(2, 4), where=SPLIT)
on_global("partial", lambda x: x.to_global(sbp=flow.sbp.partial_sum).relu(), f32(2, 4))
on_global(
    "two_levels",
    lambda x: x.softmax(1),
    f32(2, 4),
    where={
        "placement": flow.placement("cpu", [[0]]),
        "sbp": [flow.sbp.split(0), flow.sbp.broadcast],
    },
)
on_global("created", created, f32(3, 4))
on_global("created/dynamic", created, f32("n", 4), sizes=[{"n": 3}, {"n": 1}, {"n": 6}])
on_global(
    "reshaped/dynamic",
    lambda x: linear(x.view(x.shape[0] * 2, 4)[1:]).to_global(**SPLIT).T,
    f32("n", 8),
    sizes=[{"n": 3}, {"n": 5}],
)
on_global("assigned", assigned, f32(3, 4))
on_global("gathered", lambda x, i: x[i], f32(3, 4), i64(5, low=0, high=3))
on_global("masked", lambda x: (x[x > 0], flow.nonzero(x > 0)), f32(3, 4))
on_global("lstm", seeded(nn.LSTM(4, 3)).to_global(**WHOLE), f32(5, 2, 4))
on_global("cuda_only", nn.RMSNorm(4).to_global(**WHOLE), f32(2, 4))
on_global("item", lambda x: x / x.abs().max().item(), f32(4))
on_global("branch", lambda x: x * 2 if x.sum() > 0 else x - 1, f32(4))
case("state", Total(), f32(4), sizes=[{}, {}], slow=True)
for name, take in {
    "view": lambda x: x.view(-1),
    "index": lambda x: x[0],
    "transpose": lambda x: x.T,
    "chunk": lambda x: x.chunk(2)[1],
    "detach": lambda x: x.detach(),
    "contiguous": lambda x: x.contiguous(),
    "to_local": lambda x: x.to_local(),
    "to_local/copy": lambda x: x.to_local(copy=True),
    "same_placement": lambda x: x.to_global(placement=HERE),
}.items():
    on_global(f"write/{name}", written(take), f32(2, 4), slow=name != "view")
case("write/to_global", written(lambda x: x.to_global(**SPLIT)), f32(2, 4), slow=True)
on_global(
    "write/other_sbp", written(lambda x: x.to_global(**SPLIT)), f32(2, 4), raises="in-place write"
)
on_global("write/unhooked", written(flow.atleast_3d), f32(2, 4), raises="in-place write")
on_global("write/unhooked/unread", lambda x: flow.atleast_3d(x * 2).add_(1), f32(2, 4))
case("mixed", linear, f32(2, 4), raises="mixes global and local", slow=True)
on_global(
    "cond", lambda x: ofi.cond(x.sum() > 0, flow.exp, flow.sin, x), f32(2), raises="local tensors"
)
for name, placement, message in [
    ("several_ranks", flow.placement("cpu", [0, 1]), r"ranks \[0, 1\], but .* runs on one rank"),
    ("cuda", flow.placement("cuda", [0]), "placed on cuda"),
]:
    where = {**WHOLE, "placement": placement}
    on_global(name, flow.relu, f32(2), where=where, raises=message, slow=False)
    case(f"{name}/made", lambda x, w=where: flow.ones(2, **w), f32(2), raises=message, slow=True)
