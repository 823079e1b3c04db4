"""Ops that create tensors or move their elements, and writes in place."""

from __future__ import annotations

import math

from oneflow_iree.checks.fuzz.draft import (
    ANY,
    FLOATS,
    NUMBERS,
    Draft,
    Extremes,
    Operand,
    need,
    recipe,
    with_size,
)

_WIDE = (*FLOATS, "int64", "int32")


def _slices(d: Draft, x: Operand) -> tuple[str, tuple[int, ...]]:
    """What goes between the brackets, and the shape that it selects."""
    parts, shape = [], []
    for size in x.shape:
        start = d.between(0, size - 1) if d.chance(0.6) else 0
        stop, step = d.choice(size, d.between(start + 1, size)), d.choice(1, 1, 1, 2, 3)
        kind = d.choice("whole", "whole", "range", "range", "range", "index")
        parts.append({"whole": ":", "range": f"{start}:{stop}:{step}", "index": str(start)}[kind])
        if kind != "index":
            shape.append(size if kind == "whole" else len(range(start, stop, step)))
    return ", ".join(parts), tuple(shape)


@recipe(9, exact=True, extremes=Extremes.ALL)
def reshape(d: Draft) -> str:
    x = d.operand(ANY)
    shape = d.factored(x.array.size, d.between(int(x.array.size > 1), 4))
    return d.choice(
        *[f"flow.reshape({x}, {shape})"] * 3,
        f"{x}.flatten({d.between(0, max(x.rank - 1, 0))})",
        f"{x}.unsqueeze({d.between(0, x.rank)})",
        f"{x}.squeeze()",
        f"flow._C.reshape_like({x}, {d.other(shape, x.dtype)})",
    )


@recipe(8, exact=True, extremes=Extremes.ALL)
def transpose(d: Draft) -> str:
    x = d.operand(ANY, least=2)
    return f"{x}.permute{tuple(d.dice.sample(range(x.rank), x.rank))}"


@recipe(2, exact=True, extremes=Extremes.ALL)
def identity(d: Draft) -> str:
    name = d.choice("identity", "amp_white_identity", "amp_black_identity")
    return f"flow._C.{name}({d.operand()})"


@recipe(9, exact=True, extremes=Extremes.ALL)
def slicing(d: Draft) -> str:
    x = d.operand(ANY, least=1)
    return f"{x}[{_slices(d, x)[0]}]"


@recipe(4, exact=True, extremes=Extremes.ALL)
def splitting(d: Draft) -> str:
    x = d.operand(ANY, least=1)
    axis = d.axis(x)
    size = x.shape[axis]
    cut = d.between(1, size - 1)
    likes = [d.other(with_size(x.shape, axis, n), x.dtype).code for n in (cut, size - cut)]
    return d.choice(
        f"{x}.narrow({axis}, {cut}, {d.between(1, size - cut)})",
        f"{x}.split([{cut}, {size - cut}], {axis})",
        f"{x}.chunk({d.between(2, 3)}, {axis})",
        f"flow._C.split_like({x}, [{', '.join(likes)}], {axis})",
    )


@recipe(7, exact=True, extremes=Extremes.ALL)
def joining(d: Draft) -> str:
    x = d.operand(ANY, least=1)
    axis, is_stack = d.axis(x), d.chance(0.3)
    shapes = [x.shape, x.shape if is_stack else with_size(x.shape, axis, d.size())]
    parts = [x.code, *(d.other(d.choice(*shapes), x.dtype).code for _ in range(d.between(1, 2)))]
    d.dice.shuffle(parts)
    return f"flow.{'stack' if is_stack else 'cat'}([{', '.join(parts)}], {axis})"


@recipe(5, exact=True, extremes=Extremes.ALL)
def expansion(d: Draft) -> str:
    x = d.operand(ANY, most=4)
    shape = (d.between(1, 3), *(d.size() if size == 1 else size for size in x.shape))
    return d.choice(
        f"{x}.expand{shape}",
        f"{x}.expand{shape}",
        f"{x}.repeat({[d.between(1, 3) for _ in range(max(x.rank, 1))]})",
        f"flow._C.broadcast_like({x}, {d.other(shape, x.dtype)})",
    )


