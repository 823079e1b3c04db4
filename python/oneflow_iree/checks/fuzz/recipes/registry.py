"""A recipe is a function that writes one step of a program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from oneflow_iree.checks.fuzz.draft import Draft


@dataclass(frozen=True)
class Recipe:
    name: str
    write: Callable[[Draft], str]
    """Gives an expression, after any statements and "; ". Those may change only `t`."""
    share: float
    """How often it is chosen. It is about the number of op types that the recipe covers."""
    is_exact: bool
    """Whether every right implementation gives the same bits for the same operands."""


RECIPES: list[Recipe] = []


def recipe(share: float, *, exact: bool = False) -> Callable[[Callable[[Draft], str]], Recipe]:
    def register(write: Callable[[Draft], str]) -> Recipe:
        RECIPES.append(Recipe(write.__name__, write, share, exact))
        return RECIPES[-1]

    return register
