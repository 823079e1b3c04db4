"""Reductions, scans and orderings."""

from __future__ import annotations

from oneflow_iree.checks.fuzz.draft import FLOATS, NUMBERS, Draft, Extremes, need, recipe, with_size
from oneflow_iree.checks.fuzz.recipes.elementwise import away_from_zero


@recipe(9, extremes=Extremes.NAN)
def total(d: Draft) -> str:
    x = d.operand((*NUMBERS, "bool"), least=1)
    axes = d.axes(x)
    over = f"{axes}, keepdim={d.chance()}"
    if not x.is_float:
        return d.choice(f"{x}.sum({over})", f"{x}.sum()")
    like = d.other([1 if axis in axes else size for axis, size in enumerate(x.shape)], x.dtype)
    return d.choice(
        *[f"{x}.sum({over})", f"{x}.mean({over})"] * 2,
        f"{x}.sum()",
        f"flow.nansum({x}, {over})",
        f"flow._C.reduce_sum_like({x}, {like}, {axes})",
    )


@recipe(7)
def statistic(d: Draft) -> str:
    x = d.operand(least=1)
    axis, keep = d.axis(x), f"keepdim={d.chance()}"
    return d.choice(
        f"{x}.var({d.axes(x)}, unbiased={d.chance()}, {keep})",
        f"{x}.std({axis}, {keep})",
        f"{x}.prod({axis}, {keep})",
        f"flow.logsumexp({x}, {axis}, {keep})",
        f"flow.linalg.vector_norm({x}, {d.choice(0, 1, 2, 3)}, dim={axis}, {keep})",
        f"flow._C.sqrt_square_sum({x})",
    )


@recipe(8, exact=True, extremes=Extremes.ORDERED)
def extreme(d: Draft) -> str:
    x = d.operand(NUMBERS, least=1)
    name, axis, keep = d.choice("max", "min"), d.axis(x), f"keepdim={d.chance()}"
    return d.choice(
        f"{x}.{name}()",
        f"flow.a{name}({x}, {d.axes(x)}, {keep})",
        f"flow.{name}({x}, {axis}, {keep})",
        f"{x}.arg{name}({axis}, {keep})",
        f"{x}.arg{name}()",
    )


@recipe(2, exact=True)
def staged_extreme(d: Draft) -> str:
    x = d.operand(least=2)
    name, axis = d.choice("max", "min"), d.axis(x)
    return d.choice(
        f"flow._C.reduce_{name}_device_stage({x}, [{axis}])",
        f"flow._C.reduce_{name}_global_stage({x}, {d.other(x.shape, 'int32')}, [{axis}])",
    )


@recipe(2, exact=True, extremes=Extremes.ALL)
def quantifier(d: Draft) -> str:
    x = d.operand((*NUMBERS, "bool"), least=1)
    return f"flow.{d.choice('any', 'all')}({x}, {d.axis(x)}, {d.chance()})"


@recipe(3, extremes=Extremes.NOT_FINITE)
def scan(d: Draft) -> str:
    x = d.operand((*FLOATS, "int64", "int32"), least=1)
    return f"flow.{d.choice('cumsum', 'cumprod') if x.is_float else 'cumsum'}({x}, {d.axis(x)})"


@recipe(6)
def softmax(d: Draft) -> str:
    x = d.operand(least=1)
    axis = d.choice(x.rank - 1, d.axis(x))
    mask = f"flow.arange({x.shape[axis]}).reshape({with_size((1,) * x.rank, axis, -1)}) > 2"
    step = d.choice(
        *[f"{x}.softmax({axis})"] * 2,
        f"flow.log_softmax({x}, {axis})",
        f"{x}.masked_fill({mask}, -np.inf).softmax({axis})",
    )
    return away_from_zero(d, step) if "log_softmax" in step else step


@recipe(6, exact=True, extremes=Extremes.ORDERED)
def ordering(d: Draft) -> str:
    x = d.operand(NUMBERS, least=1)
    axis = d.axis(x)
    count = d.between(1, min(x.shape[axis], 5))
    return d.choice(
        f"flow.sort({x}, {axis}, descending={d.chance()})",
        f"{x}.argsort({axis}, descending={d.chance()})",
        f"flow.topk({x}, {count}, dim={axis})",
        f"flow.topk({x}, {count}, dim={axis}, largest={not x.is_float})",
        f"flow.median({x})",
        f"flow.median({x}, {axis}, keepdim={d.chance()})",
    )


@recipe(2)
def metric(d: Draft) -> str:
    x = d.operand(("float32",), least=2, most=2)
    rows, classes = x.shape
    need(x.array.size > 1)
    return d.choice(
        f"flow.in_top_k({d.indices((rows,), classes)}, {x}, {d.between(1, 3)})",
        f"flow._C.roc_auc_score({d.indices((x.array.size,), 2)}, {x}.flatten().abs())",
    )
