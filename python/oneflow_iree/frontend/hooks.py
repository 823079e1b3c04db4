"""Intercepts OneFlow's modules, tensor methods and view functions while a trace runs."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

from oneflow_iree.frontend import view_hooks
from oneflow_iree.frontend.assignment import assign, copy_into, zero
from oneflow_iree.frontend.broadcasts import BROADCASTING_FUNCTIONS, check_broadcast, check_where
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, is_tracing
from oneflow_iree.frontend.marks import Mark, mark
from oneflow_iree.frontend.modules import ModuleWatcher
from oneflow_iree.frontend.swallowed import note_failure
from oneflow_iree.frontend.temporaries import Temporaries
from oneflow_iree.frontend.unknowns import check_known
from oneflow_iree.support.errors import Error

Hook = Callable[..., Any]
"""Takes the original function, then that function's arguments."""

_SIZE_READERS = ("size", "numel", "nelement")
_READING_VALUES = (
    *("__bool__", "__float__", "__int__", "__index__", "__array__"),
    *("item", "numpy", "tolist", "is_nonzero"),
)
_RANDOM_FILLS = ("uniform_", "normal_", "bernoulli_", "exponential_")
_FUNCTION_HOOKS: dict[str, Hook] = {
    **view_hooks.FUNCTIONS,
    **dict.fromkeys(BROADCASTING_FUNCTIONS, check_broadcast),
    "where": check_where,
}


@contextmanager
def tracing_hooks(watcher: ModuleWatcher, temporaries: Temporaries) -> Iterator[None]:
    flow = import_oneflow()
    with ExitStack() as stack:
        warnings.filterwarnings("ignore", "(?s).* is called in a nn.Graph, but not registered")
        stack.callback(_remove_filter, warnings.filters[0])
        stack.enter_context(_hooked(flow.nn.Module, "__call__", watcher.call))
        for name, hook in _tensor_hooks().items():
            stack.enter_context(_hooked(flow.Tensor, name, hook))
        for namespace in (flow, flow._C):
            for name in _FUNCTION_HOOKS.keys() & vars(namespace).keys():
                stack.enter_context(_hooked(namespace, name, _FUNCTION_HOOKS[name]))
        for name, replace in view_hooks.PROPERTIES.items():
            stack.enter_context(replaced(flow.Tensor, name, replace(getattr(flow.Tensor, name))))
        stack.enter_context(_hooked(flow, "tensor", temporaries.create))
        for name in filter(_tensor_hooks().__contains__, (*_READING_VALUES, "detach")):
            stack.enter_context(_hooked(flow.Tensor, name, temporaries.expose))
        yield


def _remove_filter(entry: object) -> None:
    """`catch_warnings` would also drop the filters that other threads have added meanwhile."""
    with suppress(ValueError):
        warnings.filters.remove(entry)  # type: ignore[attr-defined]


@functools.cache
def _tensor_hooks() -> dict[str, Hook]:
    tensor = import_oneflow().Tensor
    public = (
        name for name in dir(tensor) if not name.startswith("_") and name not in _SIZE_READERS
    )
    native = [name for name in public if inspect.ismethoddescriptor(getattr(tensor, name))]
    hooks: dict[str, Hook] = {
        **dict.fromkeys([*native, "__neg__", "__abs__", "__invert__"], _locate),
        **dict.fromkeys(_READING_VALUES, _refuse_values),
        **dict.fromkeys(_RANDOM_FILLS, _refuse_random_fill),
        **_FUNCTION_HOOKS,
        **view_hooks.TENSOR_METHODS,
        "__setitem__": assign,
        "copy_": copy_into,
        "zero_": zero,
    }
    return {name: hook for name, hook in hooks.items() if hasattr(tensor, name)}


def _hooked(owner: Any, name: str, hook: Hook) -> AbstractContextManager[None]:
    original = getattr(owner, name)

    @functools.wraps(original)
    def function(*args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            return original(*args, **kwargs)
        check_known(args)
        try:
            return hook(original, *args, **kwargs)
        except Exception as error:
            note_failure(error)
            raise

    return replaced(owner, name, function)


@contextmanager
def replaced(owner: Any, name: str, replacement: object) -> Iterator[None]:
    original = vars(owner).get(name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if original is None:
            delattr(owner, name)  # It was inherited.
        else:
            setattr(owner, name, original)


def _locate(method: Callable[..., Any], tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Many tensor methods store no Python stack with their ops, so a mark follows each call."""
    result = method(tensor, *args, **kwargs)
    if is_oneflow_tensor(result):
        mark(Mark.LOCATION, tensor)
    return result


def _refuse_values(method: Callable[..., Any], tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    if tensor.is_lazy:
        raise Error(
            "data-dependent control flow: Python reads a tensor's value, which is not known "
            "while tracing; use flow.where, or compute it outside the model"
        )
    with import_oneflow()._oneflow_internal.lazy_mode.guard(False):
        return method(tensor, *args, **kwargs)


def _refuse_random_fill(method: Callable[..., Any], /, *_: Any, **__: Any) -> Any:
    raise Error(f"{method.__name__.strip('_')}_() is random; pass the random values as an input")
