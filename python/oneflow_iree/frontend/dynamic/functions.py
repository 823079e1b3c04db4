"""The table of OneFlow's functions that take or decide sizes, and those that make tensors.

They are written as in `shaping`. `calls` covers every function that is not here.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from oneflow_iree.frontend.dynamic import indexing, shaping
from oneflow_iree.frontend.dynamic.bytecode import found_in, is_symbol
from oneflow_iree.frontend.dynamic.calls import Calls
from oneflow_iree.frontend.dynamic.shaping import OverloadError, axis_of, extents
from oneflow_iree.frontend.dynamic.symbols import (
    SymbolicFloat,
    extent_of,
    hint_of,
    share_of_each,
    symbol,
)
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.sizes import Extent, SymExpr, product
from oneflow_iree.ops import OPS

Function = Callable[..., Any]
_FILLING = ("constant", "tensor_constant", "empty")
_POOLS = [f"{kind}_pool{rank}d" for kind in ("avg", "max") for rank in (1, 2, 3)]
_AVERAGE_POOL_OPTIONS = ("ceil_mode", "count_include_pad", "divisor_override", "data_format")
_MAX_POOL_OPTIONS = ("dilation", "return_indices", "ceil_mode", "data_format")


def _record(
    calls: Calls, function: Function, op: str, known: Attributes, *args: Any, **kwargs: Any
) -> Any:
    """The function gives one op, with the `known` attributes."""
    return calls.run(op, function, args, kwargs, known={op: known}, must_record=op)


def _sizes(calls: Calls, *given: Any) -> tuple[Extent, ...]:
    sizes = tuple(extents(*given))
    for size in sizes:
        calls.log.require(size, ">=", 0, "it is the size of an axis")
    return sizes


def _filled(
    op: str, calls: Calls, function: Function, shape: Any, *args: Any, **kwargs: Any
) -> Any:
    sizes = _sizes(calls, shape)
    return _record(calls, function, op, {"shape": sizes}, calls.hints(sizes), *args, **kwargs)


def _like(calls: Calls, function: Function, x: Any) -> Any:
    known = {"constant": {"shape": calls.sizes(x)}}
    return calls.run("constant", function, (x,), known=known, must_record="constant")


def _tensor(calls: Calls, _: Function, data: Any, dtype: Any = None, **options: Any) -> Any:
    """As `flow.tensor([h, w])`."""
    if not found_in(data, is_symbol) or found_in(data, is_oneflow_tensor):
        raise OverloadError
    flow = import_oneflow()
    is_float = found_in(data, lambda x: isinstance(x, float))
    dtype = dtype or (flow.get_default_dtype() if is_float else flow.int64)
    if options.get("requires_grad") or "cuda" in str(options.get("device")):
        raise OverloadError

    def made(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return calls.run("stack", flow._C.stack, ([made(item) for item in value],), known={})
        return calls.run("constant", flow._C.constant, ((), value), {"dtype": dtype}, known={})

    return made(data)


def _arange(
    calls: Calls, function: Function, start: Any, end: Any = None, step: Any = 1, **options: Any
) -> Any:
    start, end = (0, start) if end is None else (start, end)
    if not (is_symbol(start) or is_symbol(end)) or is_symbol(step) or not step:
        raise OverloadError
    dtype, is_whole = options.get("dtype"), all(isinstance(x, int) for x in (start, end, step))
    kind = "float" if (dtype.is_floating_point if dtype else not is_whole) else "integer"
    first, last = (_bound(calls, x, kind) for x in (start, end))
    if isinstance(first, int | SymExpr) and isinstance(last, int | SymExpr):
        calls.log.require(first, "<=" if step > 0 else ">=", last, "it is a range")
    known = {f"{kind}_start": first, f"{kind}_limit": last}
    return _record(calls, function, "arange", known, hint_of(start), hint_of(end), step, **options)


def _bound(calls: Calls, number: Any, kind: str) -> Any:
    if isinstance(number, int):
        return extent_of(number)
    if not isinstance(number, SymbolicFloat):
        return int(number) if kind == "integer" or float(number).is_integer() else number
    whole = math.trunc(number)
    if kind == "float" and whole != number:
        calls.log.refuse("arange needs whole numbers as dynamic bounds; scale the range instead")
    return extent_of(whole)


def _eye(calls: Calls, function: Function, n: Any, m: Any = None, **options: Any) -> Any:
    sizes = _sizes(calls, n, n if m is None else m)
    known = {"rows": sizes[0], "cols": sizes[1]}
    return _record(calls, function, "eye", known, *calls.hints(sizes), **options)


def _triangle(op: str, calls: Calls, function: Function, x: Any, diagonal: Any = 0) -> Any:
    (offset,) = extents([diagonal])
    return _record(calls, function, op, {"diagonal": offset}, x, calls.log.hint(offset))


def _pad(
    calls: Calls, function: Function, x: Any, pad: Any, mode: str = "constant", value: Any = 0
) -> Any:
    amounts = extents(pad)
    if mode != "constant" or len(amounts) % 2 or len(amounts) > 2 * x.ndim:
        raise OverloadError
    for amount in amounts:
        if isinstance(amount, SymExpr):
            calls.log.require(amount, ">=", 0, "it pads by that much")
    ends = [*amounts, *[0] * (2 * x.ndim - len(amounts))]
    known = {"padding_before": tuple(ends[-2::-2]), "padding_after": tuple(ends[::-2])}
    return _record(calls, function, "pad", known, x, calls.hints(amounts), mode, value)


def _one_hot(
    calls: Calls, function: Function, x: Any, num_classes: Any, *args: Any, **kwargs: Any
) -> Any:
    if not is_symbol(num_classes):
        raise OverloadError
    (depth,) = _sizes(calls, [num_classes])
    return _record(
        calls, function, "one_hot", {"depth": depth}, x, num_classes.hint, *args, **kwargs
    )


def _scatter_nd(calls: Calls, function: Function, indices: Any, updates: Any, shape: Any) -> Any:
    sizes = _sizes(calls, shape)
    return _record(
        calls, function, "scatter_nd", {"shape": sizes}, indices, updates, calls.hints(sizes)
    )


def _segment_sum(
    calls: Calls, function: Function, x: Any, segment_ids: Any, axis: Any, num_segments: Any
) -> Any:
    (count,) = _sizes(calls, [num_segments])
    op, args = "unsorted_segment_sum", (x, segment_ids, axis, calls.log.hint(count))
    return _record(calls, function, op, {"num_segments": count}, *args)


def _upsample(
    op: str, calls: Calls, function: Function, x: Any, *, output_size: Any = None, **options: Any
) -> Any:
    if output_size is None:
        raise OverloadError
    sizes = _sizes(calls, output_size)
    scales = [name for name in OPS[op].attributes if "scale" in name]
    known = {"output_size": sizes, **dict.fromkeys(scales, 0.0)}
    options |= {name: hint_of(options[name]) for name in scales if name in options}
    return _record(calls, function, op, known, x, output_size=calls.hints(sizes), **options)


def _affine_grid(calls: Calls, function: Function, theta: Any, *, size: Any, **options: Any) -> Any:
    sizes = _sizes(calls, size)
    known, hints = {"size": sizes}, calls.hints(sizes)
    return _record(calls, function, "affine_grid", known, theta, size=hints, **options)


def _mean(calls: Calls, _: Function, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    sizes = calls.sizes(x)
    axes = sorted({axis_of(x, axis) for axis in extents(() if dim is None else dim)})
    count = symbol(calls.log, product([sizes[axis] for axis in axes] if sizes and axes else sizes))
    if not is_symbol(count) or not x.is_floating_point():
        raise OverloadError
    flow = import_oneflow()
    args = (x, axes or list(range(x.ndim)), keepdim)
    total = calls.run("reduce_sum", flow._C.reduce_sum, args, known={})
    return calls.run("mul", flow._C.mul, (total, share_of_each(count)), known={})


def _top_k(
    calls: Calls, function: Function, x: Any, k: Any, dim: Any = -1, *args: Any, **kwargs: Any
) -> Any:
    if not x.ndim:
        raise OverloadError
    (count,), size = _sizes(calls, [k]), calls.sizes(x)[axis_of(x, dim)]
    count = count if calls.log.is_at_most(count, size, "topk gives at most that many") else size
    args = (x, calls.log.hint(count), dim, *args)
    return calls.run("topk", function, args, kwargs, known={"top_k": {"k": count}})


def _roll(calls: Calls, function: Function, x: Any, shifts: Any, dims: Any = None) -> Any:
    amounts = tuple(extents(shifts))
    return _record(calls, function, "roll", {"shifts": amounts}, x, calls.hints(amounts), dims)


def _for_each_axis(x: Any, given: Any) -> list[Extent]:
    sizes = extents(given)
    return sizes * (x.ndim - 2) if len(sizes) == 1 else sizes


def _adaptive_pool(op: str, calls: Calls, function: Function, x: Any, output_size: Any) -> Any:
    sizes = _sizes(calls, output_size)
    if not isinstance(output_size, tuple | list):
        sizes *= int(op[-2])
    return _record(calls, function, op, {"output_size": sizes}, x, calls.hints(sizes))


def _pool(
    op: str,
    calls: Calls,
    _: Function,
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """A dynamic window must be the whole image, as in `avg_pool2d(x, x.shape[2:])`."""
    names = _MAX_POOL_OPTIONS if "max" in op else _AVERAGE_POOL_OPTIONS
    options = dict(zip(names, args, strict=False), **kwargs)
    kernel, sizes = _for_each_axis(x, kernel_size), calls.sizes(x)[2:]
    is_plain = (
        {*extents(padding), options.get("divisor_override", 0)} == {0}
        and {*extents(options.get("dilation", 1))} == {1}
        and options.get("data_format", "channels_first") == "channels_first"
    )
    fits = len(kernel) == len(sizes) == int(op[-2]) and x.is_floating_point()
    if not (found_in(kernel_size, is_symbol) and is_plain and fits):
        raise OverloadError
    for taps, size in zip(kernel, sizes, strict=True):
        if not calls.log.choose(
            taps, "==", size, "a dynamic window covers its axis", is_choice=False
        ):
            raise OverloadError
    for step in extents(() if stride is None else stride):
        calls.log.require(step, ">", 0, "it is a stride")
    op = f"adaptive_{op}"
    return _adaptive_pool(op, calls, getattr(import_oneflow()._C, op), x, 1)


def _masked_fill(
    is_in_place: bool, calls: Calls, function: Function, x: Any, mask: Any, value: Any
) -> Any:
    if calls.sizes(x) != calls.sizes(mask):
        sizes = calls.sizes(x) if is_in_place else shaping.broadcast_sizes(calls, (x, mask))
        x = x if is_in_place else shaping.expanded(calls, x, sizes)
        mask = shaping.expanded(calls, mask, sizes)
    return calls.run("masked_fill", function, (x, mask, value), known={})


def _cross(calls: Calls, function: Function, x: Any, other: Any, dim: Any = None) -> Any:
    """Without `dim` it takes the first axis of size 3."""
    sizes: Sequence[Extent] = calls.sizes(x) if dim is None else ()
    any(calls.log.choose(size, "==", 3, "cross looks for that size; give dim") for size in sizes)
    raise OverloadError


def _of_python(_: Calls, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A hook writes it with other functions, which come here."""
    return function(*args, **kwargs)


