"""Intercepts the methods of OneFlow's modules and tensors while a trace runs."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from oneflow_iree.capture.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.capture.modules import ModuleWatcher
from oneflow_iree.errors import Error

Hook = Callable[..., Any]
"""Takes the original method, then that method's arguments."""

_READING_VALUES = (
    *("__bool__", "__float__", "__int__", "__index__", "__array__"),
    *("item", "numpy", "tolist", "is_nonzero"),
)
_UNLOCATED_OPERATORS = ("__getitem__", "__setitem__", "__neg__", "__abs__", "__invert__")


def mark(tensor: Any) -> None:
    """Add an op that only records the Python stack, and which value `tensor` holds now."""
    import_oneflow()._C.identity(tensor)


def is_mark(frame: tuple[str, str, int]) -> bool:
    return frame[:2] == (mark.__name__, mark.__code__.co_filename)


@contextmanager
def tracing_hooks(watcher: ModuleWatcher) -> Iterator[None]:
    flow = import_oneflow()
    methods = [
        name
        for name in dir(flow.Tensor)
        if not name.startswith("_") and inspect.ismethoddescriptor(getattr(flow.Tensor, name))
    ]
    hooks: dict[str, Hook] = dict.fromkeys([*methods, *_UNLOCATED_OPERATORS], _locate)
    hooks |= {name: _refuse_values for name in _READING_VALUES if hasattr(flow.Tensor, name)}
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "(?s).* is called in a nn.Graph, but not registered")
        stack.enter_context(_hooked(flow.nn.Module, "__call__", watcher.call))
        for name, hook in hooks.items():
            stack.enter_context(_hooked(flow.Tensor, name, hook))
        yield


@contextmanager
def _hooked(owner: type, name: str, hook: Hook) -> Iterator[None]:
    original, is_own = getattr(owner, name), name in vars(owner)
    is_tracing = import_oneflow()._oneflow_internal.lazy_mode.is_enabled

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        # Lazy mode belongs to one thread, so other threads see no change.
        return hook(original, *args, **kwargs) if is_tracing() else original(*args, **kwargs)

    setattr(owner, name, method)
    try:
        yield
    finally:
        if is_own:
            setattr(owner, name, original)
        else:
            delattr(owner, name)


def _locate(method: Callable[..., Any], tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Many tensor methods store no Python stack with their ops, so a mark follows each call."""
    result = method(tensor, *args, **kwargs)
    if method.__name__ == "__setitem__" or is_oneflow_tensor(result):
        mark(tensor)
    return result


def _refuse_values(method: Callable[..., Any], tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    if tensor.is_lazy:
        raise Error(
            f"data-dependent control flow: Python reads a tensor's value ({method.__name__}), "
            "which is not known while tracing; use flow.where, or compute it outside the model"
        )
    with import_oneflow()._oneflow_internal.lazy_mode.guard(False):
        return method(tensor, *args, **kwargs)
