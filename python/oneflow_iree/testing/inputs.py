"""Seeded inputs and weights for test cases."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from oneflow_iree.nesting import flatten
from oneflow_iree.tensor_types import Array

Module = TypeVar("Module")

_DEFAULT_RANGES = {"f": (-4, 4), "i": (-100, 100), "u": (0, 256)}


@dataclass(frozen=True)
class Random:
    """A random tensor: uniform in [low, high), or for floats with neither bound, normal."""

    dtype: str
    shape: tuple[int, ...]
    low: float | None = None
    high: float | None = None

    def generate(self, rng: np.random.Generator) -> Array:
        kind = np.dtype(self.dtype).kind
        if kind == "b":
            return np.asarray(rng.random(self.shape) < 0.5)
        if kind == "f" and self.low is None and self.high is None:
            return np.asarray(rng.standard_normal(self.shape), self.dtype)
        default_low, default_high = _DEFAULT_RANGES[kind]
        low = default_low if self.low is None else self.low
        high = default_high if self.high is None else self.high
        if kind == "f":
            return np.asarray(rng.uniform(low, high, self.shape), self.dtype)
        return np.asarray(rng.integers(int(low), int(high), self.shape), self.dtype)


@dataclass(frozen=True)
class _RandomOf:
    dtype: str

    def __call__(self, *shape: int, low: float | None = None, high: float | None = None) -> Random:
        return Random(self.dtype, shape, low, high)


f16, f32, f64 = map(_RandomOf, ("float16", "float32", "float64"))
i8, i32, i64 = map(_RandomOf, ("int8", "int32", "int64"))
u8, boolean = map(_RandomOf, ("uint8", "bool"))


def generator_for(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def with_values(nested: Any, rng: np.random.Generator) -> Any:
    """`nested` with an array in place of each `Random`."""
    leaves, structure = flatten(nested, lambda x: hasattr(x, "shape") and hasattr(x, "dtype"))
    return structure.fill([x.generate(rng) if isinstance(x, Random) else x for x in leaves])


def seeded(module: Module) -> Module:
    """Put a module in eval mode, with seeded weights and statistics that are far from 0 and 1."""
    layers: Any = module
    state = layers.state_dict()
    for name, tensor in state.items():
        if not tensor.is_floating_point():
            continue
        rng, shape = generator_for(name), tuple(tensor.shape)
        if name.endswith("running_var"):
            values = rng.uniform(0.5, 2.0, shape)
        else:
            values = rng.standard_normal(shape) / math.sqrt(math.prod(shape[1:]) or 1)
        state[name] = tensor.new_tensor(np.asarray(values))
    layers.load_state_dict(state)
    layers.eval()
    return module
