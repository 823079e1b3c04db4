"""Padding with a tensor's own elements."""

from collections.abc import Callable, Sequence

from oneflow_iree.ir.ops.padding import REFLECTION_PADS, REPLICATION_PADS
from oneflow_iree.lowering.builder import Scalar, Size, Tensor, from_indices, maximum, minimum
from oneflow_iree.lowering.builder.indices import clamped
from oneflow_iree.lowering.builder.sizes import require
from oneflow_iree.lowering.builder.windows import Layout
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error

_TOO_WIDE = "needs padding that is smaller than the axis it reflects"


@lowers(*REFLECTION_PADS)
def reflection_pad(x: Tensor, *, padding: tuple[int, ...], data_format: str) -> Tensor:
    amounts = _amounts_by_axis(x, padding, data_format)
    for axis, ends in amounts.items():
        size = x.shape[axis]
        if isinstance(size, Scalar):
            require(size > max(ends), f"a reflection {_TOO_WIDE}")
        elif size <= max(ends):
            raise Error(_TOO_WIDE)

    def reflected(index: Scalar, size: Size) -> Scalar:
        distance = maximum(index, -index)
        return clamped(minimum(distance, -distance + (size - 1) * 2), size)

    return _extend(x, amounts, reflected)


@lowers(*REPLICATION_PADS)
def replication_pad(x: Tensor, *, padding: tuple[int, ...], data_format: str) -> Tensor:
    return _extend(x, _amounts_by_axis(x, padding, data_format), clamped)


def _amounts_by_axis(
    x: Tensor, padding: Sequence[int], data_format: str
) -> dict[int, Sequence[int]]:
    axes = Layout(data_format).split(range(x.rank))[2]
    if len(padding) != 2 * len(axes) or x.type.is_empty:
        raise Error(f"needs elements, and two amounts for each spatial axis, of {x.type}")
    return {axis: padding[2 * i : 2 * i + 2] for i, axis in enumerate(reversed(axes))}


def _extend(
    x: Tensor, amounts: dict[int, Sequence[int]], bring_inside: Callable[[Scalar, Size], Scalar]
) -> Tensor:
    def element(*indices: Scalar) -> Scalar:
        source = list(indices)
        for axis, (before, _) in amounts.items():
            source[axis] = bring_inside(indices[axis] - before, x.shape[axis])
        return x.gather(*source)

    shape = [size + sum(amounts[i]) if i in amounts else size for i, size in enumerate(x.shape)]
    return from_indices(shape, element, x.dtype)
