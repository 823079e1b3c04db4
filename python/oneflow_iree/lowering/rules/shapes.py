"""Ops that move elements without changing them."""

from collections.abc import Sequence
from dataclasses import replace

from oneflow_iree.lowering import builder
from oneflow_iree.lowering.builder import Size, Tensor, axis_index, product, slice_axes, static
from oneflow_iree.lowering.builder.barriers import force_copy
from oneflow_iree.lowering.builder.origins import slices_behind
from oneflow_iree.lowering.builder.sizes import extent_of
from oneflow_iree.lowering.builder.tensors import exceeds, type_of
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error


@lowers("identity", "amp_white_identity", "amp_black_identity", "to_contiguous")
def identity(x: Tensor) -> Tensor:
    return x


@lowers("reshape")
def reshape(x: Tensor, *, shape: tuple[Size, ...]) -> Tensor:
    if -1 not in shape:
        return builder.reshape(x, shape)
    if shape.count(-1) > 1 or 0 in shape:
        raise Error(f"cannot infer the size of -1 in {list(shape)}")
    rest = product(x.shape) // product(size for size in shape if size != -1)
    return builder.reshape(x, [rest if size == -1 else size for size in shape])


@lowers("reshape_like")
def reshape_like(x: Tensor, like: Tensor) -> Tensor:
    return builder.reshape(x, like.shape)


@lowers("expand")
def expand(x: Tensor, *, expand_shape: Sequence[Size]) -> Tensor:
    if tuple(expand_shape) == x.shape:
        return x
    stretched = builder.broadcast_to(x, expand_shape)
    source = builder.reshape(x, [*[1] * (stretched.rank - x.rank), *x.shape])
    return replace(stretched, stretched_from=source)


@lowers("broadcast_like")
def broadcast_like(x: Tensor, like: Tensor, *, broadcast_axes: tuple[int, ...]) -> Tensor:
    stretched = {axis_index(axis, like.rank) for axis in broadcast_axes}
    aligned = [1 if axis in stretched else size for axis, size in enumerate(like.shape)]
    return expand(builder.reshape(x, aligned), expand_shape=like.shape)


@lowers("expand_dims")
def expand_dims(x: Tensor, *, axis: int) -> Tensor:
    axis = axis_index(axis, x.rank + 1)
    return builder.reshape(x, [*x.shape[:axis], 1, *x.shape[axis:]])


@lowers("squeeze")
def squeeze(x: Tensor, *, axes: tuple[int, ...]) -> Tensor:
    dropped = {axis_index(axis, x.rank) for axis in axes}
    return builder.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@lowers("transpose")
def transpose(x: Tensor, *, perm: tuple[int, ...]) -> Tensor:
    return builder.transpose(x, perm)


@lowers("slice")
def strided_slice(
    x: Tensor, *, start: tuple[Size, ...], stop: tuple[Size, ...], step: tuple[int, ...]
) -> Tensor:
    return slice_axes(x, *_starts_and_counts(x, start, stop, step), step)


@lowers("slice_update")
def slice_update(
    x: Tensor,
    update: Tensor,
    *,
    start: tuple[Size, ...],
    stop: tuple[Size, ...],
    step: tuple[int, ...],
) -> Tensor:
    starts, counts = _starts_and_counts(x, start, stop, step)
    needed = type_of(counts, x.dtype)
    if update.type != needed:
        raise Error(f"needs a value of the type {needed}, not {update.type}")
    if update.shape == x.shape:
        return update
    if slices_behind(x.mlir):
        # IREE may write to the slice in place, though something else has yet to read it.
        x = force_copy(x)
    return builder.update_slice(x, force_copy(update), starts, step)


def _starts_and_counts(
    x: Tensor, start: Sequence[Size], stop: Sequence[Size], step: Sequence[int]
) -> tuple[list[Size], list[Size]]:
    if not len(start) == len(stop) == len(step) == x.rank or min(step, default=1) < 1:
        raise Error(f"needs a start, a stop and a positive step for each axis of {x.type}")
    taken = list(map(_start_and_count, x.shape, start, stop, step))
    return [begin for begin, _ in taken], [count for _, count in taken]


def _start_and_count(size: Size, start: Size, stop: Size, step: int) -> tuple[Size, Size]:
    if isinstance(size, int) and isinstance(start, int) and isinstance(stop, int):
        indices = range(size)[start:stop:step]
        return indices.start, len(indices)
    if extent_of(size) is None:
        static(size)
    # A dynamic bound is not clamped as a static one is, so it must be inside the axis.
    start, stop = (size + x if isinstance(x, int) and x < 0 else x for x in (start, stop))
    if exceeds(0, start) or exceeds(start, stop) or exceeds(stop, size):
        raise Error(f"cannot take the elements from {start} to {stop} of {size}")
    return start, (stop - start + step - 1) // step


@lowers("narrow")
def narrow(x: Tensor, *, dim: int, start: Size, length: Size) -> Tensor:
    dim = axis_index(dim, x.rank)
    if exceeds(0, start) or exceeds(start + length, x.shape[dim]):
        raise Error(f"cannot take {length} elements from {start} on axis {dim} of {x.type}")
    starts = [start if axis == dim else 0 for axis in range(x.rank)]
    return slice_axes(x, starts, [*x.shape[:dim], length, *x.shape[dim + 1 :]])


@lowers("split_like")
def split_like(x: Tensor, likes: list[Tensor], *, axis: int) -> list[Tensor]:
    axis = axis_index(axis, min(like.rank for like in likes))
    start: Size = 0
    parts = []
    for like in likes:
        parts.append(narrow(x, dim=axis, start=start, length=like.shape[axis]))
        start += like.shape[axis]
    return parts


@lowers("stack")
def stack(inputs: list[Tensor], *, axis: int) -> Tensor:
    return concat([expand_dims(x, axis=axis) for x in inputs], axis=axis)


@lowers("concat")
def concat(inputs: list[Tensor], *, axis: int) -> Tensor:
    return builder.concat(inputs, axis_index(axis, inputs[0].rank))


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
    return builder.pad(x, padding_before, padding_after, fill)
