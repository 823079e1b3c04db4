"""Matrix products, linear algebra and attention."""

from __future__ import annotations

from oneflow_iree.checks.fuzz.draft import Draft, Extremes, Operand, Recipe, need, recipe


@recipe(6, extremes=Extremes.NOT_FINITE)
def linear(d: Draft) -> str:
    x = d.operand(least=2, most=4)
    features = d.choice(d.size(), x.shape[-1])
    bias = f", {d.weight((features,), x.dtype)}" if d.chance(0.7) else ""
    return f"F.linear({x}, {d.weight((features, x.shape[-1]), x.dtype)}{bias})"


@recipe(8, extremes=Extremes.NOT_FINITE)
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


@recipe(3, extremes=Extremes.NOT_FINITE)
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


def _attention(d: Draft) -> str:
    return attention_of(d, d.operand(least=3, most=3))[0]


def attention_of(d: Draft, x: Operand) -> tuple[str, int]:
    """A statement and an expression, and the size of the result's last axis."""
    heads, size = d.choice(1, 2, 3, 4), d.choice(1, 2, 5, 16, 17)
    is_time_major = d.chance(0.3)
    batch, tokens = x.shape[1::-1] if is_time_major else x.shape[:2]
    split, merge = ((1, 2, 0, 3), (2, 0, 1, 3)) if is_time_major else ((0, 2, 1, 3),) * 2
    scores = f"t[0] {d.choice('* 0.3 ', '')}@ t[1].transpose(-1, -2){d.choice('', ' / 3')}"
    shape = d.choice((batch, 1, 1, tokens), (heads, tokens, tokens))
    scores = d.choice(
        f"({scores})",
        f"({scores} + {d.other(shape, x.dtype)})",
        f"({scores}).masked_fill({d.other(shape, 'bool')}, -1e4)",
    )
    return (
        f"t = [part.permute{split} for part in {_projections(d, x, heads, size)}]; "
        f"({scores}.softmax(-1) @ t[2]).permute{merge}.reshape{(*x.shape[:2], -1)}"
    ), heads * size


def _projections(d: Draft, x: Operand, heads: int, size: int) -> str:
    """Queries, keys and values, whose last axes are the head and the feature."""

    def projection(*shape: int) -> str:
        width = heads * size * (1 if shape == (heads, size) else 3)
        weight = d.weight((width, x.shape[-1]), x.dtype, -0.3, 0.3)
        bias = f", {d.weight((width,), x.dtype)}" if d.chance(0.7) else ""
        return f"F.linear({x}, {weight}{bias}).reshape{(*x.shape[:2], *shape)}"

    match d.choice("separate", "packed", "interleaved"):
        case "separate":
            return f"({', '.join(projection(heads, size) for _ in range(3))})"
        case "packed":
            return f"{projection(3, heads, size)}.unbind(2)"
    return f"{projection(heads, 3 * size)}.chunk(3, -1)"


ATTENTION = Recipe("attention", _attention, share=1, is_exact=False)
"""Multi-head attention as our passes fuse it. It is not registered: only a pattern asks for it."""
