"""Ops that move elements without changing them."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.ir.attributes import INT, INTS, SIZE, SIZES
from oneflow_iree.ir.sizes import Extent, equal_products, product
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    broadcast,
    ceil_div,
    require,
    same,
    same_sizes,
    type_rule,
    with_size,
)
from oneflow_iree.ir.types import TensorType

RESHAPES = ("reshape", "expand_dims", "squeeze")

define(
    "identity amp_white_identity amp_black_identity to_contiguous", "in -> out", Trait.ELEMENTWISE
)
define("reshape", "in -> out", shape=SIZES)
define("reshape_like", "in like -> out")
define("expand", "in -> out", expand_shape=SIZES)
define("broadcast_like", "x like -> y", broadcast_axes=INTS)
define("expand_dims", "in -> out", axis=INT)
define("squeeze", "in -> out", axes=INTS)
define("transpose", "input -> output", perm=INTS)
define("slice", "x -> y", start=SIZES, stop=SIZES, step=INTS)
define("slice_update", "ref value -> y", start=SIZES, stop=SIZES, step=INTS)
define("narrow", "in -> out", dim=INT, start=SIZE, length=SIZE)
define("split_like", "in like* -> out*", axis=INT)
define("concat stack", "in* -> out", axis=INT, ignored="max_dim_size")
define(
    "pad",
    "x -> y",
    padding_before=SIZES,
    padding_after=SIZES,
    floating_constant_value=0.0,
    integral_constant_value=0,
    ignored="padding",
)


@type_rule("reshape")
def _reshape(x: TensorType, *, shape: Sequence[Extent]) -> TensorType:
    count, others = product(x.sizes), product(size for size in shape if size != -1)
    sizes = [(count // others if others != 0 else 0) if size == -1 else size for size in shape]
    for size in sizes:
        require(size, ">=", 0)
    require(**vars(equal_products(count, sizes)))
    return x.with_shape(*sizes)


@type_rule("reshape_like")
def _reshape_like(x: TensorType, like: TensorType) -> TensorType:
    return _reshape(x, shape=like.sizes)


@type_rule("expand")
def _expand(x: TensorType, *, expand_shape: Sequence[Extent]) -> TensorType:
    given = (*[1] * (len(expand_shape) - x.rank), *x.sizes)
    sizes = [old if new == -1 else new for old, new in zip(given, expand_shape, strict=True)]
    for size in sizes:
        require(size, ">=", 0)
    same_sizes(broadcast(given, sizes), sizes)
    return x.with_shape(*sizes)


@type_rule("broadcast_like")
def _broadcast_like(x: TensorType, like: TensorType) -> TensorType:
    if x.rank == like.rank:
        same_sizes(broadcast(x.sizes, like.sizes), like.sizes)
    return like.with_dtype(x.dtype)


@type_rule("expand_dims")
def _expand_dims(x: TensorType, *, axis: int) -> TensorType:
    axis %= x.rank + 1
    return x.with_shape(*x.sizes[:axis], 1, *x.sizes[axis:])


@type_rule("squeeze")
def _squeeze(x: TensorType, *, axes: Sequence[int]) -> TensorType:
    dropped = {axis % x.rank for axis in axes}
    same(1, *(x.sizes[axis] for axis in dropped))
    return x.with_shape(*(size for axis, size in enumerate(x.sizes) if axis not in dropped))


@type_rule("transpose")
def _transpose(x: TensorType, *, perm: Sequence[int]) -> TensorType:
    return x.with_shape(*(x.sizes[axis] for axis in perm))


@type_rule("slice")
def _slice(
    x: TensorType, *, start: Sequence[Extent], stop: Sequence[Extent], step: Sequence[int]
) -> TensorType:
    sizes: list[Extent] = []
    for size, first, last, stride in zip(x.sizes, start, stop, step, strict=False):
        if isinstance(size, int) and isinstance(first, int) and isinstance(last, int):
            sizes.append(len(range(size)[first:last:stride]))
            continue
        for low, high in ((0, first), (first, last), (last, size)):
            require(low, "<=", high)
        sizes.append(ceil_div(last - first, stride))
    return x.with_shape(*sizes)


@type_rule("slice_update")
def _slice_update(
    x: TensorType,
    value: TensorType,
    *,
    start: Sequence[Extent],
    stop: Sequence[Extent],
    step: Sequence[int],
) -> TensorType:
    same_sizes(_slice(x, start=start, stop=stop, step=step).sizes, value.sizes)
    return x


@type_rule("narrow")
def _narrow(x: TensorType, *, dim: int, start: Extent, length: Extent) -> TensorType:
    for low, high in ((0, start), (0, length), (start + length, x.sizes[dim])):
        require(low, "<=", high)
    return with_size(x, dim, length)


@type_rule("split_like")
def _split_like(x: TensorType, likes: Sequence[TensorType], *, axis: int) -> list[TensorType]:
    same(x.sizes[axis], sum(like.sizes[axis] for like in likes))
    return [with_size(x, axis, like.sizes[axis]) for like in likes]


@type_rule("concat")
def _concat(parts: Sequence[TensorType], *, axis: int) -> TensorType:
    # OneFlow leaves out a part of the shape (0,), whatever the rank of the others.
    parts = [part for part in parts if part.shape != (0,)] or parts
    total = sum(part.sizes[axis] for part in parts)
    return parts[0].with_shape(*same_sizes(*(with_size(x, axis, total).sizes for x in parts)))


@type_rule("stack")
def _stack(parts: Sequence[TensorType], *, axis: int) -> TensorType:
    part = parts[0].with_shape(*same_sizes(*(x.sizes for x in parts)))
    return with_size(_expand_dims(part, axis=axis), axis, len(parts))


@type_rule("pad")
def _pad(
    x: TensorType, *, padding_before: Sequence[Extent], padding_after: Sequence[Extent]
) -> TensorType:
    ends = zip(padding_before, x.sizes, padding_after, strict=True)
    sizes = [before + size + after for before, size, after in ends]
    for size in (*sizes, *(x for x in (*padding_before, *padding_after) if not isinstance(x, int))):
        require(size, ">=", 0)
    return x.with_shape(*sizes)
