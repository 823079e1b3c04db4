"""The steps that programs are made of, by family, and the patterns that they are put in."""

from __future__ import annotations

from oneflow_iree.checks.fuzz.draft import RECIPES, Recipe
from oneflow_iree.checks.fuzz.recipes import (
    contractions,
    elementwise,
    indexing,
    layers,
    movement,
    reductions,
    windows,
)
from oneflow_iree.checks.fuzz.recipes.contractions import ATTENTION, linear, matmul
from oneflow_iree.checks.fuzz.recipes.elementwise import (
    activation,
    arithmetic,
    cast,
    clipping,
    scalar_arithmetic,
    selection,
)
from oneflow_iree.checks.fuzz.recipes.layers import batch_norm, normalisation, per_channel
from oneflow_iree.checks.fuzz.recipes.movement import (
    constant_pad,
    identity,
    joining,
    reshape,
    slicing,
    splitting,
    transpose,
    write_in_place,
)
from oneflow_iree.checks.fuzz.recipes.reductions import extreme, softmax, total
from oneflow_iree.checks.fuzz.recipes.windows import (
    average_pool,
    convolution,
    even_zero_pad,
    max_pool,
)

_FAMILIES = (elementwise, indexing, layers, movement, contractions, reductions, windows)
_MODULES = [family.__name__ for family in _FAMILIES]
# Importing a family registers its recipes. Their order decides the programs of each seed.
RECIPES.sort(key=lambda x: _MODULES.index(x.write.__module__))

_EPILOGUE = (activation, clipping, arithmetic, scalar_arithmetic, per_channel, selection)
_VIEW = (reshape, transpose, slicing, splitting)
_CHANNELS_LAST = (max_pool, average_pool, joining, constant_pad, slicing, total, per_channel)
_CONTRACTION = (linear, matmul)

PATTERNS: list[tuple[tuple[Recipe, ...], ...]] = [
    ((even_zero_pad, constant_pad), (convolution,), (batch_norm,), _EPILOGUE),
    ((convolution,), _EPILOGUE, _CHANNELS_LAST),
    ((convolution,), _CHANNELS_LAST + _EPILOGUE, (convolution,)),
    ((linear,), (batch_norm,), _EPILOGUE),
    (_VIEW, _CONTRACTION, _EPILOGUE, _VIEW),
    ((per_channel, arithmetic, normalisation, softmax), _CONTRACTION, _EPILOGUE),
    (_CONTRACTION, _VIEW + _EPILOGUE, _CONTRACTION),
    (_CONTRACTION, _EPILOGUE, (softmax, normalisation, total, extreme)),
    ((transpose, reshape), (transpose, reshape), (cast, identity), (cast, transpose)),
    (_VIEW, (write_in_place,), (arithmetic, joining, write_in_place)),
    ((normalisation, *_VIEW), (ATTENTION,), _CONTRACTION + _EPILOGUE),
]
"""Runs of steps that our passes rewrite or that IREE fuses, and that chance would seldom give.

Each stage of a pattern is one of its recipes.
"""
