"""Branches and loops around the other recipes, values that Python reads, masks, and state.

None is registered: only some programs ask for them. Inside a branch or a loop, a parameter has the
name of the value in focus, so that the step which a recipe writes for that value reads it instead.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from oneflow_iree.checks.fuzz.conditioner import RejectedError
from oneflow_iree.checks.fuzz.draft import (
    FLOATS,
    NUMBERS,
    RECIPES,
    Draft,
    Operand,
    Recipe,
    UnfitError,
    need,
)
from oneflow_iree.ir.types import Array

_TRIES = 6
_SHARE_NESTED = 0.08
_MOST_IN_A_LOOP = 5000


@dataclass(frozen=True)
class _Step:
    """A step with one result."""

    statements: list[str]
    expression: str
    array: Array

    def block(self, heading: str, last: str = "return {}") -> str:
        lines = "\n".join([*self.statements, last.format(self.expression)])
        return f"{heading}\n{textwrap.indent(lines, '    ')}"

    def then(self, form: str) -> _Step:
        return _Step(self.statements, form.format(f"({self.expression})"), self.array)


def _subject(d: Draft) -> Operand:
    """The value in focus under its own name, or a new input."""
    if d.focus is None:
        d.focus = d.new(d.shape(d.choice(1, 2, 2, 3, 4)), d.dtype(NUMBERS))
    return d.focus


def _step(d: Draft, like: Array | None = None) -> _Step:
    """Of any recipe, on the value in focus. With `like`, its result has that type."""
    focus = _subject(d)
    for _ in range(_TRIES):
        recipe = d.dice.choices(RECIPES, [x.share for x in RECIPES])[0]
        recipe = d.choice(*_REGIONS) if d.chance(_SHARE_NESTED) else recipe
        d.focus = focus
        with suppress(UnfitError, RejectedError):
            *statements, expression = (code := recipe.write(d)).split("; ")
            if not re.search(rf"\b{focus}\b", code):
                continue
            probe = "t if flow.is_tensor(t) else t[-1], flow.tensor(flow.is_tensor(t))"
            last, is_tensor = d.evaluate(
                "; ".join([*statements, f"t = {expression}", probe]), recipe.is_exact
            )
            step = _Step(statements, expression if is_tensor else f"({expression})[-1]", last)
            if like is None or (last.shape, last.dtype) == (like.shape, like.dtype):
                return step
    raise UnfitError


def _threshold(d: Draft, x: Operand) -> float:
    """Among its values, or beyond all of them."""
    low, high = float(x.array.min()), float(x.array.max())
    return round(d.dice.uniform(low, high) + d.choice(0, 0, 0, low - high - 1, high - low + 1), 3)


def _predicate(d: Draft) -> str:
    x = _subject(d)
    if x.dtype not in NUMBERS or d.chance(0.25):
        return d.new(d.choice((), (1,)), "bool").code
    x = x if x.is_float else x.cast("float32")
    bound, index = _threshold(d, x), d.between(0, x.array.size - 1)
    return d.choice(
        f"{x}.max() > {bound}",
        f"{x}.flatten()[{index}] < {bound}",
        f"({x} > {bound}).any()",
        f"({x} > {bound}).sum() % 2",
    )


def _other_side(d: Draft, first: _Step) -> _Step:
    """With the same type."""
    with suppress(UnfitError):
        return _step(d, first.array)
    flip = ["{}.flip(0)"] * bool(first.array.ndim)
    return first.then(d.choice("flow.zeros_like({})", *flip, *flip))


def cond(d: Draft) -> str:
    first = _step(d)
    return _cond_of(d, first, _other_side(d, first))


def cond_of_two_sizes(d: Draft) -> str:
    """The size of its result comes from data, so no loop can carry it."""
    return _cond_of(d, *(_step(d).then("{}.reshape(-1).to(flow.float32)") for _ in range(2)))


def _cond_of(d: Draft, first: _Step, second: _Step) -> str:
    x, predicate = _subject(d), _predicate(d)
    parameter = d.choice(x.code, "")
    sides = first.block(f"def yes({parameter}):"), second.block(f"def no({parameter}):")
    return "; ".join([*sides, f"ofi.cond({predicate}, yes, no, {parameter})".replace(", )", ")")])


def python_if(d: Draft) -> str:
    predicate, first = _predicate(d), _step(d)
    second = _other_side(d, first)
    sides = first.block(f"if {predicate}:", "t = {}"), second.block("else:", "t = {}")
    return "\n".join(sides) + "; t"


def _carried_step(d: Draft, x: Operand) -> _Step:
    """The next value of `x`. Its elements stay in range, as a recipe may need."""
    if x.rank == 0:
        return _Step([], x.code, x.array)
    axis, rows = d.axis(x), x.shape[0]
    forms = [
        ([], f"{x}.flip({axis})"),
        ([], f"flow.roll({x}, 1, {axis})"),
        ([f"t = {x}.clone()", f"t[i % {rows}] = {x}[0]"], "t"),
    ]
    return _Step(*d.choice(*forms), x.array)


def while_loop(d: Draft) -> str:
    x = _subject(d)
    need(x.array.size <= _MOST_IN_A_LOOP)
    count = d.choice(d.between(0, 4), d.new((), "int64", 0, 5))
    going = f"lambda i, *_: i < {count}"
    if x.dtype in FLOATS and d.chance():
        # The next steps see other values than the recipe did, so they must stay as tame.
        body = _step(d, x.array).block(f"def body(i, {x}):", "return i + 1, flow.tanh({})")
        return f"{body}; ofi.while_loop({going}, body, 0, {x})[1]"
    inner, following = _step(d), _carried_step(d, x)
    start = f"flow.zeros({inner.array.shape}, dtype=flow.{inner.array.dtype})"
    statements = [*inner.statements, f"last = {inner.expression}", *following.statements]
    step = _Step(statements, following.expression, x.array)
    body = step.block(f"def body(i, {x}, last):", "return i + 1, {}, last")
    return f"{body}; ofi.while_loop({going}, body, 0, {x}, {start})"


def scan(d: Draft) -> str:
    x = _subject(d)
    need(x.array.size <= _MOST_IN_A_LOOP)
    if x.dtype in FLOATS and x.rank > 1 and d.chance(0.35):
        row = x.shape[1:]
        weight = d.weight((row[-1], row[-1]), x.dtype, -0.3, 0.3)
        mixed = d.choice(f"flow.tanh(c @ {weight} + row)", "c * 0.5 + row", "flow.maximum(c, row)")
        body = f"def step(c, row):\n    c = {mixed}\n    return c, {d.choice('c', 'c * row')}"
        return f"{body}; ofi.scan(step, {d.other(row, x.dtype)}, {x})"
    # Each row has the same elements, so all are in the range that the recipe saw.
    rows = [x.code, *(f"flow.roll({x}, {k}, {d.axis(x)})" for k in range(1, 4) if x.rank)]
    rows = [f"{row}[None]" for row in rows[: d.between(1, 4)]]
    inner = _step(d)
    start = f"flow.zeros({inner.array.shape}, dtype=flow.{inner.array.dtype})"
    body = inner.block(f"def step(last, {x}):", d.choice("return {}, last", "return last, {}"))
    return f"{body}; ofi.scan(step, {start}, flow.cat([{', '.join(rows)}]))"


def item(d: Draft) -> str:
    x = d.operand(FLOATS, least=1)
    number = d.choice(f"{x}.abs().max().item()", f"float({x}.flatten()[0])", f"{x}.numel()")
    count = d.new((), "int64", 0, x.shape[0] + 1)
    return d.choice(
        f"{x} {d.choice('*', '+', '-')} {number}",
        f"{x}.clamp(max={x}.mean().item())",
        f"flow.full({x.shape}, {x}.min().item()).to({x}.dtype) + {x}",
        f"{x} * ({x} > {_threshold(d, x)}).sum().item()",
        f"{x}[: {count}.item()]",
        f"{x}[: int({count})].sum(0)",
        f"{x}[{count}.item() - 1]",
        f"flow.cat([{x}, flow.ones({count}.item(), *{x}.shape[1:], dtype={x}.dtype)])",
    )


def mask(d: Draft) -> str:
    x = d.operand((*FLOATS, "int32", "int64"), least=1, most=4)
    bound = _threshold(d, x) if x.is_float else round(_threshold(d, x))
    chosen = d.choice(f"{x} > {bound}", d.other(x.shape, "bool"))
    rows = d.other(x.shape[:1], "bool")
    picked = d.choice(
        f"{x}[{chosen}]",
        f"{x}[{rows}]",
        f"flow.masked_select({x}, {chosen})",
        f"flow.nonzero({chosen})",
    )
    return d.choice(
        picked,
        picked,
        f"{picked}.sum(0)",
        f"flow.cat([{picked}.flatten().to({x}.dtype), {x}.flatten()])",
        f"t = {x}.clone(); t[{chosen}] = {d.between(-2, 2)}; t",
    )


def written(d: Draft) -> str:
    """To state, or to an input."""
    x = d.operand((*FLOATS, "int32", "int64"), most=4)
    is_state = d.chance(0.7)
    if d.chance():
        kept = d.written(x.shape, x.dtype, is_state)
        return d.choice(
            f"{kept}.add_({x}); {kept}.clone()",
            f"t = {kept}.clone(); {kept}.copy_({x}); t",
            f"t = {kept} + {x}; {kept}.copy_({kept} * 2); t",
            f"{kept}.mul_(2).sub_({x}); {kept} * {x}",
        )
    rows = d.between(2, 5)
    kept, row = d.written((rows, *x.shape), x.dtype, is_state), d.between(0, rows - 1)
    place = d.choice(row, row, d.new((), "int64", 0, rows))
    return d.choice(
        f"{kept}[{place}] = {x}; {kept}.sum(0)",
        f"{kept}[{place}] = {x}; {kept}[: {row + 1}].clone()",
        f"{kept}[{place}] = {x}; {x} + 1",
        f"t = {kept}[{row}].clone(); {kept}[{place}] = {x}; t",
        f"{kept}[1:] = {kept}[:-1].clone(); {kept}[0] = {x}; {kept} + 1",
    )


def large_state(d: Draft) -> str:
    """Reads and writes of two tensors that are large enough to be overwritten in place."""
    shape = d.between(110, 140), d.between(120, 150)
    states = [d.written(shape, "float32", True) for _ in range(2)]
    x, predicate = d.new(shape, "float32"), _predicate(d)
    reads = (
        *("{b}.clone()", "{b} * 0.5 + {x}", "{x} * 2", "flow.maximum({a}, {b})", "{b}.flip(0)"),
        *("{b}.tanh() * {x}[0]", "{b}.softmax(1)", "flow.where({x} > 0, {a}, {b})"),
        "ofi.cond({predicate}, lambda t: t, flow.neg, {b})",
    )
    statements = ["seen = []"]
    for _ in range(d.between(2, 6)):
        read, row = d.choice(*reads), d.between(0, 3)
        form = d.choice(
            *(f"{{a}}.{method}({read})" for method in ("copy_", "copy_", "add_", "mul_")),
            *(f"seen.append(({read}){part})" for part in ("", f"[{row}]", ".T")),
            f"{{a}}[{row}] = ({read})[1]",
            "{a}.zero_()",
        )
        a, b = (d.choice(*states) for _ in range(2))
        statements.append(form.format(a=a, b=b, x=x, predicate=predicate))
    is_seen = any(line.startswith("seen.") for line in statements)
    return "; ".join([*statements, "*seen, " * is_seen + f"{x} + 1"])


def updated_beside(d: Draft) -> str:
    """A copy is updated, and the original is read later. IREE may give the two one buffer."""
    x = _subject(d)
    need(x.rank > 0 and x.dtype in NUMBERS and x.array.size <= _MOST_IN_A_LOOP)
    row, predicate = d.other(x.shape[1:], x.dtype), _predicate(d)
    place = d.choice(d.between(0, x.shape[0] - 1), d.new((), "int64", 0, x.shape[0]))
    update = f"def update(t):\n    t = t.clone()\n    t[{place}] = {row}\n    return t"
    same = d.choice(x.code, f"ofi.cond({predicate}, lambda t: t, lambda t: t.flip(0), {x})")
    twice = "ofi.while_loop(lambda i, *_: i < 2, lambda i, a, b: (i + 1, {}), 0, {x}, {x})[1:]"
    updated = d.choice(
        f"update({same}), {x}[{place}]",
        f"update({x}), {same}",
        f"ofi.cond({predicate}, update, lambda t: t, {same}), {x}.flip(0)",
        twice.format(d.choice(f"update({x}), a", f"{x}, update(a)", "update(b), b"), x=x),
    )
    return f"{update}; {updated}"


def _recipes(*shares: tuple[Callable[[Draft], str], int]) -> tuple[Recipe, ...]:
    return tuple(Recipe(write.__name__, write, share, False) for write, share in shares)


_REGIONS = _recipes((cond, 2), (while_loop, 3), (scan, 3))
CONTROL_FLOW = (
    *_REGIONS,
    *_recipes((cond_of_two_sizes, 1), (python_if, 3), (item, 2), (mask, 3), (written, 3)),
    *_recipes((large_state, 2), (updated_beside, 2)),
)
