# A tensor's value as a Python number, and a tensor where OneFlow wants a number.
# REQUIRES: oneflow
# RUN: %differential %s
import math

import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f16, f32, f64, i32, i64

FLOATS = {
    "factor": lambda x, v: x / x.abs().max().item(),
    "on the left": lambda x, v: (v.item() - x, v.item() / x, v.item() * x, 2 ** v.item() + x),
    "minus": lambda x, v: (x - v.item(), x.clone().sub_(v.item()), x.clone().div_(v.item())),
    "arithmetic": lambda x, v: x * (1 - (v.item() + 2) ** 2 / -v.item()) + abs(v.item() - 9),
    "compared": lambda x, v: (x > v.item(), x == v.item(), flow.where(x < v.item(), v.item(), 0.5)),
    "float": lambda x, v: x * float(v) + float(x.sum().item()),
    "math": lambda x, v: x / math.sqrt(v.item()) + math.log(v) * math.exp(v.item()),
    "rounded": lambda x, v: x * int(v * 7) + math.floor(-v.item()) + math.ceil(v.item()) * x,
    "max": lambda x, v: x / max(x.sum().item(), 1e-3),
    "clamp": lambda x, v: (x.clamp(max=v), flow.clamp(x, -v, v), x.clamp(min=v.item())),
    "clamp at its bound": lambda x, v: x.clamp(x.min().item(), x.max().item()),
    "threshold": lambda x, v: flow.nn.functional.threshold(x, threshold=-v, value=v),
    "full": lambda x, v: (
        flow.full((3,), v),
        flow.full((2,), v.item()),
        x.new_full((2,), v.item()),
    ),
    "fill": lambda x, v: (x.masked_fill(x > 0, v), x.clone().fill_(v.item())),
    "tensor": lambda x, v: flow.tensor([v.item(), 2.0]) + flow.tensor(v.item()),
    "returned": lambda x, v: {"sum": x.sum().item(), "count": (x > 0).sum().item(), "x": x},
    "list": lambda x, v: sum(a * x for a in x[0].tolist()),
    "printed": lambda x, v: (f"{v.item():.3f}", "%.3f" % v.item(), x * 2)[2],  # noqa: UP031
    "type": lambda x, v: x * (2 if type(v.item()) is float else 3),
}
for name, program in FLOATS.items():
    is_slow = name not in ("factor", "compared", "math", "clamp", "full", "returned")
    case(f"float/{name}", program, f32(2, 3), f32(low=0.3, high=2), slow=is_slow)
for name in ("factor", "float", "math", "clamp", "full", "tensor"):
    inputs = f32("n", 3), f32(low=0.3, high=2)
    case(f"dynamic/{name}", FLOATS[name], *inputs, sizes=[{"n": 4}, {"n": 9}], slow=name != "math")
case("promotes integers", lambda x, v: (x * v.item(), x + int(v)), i32(4), f32(low=1, high=5))
case(
    "negative zero",
    lambda x, v: (x / v.item(), x / -v.item()),
    *(np.float32([1]), np.array(-0.0, np.float32)),
    expected=(np.float32([-np.inf]), np.float32([np.inf])),
)
case("keeps float16", lambda x, v: x * v.item(), f16(4), f32())
case("in 64 bits", lambda x, v: x * ((v.item() + 1e-12) - v.item()) * 1e12, f64(3), np.array(1.0))


def then_written(x):
    y = x.clone()
    first = y[0].item()
    y += 1
    y[1] = first
    return y * first


case("is a copy", then_written, f32(3))


def divisions(a, b):
    a, b = a.item(), b.item()
    return a // b, a % b, a / b, round(a / b), a**2


for a, b in [(7, 2), (-7, 2), (5, -2), (-6, -3), (7.5, -2.0)]:
    case(f"python's division/{a} by {b}", divisions, np.array(a), np.array(b))
for a in (1.0, -1.0):
    case(f"python's division/{a} by inf", divisions, np.array(a), np.array(np.inf), slow=True)
