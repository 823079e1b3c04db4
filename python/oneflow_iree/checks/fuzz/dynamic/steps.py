"""What programs do to tensors with the numbers that they computed. Each step is one expression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from oneflow_iree.checks.fuzz.dynamic.arithmetic import extent, integer, scalar, size_of
from oneflow_iree.checks.fuzz.dynamic.draft import Draft, Tensor, UnfitError

Writer = Callable[[Draft, Tensor], Tensor]

STEPS: list[tuple[float, Writer]] = []
STEPS_THAT_KEEP_AXES: list[tuple[float, Writer]] = []
"""A branch takes one of these, so that what follows it suits both of its arms."""


def _step(share: float, keeps_axes: bool = False) -> Callable[[Writer], Writer]:
    def register(write: Writer) -> Writer:
        STEPS.append((share, write))
        if keeps_axes:
            STEPS_THAT_KEEP_AXES.append((share, write))
        return write

    return register


def _indexed(x: Tensor, axis: int, index: str) -> str:
    return f"{x}[{':, ' * axis}{index}]"


def _without(x: Tensor, axis: int) -> tuple[int, ...]:
    return tuple(a - (a > axis) for a in x.axes if a != axis)


@_step(20, keeps_axes=True)
def scaled(d: Draft, x: Tensor) -> Tensor:
    return replace(x, code=f"{x} {d.choice('*', '*', '/', '/', '+', '-')} {scalar(d)}")


@_step(4, keeps_axes=True)
def elementwise(d: Draft, x: Tensor) -> Tensor:
    forms = ("{x} * 2", "{x} + 1", "flow.relu({x} - 4)", "{x} * {x}", "{x}.clamp(max=6)")
    return replace(x, code=d.choice(*forms).format(x=x))


@_step(1, keeps_axes=True)
def clamped(d: Draft, x: Tensor) -> Tensor:
    return replace(x, code=f"{x}.clamp(max={scalar(d)})")


@_step(10, keeps_axes=True)
def sliced_at_a_constant(d: Draft, x: Tensor) -> Tensor:
    b = d.bound()
    forms = (f":{b}", f":{b}", f"{b}:", f"-{b}:", f":-{b}", f"1:{b}", f"{b}:{2 * b}", "1:", ":-1")
    index = f"{d.choice('', 1)}::{d.small()}" if d.chance(0.15) else d.choice(*forms)
    return replace(x, code=_indexed(x, d.axis(x), index))


@_step(10, keeps_axes=True)
def sliced_at_a_number(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis(x)
    k = integer(d, size_of(d, x, axis) if d.chance(0.7) else None).code
    index = d.choice(f":{k}", f":{k}", f":{k}", f"{k}:", f"-{k}:", f":-{k}", f"1:{k}", f":{k}:2")
    return replace(x, code=_indexed(x, axis, index))


@_step(1, keeps_axes=True)
def narrowed(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis(x)
    length = extent(d, size_of(d, x, axis)).code
    return replace(x, code=f"{x}.narrow({axis}, {d.choice(0, 0, 1)}, {length})")


@_step(3)
def picked(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis(x)
    if d.chance(0.5):
        index = integer(d, size_of(d, x, axis)).code
    else:
        index = str(d.bound() if d.chance(0.3) else d.choice(0, -1))
    return Tensor(_indexed(x, axis, index), x.most, _without(x, axis))


@_step(2, keeps_axes=True)
def differences(d: Draft, x: Tensor) -> Tensor:
    axis, gap = d.axis(x), d.choice(1, 1, d.small())
    return replace(x, code=f"{_indexed(x, axis, f'{gap}:')} + {_indexed(x, axis, f':-{gap}')}")


@_step(7)
def reshaped(d: Draft, x: Tensor) -> Tensor:
    method, rank = d.choice("reshape", "reshape", "contiguous().view"), d.rank(x)
    kind = d.choice("rows", "rows", "flat", "merged", "groups", "computed")
    if kind == "rows":
        return Tensor(f"{x}.{method}({size_of(d, x, 0).code}, -1)", x.most, (0, 1)[: len(x.axes)])
    if kind == "flat":
        size = d.choice("-1", f"{x}.numel()", f"int(np.prod({x}.shape))")
        return Tensor(d.choice(f"{x}.flatten()", f"{x}.{method}({size})"), x.most, (0,))
    if kind == "merged" and rank > 1:
        sizes = f"{size_of(d, x, 0).code} * {size_of(d, x, 1).code}, *{x}.shape[2:]"
        return Tensor(f"{x}.{method}({sizes})", x.most, (0,))
    if kind == "groups":
        c = d.small()
        rows = d.choice("-1", f"{x}.numel() // {c}")
        return Tensor(f"{x}.{method}({rows}, {c})", x.most, (0,))
    return Tensor(f"{x}.{method}({extent(d).code}, -1)", x.most, (0, 1))


@_step(2)
def cut_into_blocks(d: Draft, x: Tensor) -> Tensor:
    c = d.small()
    size = d.named(size_of(d, x, 0)).code
    whole = d.choice(f"{size} // {c} * {c}", f"{size} - {size} % {c}")
    code = f"{x}[: {whole}].reshape({d.choice('-1', f'{size} // {c}')}, {c}, *{x}.shape[1:])"
    return Tensor(code, x.most, tuple(a + (a > 0) for a in x.axes))


@_step(3)
def moved(d: Draft, x: Tensor) -> Tensor:
    if d.rank(x) > 1 and d.chance(0.6):
        return Tensor(f"{x}.transpose(0, 1)", x.most, tuple({0: 1, 1: 0}.get(a, a) for a in x.axes))
    return Tensor(d.choice(f"{x}.unsqueeze(0)", f"{x}[None]"), x.most, tuple(a + 1 for a in x.axes))


@_step(6, keeps_axes=True)
def with_positions(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis(x)
    positions = f"flow.arange({size_of(d, x, axis).code})"
    if after := d.rank(x) - axis - 1:
        positions += f"[:{', None' * after}]"
    if d.chance(0.5):
        return replace(x, code=f"{x} + {positions}.float()")
    limit = integer(d).code if d.chance(0.7) else d.bound()
    return replace(x, code=f"{x} * ({positions} < {limit}).float()")


@_step(2, keeps_axes=True)
def with_a_table(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis(x)
    d.constants.append(len(d.value("table")))
    rows = f"table[: {size_of(d, x, axis).code}{', None' * (d.rank(x) - axis - 1)}]"
    return replace(x, code=f"{x} + {rows}")


@_step(6)
def created(d: Draft, x: Tensor) -> Tensor:
    if d.chance(0.3):
        k = integer(d).code
        forms = (f"flow.full((2,), {k}, dtype=flow.int64)", f"flow.arange(2) + {k}")
        return Tensor(d.choice(*forms, *forms, f"flow.tensor([{k}])"), 2, ())
    size = extent(d)
    form = d.weighted(
        (
            (5, "flow.arange({k}).float()"),
            (1, "flow.arange(1, {k} + 1).float()"),
            (1, "flow.arange(0, {k}, 2).float()"),
            (1, "flow.arange({k}, dtype=flow.float32) / {k}"),
            (2, "flow.ones({k})"),
            (1, "{x}.new_ones(({k},))"),
            (1, "flow.full(({k},), 0.5)"),
            (0.5, "flow.linspace(0, 1, {k})"),
        )
    )
    return Tensor(form.format(k=size.code, x=x), size.most, (0,))


@_step(10)
def reduced(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis(x)
    if d.chance(0.2):
        whole = d.choice(f"{x}.mean()", f"{x}.sum()", f"{x}.sum() / {x}.numel()", f"{x}.max()")
        return Tensor(whole, 1, ())
    form = d.weighted(
        (
            (5, "{x}.mean({a})"),
            (3, "{x}.sum({a})"),
            (2, "{x}.sum({a}) / {size}"),
            (1, "{x}.amax({a})"),
            (0.5, "{x}.var({a})"),
            (0.5, "{x}.std({a})"),
        )
    )
    code = form.format(x=x, a=axis, size=size_of(d, x, axis).code)
    return Tensor(code, x.most, _without(x, axis))


@_step(4, keeps_axes=True)
def along_an_axis(d: Draft, x: Tensor) -> Tensor:
    forms = (
        "{x} / {x}.mean({a}, keepdim=True)",
        "{x} - {x}.mean({a}, keepdim=True)",
        "flow.softmax({x}, {a})",
        # In float32, the drift of a million terms would hang on their last bits.
        "flow.cumsum({x}.double(), {a}).to({x}.dtype)",
        "flow.flip({x}, [{a}])",
    )
    return replace(x, code=d.choice(*forms).format(x=x, a=d.axis(x)))


@_step(4, keeps_axes=True)
def lengthened(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis(x)
    repeats = ", ".join("2" if a == axis else "1" for a in range(d.rank(x)))
    other = d.choice(x, _indexed(x, axis, ":1"), _indexed(x, axis, f"-{d.small()}:"))
    code = f"flow.cat([{x}, {other}], {axis})" if d.chance(0.75) else f"{x}.repeat({repeats})"
    return replace(x, code=code, most=2 * x.most)


@_step(3, keeps_axes=True)
def padded(d: Draft, x: Tensor) -> Tensor:
    axis, c = d.axis(x), d.small()
    k = d.named(size_of(d, x, axis)).code
    amount = d.choice(f"-{k} % {c}", f"({c} - {k} % {c}) % {c}", f"{c} - {k} % {c}", f"{k} % 2", 1)
    code = f"F.pad({x}, ({'0, 0, ' * (d.rank(x) - axis - 1)}0, {amount}))"
    # With the other axes long and this one short, it grows up to c + 1 times.
    return replace(x, code=code, most=x.most * (c + 1 if len(x.axes) > 1 else 1.01))


@_step(1, keeps_axes=True)
def rolled(d: Draft, x: Tensor) -> Tensor:
    shift = integer(d).code if d.chance(0.5) else d.bound()
    return replace(x, code=f"flow.roll({x}, {shift}, {d.axis(x)})")


@_step(1.5, keeps_axes=True)
def parted(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis(x)
    k = d.named(size_of(d, x, axis)).code
    parts = d.choice(f"chunk(2, {axis})", f"split([{k} // 2, {k} - {k} // 2], {axis})")
    return replace(x, code=f"{x}.{parts}[{d.choice(0, -1)}]")


@_step(1, keeps_axes=True)
def largest(d: Draft, x: Tensor) -> Tensor:
    axis, c = d.axis(x), d.small()
    count = d.choice(c, f"min({c}, {size_of(d, x, axis).code})")
    return replace(x, code=f"flow.topk({x}, {count}, dim={axis})[0]")


@_step(3)
def multiplied(d: Draft, x: Tensor) -> Tensor:
    width = d.value(x.code).shape[-1] if d.rank(x) > 1 else 0
    if not 0 < width <= 4 or d.rank(x) - 1 in x.axes:
        raise UnfitError
    if d.rank(x) == 2 and d.chance(0.4):
        return Tensor(f"{x}.t() @ {x} / {size_of(d, x, 0).code}", 16, ())
    return replace(x, code=f"{x} @ weight[:{width}, :{width}]")


@_step(1.5)
def windowed(d: Draft, x: Tensor) -> Tensor:
    if d.value(x.code).numel() < 4:  # Eager aborts if the kernel is longer.
        raise UnfitError
    form = d.choice(
        "F.avg_pool1d({}, 2)",
        "F.max_pool1d({}, 3, stride=2, padding=1)",
        "F.conv1d({}, weight[None, :1], stride=2)",
    )
    return Tensor(form.format(f"{x}.reshape(1, 1, -1)"), x.most, (2,))


@_step(4, keeps_axes=True)
def combined(d: Draft, x: Tensor) -> Tensor:
    """Two tensors whose sizes agree in the example, and perhaps not in another call."""
    shape = d.value(x.code).shape
    others = [y for y in d.tensors if y != x and y.axes and d.value(y.code).shape == shape]
    others = [y for y in others if y.axes == x.axes and len(x.axes) == 1]
    if not others:
        raise UnfitError
    y = d.choice(*others)
    return replace(x, code=f"{x} {d.choice('+', '*')} {y}", most=max(x.most, y.most))
