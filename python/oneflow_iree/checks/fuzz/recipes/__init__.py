"""The steps that programs are made of, by family."""

from oneflow_iree.checks.fuzz.recipes import (
    elementwise,
    indexing,
    layers,
    losses,
    movement,
    products,
    reductions,
    windows,
)
from oneflow_iree.checks.fuzz.recipes.patterns import PATTERNS
from oneflow_iree.checks.fuzz.recipes.registry import RECIPES, Recipe

_FAMILIES = (elementwise, indexing, layers, losses, movement, products, reductions, windows)
"""Importing each registers its recipes."""

__all__ = ["PATTERNS", "RECIPES", "Recipe"]
