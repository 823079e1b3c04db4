"""What an object among a call's arguments holds, so that a change to it causes another trace.

Neither `==` nor `hash` can tell: they take 1 for 1.0, and most objects for themselves for ever.
"""

from __future__ import annotations

import hashlib
import sys
import types
import weakref
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oneflow_iree.frontend import is_tensor
from oneflow_iree.support.files import is_library_code

_BY_REPR = frozenset({type(None), bool, float, complex})
_BY_VALUE = frozenset({int, str, bytes})
_HEAP_TYPE = 1 << 9


@dataclass(frozen=True)
class ObjectState:
    facts: tuple[Hashable, ...]
    parts: list[Any] = field(compare=False, repr=False)
    """Some facts are ids, which another object could take if these were freed."""


def state_of(root: object) -> ObjectState:
    facts: list[Hashable] = []
    numbers: dict[int, int] = {}
    parts, pending = [], [root]
    while pending:
        value = pending.pop()
        facts.append(id(kind := type(value)))
        if kind in _BY_REPR or kind in _BY_VALUE:
            facts.append(repr(value) if kind in _BY_REPR else value)
        elif id(value) in numbers:
            facts.append(("again", numbers[id(value)]))
        else:
            if kind is not tuple:  # Whether equal tuples are one object is up to Python.
                numbers[id(value)] = len(numbers)
            fact, inner = _taken_apart(value)
            facts += (fact, len(inner))
            parts.append(value)
            pending += inner
    return ObjectState(tuple(facts), parts)


def _taken_apart(value: Any) -> tuple[Hashable, list[Any]]:
    """What tells it from others that hold the same, and what it holds."""
    kind = type(value)
    if kind in (tuple, list, set, frozenset):
        return None, list(value)
    if kind in (dict, types.MappingProxyType):
        return None, [x for pair in list(value.items()) for x in pair]
    if is_tensor(value):
        array = np.asarray(value) if isinstance(value, np.ndarray) else value.numpy()
        layout = array.shape, array.dtype
        if array.dtype.hasobject:
            return layout, array.ravel().tolist()
        return (layout, hashlib.sha256(array.tobytes()).digest()), []
    if isinstance(value, types.ModuleType):
        return id(value), _variables(vars(value)) if _is_users(value.__name__) else []
    if isinstance(value, type):
        own = _variables(vars(value)) if _is_users(value.__module__) else []
        return id(value), [*own, *value.__bases__]
    if kind is types.FunctionType:
        return id(value), list(_read_by(value))
    if kind is types.MethodType:
        return None, [value.__self__, value.__func__]
    if kind is weakref.ref:
        return None, [value()]
    return _instance(value)


def _instance(value: Any) -> tuple[Hashable, list[Any]]:
    kind = type(value)
    fact: Hashable = None if any("__eq__" in vars(x) for x in kind.__mro__[:-1]) else id(value)
    inner: list[Any] = [kind]
    with suppress(AttributeError):
        inner.append(object.__getattribute__(value, "__dict__"))
    for base in kind.__mro__:
        for slot in vars(base).values() if "__slots__" in vars(base) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with suppress(AttributeError):
                    inner += (slot.__name__, slot.__get__(value))
    if any(map(_is_native, kind.__mro__[:-1])):
        try:  # Only the protocol of pickling shows what C code holds.
            reduced = value.__reduce_ex__(4)
            inner += [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
        except Exception:
            fact = value if isinstance(value, Hashable) else id(value)
    return fact, inner


def _is_native(kind: type) -> bool:
    is_made_in_c = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return is_made_in_c or not kind.__flags__ & _HEAP_TYPE


def _read_by(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            yield cell.cell_contents
    if _is_users(function.__globals__.get("__name__", "")):
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        codes, known = [function.__code__], function.__globals__
        for code in codes:
            codes += (x for x in code.co_consts if isinstance(x, types.CodeType))
            yield from (known[name] for name in code.co_names if name in known)


def _variables(table: Any) -> list[Any]:
    """Python adds names such as `__slotnames__` by itself."""
    pairs = list(table.items())
    return [x for pair in pairs if not pair[0].startswith("__") or callable(pair[1]) for x in pair]


def _is_users(module_name: object) -> bool:
    name = str(module_name)
    if name.partition(".")[0] in sys.stdlib_module_names | {"oneflow"}:
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
    return not (file and is_library_code(file))
