"""`threshold` with numbers that only a call can tell. Its op holds them as attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow_iree.frontend.capture.numbers import is_constant, scalar_tensor
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor


@decomposes("_C.threshold")
def threshold(original: Callable[..., Any], x: Any, *, threshold: Any, value: Any) -> Any:
    given = (threshold, value)
    if not any(map(_is_computed, given)) or not all(
        _is_computed(y) or is_constant(y) for y in given
    ):
        return original(x, threshold=threshold, value=value)
    flow = import_oneflow()
    bound, filling = (scalar_tensor(y, flow.float64).to(x.dtype) for y in given)
    return flow.where(x <= bound, filling, x)


def _is_computed(number: Any) -> bool:
    return number.ndim == 0 if is_oneflow_tensor(number) else hasattr(number, "as_tensor")
