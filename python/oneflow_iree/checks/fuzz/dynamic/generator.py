"""Writes dynamic program number K of a seed, and chooses the sizes at which it is called."""

from __future__ import annotations

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oneflow_iree.checks.fuzz.dynamic import arithmetic, control_flow
from oneflow_iree.checks.fuzz.dynamic.draft import (
    LARGEST_CALL,
    MOST_ELEMENTS,
    Draft,
    Number,
    Tensor,
    UnfitError,
)
from oneflow_iree.checks.fuzz.dynamic.steps import STEPS, STEPS_THAT_KEEP_AXES, Writer, created
from oneflow_iree.checks.fuzz.script import DynamicScript, execute
from oneflow_iree.frontend import import_oneflow
from oneflow_iree.support.worker import announce

_Shape = tuple[int | str, ...]

_LAYOUTS: tuple[tuple[float, tuple[_Shape, ...]], ...] = (
    (5, (("n",),)),
    (4, (("n", 2),)),
    (2, (("n", 3),)),
    (3, (("n", 4),)),
    (2, ((2, "n"),)),
    (1, ((1, "n", 2),)),
    (3, (("m", "n"),)),
    (2, (("m", "n", 2),)),
    (2, (("n", 2), ("n", 2))),
    (2, (("n",), ("m",))),
)
_EXAMPLES = (1, 2, 3, 4, 5, 6, 8, 8, 10, 12, 16, 16, 17, 24, 32, 32, 50, 64, 100, 128, 257, 1000)
_STEP_COUNTS = (1, 1, 2, 2, 2, 3, 3, 4)
_SHARE_WITH_A_BRANCH, _SHARE_WITH_CONTROL_FLOW = 0.4, 0.25
_CONSTANTS_TRIED, _DERIVED_TRIED = 5, 3

_HEAD = """import bisect
import math

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F

import oneflow_iree as ofi

memory = flow.zeros(4)
table = flow.tensor(np.arange(512, dtype=np.float32))
weight = flow.tensor(np.arange(16, dtype=np.float32).reshape(4, 4) % 3)


def values(seed, *shape):
    return flow.tensor(np.random.default_rng(seed).integers(1, 10, shape, np.int8).astype("f4"))


def inputs({names}):
    return [{values}]
"""
_TAIL = """

def program({parameters}):
{body}


dynamic = {dynamic}
example = {example}
calls = [
{calls}
]

if __name__ == "__main__":
    model = ofi.compile(program, *inputs(**example), dynamic=dynamic)
    for sizes in calls:
        for name, function in (("compiled", model), ("eager", program)):
            try:
                print(sizes, name, *(x.numpy() for x in function(*inputs(**sizes))), flush=True)
            except Exception as error:
                print(sizes, name, "raises", repr(error), flush=True)
"""


def write_dynamic(seed: int, number: int) -> DynamicScript:
    import_oneflow()
    announce("eager", detail="the example")
    d = Draft(random.Random(f"dynamic/{seed}/{number}"), {}, [])
    shapes = d.weighted(_LAYOUTS)
    names = sorted({size for shape in shapes for size in shape if isinstance(size, str)})
    example = {name: d.choice(*(_EXAMPLES if name == "n" else _EXAMPLES[:12])) for name in names}
    values = (f"values({i}, {', '.join(map(str, shape))})" for i, shape in enumerate(shapes))
    head = _HEAD.format(names=", ".join(names), values=", ".join(values))
    d.namespace = execute(head)
    dynamic, parameters = {}, "xy"[: len(shapes)]
    for index, tensor in enumerate(d.namespace["inputs"](**example)):
        axes = {a: size for a, size in enumerate(shapes[index]) if isinstance(size, str)}
        most = 2 ** (len(axes) - 1) * LARGEST_CALL * tensor.numel()
        for name in axes.values():
            most //= example[name]
        dynamic[index], d.namespace[parameters[index]] = axes, tensor
        d.tensors.append(Tensor(parameters[index], most, tuple(axes)))
    if d.rank(d.tensors[0]) > 1 and d.chance(0.25):
        _unpack_shape(d, shapes[0])

    plan: list[Writer | None] = [None] * d.choice(*_STEP_COUNTS)
    if has_branch := d.chance(_SHARE_WITH_A_BRANCH):
        plan[d.dice.randrange(len(plan))] = _branch
    if random.Random(f"dynamic/{seed}/{number}/kind").random() < _SHARE_WITH_CONTROL_FLOW:
        plan.insert(d.dice.randint(0, len(plan)), _control_flow)
    outputs: list[str] = []
    for write in plan:
        d, read = _with_step(d, write)
        outputs = [x for x in outputs if x != read] + [d.tensors[-1].code]
    body = [*d.lines, f"return [{', '.join(outputs)}]"]
    tail = _TAIL.format(
        parameters=", ".join(parameters),
        body="\n".join(f"    {line}" for line in body),
        dynamic=dynamic,
        example=example,
        calls="\n".join(f"    {sizes}," for sizes in _calls(d, example)),
    )
    comment = f"# oneflow-iree fuzz --dynamic --seed {seed} --only {number}\n"
    return DynamicScript(
        seed, number, comment + head + tail, has_branch=has_branch or _control_flow in plan
    )


