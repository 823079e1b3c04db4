"""Marks which tensors share memory in eager. A trace alone cannot tell: its views are copies, and
its clones are the tensor itself.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from oneflow_iree.frontend.framework import is_oneflow_tensor, is_tracing
from oneflow_iree.frontend.marks import Mark, mark
from oneflow_iree.support.errors import Error

_VIEW_FUNCTIONS = (
    *("view", "view_as", "reshape", "reshape_as", "flatten", "squeeze", "unsqueeze", "expand"),
    *("transpose", "permute", "t", "swapaxes", "swapdims", "movedim"),
    *("split", "chunk", "unbind"),
)


def _gives_views(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tensor = next(filter(is_oneflow_tensor, (*args, *kwargs.values())), None)
    if tensor is None:
        return function(*args, **kwargs)
    mark(Mark.VIEWS_BEGIN, tensor)
    try:
        return function(*args, **kwargs)
    finally:
        mark(Mark.VIEWS_END, tensor)


def is_basic_index(key: Any) -> bool:
    """Whether indexing with `key` gives a view."""
    parts = key if isinstance(key, tuple) else (key,)
    basic = (int, np.integer, slice, type(None), type(...))
    return all(isinstance(part, basic) and not isinstance(part, bool) for part in parts)


def _index(method: Callable[..., Any], tensor: Any, key: Any) -> Any:
    if is_basic_index(key):
        return _gives_views(method, tensor, key)
    result = method(tensor, key)
    mark(Mark.LOCATION, tensor)
    return result


def _detach(method: Callable[..., Any], tensor: Any) -> Any:
    return mark(Mark.ALIAS, tensor) if tensor.is_lazy else method(tensor)


def _to(method: Callable[..., Any], tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(
        not is_oneflow_tensor(x) and str(x).startswith("cuda") for x in (*args, *kwargs.values())
    ):
        _refuse_cuda()
    result = method(tensor, *args, **kwargs)
    return result if result is tensor else mark(Mark.COPY, result)


def _refuse_cuda(*_: Any, **__: Any) -> NoReturn:
    raise Error("the program moves a tensor to CUDA, but programs are traced on the CPU")


def _narrow(function: Callable[..., Any], input: Any, dim: int, start: int, length: int) -> Any:
    if start < 0:
        raise Error(
            "narrow() with a negative start takes the wrong elements in eager; slice instead"
        )
    return _gives_views(function, input, dim, start, length)


def _repeat(function: Callable[..., Any], input: Any, *args: Any, **kwargs: Any) -> Any:
    """It is traced as views, but makes a copy unless it repeats nothing."""
    result = function(input, *args, **kwargs)
    return mark(Mark.COPY, result) if result.numel() != input.numel() else result


def _select(_: Callable[..., Any], input: Any, dim: int, index: int) -> Any:
    """OneFlow's asks for strides, which a lazy tensor lacks."""
    key = (*[slice(None)] * range(input.ndim)[dim], index)
    return input[key]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_VIEW_FUNCTIONS, _gives_views),
    "narrow": _narrow,
    "select": _select,
    **dict.fromkeys(("repeat", "tile"), _repeat),
}
"""Hooks for the functions of these names, and for the tensor methods too."""


def _refuse_relayout(*_: Any) -> Any:
    raise Error("contiguous_() cannot be traced; use contiguous()")


TENSOR_METHODS: dict[str, Callable[..., Any]] = {
    "__getitem__": _index,
    "detach": _detach,
    "to": _to,
    "cuda": _refuse_cuda,
    "clone": lambda _, tensor: mark(Mark.COPY, tensor),
    "contiguous": lambda _, tensor: mark(Mark.CONTIGUOUS, tensor),
    "contiguous_": _refuse_relayout,
}


def _data_property(original: Any) -> property:
    """`Tensor.data`. Assigning to it would leave a lazy tensor in the user's module."""
    last_read: list[Any] = []

    def read(tensor: Any) -> Any:
        if not is_tracing():
            return original.__get__(tensor)
        last_read[:] = tensor, tensor.detach()
        return last_read[1]

    def write(tensor: Any, value: Any) -> None:
        if not is_tracing():
            original.__set__(tensor, value)
        elif not last_read or not all(map(operator.is_, last_read, (tensor, value))):
            # `x.data += 1` assigns back what it read, which changes nothing more.
            raise Error("assigning to .data cannot be traced; use the new tensor, or copy_()")

    return property(read, write)


def _transposed_property(original: Any) -> property:
    def read(tensor: Any) -> Any:
        return _gives_views(original.__get__, tensor) if is_tracing() else original.__get__(tensor)

    return property(read)


PROPERTIES = {"data": _data_property, "T": _transposed_property}