for name, (program, fits, beyond) in {
    "sum": (lambda n: n + 1, 2**63 - 2, 2**63 - 1),
    "difference": (lambda n: -2 - n, 2**63 - 2, 2**63 - 1),
    "product": (lambda n: n * 2**40 % 1000, -(2**23), 2**23),
    "power": (lambda n: n**3, 2**21 - 1, 2**40),
    "abs": (abs, 1 - 2**63, -(2**63)),
    "quotient": (lambda n: n // -1, 1 - 2**63, -(2**63)),
}.items():
    of_item = lambda x, program=program: program(x.item())  # noqa: E731
    case(f"64 bits/{name}", of_item, np.array(fits), slow=True)
    case(f"64 bits/{name}/beyond", of_item, np.array(beyond), raises="beyond 64", slow=True)
case(
    "64 bits/exact quotients",
    lambda n, k: (n.item() // k.item(), -n.item() // 7, divmod(n.item(), 1), n // k.item()),
    *(np.array(1_700_000_000_123_456_789), np.array(3)),
)
case(
    "64 bits/exact quotient by a size",
    lambda x: (x + 1_700_000_000_123_456_789) // len(x),
    i64("n"),
    sizes=[{"n": 3}, {"n": 1}],
    slow=True,
)
for name, limit, options in [("apart", 2.0**54, {}), ("alike", 2.0**53, {"raises": "past 2"})]:
    case(
        f"64 bits/compared with a float/{name}",
        lambda n, limit: n + 1 if n.item() > limit.item() else n,
        *(np.array(2**53 + 1), np.array(limit)),
        **options,
        slow=True,
    )
case("by zero", divisions, np.array(1), np.array(0), raises="divides a number by zero")
case("domain", lambda x: x * math.sqrt(x.item()), np.float32([-1]), raises="outside its domain")

SIZES = {
    "zeros": lambda x, n: flow.zeros(n.item(), 2) + x[0],
    "slice": lambda x, n: x[: n.item()].sum(0),
    "slice by a tensor": lambda x, n: x[:n] * 2,
    "int": lambda x, n: x[: int(n)] + x[: int(n)],
    "index": lambda x, n: x[n.item()],
    "expand": lambda x, n: x[:1].expand(n.item() * 2, 2),
}
for name, program in SIZES.items():
    for count in (0, 3):
        is_slow = count == 0 or name not in ("slice", "index")
        case(f"size/{name}/{count}", program, f32(5, 2), np.array(count), slow=is_slow)
case("size/joined", lambda x, n: flow.cat([x, flow.ones(n.item())]), f32(3), np.array(2))
case("size/negative", SIZES["zeros"], f32(5, 2), np.array(-1), raises="used as a size")
case("size/huge", SIZES["zeros"], f32(5, 2), np.array(2**31), raises="from 0 to 2147483647")
case(
    "returns sizes",
    lambda x: (x.shape[0], x.numel() / 4, x.shape, x + 1),
    f32("n", 2),
    sizes=[{"n": 3}, {"n": 8}],
)

for name, program, message in [
    ("range", lambda x, n: sum(x for _ in range(n.item())), "data-dependent shape"),
    ("numpy", lambda x, n: x * np.sqrt(x.numpy()), "data-dependent value"),
    ("through C", lambda x, n: x * sum(map(float, [n, n])), "data-dependent value"),
    ("is", lambda x, n: x if n.item() is len(x) else -x, "'is' compares a tensor's value"),
    ("text", lambda x, n: x if str(n.item()).startswith("-") else -x, "reads a string"),
    ("old text", lambda x, n: x if "%d" % n.item() == "0" else -x, "reads a string"),  # noqa: UP031
    ("key", lambda x, n: x * {1: 2.0}.get(n.item(), 3.0), "data-dependent value"),
    (
        "constant",
        lambda x, n: flow.nn.functional.leaky_relu(x, x[0].item()),
        "data-dependent value",
    ),
]:
    case(f"refused/{name}", program, f32(3), i64(low=1, high=3), raises=message)
