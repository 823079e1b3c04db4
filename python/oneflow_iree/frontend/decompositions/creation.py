"""Tensors made from values that only a call can tell. OneFlow would read them while it traces."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from oneflow_iree.frontend.capture.autograd import follows_gradients
from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.capture.numbers import (
    holds_unknown,
    is_constant,
    scalar_tensor,
)
from oneflow_iree.frontend.capture.scalars import usual_distance
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor


@decomposes("tensor")
def tensor(original: Callable[..., Any], data: Any, **options: Any) -> Any:
    flow = import_oneflow()
    if not holds_unknown(data) or "cuda" in str(options.get("device")):
        return original(data, **options)
    if is_oneflow_tensor(data):
        # Only the copy's `requires_grad` ends its history.
        return _flagged(data.to(options.get("dtype") or data.dtype).clone(), options)
    dtype = options.get("dtype") or _dtype_of(data)

    def made(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return flow.cat([made(item).unsqueeze(0) for item in value])
        if is_oneflow_tensor(value):
            return value.to(dtype)
        return flow._C.constant((), value, dtype=dtype)

    found = made(data)
    return _flagged(found.detach(), options) if follows_gradients() else found


def _flagged(new: Any, options: Mapping[str, Any]) -> Any:
    return new.requires_grad_(options.get("requires_grad", False)) if follows_gradients() else new


@decomposes("as_tensor")
def as_tensor(original: Callable[..., Any], data: Any, *args: Any, **options: Any) -> Any:
    if is_oneflow_tensor(data) or not holds_unknown(data):
        return original(data, *args, **options)
    return tensor(original, data, **dict(zip(("dtype", "device"), args, strict=False)), **options)


@decomposes("Tensor.__init__", takes_global=True)
def copy_of(original: Callable[..., Any], new: Any, *args: Any, **options: Any) -> None:
    """`flow.Tensor(x)` reads `x` at once. Through `numpy()` that is noted, or else refused."""
    try:
        if args and is_oneflow_tensor(args[0]):
            args[0].numpy()
        original(new, *args, **options)
    except Exception:
        original(new)  # The traceback holds it, and a tensor without content crashes when shown.
        raise


@decomposes("arange")
def arange(original: Callable[..., Any], *args: Any, **options: Any) -> Any:
    given = dict(zip(("start", "end", "step", "dtype", "device"), args, strict=False)) | options
    start, end, step = given.get("start"), given.get("end"), given.get("step", 1)
    is_elsewhere = "cuda" in str(given.get("device")) or given.get("placement") is not None
    if is_elsewhere or not holds_unknown([start, end, step]):
        return original(*args, **options)
    flow, call = import_oneflow(), current_call()
    start, end = (0, start) if end is None else (0 if start is None else start, end)
    is_whole = not any(_dtype_of(x).is_floating_point for x in (start, end, step))
    dtype = given.get("dtype") or (flow.int64 if is_whole else flow.float32)
    if is_whole and is_constant(start) and is_constant(step) and (start, step) == (0, 1):
        # So it has the same size as `flow.zeros(end)`.
        count = scalar_tensor(end, flow.int64)
        return original(call.size_from(count, usual_distance(count)), dtype=dtype)
    wide = flow.float64 if dtype.is_floating_point else flow.int64
    start, end, step = (scalar_tensor(x, wide) for x in (start, end, step))
    steps = (end - start).to(flow.float64) / step.to(flow.float64)
    is_forward = steps >= 0 if dtype.is_floating_point else steps > -1
    is_valid = is_forward & (steps < 2.0**62)
    call.require(is_valid, "arange needs a step that leads from its start to its end")
    count = call.size_from(flow.where(is_valid, steps.ceil(), 0.0), usual_distance(end, start))
    own = dtype if dtype == flow.float32 else wide
    return (original(count, dtype=own) * step.to(own) + start.to(own)).to(dtype)


def _dtype_of(data: Any) -> Any:
    """As NumPy promotes, but with OneFlow's default for floats."""
    flow = import_oneflow()
    if isinstance(data, tuple | list):
        found = set(map(_dtype_of, data))
        if len(found) == 1:
            return found.pop()
        return flow.get_default_dtype() if any(x.is_floating_point for x in found) else flow.int64
    if is_oneflow_tensor(data):
        return flow.get_default_dtype() if data.dtype == flow.float64 else data.dtype
    if isinstance(data, float):
        return flow.get_default_dtype()
    return flow.bool if isinstance(data, bool) else flow.int64
