"""The common loop nests: elementwise maps with broadcasting, transposes and reductions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from oneflow_iree.ir.types import DType
from oneflow_iree.lowering.builder.barriers import force_copy
from oneflow_iree.lowering.builder.folds import SUM, Fold, fold
from oneflow_iree.lowering.builder.loops import Loop, Read, generate, loops
from oneflow_iree.lowering.builder.movement import regroups_dynamic_axes, reshape
from oneflow_iree.lowering.builder.origins import is_float_product, may_need_no_input
from oneflow_iree.lowering.builder.scalars import Scalar, working_dtype
from oneflow_iree.lowering.builder.tensors import Size, Tensor, axis_index, product, size_as
from oneflow_iree.support.errors import Error

_MOST_ON_STACK = 1024


def broadcast_shape(*shapes: Sequence[Size]) -> list[Size]:
    """NumPy's rule. A dynamic size is never taken to be 1."""
    rank = max(map(len, shapes))
    padded = [[*[1] * (rank - len(shape)), *shape] for shape in shapes]
    columns = [[size for size in column if size != 1] for column in zip(*padded, strict=True)]
    if any(len({size for size in column if isinstance(size, int)}) > 1 for column in columns):
        raise Error(f"cannot broadcast the shapes {' and '.join(str(list(s)) for s in shapes)}")
    return [min(column, key=lambda size: isinstance(size, Scalar), default=1) for column in columns]


def broadcast_read(x: Tensor, over: Sequence[Loop]) -> Read:
    if x.rank > len(over):
        raise Error(f"cannot broadcast {x.type} to rank {len(over)}")
    pairs = zip(x.shape, over[len(over) - x.rank :], strict=True)
    # Stretched axes are dropped, since IREE fuses and vectorises only maps without constants.
    kept = [(size, loop) for size, loop in pairs if size != 1 or loop.size == 1]
    return Read(reshape(x, [size for size, _ in kept]), *(loop for _, loop in kept))


def elementwise(body: Callable[..., Scalar], *inputs: Tensor, dtype: DType | None = None) -> Tensor:
    shape = broadcast_shape(*(x.shape for x in inputs))
    if (regrouped := _before_regrouping(inputs, shape)) is not None:
        return reshape(elementwise(body, *regrouped, dtype=dtype), shape)
    over = loops(*shape)
    return generate(over, [broadcast_read(x, over) for x in inputs], body, dtype)


def _before_regrouping(inputs: Sequence[Tensor], shape: Sequence[Size]) -> list[Tensor] | None:
    """The inputs as matrices, if one was a matrix until a reshape that IREE cannot fuse through.

    So a bias and an activation stay with the product before them.
    """
    whole = [x for x in inputs if list(x.shape) == list(shape)]
    sources = (x.reshaped_from for x in whole if x.reshaped_from is not None)
    matrix = next(
        (x for x in sources if x.rank == 2 < len(shape) and x.shape[1] == shape[-1]), None
    )
    if matrix is None or not regroups_dynamic_axes(matrix.shape, shape):
        return None
    if any(x not in whole and x.rank > 1 for x in inputs):
        return None
    return [reshape(x, matrix.shape) if x in whole else x for x in inputs]


def from_indices(shape: Sequence[Size], body: Callable[..., Scalar], dtype: DType) -> Tensor:
    """The tensor whose elements are `body(*indices)`. With `Tensor.gather`, any gather."""
    over = loops(*shape)
    return generate(over, [], lambda: body(*(loop.value for loop in over)), dtype)


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else elementwise(lambda element: element, x, dtype=dtype)


def broadcast_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    over = loops(*shape)
    return generate(over, [broadcast_read(x, over)], lambda element: element)


def along(vector: Tensor, axis: int, like: Tensor) -> Tensor:
    """A vector with one element for each index of an axis of `like`, shaped to broadcast."""
    axis = axis_index(axis, like.rank)
    Read(vector, Loop(like.shape[axis]))  # checks the rank and the size
    return reshape(vector, [*vector.shape, *[1] * (like.rank - axis - 1)])


def transpose(x: Tensor, permutation: Sequence[int]) -> Tensor:
    if sorted(permutation) != list(range(x.rank)):
        raise Error(f"needs a permutation of the axes of {x.type}, not {list(permutation)}")
    if list(permutation) == sorted(permutation):
        return x
    source = loops(*x.shape)
    return generate([source[axis] for axis in permutation], [Read(x, *source)], lambda e: e)


def reduce(
    x: Tensor,
    axes: Iterable[int],
    start: float,
    combine: Callable[[Scalar, Scalar], Scalar],
    keepdims: bool = False,
) -> Tensor:
    """Fold `combine(total, element)`, which does not round, over axes."""
    return fold_axes(Fold(start, combine), x, axes, keepdims)


def fold_axes(
    how: Fold,
    x: Tensor,
    axes: Iterable[int],
    keepdims: bool = False,
    term: Callable[[Scalar], Scalar] = lambda element: element,
) -> Tensor:
    reduced = {axis_index(axis, x.rank) for axis in axes}
    source = loops(*x.shape)
    over = [loop for axis, loop in enumerate(source) if axis not in reduced]
    if all(loop.size == 1 for loop in over) and _may_fill_the_stack(x):
        x = force_copy(x)
    totals = fold(how, over, [Read(x, *source)], term, working_dtype(x.dtype))
    kept_shape = [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
    return reshape(cast(totals, x.dtype), kept_shape if keepdims else totals.shape)


def _may_fill_the_stack(x: Tensor) -> bool:
    """If `x` needs no input, IREE puts all of it on the stack to reduce it to one element."""
    is_small = x.type.is_static and x.type.size <= _MOST_ON_STACK
    return not is_small and may_need_no_input(x.mlir)


def sum_over(x: Tensor, axes: Iterable[int], keepdims: bool = False) -> Tensor:
    if is_float_product(x.mlir):
        # IREE would take this for a matmul and pack its operands, at times on the stack. Adding 0
        # changes no sum, and IREE cannot drop it, because of -0.
        return fold_axes(SUM, x, axes, keepdims, lambda element: element + 0.0)
    return fold_axes(SUM, x, axes, keepdims)


def mean_over(x: Tensor, axes: Sequence[int], keepdims: bool = False) -> Tensor:
    totals = sum_over(cast(x, working_dtype(x.dtype)), axes, keepdims)
    count = product(x.shape[axis] for axis in axes)
    return elementwise(lambda total: total / size_as(count, total.dtype), totals, dtype=x.dtype)
