"""Runs of steps that our passes rewrite or that IREE fuses, and that chance would seldom give."""

from __future__ import annotations

from oneflow_iree.checks.fuzz.recipes.attention import ATTENTION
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
from oneflow_iree.checks.fuzz.recipes.products import linear, matmul
from oneflow_iree.checks.fuzz.recipes.reductions import extreme, softmax, total
from oneflow_iree.checks.fuzz.recipes.registry import Recipe
from oneflow_iree.checks.fuzz.recipes.windows import (
    average_pool,
    convolution,
    even_zero_pad,
    max_pool,
)

_EPILOGUE = (activation, clipping, arithmetic, scalar_arithmetic, per_channel, selection)
_VIEW = (reshape, transpose, slicing, splitting)
_CHANNELS_LAST = (max_pool, average_pool, joining, constant_pad, slicing, total, per_channel)
_PRODUCT = (linear, matmul)

PATTERNS: list[tuple[tuple[Recipe, ...], ...]] = [
    ((even_zero_pad, constant_pad), (convolution,), (batch_norm,), _EPILOGUE),
    ((convolution,), _EPILOGUE, _CHANNELS_LAST),
    ((convolution,), _CHANNELS_LAST + _EPILOGUE, (convolution,)),
    ((linear,), (batch_norm,), _EPILOGUE),
    (_VIEW, _PRODUCT, _EPILOGUE, _VIEW),
    ((per_channel, arithmetic, normalisation, softmax), _PRODUCT, _EPILOGUE),
    (_PRODUCT, _VIEW + _EPILOGUE, _PRODUCT),
    (_PRODUCT, _EPILOGUE, (softmax, normalisation, total, extreme)),
    ((transpose, reshape), (transpose, reshape), (cast, identity), (cast, transpose)),
    (_VIEW, (write_in_place,), (arithmetic, joining, write_in_place)),
    ((normalisation, *_VIEW), (ATTENTION,), _PRODUCT + _EPILOGUE),
]
"""Each stage of a pattern is one of its recipes."""