@recipe(4, exact=True, extremes=Extremes.ALL)
def constant_pad(d: Draft) -> str:
    x = d.operand(_WIDE, least=1)
    amounts = tuple(d.between(0, 3) for _ in range(2 * d.between(1, min(x.rank, 3))))
    return f"F.pad({x}, {amounts}, value={d.choice(0, 0, 1, -2)})"


@recipe(4, exact=True, extremes=Extremes.ALL)
def edge_pad(d: Draft) -> str:
    x = d.operand(least=3, most=4)
    amounts = tuple(d.between(0, min(size - 1, 3)) for size in x.shape[:1:-1] for _ in range(2))
    return f'F.pad({x}, {amounts}, mode="{d.choice("reflect", "replicate")}")'


@recipe(8, exact=True, extremes=Extremes.ALL)
def reordering(d: Draft) -> str:
    x = d.operand(NUMBERS, least=1)
    axis, strides = d.axis(x), (d.between(0, 3), d.between(1, 2))
    shape = (d.between(1, 5), d.between(1, 5))
    reach = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    window = d.between(1, min(x.shape[axis], 4))
    return d.choice(
        f"{x}.flip({d.axes(x)})",
        f"{x}.flip({d.axes(x)})",
        f"{x}.roll({d.between(-5, 5)}, {axis})",
        f"{x}.roll({d.between(-5, 5)})",
        f"flow.repeat_interleave({x}, {d.between(1, 3)}, dim={axis})",
        f"{x}.unfold({axis}, {window}, {d.between(1, 3)})",
        *[f"flow.as_strided({x}.flip(0), {shape}, {strides}, 0)"] * (reach < x.array.size),
    )


@recipe(5, exact=True, extremes=Extremes.ALL)
def triangle(d: Draft) -> str:
    if d.chance(0.25):
        x = d.operand(_WIDE, least=1, most=2)
        need(x.rank == 2 or x.array.size < 200)
        return f"flow.diag({x}, {d.between(-min(x.shape[0] - 1, 2), min(x.shape[-1] - 1, 2))})"
    x = d.operand(NUMBERS, least=2)
    first, second = d.dice.sample(range(x.rank), 2)
    return d.choice(
        f"flow.tril({x}, {d.between(-2, 2)})",
        f"flow.triu({x}, {d.between(-2, 2)})",
        f"flow.diagonal({x}, {d.between(0, min(x.shape[second] - 1, 2))}, {first}, {second})",
    )


@recipe(6)
def creation(d: Draft) -> str:
    x = d.operand(_WIDE, least=1)
    size, dtype = x.shape[-1], f"dtype=flow.{x.dtype}"
    made = d.choice(
        f"flow.arange({size}, {dtype})",
        f"flow.arange(-3, {2 * size - 3}, 2, {dtype})",
        f"flow.eye({x.shape[-2] if x.rank > 1 else 2}, {size}, {dtype})",
        f"flow.full(({size},), 3, {dtype})",
        f"flow.ones_like({x})",
        f"flow.empty({x.shape}, {dtype}).fill_(2)",
        f"{x}.clone().fill_({d.other((), x.dtype)})",
        f"flow._C.tensor_constant(({size},), {d.other((), x.dtype)}, {dtype})",
    )
    return d.choice(f"{x} + {made}", f"{x} * {made}", f"flow.maximum({x}, {made})", made)


@recipe(7, extremes=Extremes.ALL)
def write_in_place(d: Draft) -> str:
    x = d.operand(_WIDE, least=1)
    index, shape = _slices(d, x)
    need(math.prod(shape) > 0)
    value = d.choice(d.other(shape, x.dtype).code, f"{x}[{index}] * 2", "3")
    write = d.choice(
        *[f"t[{index}] = {value}"] * 3,
        f"t[{index}] += {value}",
        f"t[{index}].mul_({value})",
        f"t.add_({d.broadcastable(x, grows=False)})",
    )
    return f"t = {d.choice(f'{x}.clone()', f'{x} + 1')}; {write}; t"
