"""OneFlow's functions that reshape and repeat, over symbolic sizes.

Each takes `Calls`, the function that it stands for, and that function's arguments. It records the
ops that OneFlow would, without the short cuts that hold at some sizes only.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oneflow_iree.frontend.capture.job import Mark, mark
from oneflow_iree.frontend.dynamic.calls import Calls
from oneflow_iree.frontend.dynamic.symbols import extent_of
from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.ir.sizes import Extent, cancelled, equal_products, product

_KEEPS_COUNT = "a reshape keeps the number of elements"


class OverloadError(Exception):
    """The arguments are of another overload, or are wrong. OneFlow's own function gets them."""


def extents(*given: Any) -> list[Extent]:
    """Sizes, given one by one or as one sequence."""
    sizes = given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given
    if not all(hasattr(size, "__index__") for size in sizes):
        raise OverloadError
    return list(map(extent_of, sizes))


def axis_of(x: Any, dim: Any, added: int = 0) -> int:
    rank = max(x.ndim + added, 1)
    if not hasattr(dim, "__index__") or not -rank <= int(dim) < rank:
        raise OverloadError
    return int(dim) % rank


def reshaped(calls: Calls, x: Any, sizes: Sequence[Extent]) -> Any:
    return _record(calls, "reshape", "shape", x, sizes)


def expanded(calls: Calls, x: Any, sizes: Sequence[Extent]) -> Any:
    given = calls.sizes(x)
    if len(given) > len(sizes):
        calls.log.refuse(f"cannot expand {len(given)} axes to {len(sizes)}")
    for old, new in zip(given[::-1], sizes[::-1], strict=False):
        if old != 1:
            calls.log.require(old, "==", new, "only a static axis of size 1 is repeated")
    return _record(calls, "expand", "expand_shape", x, sizes)


def _record(calls: Calls, name: str, attribute: str, x: Any, sizes: Sequence[Extent]) -> Any:
    for size in sizes:
        calls.log.require(size, ">=", 0, "it is the size of an axis")
    function, known = getattr(import_oneflow()._C, name), {name: {attribute: tuple(sizes)}}
    return calls.run(name, function, (x, calls.hints(sizes)), known=known, must_record=name)


def reshape(calls: Calls, _: Any, x: Any, *sizes: Any, shape: Any = None) -> Any:
    wanted, count = extents(*sizes if shape is None else [shape]), product(calls.sizes(x))
    if wanted.count(-1) > 1:
        raise OverloadError
    if -1 in wanted:
        others = [size for size in wanted if size != -1]
        for size in others:
            calls.log.require(size, ">", 0, "it is beside a -1 in a reshape")
        count, divisor = cancelled(count, others)
        calls.log.require(count % divisor, "==", 0, "the reshape must divide evenly")
        wanted[wanted.index(-1)] = count // divisor
    else:
        calls.log.require(**vars(equal_products(count, wanted)), reason=_KEEPS_COUNT)
    return reshaped(calls, x, wanted)


def reshape_as(calls: Calls, _: Any, x: Any, other: Any) -> Any:
    sizes = calls.sizes(other)
    calls.log.require(**vars(equal_products(product(calls.sizes(x)), sizes)), reason=_KEEPS_COUNT)
    return reshaped(calls, x, sizes)


def flatten(calls: Calls, _: Any, x: Any, start_dim: Any = 0, end_dim: Any = -1) -> Any:
    sizes, start, end = calls.sizes(x), axis_of(x, start_dim), axis_of(x, end_dim) + 1
    if not sizes or start >= end:
        raise OverloadError
    if start + 1 == end:
        return x
    return reshaped(calls, x, (*sizes[:start], product(sizes[start:end]), *sizes[end:]))