def _unpack_shape(d: Draft, shape: _Shape) -> None:
    targets = [size if isinstance(size, str) else "_" for size in shape]
    d.add(f"{', '.join(targets)} = x.{d.choice('shape', 'size()')}")
    d.numbers += [Number(name, LARGEST_CALL) for name in targets if name != "_"]


def _with_step(draft: Draft, write: Writer | None) -> tuple[Draft, str | None]:
    """The longer draft, and the tensor whose values its new step reads.

    A step is drawn again only if eager fails on the example, or it could fill the memory.
    """
    while True:
        d = draft.copy()
        x = d.tensors[-1] if d.chance(0.8) else d.choice(*d.tensors)
        with suppress(UnfitError):
            if write:
                d.tensors.append(write(d, x))
                return d, x.code
            step = d.weighted(STEPS)
            d.tensors.append(_assigned(d, step(d, x)))
            return d, None if step is created else x.code


def _assigned(d: Draft, result: Tensor) -> Tensor:
    d.add(f"{(name := _new_name(d))} = {_checked(d, result)}")
    return replace(result, code=name)


def _control_flow(d: Draft, x: Tensor) -> Tensor:
    return _assigned(d, d.weighted(control_flow.STEPS)(d, x))


def _new_name(d: Draft) -> str:
    return f"v{len(d.tensors)}"


def _checked(d: Draft, result: Tensor) -> Tensor:
    if result.most > MOST_ELEMENTS:
        raise UnfitError
    value = d.value(result.code)
    if not (value.numel() and value.ndim <= 4 and np.isfinite(value.numpy()).all()):
        raise UnfitError
    return result


def _branch(d: Draft, x: Tensor) -> Tensor:
    """Adds its own lines. Both arms are valid on the example, whichever of them it takes."""
    name = _new_name(d)
    kind = d.weighted(
        (
            (8, "if"),
            (4, "else"),
            (4, "number"),
            (3, "check"),
            (2, "return"),
            (1, "loop"),
            (1, "try"),
        )
    )
    if kind == "number":
        d.add(f"{name} = {x} {d.choice('*', '+')} {arithmetic.chosen(d).code}")
        return replace(x, code=name)
    first, other = _checked(d, d.weighted(STEPS_THAT_KEEP_AXES)(d, x)), x
    if kind == "loop":
        k, c = arithmetic.integer(d).code, d.small()
        count = d.choice(f"{k} % {min(c, 4)}", f"min({k}, 3)", f"min({k} // {d.bound()}, 2)")
        d.add(f"{name} = {first}", f"for _ in range({count}):", f"    {name} = {name} * 2")
    elif kind == "try":
        k = arithmetic.integer(d).code
        risky = d.choice(f"1 / ({k} % {d.small()})", f"{{{d.bound()}: 2}}[{k}]", f"(1, 2, 3)[{k}]")
        fallback = ("except (ArithmeticError, LookupError):", f"    {name} = {x}")
        d.add("try:", f"    {name} = ({first}) * ({risky})", *fallback)
    elif kind == "check":
        test = arithmetic.condition(d)
        raising = (f"if {test}:", "    raise ValueError('bad size')")
        d.add(*d.choice((f"assert {test}",), raising), f"{name} = {first}")
    elif kind == "return":
        test = arithmetic.condition(d)
        d.value(test)
        d.lines += [f"if {test}:", f"    return [{x}]"]
        d.add(f"{name} = {first}")
    else:
        if kind == "else":
            other = _checked(d, d.weighted(STEPS_THAT_KEEP_AXES)(d, x))
        test = arithmetic.condition(d)
        d.add(f"if {test}:", f"    {name} = {first}", "else:", f"    {name} = {other}")
    return Tensor(name, max(x.most, first.most, other.most), x.axes)


def _calls(d: Draft, example: dict[str, int]) -> list[dict[str, int]]:
    """The example, the extremes, a few at random, and those around the program's constants."""
    sizes = [0, 1, 2, LARGEST_CALL, *(int(LARGEST_CALL ** d.dice.random()) for _ in range(3))]
    constants = _some(d, sorted(set(d.constants)), _CONSTANTS_TRIED)
    sizes += [constant + step for constant in constants for step in (-1, 0, 1)]
    # A constant may have been compared with a multiple or a part of a size.
    factors = sorted({2, 3, 4, *(c for c in constants if c <= 64)})
    derived = {x for c in constants for k in factors for x in (c // k, c * k, c + k)}
    sizes += _some(d, sorted(derived), _DERIVED_TRIED)
    calls = [example]
    for size in sorted({size for size in sizes if size <= LARGEST_CALL}):
        # With two names, one takes the size, and the other keeps the tensors within bounds.
        most = 2 * LARGEST_CALL // max(size, 1)
        other = min(d.choice(1, 2, 3, size, *example.values()), most if size > 1000 else 1000)
        name = d.choice(*example, "n")
        calls.append({x: size if x == name else other for x in example})
    calls.append(dict.fromkeys(example, 0))
    return [sizes for index, sizes in enumerate(calls) if sizes not in calls[:index]]


def _some(d: Draft, sizes: Sequence[int], count: int) -> list[int]:
    return d.dice.sample(sizes, min(count, len(sizes)))
