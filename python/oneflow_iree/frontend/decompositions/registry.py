"""The table of decompositions, and how they take the place of OneFlow's functions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from oneflow_iree.frontend.capture.placements import on_local_tensors
from oneflow_iree.frontend.framework import import_oneflow, is_tracing, replaced
from oneflow_iree.frontend.sources import note_failure

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

_IN_TRACES: dict[str, Function] = {}
_IN_EAGER: dict[str, Function] = {}
_EXPORTERS = ("", "nn.functional")
"""Where OneFlow has other names for the functions of `flow._C`."""


def decomposes(*paths: str, in_eager: bool = False, takes_global: bool = False) -> Callable[[F], F]:
    """Register a function that takes the original, and then the original's arguments.

    A path starts at the module `oneflow`, as "_C.rms_norm" and "Tensor.nonzero" do. With
    `in_eager`, the eager runs that we compare with use it too: OneFlow has no kernel for a CPU.
    Unless it `takes_global`, it gets local tensors and no `placement`, whatever its caller has.
    """

    def register(function: F) -> F:
        placed = function if takes_global else functools.partial(on_local_tensors, function)
        for path in paths:
            assert path not in _IN_TRACES, f"{path} has two decompositions"
            _IN_TRACES[path] = placed
            if in_eager:
                _IN_EAGER[path] = placed
        return function

    return register


@contextmanager
def decomposed() -> Iterator[None]:
    """For one call of a program, traced or eager. The caller holds the lock on tracing."""
    with ExitStack() as stack:
        for path, function in (_IN_TRACES if is_tracing() else _IN_EAGER).items():
            for owner, name in _places(path):
                stack.enter_context(intercepted(owner, name, function, path in _IN_EAGER))
        yield


def late_bound(function: Function) -> Function:
    """For a program that is itself one of OneFlow's functions, and so would miss its stand-in."""
    if type(function) is functools.partial:
        inner = late_bound(function.func)
        is_same = inner is function.func
        return (
            function if is_same else functools.partial(inner, *function.args, **function.keywords)
        )
    name = function.__name__ if inspect.isbuiltin(function) else ""
    is_replaced = f"_C.{name}" in _IN_TRACES or name == "select"  # That one has a hook.
    if not is_replaced or function is not getattr(import_oneflow()._C, name):
        return function
    return functools.partial(_call_by_name, name)


def _call_by_name(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(import_oneflow()._C, name)(*args, **kwargs)


def intercepted(owner: Any, name: str, function: Function, in_eager: bool = False) -> Any:
    original = getattr(owner, name)

    # Without `__wrapped__`, by which a trace with dynamic sizes would take this for C++.
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not (in_eager or is_tracing()):
            return original(*args, **kwargs)
        try:
            return function(original, *args, **kwargs)
        except Exception as error:
            note_failure(error)
            raise

    wrapper.__name__ = name
    return replaced(owner, name, wrapper)


def _places(path: str) -> list[tuple[Any, str]]:
    prefix, _, name = path.rpartition(".")
    return [(_member(prefix), name), *(_other_names(name) if prefix == "_C" else ())]


def _member(path: str) -> Any:
    return functools.reduce(getattr, filter(None, path.split(".")), import_oneflow())


@functools.cache
def _other_names(name: str) -> list[tuple[Any, str]]:
    function = inspect.unwrap(getattr(import_oneflow()._C, name))
    return [
        (owner, key)
        for owner in map(_member, _EXPORTERS)
        for key, value in vars(owner).items()
        if inspect.isroutine(value) and inspect.unwrap(value) is function
    ]
