"""Seeded random inputs that a model responds to."""

from __future__ import annotations

import math

import numpy as np

from oneflow_iree.ir.types import Array, DType, TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.support.process import physical_memory

# Integer inputs are mostly indices, and these are in range for all but the smallest tables.
_INTEGER_LIMIT = 8
_PATCHES_PER_AXIS = 4
# Values are drawn as float64, in two arrays that are then added.
_BYTES_TO_DRAW_AN_ELEMENT = 24


def random_array(shape: tuple[int, ...], dtype: DType, rng: np.random.Generator) -> Array:
    """Draw booleans, integers from 0 to 7, or floats with a variance of about 1."""
    if math.prod(max(size, 1) for size in shape) * _BYTES_TO_DRAW_AN_ELEMENT > physical_memory():
        raise Error(
            f"an input of {TensorType(shape, dtype)} is too large for this machine's memory"
        )
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(_INTEGER_LIMIT, size=shape), dtype)
    # Pooling averages noise away, so with noise alone every input gives nearly the same output.
    noise = rng.standard_normal(shape)
    return np.asarray((noise + _patches(shape, rng)) * np.sqrt(0.5), dtype)


def _patches(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Draw a coarse grid of values, and stretch it to `shape`."""
    values = rng.standard_normal(tuple(min(size, _PATCHES_PER_AXIS) for size in shape))
    for axis, size in enumerate(shape):
        values = values.take(np.arange(size) * values.shape[axis] // max(size, 1), axis)
    return values
