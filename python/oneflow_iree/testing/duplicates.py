"""Finds cases that differ only in name, as when lambdas in a loop share the loop variable."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from oneflow_iree.testing.cases import Case

_DEEPEST = 20


def duplicates(cases: Mapping[str, Case]) -> Iterator[tuple[str, str]]:
    """Pairs of keys whose cases run the same code on the same kind of inputs."""
    first_with: dict[object, str] = {}
    for key, case in cases.items():
        first = first_with.setdefault(_fingerprint((case.program, case.inputs, case.kwargs)), key)
        if first != key:
            yield first, key


def _fingerprint(value: Any, depth: int = 0) -> object:
    """Equal only for values that behave alike. An opaque object equals only itself."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if value is None or isinstance(value, bool | int | float | str | bytes | slice | np.generic):
        return type(value), repr(value)
    parts = _parts(value) if depth < _DEEPEST else None
    if parts is None:
        return id(value)
    return type(value), tuple(_fingerprint(part, depth + 1) for part in parts)


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_argcount]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        return None
    if hasattr(type(value), "numpy"):
        return [value.numpy()]
    is_module_or_input = hasattr(type(value), "state_dict") or hasattr(type(value), "generate")
    return [vars(value)] if is_module_or_input else None


def _function_parts(function: FunctionType) -> list[Any] | None:
    if function.__module__ != "<run_path>":
        return None
    return [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        [cell.cell_contents for cell in function.__closure__ or ()],
        [function.__globals__.get(name) for name in _names(function.__code__)],
    ]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
