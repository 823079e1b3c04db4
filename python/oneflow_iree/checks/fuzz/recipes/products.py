"""Matrix products and linear algebra."""

from __future__ import annotations

from oneflow_iree.checks.fuzz.draft import Draft, need
from oneflow_iree.checks.fuzz.recipes.registry import recipe


@recipe(6)
def linear(d: Draft) -> str:
    x = d.operand(least=2, most=4)
    features = d.choice(d.size(), x.shape[-1])
    bias = f", {d.weight((features,), x.dtype)}" if d.chance(0.7) else ""
    return f"F.linear({x}, {d.weight((features, x.shape[-1]), x.dtype)}{bias})"


@recipe(8)
def matmul(d: Draft) -> str:
    x = d.operand(least=2, most=4)
    *batch, rows, inner = x.shape
    batch = d.choice(batch, batch, [], [d.choice(1, size) for size in batch])
    size = d.choice(d.size(), rows, inner)
    return d.choice(
        f"{x} @ {d.other((*batch, inner, size), x.dtype)}",
        f"{x} @ {d.other((*batch, size, inner), x.dtype)}.transpose(-1, -2)",
        f"{d.other((*batch, size, rows), x.dtype)} @ {x}",
    )


@recipe(3)
def vector_product(d: Draft) -> str:
    x = d.operand(least=1, most=2)
    first, last = (d.other((size,), x.dtype) for size in (x.shape[0], x.shape[-1]))
    if x.rank == 1:
        return d.choice(f"flow.dot({x}, {last})", f"{x} @ {d.other((*x.shape, d.size()), x.dtype)}")
    return d.choice(f"flow.mv({x}, {last})", f"{first} @ {x}")


@recipe(1)
def cross(d: Draft) -> str:
    x = d.operand(least=1)
    need(x.shape[-1] >= 3)
    return f"flow.linalg.cross({x}[..., :3], {d.other((*x.shape[:-1], 3), x.dtype)})"


@recipe(1)
def inverse(d: Draft) -> str:
    x = d.operand(least=2, most=4)
    size = min(*x.shape[-2:], 9)
    # A dominant diagonal keeps the matrix far from singular.
    diagonal = f"flow.eye({size}, dtype=flow.{x.dtype}) * {int(abs(x.array).max() * size) + 1}"
    return f"flow.linalg.inv({x}[..., :{size}, :{size}] + {diagonal})"
