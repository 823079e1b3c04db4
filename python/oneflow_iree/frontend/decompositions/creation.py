"""`flow.tensor` of values that only a call can tell. OneFlow would read them while it traces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow_iree.frontend.capture.numbers import holds_unknown
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor


@decomposes("tensor")
def tensor(original: Callable[..., Any], data: Any, **options: Any) -> Any:
    flow = import_oneflow()
    if not holds_unknown(data) or "cuda" in str(options.get("device")):
        return original(data, **options)
    if is_oneflow_tensor(data):
        return data.to(options.get("dtype") or data.dtype).clone()
    dtype = options.get("dtype") or _dtype_of(data)

    def made(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return flow.cat([made(item).unsqueeze(0) for item in value])
        if is_oneflow_tensor(value):
            return value.to(dtype)
        return flow._C.constant((), value, dtype=dtype)

    return made(data)


@decomposes("as_tensor")
def as_tensor(original: Callable[..., Any], data: Any, *args: Any, **options: Any) -> Any:
    if is_oneflow_tensor(data) or not holds_unknown(data):
        return original(data, *args, **options)
    return tensor(original, data, **dict(zip(("dtype", "device"), args, strict=False)), **options)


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
