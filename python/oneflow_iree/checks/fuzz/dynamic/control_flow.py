"""Steps in which the values of tensors decide, and steps with state.

What decides comes from the input `x`, whose values are whole, so no rounding error can change it.
"""

from __future__ import annotations

from dataclasses import replace

from oneflow_iree.checks.fuzz.dynamic.draft import Draft, Tensor, UnfitError
from oneflow_iree.checks.fuzz.dynamic.steps import STEPS_THAT_KEEP_AXES, Writer

STATE = "memory"
_MOST_ROWS = 12  # Eager takes one step for each.


def _predicate(d: Draft) -> str:
    bound = d.dice.randint(1, 9)
    return d.choice(f"(x > {bound}).sum() % 2", f"(x > {bound}).any()", f"(x < {bound}).sum() > 3")


def _count(d: Draft) -> str:
    return f"(x > {d.dice.randint(1, 8)}).sum() % {d.choice(3, 4, 5)}"


def _side(d: Draft, x: Tensor) -> Tensor:
    """It is valid on the example, even if that takes the other side."""
    side = d.weighted(STEPS_THAT_KEEP_AXES)(d, x)
    d.value(side.code)
    return side


def _cond(d: Draft, x: Tensor) -> Tensor:
    first, second = _side(d, x), d.choice(x, _side(d, x))
    code = d.choice(
        f"ofi.cond({_predicate(d)}, lambda: {first}, lambda: {second})",
        f"ofi.cond({_predicate(d)}, lambda {x}: {first}, lambda {x}: {second}, {x})",
        f"({first}) if {_predicate(d)} else ({second})",
    )
    return Tensor(code, max(first.most, second.most), x.axes)


def _while_loop(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis(x)
    body = d.choice("c * 0.5 + 1", f"c.flip({axis}) + {x}", f"c + c.sum({axis}, keepdim=True) * 0")
    d.add(f"{(steps := f's{len(d.lines)}')} = {_count(d)}")
    code = f"ofi.while_loop(lambda i, _: i < {steps}, lambda i, c: (i + 1, {body}), 0, {x})[1]"
    return replace(x, code=code)


def _scan(d: Draft, x: Tensor) -> Tensor:
    if not d.rank(x):
        raise UnfitError
    d.constants.append(rows := d.dice.randint(2, _MOST_ROWS))
    step = d.choice("(c * 0.5 + row, c)", "(flow.maximum(c, row), c + row)")
    code = f"ofi.scan(lambda c, row: {step}, {x}.sum(0), {x}[:{rows}])"
    if d.chance(0.7):
        return replace(x, code=f"{code}[1]")
    return Tensor(f"{code}[0]", x.most, tuple(a - 1 for a in x.axes if a))


def _item(d: Draft, x: Tensor) -> Tensor:
    count = f"({_count(d)}).item()"
    forms = (f"{x} * {count}", f"{x} / max({count}, 1)", f"{x}[{':, ' * d.axis(x)}: {count}]")
    return replace(x, code=d.choice(*forms))


def _mask(d: Draft, x: Tensor) -> Tensor:
    chosen, whole = f"x > {d.dice.randint(1, 8)}", d.tensors[0]
    if d.chance(0.25):
        return Tensor(f"flow.nonzero({chosen}).float()", 3 * whole.most, (0,))
    x = x if d.value(x.code).shape == d.value("x").shape else whole
    return Tensor(d.choice(f"{x}[{chosen}]", f"flow.masked_select({x}, {chosen})"), x.most, (0,))


def _state(d: Draft, x: Tensor) -> Tensor:
    """The step's own line writes, since the expression that it gives is evaluated twice."""
    count = f"({_count(d)}).float()"
    d.add(
        d.choice(
            f"{STATE}.add_({count})",
            f"{STATE}[{d.choice(0, 2, 'len(x) % 4')}] = {count}",
            f"{STATE}.copy_(flow.roll({STATE}, 1, 0) + {count})",
        )
    )
    return replace(x, code=f"{x} + {STATE}{d.choice('.sum()', '[2]')}")


STEPS: tuple[tuple[float, Writer], ...] = (
    (4, _cond),
    (2, _while_loop),
    (2, _scan),
    (2, _item),
    (3, _mask),
    (3, _state),
)
