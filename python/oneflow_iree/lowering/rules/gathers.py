"""Ops that read at indices that come from data. An index out of range fails the call."""

from oneflow_iree.ir.types import INT64, DType
from oneflow_iree.lowering.builder import (
    Read,
    Scalar,
    Size,
    Tensor,
    axis_index,
    constant,
    generate,
    loops,
    reshape,
    select,
)
from oneflow_iree.lowering.builder.indices import clamped, coordinates_of, require_in_range
from oneflow_iree.lowering.builder.tensors import exceeds
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error


@lowers("gather")
def gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = axis_index(axis, x.rank)
    require_in_range([indices], [x.shape[axis]])
    before, picks, after = (
        loops(*x.shape[:axis]),
        loops(*indices.shape),
        loops(*x.shape[axis + 1 :]),
    )

    def element(index: Scalar) -> Scalar:
        outer, inner = [loop.value for loop in before], [loop.value for loop in after]
        return x.gather(*outer, clamped(index, x.shape[axis]), *inner)

    return generate([*before, *picks, *after], [Read(indices, *picks)], element, x.dtype)


@lowers("embedding")
def embedding(weight: Tensor, indices: Tensor) -> Tensor:
    return gather(weight, indices, axis=0)


@lowers("dim_gather")
def dim_gather(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    source, picks = (reshape(tensor, tensor.shape or [1]) for tensor in (x, index))
    if source.rank != picks.rank:
        raise Error(f"needs an index of the rank of {x.type}, not {index.type}")
    return reshape(_gather_along(source, axis_index(dim, source.rank), picks), index.shape)


@lowers("batch_gather")
def batch_gather(x: Tensor, indices: Tensor) -> Tensor:
    return _gather_along(x, axis_index(-1, indices.rank), indices)


def _gather_along(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """`index` spans the leading axes of `x`, and replaces each element's position on `axis`."""
    limits = enumerate(zip(index.shape, x.shape, strict=False))
    if index.rank > x.rank or any(i != axis and exceeds(*pair) for i, pair in limits):
        raise Error(f"cannot gather from {x.type} along axis {axis} with {index.type}")
    require_in_range([index], [x.shape[axis]])
    over = loops(*index.shape, *x.shape[index.rank :])

    def element(target: Scalar) -> Scalar:
        positions = [loop.value for loop in over]
        positions[axis] = clamped(target, x.shape[axis])
        return x.gather(*positions)

    return generate(over, [Read(index, *over[: index.rank])], element, x.dtype)


@lowers("gather_nd")
def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    coordinates = coordinates_of(indices, x)
    sizes = x.shape[: len(coordinates)]
    require_in_range(coordinates, sizes, from_end=True)
    picks, after = loops(*indices.shape[:-1]), loops(*x.shape[len(sizes) :])

    def element(*targets: Scalar) -> Scalar:
        positions = [clamped(*pair, from_end=True) for pair in zip(targets, sizes, strict=True)]
        return x.gather(*positions, *(loop.value for loop in after))

    reads = [Read(coordinate, *picks) for coordinate in coordinates]
    return generate([*picks, *after], reads, element, x.dtype)


@lowers("one_hot")
def one_hot(
    indices: Tensor,
    *,
    depth: Size,
    dtype: DType,
    floating_on_value: float,
    floating_off_value: float,
    integer_on_value: int,
    integer_off_value: int,
) -> Tensor:
    require_in_range([indices], [depth])
    on = floating_on_value if dtype.kind == "f" else integer_on_value
    off = floating_off_value if dtype.kind == "f" else integer_off_value
    *picks, label = loops(*indices.shape, depth)

    def element(index: Scalar) -> Scalar:
        return select(index.to(INT64).equals(label.value), constant(on, dtype), off)

    return generate([*picks, label], [Read(indices, *picks)], element, dtype)