def squeeze(calls: Calls, function: Callable[..., Any], x: Any, dim: Any = None) -> Any:
    sizes = calls.sizes(x)
    axes = range(x.ndim) if dim is None else [axis_of(x, axis) for axis in extents(dim)]
    for axis in axes if sizes else ():
        calls.log.choose(sizes[axis], "==", 1, "squeeze drops an axis of size 1")
    return calls.run("squeeze", function, (x,) if dim is None else (x, dim), known={})


def expand(calls: Calls, _: Any, x: Any, *sizes: Any, shape: Any = None) -> Any:
    wanted, given = extents(*sizes if shape is None else [shape]), calls.sizes(x)
    added = len(wanted) - len(given)
    if added < 0 or -1 in wanted[:added]:
        raise OverloadError
    kept = (old if new == -1 else new for old, new in zip(given, wanted[added:], strict=True))
    return expanded(calls, x, (*wanted[:added], *kept))


def broadcast_sizes(calls: Calls, tensors: Sequence[Any]) -> list[Extent]:
    """`expanded` checks that each tensor fits them."""
    shapes = [calls.sizes(tensor) for tensor in tensors]
    rank = max(map(len, shapes))
    axes = zip(*((*[1] * (rank - len(shape)), *shape) for shape in shapes), strict=True)
    return [next((size for size in sizes if size != 1), 1) for sizes in axes]


def broadcast_tensors(calls: Calls, _: Any, *given: Any) -> Any:
    tensors = given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given
    sizes = broadcast_sizes(calls, tensors)
    return tuple(expanded(calls, tensor, sizes) for tensor in tensors)


def broadcast_like(
    calls: Calls, _: Any, x: Any, like: Any, broadcast_axes: Sequence[int] | None = ()
) -> Any:
    sizes = calls.sizes(like)
    if broadcast_axes:
        added = {axis_of(like, axis) for axis in broadcast_axes}
        kept = [1 if axis in added else size for axis, size in enumerate(sizes)]
        calls.log.require(product(kept), "==", product(calls.sizes(x)))
        x = reshaped(calls, x, kept)
    return x if calls.sizes(x) == sizes else mark(Mark.CONTIGUOUS, expanded(calls, x, sizes))


def repeat(calls: Calls, _: Any, x: Any, *given: Any, repeat_shape: Any = None) -> Any:
    counts = extents(*given if repeat_shape is None else [repeat_shape])
    if len(counts) < x.ndim:
        raise OverloadError
    return _repeated(calls, x, counts, is_interleaved=False)


def tile(calls: Calls, _: Any, x: Any, *given: Any, dims: Any = None) -> Any:
    counts = extents(*given if dims is None else [dims])
    return _repeated(calls, x, [*[1] * (x.ndim - len(counts)), *counts], is_interleaved=False)


def repeat_interleave(calls: Calls, _: Any, x: Any, repeats: Any, dim: Any = None) -> Any:
    if not isinstance(repeats, int) or not x.ndim:
        raise OverloadError
    calls.log.require(extent_of(repeats), ">", 0, "it is a number of repeats")
    x = flatten(calls, None, x) if dim is None else x
    counts: list[Extent] = [1] * x.ndim
    counts[axis_of(x, dim or 0)] = extent_of(repeats)
    return mark(Mark.COPY, _repeated(calls, x, counts, is_interleaved=True))


def _repeated(calls: Calls, x: Any, counts: Sequence[Extent], is_interleaved: bool) -> Any:
    sizes = (*[1] * (len(counts) - x.ndim), *calls.sizes(x))
    before: list[Extent] = []
    after: list[Extent] = []
    for count, size in zip(counts, sizes, strict=True):
        order = -1 if is_interleaved else 1
        is_split = count != 1 and size != 1
        before += [1, size][::order] if is_split else [size]
        after += [count, size][::order] if is_split else [count * size]
    wide = expanded(calls, reshaped(calls, x, before), after)
    result = reshaped(calls, wide, [n * size for n, size in zip(counts, sizes, strict=True)])
    return mark(Mark.CONTIGUOUS, result)
