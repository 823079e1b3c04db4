"""A gather and the scatter that it feeds, as one op. An index out of range fails the call."""

import operator
from collections.abc import Sequence

from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder import (
    Scalar,
    Size,
    Tensor,
    axis_index,
    broadcast_read,
    elementwise,
    generate,
    loops,
    maximum,
)
from oneflow_iree.lowering.builder.indices import clamped, require_in_range
from oneflow_iree.lowering.builder.processor import can_run_kernels
from oneflow_iree.lowering.builder.row_sums import Ends, add_rows
from oneflow_iree.lowering.builder.scatter import overwrite, scatter_along
from oneflow_iree.lowering.builder.tensors import differ, type_of
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.lowering.rules.scatters import dim_scatter
from oneflow_iree.support.errors import Error


@lowers("gather_scatter_add", "scaled_gather_scatter_add")
def gather_scatter_add(
    x: Tensor,
    table: Tensor,
    sources: Tensor,
    targets: Tensor,
    scales: list[Tensor] | None = None,
    *,
    axis: int,
    sources_from_end: bool,
    targets_from_end: bool,
    divisors: tuple[int, ...] = (),
) -> Tensor:
    axis, scales = axis_index(axis, x.rank), scales or []
    _check_types(x, table, sources, targets, scales, axis)
    if not set(divisors) <= set(range(len(scales))):
        raise Error(f"has {len(scales)} scales, so {list(divisors)} cannot be their positions")
    require_in_range([sources], [table.shape[axis]], sources_from_end)
    require_in_range([targets], [x.shape[axis]], targets_from_end)
    if targets.type.is_empty:
        return x
    ends = Ends(sources, sources_from_end), Ends(targets, targets_from_end)
    add = add_rows if can_run_kernels() else _add_rows_unfused
    return add(x, table, *ends, scales, [i in divisors for i in range(len(scales))])


def _add_rows_unfused(
    x: Tensor,
    table: Tensor,
    sources: Ends,
    targets: Ends,
    scales: Sequence[Tensor],
    divides: Sequence[bool],
) -> Tensor:
    """It holds a message for each edge."""
    axis = targets.ids.rank - 1
    over = loops(*x.shape[:axis], targets.ids.shape[-1], *x.shape[axis + 1 :])

    def message(source: Scalar, *factors: Scalar) -> Scalar:
        place = [loop.value for loop in over]
        place[axis] = clamped(source, table.shape[axis], sources.from_end)
        term = table.gather(*place)
        for factor, is_divisor in zip(factors, divides, strict=True):
            term = term / factor if is_divisor else term * factor
        return term

    def row(target: Scalar) -> Scalar:
        return clamped(target, x.shape[axis], targets.from_end).to(INT64)

    reads = [broadcast_read(sources.ids, over[: axis + 1])]
    messages = generate(over, reads + [broadcast_read(s, over) for s in scales], message, x.dtype)
    rows = elementwise(row, targets.ids, dtype=INT64)
    return scatter_along(x, axis, rows, messages, operator.add)


def _check_types(
    x: Tensor, table: Tensor, sources: Tensor, targets: Tensor, scales: list[Tensor], axis: int
) -> None:
    """The kernel trusts these shapes."""
    if x.dtype.kind != "f":
        raise Error(f"does not support {x.dtype}")
    batch, row = x.shape[:axis], x.shape[axis + 1 :]
    rest = (*table.shape[:axis], *table.shape[axis + 1 :])
    if (table.rank, table.dtype) != (x.rank, x.dtype) or any(map(differ, rest, (*batch, *row))):
        raise Error(f"cannot add rows of {table.type} to {x.type} along axis {axis}")
    edges = targets.shape[-1:]
    fits = (_broadcasts(ids, (*batch, *edges)) for ids in (sources, targets))
    if not edges or not all(fits) or differ(sources.shape[-1], *edges):
        raise Error(f"cannot take {sources.type} and {targets.type} as edges along axis {axis}")
    messages = (*batch, *edges, *row)
    for scale in scales:
        if scale.dtype != x.dtype or not _broadcasts(scale, messages):
            raise Error(f"cannot scale {type_of(messages, x.dtype)} by {scale.type}")


def _broadcasts(x: Tensor, shape: tuple[Size, ...]) -> bool:
    pairs = zip(x.shape, shape, strict=False)
    return x.rank == len(shape) and not any(size != 1 and differ(size, to) for size, to in pairs)


@lowers("dim_scatter_largest")
def dim_scatter_largest(x: Tensor, index: Tensor, source: Tensor, *, dim: int) -> Tensor:
    # The first scatter takes the elements of `x` out of the running, where there is an update.
    return dim_scatter(dim_scatter(x, dim, index, source, overwrite), dim, index, source, maximum)
