"""The in-place writes that OneFlow cannot trace, written as ones that it can.

With dynamic sizes, this module's code is followed as if it were the program's own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow_iree.frontend.capture.job import Mark, mark
from oneflow_iree.frontend.capture.views import is_basic_index
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor


def assign(method: Callable[..., Any], tensor: Any, key: Any, value: Any) -> None:
    """`tensor[key] = value`."""
    parts = key if isinstance(key, tuple) else (key,)
    if is_basic_index(key) and not any(part is None for part in parts):
        mark(Mark.VIEWS_BEGIN, tensor)
        method(tensor, key, value)
        mark(Mark.VIEWS_END, tensor)
    elif is_basic_index(key):
        tensor[key][...] = value
    else:
        tensor[...] = _scattered(tensor, key, as_tensor_like(value, tensor))


def _scattered(tensor: Any, key: Any, value: Any) -> Any:
    """Reading can be traced, so index the elements' own positions to learn which are written."""
    flow = import_oneflow()
    positions = flow.arange(tensor.numel()).reshape(tensor.shape)[key]
    updates = flow._C.expand(value, positions.shape).reshape(-1)
    flat = flow._C.tensor_scatter_nd_update(tensor.reshape(-1), positions.reshape(-1, 1), updates)
    return flat.reshape(tensor.shape)


def as_tensor_like(value: Any, tensor: Any) -> Any:
    if is_oneflow_tensor(value):
        return value.to(tensor.dtype)
    return import_oneflow().tensor(value, dtype=tensor.dtype)


def copy_into(_: Callable[..., Any], tensor: Any, source: Any) -> None:
    """OneFlow's `copy_` returns nothing, and its autograd does not see it."""
    with import_oneflow().no_grad():
        tensor[...] = as_tensor_like(source, tensor)


def zero(_: Callable[..., Any], tensor: Any) -> Any:
    """OneFlow's `zero_` would run at once, on the user's own tensor."""
    return tensor.fill_(0)
