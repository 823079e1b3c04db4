"""Ops that move elements without changing them."""

from oneflow_iree.errors import Error
from oneflow_iree.lowering import builder
from oneflow_iree.lowering.builder import Size, Tensor, axis_index, product, slice_axes, static
from oneflow_iree.lowering.registry import lowers


@lowers("identity")
def identity(x: Tensor) -> Tensor:
    return x


@lowers("reshape")
def reshape(x: Tensor, *, shape: tuple[int, ...]) -> Tensor:
    if -1 not in shape:
        return builder.reshape(x, shape)
    if shape.count(-1) > 1 or 0 in shape:
        raise Error(f"cannot infer the size of -1 in {list(shape)}")
    rest = product(x.shape) // product(size for size in shape if size != -1)
    return builder.reshape(x, [rest if size == -1 else size for size in shape])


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
    x: Tensor, *, start: tuple[int, ...], stop: tuple[int, ...], step: tuple[int, ...]
) -> Tensor:
    if not len(start) == len(stop) == len(step) == x.rank or min(step, default=1) < 1:
        raise Error(f"needs a start, a stop and a positive step for each axis of {x.type}")
    bounds = zip(x.shape, start, stop, step, strict=True)
    taken = [range(static(size))[begin:end:stride] for size, begin, end, stride in bounds]
    sizes: list[Size] = [len(indices) for indices in taken]
    return slice_axes(x, [indices.start for indices in taken], sizes, step)


@lowers("concat")
def concat(inputs: list[Tensor], *, axis: int) -> Tensor:
    return builder.concat(inputs, axis_index(axis, inputs[0].rank))


@lowers("pad")
def pad(
    x: Tensor,
    *,
    padding_before: tuple[int, ...],
    padding_after: tuple[int, ...],
    floating_constant_value: float,
    integral_constant_value: int,
) -> Tensor:
    fill = floating_constant_value if x.dtype.kind == "f" else integral_constant_value
    return builder.pad(x, padding_before, padding_after, fill)
