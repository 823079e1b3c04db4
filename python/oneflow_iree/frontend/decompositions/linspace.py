"""`linspace` of numbers that only a call can tell. OneFlow counts its steps from rounded floats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor


@decomposes("linspace")
def linspace(
    original: Callable[..., Any],
    start: Any,
    end: Any,
    steps: Any,
    dtype: Any = None,
    device: Any = None,
    **options: Any,
) -> Any:
    start, end, steps = numbers = tuple(map(_as_number, (start, end, steps)))
    flow = import_oneflow()
    dtype = dtype or flow.float32
    if (
        not any(hasattr(x, "as_tensor") for x in numbers)
        or any(map(is_oneflow_tensor, numbers))
        or any(options.values())
        or "cuda" in str(device)
        or not isinstance(steps, int)
        or not dtype.is_floating_point
        or (dtype != flow.float32 and start == end)  # OneFlow then forgets the dtype.
    ):
        return original(*numbers, dtype, device, **options)
    span, gaps = (flow._C.constant((), 0, dtype=flow.float64) + x for x in (end - start, steps - 1))
    step = (span / gaps.clamp(min=1)).to(dtype)
    return flow.arange(steps, dtype=dtype) * step + start


def _as_number(value: Any) -> Any:
    return value.item() if is_oneflow_tensor(value) and value.ndim == 0 else value
