"""The rule that gives each op's gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from oneflow_iree.ir.spec import OPS

Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

GRADIENTS: dict[str, Rule] = {}
PIECEWISE_CONSTANT: set[str] = set()


def gradient(names: str) -> Callable[[R], R]:
    """Register a function from `g`, the gradient of an op's first result, to its operands'.

    After `g` it takes the operands as terms, in order (None for one that is absent, a list for a
    list), and then by keyword whichever it needs of the op's attributes and of these:

    y, results: the first result, and all of them.
    cotangents: the gradient of each result, None for 0. Without this, only the first may have one.
    wanted: for each operand's port, whether anything needs its gradient. Unused ones cost nothing.
    op, attributes: the op itself, and all its attributes.

    It returns a term, or a tuple with an entry for each port; None is 0. The tuple may end early,
    and a program that needs one of the missing gradients is refused. Each entry is summed over the
    axes that its operand was broadcast along, and cast to its dtype. A rule sees no float16.
    """

    def register(rule: R) -> R:
        for name in names.split():
            assert name in OPS, f"{name} is not in the op table"
            assert name not in GRADIENTS, f"{name} has two gradients"
            GRADIENTS[name] = rule
        return rule

    return register


def piecewise_constant(names: str) -> None:
    """For ops whose float results pass no gradient back to any operand, such as `floor`."""
    assert OPS.keys() >= set(names.split()), f"{names} must be defined first"
    PIECEWISE_CONSTANT.update(names.split())
