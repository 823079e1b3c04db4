"""Random numbers from Threefry-2x32-20, the counter-based generator of Salmon et al. (SC 2011).

Each op is a pure function of a 64-bit key: element `i`, in row-major order, is made of the block
that the key gives for the counter `i`. Threefry only adds, rotates and xors 32-bit words, so it
vectorises on any target. `in_numpy` gives the same numbers, for our eager runs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oneflow_iree.ir.attributes import DTYPE, FLOAT, SIZES, Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, require, type_rule
from oneflow_iree.ir.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, Array, DType, TensorType
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.generic import Read, generate, loops
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product
from oneflow_iree.lowering.registry import lowers

KEY = TensorType((), INT64)
RANDOM_STATE = "random#key"
"""The state that holds the key of a program's next draw. Each draw adds 1 to it."""
RANDOM_OPS = ("random_uniform", "random_mask", "random_integers")

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA
_GROUPS_OF_FOUR_ROUNDS = 5

Words = tuple[Any, Any]
"""The low and the high half of 64 bits: two `Scalar`s of int32, or two arrays of uint32."""

# Multiples of 2^-24 or of 2^-53, in [0, 1).
define("random_uniform", "key -> out", Trait.OURS, shape=SIZES, dtype=DTYPE)
# Whether `random_uniform` in float32 is at least `rate`.
define("random_mask", "key -> out", Trait.OURS, shape=SIZES, rate=FLOAT)
# Integers in [0, 2^63).
define("random_integers", "key -> out", Trait.OURS, shape=SIZES)


@type_rule("random_uniform")
def _uniform_type(key: TensorType, *, shape: Sequence[Extent], dtype: DType) -> TensorType:
    expect(dtype in (FLOAT32, FLOAT64), f"gives float32 or float64, not {dtype}")
    return _drawn_type(key, shape, dtype)


@type_rule("random_mask")
def _mask_type(key: TensorType, *, shape: Sequence[Extent]) -> TensorType:
    return _drawn_type(key, shape, BOOL)


@type_rule("random_integers")
def _integers_type(key: TensorType, *, shape: Sequence[Extent]) -> TensorType:
    return _drawn_type(key, shape, INT64)


def _drawn_type(key: TensorType, shape: Sequence[Extent], dtype: DType) -> TensorType:
    expect(key == KEY, f"needs a key of {KEY}, not {key}")
    for size in shape:
        require(size, ">=", 0)
    return TensorType.sized(shape, dtype)


def threefry(key: Words, counter: Words) -> Words:
    keys = (*key, key[0] ^ key[1] ^ _PARITY)
    x, y = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(1, _GROUPS_OF_FOUR_ROUNDS + 1):
        for distance in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = ((y << distance) | _shifted_right(y, 32 - distance)) ^ x
        x, y = x + keys[group % 3], y + (keys[(group + 1) % 3] + group)
    return x, y


def _shifted_right(word: Any, distance: int) -> Any:
    """With zeros from the left."""
    if not isinstance(word, Scalar):
        return word >> distance
    operands = [word.mlir, word.like(distance).mlir]
    return Scalar(emit("arith.shrui", operands, word.mlir.type), word.dtype)


def _converted(number: Any, dtype: DType) -> Any:
    return number.to(dtype) if isinstance(number, Scalar) else number.astype(dtype)


def _integer(block: Words) -> Any:
    low, high = (_converted(word, INT64) for word in block)
    return ((high & 0x7FFFFFFF) << 32) | (low & 0xFFFFFFFF)


def _uniform(block: Words, dtype: DType) -> Any:
    if dtype == FLOAT64:
        return _converted(_integer(block) >> 10, FLOAT64) * 2.0**-53
    return _converted(_shifted_right(block[0], 8), FLOAT32) * 2.0**-24


def is_kept(block: Words, rate: float) -> Any:
    least = math.ceil(np.float32(np.clip(np.nan_to_num(rate, nan=1), 0, 1)) * 2.0**24)
    return _shifted_right(block[0], 8) >= least


@lowers("random_uniform")
def random_uniform(key: Tensor, *, shape: tuple[Size, ...], dtype: DType) -> Tensor:
    return _drawn(key, shape, lambda block: _uniform(block, dtype))


@lowers("random_mask")
def random_mask(key: Tensor, *, shape: tuple[Size, ...], rate: float) -> Tensor:
    return _drawn(key, shape, lambda block: is_kept(block, rate))


@lowers("random_integers")
def random_integers(key: Tensor, *, shape: tuple[Size, ...]) -> Tensor:
    return _drawn(key, shape, _integer)


def _drawn(key: Tensor, shape: Sequence[Size], element: Callable[[Words], Scalar]) -> Tensor:
    """A dispatch of its own, which all draws of one size share.

    Fused, IREE might work out a mask again for each op that reads it, or for each element that it
    is broadcast to. To read a byte costs far less.
    """
    (position,) = loops(count := product(shape))
    is_short = isinstance(count, int) and count < 2**31

    def body(whole_key: Scalar) -> Scalar:
        index = position.value.to(INT64)
        low = index.to(INT32)
        counter = low, (low.like(0) if is_short else (index >> 32).to(INT32))
        return element(threefry((whole_key.to(INT32), (whole_key >> 32).to(INT32)), counter))

    return reshape(materialized(generate([position], [Read(materialized(key))], body)), shape)


def in_numpy(name: str, key: Array, attributes: Attributes) -> Array:
    """The result of one of `RANDOM_OPS`."""
    shape = attributes["shape"]
    block = threefry(_halves(key.reshape(1)), _halves(np.arange(math.prod(shape), dtype=INT64)))
    if name == "random_uniform":
        drawn = _uniform(block, attributes["dtype"])
    else:
        drawn = is_kept(block, attributes["rate"]) if name == "random_mask" else _integer(block)
    return np.asarray(drawn).reshape(shape)


def _halves(numbers: Array) -> Words:
    return numbers.astype(np.uint32), (numbers >> 32).astype(np.uint32)