def _of_any_size(calls: Calls, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    return calls.inside(function, args, kwargs)


RULES: dict[str, Function] = {
    **dict.fromkeys(("reshape", "view"), shaping.reshape),
    **dict.fromkeys(("reshape_as", "view_as"), shaping.reshape_as),
    **dict.fromkeys(("expand", "broadcast_to"), shaping.expand),
    "flatten": shaping.flatten,
    "squeeze": shaping.squeeze,
    "broadcast_tensors": shaping.broadcast_tensors,
    "broadcast_like": shaping.broadcast_like,
    "repeat": shaping.repeat,
    "tile": shaping.tile,
    "repeat_interleave": shaping.repeat_interleave,
    "__getitem__": indexing.get_item,
    "__setitem__": indexing.set_item,
    "slice": indexing.plain_slice,
    "tensor_split": indexing.tensor_split,
    "vsplit": functools.partial(indexing.equal_split, 0),
    "hsplit": functools.partial(indexing.equal_split, 1),
    "narrow": indexing.narrow,
    "split": indexing.split,
    "chunk": indexing.chunk,
    "unbind": indexing.unbind,
    "glu": indexing.glu,
    **{op: functools.partial(_filled, op) for op in _FILLING},
    **dict.fromkeys(("zeros_like", "ones_like"), _like),
    **dict.fromkeys(("tensor", "as_tensor"), _tensor),
    "arange": _arange,
    "eye": _eye,
    **{op: functools.partial(_triangle, op) for op in ("tril", "triu")},
    "pad": _pad,
    "one_hot": _one_hot,
    "scatternd": _scatter_nd,
    "unsorted_segment_sum": _segment_sum,
    **{op: functools.partial(_upsample, op) for op in OPS if op.startswith("upsample_")},
    "affine_grid": _affine_grid,
    **dict.fromkeys(("mean", "reduce_mean"), _mean),
    "masked_fill": functools.partial(_masked_fill, False),
    "masked_fill_": functools.partial(_masked_fill, True),
    "cross": _cross,
    "topk": _top_k,
    "roll": _roll,
    **{op: functools.partial(_pool, op) for op in _POOLS},
    **{f"adaptive_{op}": functools.partial(_adaptive_pool, f"adaptive_{op}") for op in _POOLS},
    **dict.fromkeys(("copy_", "zero_", "select"), _of_python),
    **dict.fromkeys(("dim", "ndimension", "element_size", "is_floating_point"), _of_any_size),
}
"""By the name of the function in `flow._C`, or of the tensor's method."""
