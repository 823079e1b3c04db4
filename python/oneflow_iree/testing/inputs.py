"""Seeded inputs and weights for test cases."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import flatten

Module = TypeVar("Module")

_DEFAULT_RANGES = {"f": (-4, 4), "i": (-100, 100), "u": (0, 256)}


@dataclass(frozen=True)
class Random:
    """A random tensor: uniform in [low, high), or for floats with neither bound, normal.

    A size that is a string, such as "n", is dynamic.
    """

    dtype: str
    shape: tuple[int | str, ...]
    low: float | None = None
    high: float | None = None

    def generate(self, rng: np.random.Generator, sizes: Mapping[str, int] | None = None) -> Array:
        values = sizes or {}
        if unknown := [x for x in self.shape if isinstance(x, str) and x not in values]:
            raise Error(f"the case's sizes give no value for '{unknown[0]}'")
        shape = tuple(values[size] if isinstance(size, str) else size for size in self.shape)
        kind = np.dtype(self.dtype).kind
        if kind == "b":
            return np.asarray(rng.random(shape) < 0.5)
        if kind == "f" and self.low is None and self.high is None:
            return np.asarray(rng.standard_normal(shape), self.dtype)
        default_low, default_high = _DEFAULT_RANGES[kind]
        low = default_low if self.low is None else self.low
        high = default_high if self.high is None else self.high
        if kind == "f":
            return np.asarray(rng.uniform(low, high, shape), self.dtype)
        return np.asarray(rng.integers(int(low), int(high), shape), self.dtype)


@dataclass(frozen=True)
class _RandomOf:
    dtype: str

    def __call__(
        self, *shape: int | str, low: float | None = None, high: float | None = None
    ) -> Random:
        return Random(self.dtype, shape, low, high)


f16, f32, f64 = map(_RandomOf, ("float16", "float32", "float64"))
i8, i32, i64 = map(_RandomOf, ("int8", "int32", "int64"))
u8, boolean = map(_RandomOf, ("uint8", "bool"))


def generator_for(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def with_values(
    nested: Any, rng: np.random.Generator, sizes: Mapping[str, int] | None = None
) -> Any:
    """`nested` with an array in place of each `Random`."""
    leaves, structure = flatten(nested, _is_input)
    return structure.fill([x.generate(rng, sizes) if isinstance(x, Random) else x for x in leaves])


def named_axes(args: Any, kwargs: Mapping[str, Any] | None) -> dict[int, dict[int, str]]:
    """The `dynamic=` argument for inputs whose shapes hold names, such as `f32("n", 3)`."""
    leaves, _ = flatten((args, dict(sorted((kwargs or {}).items()))), _is_input)
    return {
        index: {axis: size for axis, size in enumerate(leaf.shape) if isinstance(size, str)}
        for index, leaf in enumerate(leaves)
    }


def float_dtypes(nested: Any) -> set[str]:
    names = (str(leaf.dtype).removeprefix("oneflow.") for leaf in flatten(nested, _is_input)[0])
    return {name for name in names if "float" in name}


def _is_input(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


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
