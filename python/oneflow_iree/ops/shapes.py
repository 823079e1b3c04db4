"""Ops that move elements without changing them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oneflow_iree.autodiff.reverse import or_zeros
from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, zeros_like
from oneflow_iree.ir.attributes import INT, INTS, SIZE, SIZES, Attributes
from oneflow_iree.ir.sizes import Extent, equal_products
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    axis_index,
    broadcast,
    ceil_div,
    expect,
    or_else,
    require,
    same,
    same_dtype,
    same_sizes,
    size_at,
    type_rule,
    with_size,
)
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder import generic, movement
from oneflow_iree.lowering.builder.barriers import force_copy
from oneflow_iree.lowering.builder.movement import slice_axes
from oneflow_iree.lowering.builder.tensors import Size, Tensor, extent_of, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error

define(
    "identity amp_white_identity amp_black_identity to_contiguous", "in -> out", Trait.ELEMENTWISE
)


@lowers("identity", "amp_white_identity", "amp_black_identity", "to_contiguous")
def identity(x: Tensor) -> Tensor:
    return x


gradient("identity amp_white_identity amp_black_identity to_contiguous")(lambda g, x: g)

define("reshape", "in -> out", Trait.RESHAPE | Trait.VIEW, shape=SIZES)


@type_rule("reshape")
def _reshape(x: TensorType, *, shape: Sequence[Extent]) -> TensorType:
    if shape.count(-1) > 1 or (-1 in shape and 0 in shape and not x.is_empty):
        raise Error(f"cannot infer the size of -1 in {list(shape)}")
    count, others = math.prod(x.sizes), math.prod(size for size in shape if size != -1)
    sizes = [(count // others if others != 0 else 0) if size == -1 else size for size in shape]
    for size in sizes:
        require(size, ">=", 0)
    with or_else(f"cannot reshape {x} to {x.with_shape(*sizes)}"):
        require(**vars(equal_products(count, sizes)))
    return x.with_shape(*sizes)


define("reshape_like", "in like:any -> out", Trait.VIEW)


@type_rule("reshape_like")
def _reshape_like(x: TensorType, like: TensorType) -> TensorType:
    return _reshape(x, shape=like.sizes)


define("expand", "in -> out", Trait.VIEW, expand_shape=SIZES)


@type_rule("expand")
def _expand(x: TensorType, *, expand_shape: Sequence[Extent]) -> TensorType:
    expect(x.rank <= len(expand_shape), f"cannot broadcast {x} to rank {len(expand_shape)}")
    given = (*[1] * (len(expand_shape) - x.rank), *x.sizes)
    sizes = [old if new == -1 else new for old, new in zip(given, expand_shape, strict=True)]
    for size in sizes:
        require(size, ">=", 0)
    same_sizes(broadcast(given, sizes), sizes)
    return x.with_shape(*sizes)


@lowers("expand")
def expand(x: Tensor, *, context: Context) -> Tensor:
    if (shape := tuple(context.result_shape())) == x.shape:
        return x
    stretched = generic.broadcast_to(x, shape)
    source = movement.reshape(x, [*[1] * (stretched.rank - x.rank), *x.shape])
    return replace(stretched, stretched_from=source)


gradient("expand")(lambda g, x: g.sum_to(x.sizes))

define("broadcast_like", "x like:any -> y", broadcast_axes=INTS)


@type_rule("broadcast_like")
def _broadcast_like(
    x: TensorType, like: TensorType, *, broadcast_axes: Sequence[int]
) -> TensorType:
    stretched = {axis_index(axis, like.rank) for axis in broadcast_axes}
    if x.rank == like.rank:
        same_sizes(broadcast(x.sizes, like.sizes), like.sizes)
    _reshape(x, shape=[1 if axis in stretched else size for axis, size in enumerate(like.sizes)])
    return like.with_dtype(x.dtype)


@lowers("broadcast_like")
def broadcast_like(
    x: Tensor, like: Tensor, *, broadcast_axes: tuple[int, ...], context: Context
) -> Tensor:
    stretched = {axis_index(axis, like.rank) for axis in broadcast_axes}
    aligned = [1 if axis in stretched else size for axis, size in enumerate(like.shape)]
    return expand(movement.reshape(x, aligned), context=context)


@gradient("broadcast_like")
def _broadcast_gradient(
    g: Term, x: Term, _: Term, *, broadcast_axes: Sequence[int]
) -> tuple[Term, None]:
    return g.sum(broadcast_axes).reshape(x.sizes), None


define("expand_dims", "in -> out", Trait.RESHAPE | Trait.VIEW, axis=INT)


@type_rule("expand_dims")
def _expand_dims(x: TensorType, *, axis: int) -> TensorType:
    axis = axis_index(axis, x.rank + 1)
    return x.with_shape(*x.sizes[:axis], 1, *x.sizes[axis:])


define("squeeze", "in -> out", Trait.RESHAPE | Trait.VIEW, axes=INTS)


@type_rule("squeeze")
def _squeeze(x: TensorType, *, axes: Sequence[int]) -> TensorType:
    dropped = {axis_index(axis, x.rank) for axis in axes}
    same(1, *(x.sizes[axis] for axis in dropped))
    return x.with_shape(*(size for axis, size in enumerate(x.sizes) if axis not in dropped))


@lowers("reshape", "reshape_like", "expand_dims", "squeeze")
def reshape(x: Tensor, *_: Tensor, context: Context) -> Tensor:
    return movement.reshape(x, context.result_shape())


gradient("reshape reshape_like expand_dims squeeze")(lambda g, x, *_: (g.reshape(x.sizes), None))

define("transpose", "input -> output", Trait.VIEW, perm=INTS)


@type_rule("transpose")
def _transpose(x: TensorType, *, perm: Sequence[int]) -> TensorType:
    if sorted(perm) != list(range(x.rank)):
        raise Error(f"needs a permutation of the axes of {x}, not {list(perm)}")
    return x.with_shape(*(x.sizes[axis] for axis in perm))


@lowers("transpose")
def transpose(x: Tensor, *, perm: tuple[int, ...]) -> Tensor:
    return generic.transpose(x, perm)


@gradient("transpose")
def _transpose_gradient(g: Term, _: Term, *, perm: Sequence[int]) -> Term:
    return g.transpose(map(perm.index, range(len(perm))))


define("slice", "x -> y", Trait.SLICE | Trait.VIEW, start=SIZES, stop=SIZES, step=INTS)


@type_rule("slice")
def _slice(
    x: TensorType, *, start: Sequence[Extent], stop: Sequence[Extent], step: Sequence[int]
) -> TensorType:
    if not len(start) == len(stop) == len(step) == x.rank or min(step, default=1) < 1:
        raise Error(f"needs a start, a stop and a positive step for each axis of {x}")
    sizes: list[Extent] = []
    for size, first, last, stride in zip(x.sizes, start, stop, step, strict=False):
        if isinstance(size, int) and isinstance(first, int) and isinstance(last, int):
            sizes.append(len(range(size)[first:last:stride]))
            continue
        # A dynamic bound is not clamped as a static one is, so it must be inside the axis.
        begin, end = (size + n if isinstance(n, int) and n < 0 else n for n in (first, last))
        with or_else(f"cannot take the elements from {begin} to {end} of {size}"):
            for low, high in ((0, begin), (begin, end), (end, size)):
                require(low, "<=", high)
        sizes.append(ceil_div(end - begin, stride))
    return x.with_shape(*sizes)


@lowers("slice")
def strided_slice(
    x: Tensor, *, start: tuple[Size, ...], step: tuple[int, ...], context: Context
) -> Tensor:
    return slice_axes(x, list(map(_first_index, x.shape, start)), context.result_shape(), step)


@gradient("slice")
def _slice_gradient(g: Term, x: Term, *, attributes: Attributes) -> Term:
    return apply("slice_update", zeros_like(x), g, **attributes)


define("slice_update", "ref value -> y", Trait.IN_PLACE, start=SIZES, stop=SIZES, step=INTS)


@type_rule("slice_update")
def _slice_update(
    x: TensorType,
    value: TensorType,
    *,
    start: Sequence[Extent],
    stop: Sequence[Extent],
    step: Sequence[int],
) -> TensorType:
    needed = _slice(x, start=start, stop=stop, step=step)
    same_dtype(x, value)
    with or_else(f"needs a value of the type {needed}, not {value}"):
        same_sizes(needed.sizes, value.sizes)
    return x


@lowers("slice_update")
def slice_update(
    x: Tensor, update: Tensor, *, start: tuple[Size, ...], step: tuple[int, ...]
) -> Tensor:
    starts = list(map(_first_index, x.shape, start))
    if update.shape == x.shape:
        return update
    return movement.update_slice(x, force_copy(update, "update-in-place"), starts, step)


@gradient("slice_update")
def _update_gradient(g: Term, _: Term, part: Term, *, attributes: Attributes) -> tuple[Term, Term]:
    return apply("slice_update", g, zeros_like(part), **attributes), apply("slice", g, **attributes)


def _first_index(size: Size, start: Size) -> Size:
    """A negative start counts from the end, and a static one is clamped to a static axis."""
    if isinstance(size, int) and isinstance(start, int):
        return range(size)[start:].start
    if extent_of(size) is None:
        static(size)
    return size + start if isinstance(start, int) and start < 0 else start


define("narrow", "in -> out", Trait.SLICE | Trait.VIEW, dim=INT, start=SIZE, length=SIZE)


@type_rule("narrow")
def _narrow(x: TensorType, *, dim: int, start: Extent, length: Extent) -> TensorType:
    with or_else(f"cannot take {length} elements from {start} on axis {dim} of {x}"):
        for low, high in ((0, start), (0, length), (start + length, size_at(x, dim))):
            require(low, "<=", high)
    return with_size(x, dim, length)


@lowers("narrow")
def narrow(x: Tensor, *, dim: int, start: Size, length: Size) -> Tensor:
    dim = axis_index(dim, x.rank)
    starts = [start if axis == dim else 0 for axis in range(x.rank)]
    return slice_axes(x, starts, [*x.shape[:dim], length, *x.shape[dim + 1 :]])


@gradient("narrow")
def _narrow_gradient(g: Term, x: Term, *, dim: int, start: Extent, length: Extent) -> Term:
    starts: list[Extent] = [0] * x.rank
    stops = list(x.sizes)
    starts[dim], stops[dim] = start, start + length
    return _slice_gradient(g, x, attributes={"start": starts, "stop": stops, "step": [1] * x.rank})


define("split_like", "in like*:any -> out*", Trait.SLICE, axis=INT)


@type_rule("split_like")
def _split_like(x: TensorType, likes: Sequence[TensorType], *, axis: int) -> list[TensorType]:
    axis = axis_index(axis, min(like.rank for like in likes))
    same(size_at(x, axis), sum(like.sizes[axis] for like in likes))
    return [with_size(x, axis, like.sizes[axis]) for like in likes]


@lowers("split_like")
def split_like(x: Tensor, likes: list[Tensor], *, axis: int) -> list[Tensor]:
    axis = axis_index(axis, min(like.rank for like in likes))
    start: Size = 0
    parts = []
    for like in likes:
        parts.append(narrow(x, dim=axis, start=start, length=like.shape[axis]))
        start += like.shape[axis]
    return parts


@gradient("split_like")
def _split_gradient(
    _: Term | None,
    x: Term,
    likes: list[Term],
    *,
    axis: int,
    results: list[Term],
    cotangents: list[Term | None],
) -> tuple[Term, None]:
    axis = axis_index(axis, min(like.rank for like in likes))
    return apply("concat", *or_zeros(cotangents, results), axis=axis), None


_JOIN: dict[str, Any] = {"axis": INT, "ignored": "max_dim_size"}
define(
    "concat",
    "in* -> out",
    **_JOIN,
    implied=lambda given, parts: {"max_dim_size": sum(x.shape[given["axis"]] for x in parts)},
)
define("stack", "in* -> out", **_JOIN, implied=lambda _, parts: {"max_dim_size": len(parts)})


@type_rule("concat")
def _concat(parts: Sequence[TensorType], *, axis: int) -> TensorType:
    # OneFlow leaves out a part of the shape (0,), whatever the rank of the others.
    parts = [part for part in parts if part.shape != (0,)] or parts
    same_dtype(*parts)
    total = sum(size_at(part, axis) for part in parts)
    with or_else(f"cannot join {', '.join(map(str, parts))} along axis {axis}"):
        return parts[0].with_shape(*same_sizes(*(with_size(x, axis, total).sizes for x in parts)))


@lowers("concat")
def concat(inputs: list[Tensor], *, axis: int) -> Tensor:
    inputs = [x for x in inputs if x.shape != (0,)] or inputs
    return movement.concat(inputs, axis_index(axis, inputs[0].rank))


@gradient("concat")
def _concat_gradient(g: Term, parts: list[Term], *, axis: int) -> list[Term | None]:
    start: Extent = 0
    found: list[Term | None] = []
    for part in parts:
        length = 0 if part.type.is_empty and part.rank != g.rank else part.sizes[axis]
        found.append(None if part.type.is_empty else g.narrow(axis, start, length))
        start += length
    return found


@type_rule("stack")
def _stack(parts: Sequence[TensorType], *, axis: int) -> TensorType:
    return _concat([_expand_dims(part, axis=axis) for part in parts], axis=axis)


@lowers("stack")
def stack(inputs: list[Tensor], *, axis: int) -> Tensor:
    axis = axis_index(axis, inputs[0].rank + 1)
    parts = [movement.reshape(x, [*x.shape[:axis], 1, *x.shape[axis:]]) for x in inputs]
    return concat(parts, axis=axis)


@gradient("stack")
def _stack_gradient(g: Term, parts: list[Term], *, axis: int) -> list[Term]:
    return [g.narrow(axis, index, 1).reshape(x.sizes) for index, x in enumerate(parts)]


def _padding_from_last_axis(given: Attributes, _: object) -> Attributes:
    ends = zip(given["padding_before"][::-1], given["padding_after"][::-1], strict=True)
    return {"padding": tuple(size for pair in ends for size in pair)}


define(
    "pad",
    "x -> y",
    padding_before=SIZES,
    padding_after=SIZES,
    floating_constant_value=0.0,
    integral_constant_value=0,
    ignored="padding",
    implied=_padding_from_last_axis,
)


@type_rule("pad")
def _pad(
    x: TensorType, *, padding_before: Sequence[Extent], padding_after: Sequence[Extent]
) -> TensorType:
    expect(
        len(padding_before) == len(padding_after) == x.rank, f"needs padding for each axis of {x}"
    )
    ends = zip(padding_before, x.sizes, padding_after, strict=True)
    sizes = [before + size + after for before, size, after in ends]
    dynamic = [n for n in (*padding_before, *padding_after) if not isinstance(n, int)]
    with or_else(f"would give a tensor of the shape {sizes}"):
        for size in (*sizes, *dynamic):
            require(size, ">=", 0)
    return x.with_shape(*sizes)


@lowers("pad")
def pad(
    x: Tensor,
    *,
    padding_before: tuple[Size, ...],
    padding_after: tuple[Size, ...],
    floating_constant_value: float,
    integral_constant_value: int,
) -> Tensor:
    fill = floating_constant_value if x.dtype.kind == "f" else integral_constant_value
    return movement.pad(x, padding_before, padding_after, fill)


@gradient("pad")
def _pad_gradient(
    g: Term, x: Term, *, padding_before: Sequence[Extent], padding_after: Sequence[Extent]
) -> Term:
    """A negative padding has cut elements off, and their gradient is 0."""
    pairs = (padding_before, padding_after)
    before, after = ([-n if isinstance(n, int) and n < 0 else 0 for n in side] for side in pairs)
    if any((*before, *after)):
        g = apply("pad", g, padding_before=before, padding_after=after)
    starts = [given + cut for given, cut in zip(padding_before, before, strict=True)]
    stops = [start + size for start, size in zip(starts, x.sizes, strict=True)]
    return apply("slice", g, start=starts, stop=stops, step=[1] * x.rank)
