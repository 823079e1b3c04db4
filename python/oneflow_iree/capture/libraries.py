"""Watches what a program uses of libraries that do not import OneFlow, for signs of state.

Nothing inside them is changed or led down another branch: they may write files, or be loggers.
"""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import sys
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from oneflow_iree.capture import holders
from oneflow_iree.capture.framework import import_oneflow
from oneflow_iree.capture.holders import Change, Content, Holder
from oneflow_iree.capture.reach import Reach, holder_of, parts_of
from oneflow_iree.capture.sources import is_programs
from oneflow_iree.capture.unknowns import Unknown, known

_MOST_OBJECTS_OF_A_USE = 2_000
_MOST_OBJECTS = 20_000
_FOLLOWED_OTHERWISE = ("oneflow", "oneflow_iree", "numpy")
_ONEFLOWS_OWN_STATE = ("oneflow.nn.optimizer", "oneflow.optim")
_ATOMS = (type(None), bool, int, float, str, bytes)


@dataclass(frozen=True)
class Use:
    """An object, class or function of a library's that the program holds or names."""

    name: str
    value: Any
    variable: tuple[types.ModuleType, str] | None = None
    """Where it is, if the program reads it from the library's module."""


class Watch:
    """With `only_settings`, it leaves out what only a library's code leads to, such as caches."""

    def __init__(self, reach: Reach, only_settings: bool = False) -> None:
        self._reach, self._left, self._only_settings = reach, _MOST_OBJECTS, only_settings
        self._followed = reach.seen.keys() - {id(x) for _, x in reach.outside}
        self._contents = [(use, self._state_of(use)) for use in _uses(reach)]

    def changed(self) -> list[Use]:
        return [
            use
            for use, contents in self._contents
            if any(holders.changed_keys(before, holder.read()) for holder, before in contents)
        ]

    def changes(self) -> list[Change]:
        """Those that can be put back."""
        return [
            Change(holder, before, after, keys)
            for _, contents in self._contents
            for holder, before in contents
            if holder.is_writable and (keys := holders.changed_keys(before, after := holder.read()))
        ]

    def tensors(self) -> list[Any]:
        values = (
            x for _, contents in self._contents for _, each in contents for x in each.values()
        )
        tensor = import_oneflow().Tensor
        return [x for x in values if issubclass(type(x), tensor) and not x.is_lazy]

    def _state_of(self, use: Use) -> list[tuple[Holder, Content]]:
        """What it holds and what its code names, the nearest first."""
        contents: list[tuple[Holder, Content]] = []
        pending, seen = collections.deque([use.value]), dict[int, Any]()
        found = [_variables(vars(use.variable[0]), {use.variable[1]})] if use.variable else []
        names, named = set(self._reach.attributes), dict[int, Any]()
        while found or pending:
            for holder in found:
                holder.name = use.name
                contents.append((holder, content := holder.read()))
                if not isinstance(holder, holders.Gauge):
                    pending += itertools.islice(content.values(), _MOST_OBJECTS_OF_A_USE)
            found = []
            if not pending or not self._left or len(seen) == _MOST_OBJECTS_OF_A_USE:
                break
            value = pending.popleft()
            is_own = value is not use.value and id(value) in self._followed
            is_left_out = is_own or (self._only_settings and not _is_setting(value))
            if type(value) not in _ATOMS and id(value) not in seen and not is_left_out:
                seen[id(value)], self._left = value, self._left - 1
                pending += parts_of(value)
                found = list(_holders_of(value, names))
                if type(value) is types.ModuleType and _is_library(value.__name__):
                    named[id(value)] = value
            if not pending and not found:  # Only now are all the names known.
                found = [_variables(vars(x), names & vars(x).keys()) for x in named.values()]
                named.clear()
        return contents


def hide_variable(module: types.ModuleType, name: str, origin: str) -> None:
    """For good, `module.name` is unknown. The module's own code does not read it that way."""

    def read(self: Any) -> Unknown:
        return Unknown(vars(self)[name], origin)

    def write(self: Any, value: Any) -> None:
        vars(self)[name] = known(value)

    module.__class__ = type("module", (type(module),), {name: property(read, write)})


def namespaces_used(reach: Reach) -> list[dict[str, Any]]:
    """The variables of each Python module in the libraries that the program uses."""
    names = (_module_name(value) for _, value in reach.outside)
    packages = {str(name).partition(".")[0] for name in names if _is_library(name)} - {"oneflow"}
    modules = (x for name, x in sys.modules.copy().items() if name.partition(".")[0] in packages)
    return [vars(x) for x in modules if issubclass(type(x), types.ModuleType)]


def entry_to_library(frame: types.FrameType | None) -> types.FrameType | None:
    """The call of the program's own that has led to this frame, if it is to a library."""
    entry = None
    while frame and not is_programs(frame.f_globals):
        is_ours = str(frame.f_globals.get("__name__")).startswith("oneflow_iree.")
        entry, frame = entry if is_ours else frame, frame.f_back
    return entry if frame and entry and _is_library(entry.f_globals.get("__name__")) else None


def _uses(reach: Reach) -> Iterator[Use]:
    seen: set[int] = set()
    pending = collections.deque(reach.outside)
    while pending:
        name, value = pending.popleft()
        if id(value) in seen or not _is_watched(value):
            continue
        seen.add(id(value))
        if not issubclass(type(value), types.ModuleType):
            yield Use(name, value)
            continue
        for key in sorted(reach.attributes & vars(value).keys()):
            item, path = vars(value)[key], f"{value.__name__}.{key}"
            if issubclass(type(item), types.ModuleType):
                pending.append((path, item))
            elif not key.startswith("__"):
                yield Use(path, item, (value, key))


def _holders_of(value: Any, names: set[str]) -> Iterator[Holder]:
    """It adds the names that a function's code has to `names`."""
    kind = type(value)
    if holder := holder_of(value, "") or _position_of(value):
        yield holder
    if issubclass(kind, types.ModuleType) or not _is_watched(value):
        return
    if kind is types.FunctionType:
        names |= (own := _names_in(value.__code__))
        yield from (holders.Cell(cell, "") for cell in value.__closure__ or ())
        yield _variables(value.__globals__, own & value.__globals__.keys())
        yield holders.Table({0: value.__defaults__, 1: value.__kwdefaults__}, "")
    if issubclass(kind, type):
        bases = (x for x in value.__mro__ if _is_library(x.__module__))
        yield from (holders.ClassAttributes(base, "") for base in bases)
        return
    with suppress(AttributeError):
        yield holders.Table(object.__getattribute__(value, "__dict__"), "")
    yield from (holders.Slots(value, ""), holders.Table({0: kind}, ""))


def _position_of(value: Any) -> Holder | None:
    """How far an iterator has come."""

    def of_generator() -> object:
        frame = value.gi_frame
        return frame and (frame.f_lasti, *frame.f_locals.values())

    kind = type(value)
    if kind is types.GeneratorType:
        return holders.Gauge(value, "", of_generator)
    if kind in (itertools.count, itertools.repeat):
        return holders.Gauge(value, "", lambda: repr(value))
    if kind is itertools.cycle:
        return holders.Gauge(value, "", lambda: tuple(map(_remaining, value.__reduce__()[1])))
    if kind.__module__ == "builtins" and hasattr(kind, "__length_hint__"):
        return holders.Gauge(value, "", lambda: _remaining(value))
    return None


def _remaining(iterator: Any) -> int:
    return operator.length_hint(iterator)


def _variables(table: dict[str, Any], names: set[str]) -> Holder:
    holder = holders.Globals(table, "")
    holder.names = {name for name in names if not name.startswith("__")}
    return holder


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType))
    return set(code.co_names).union(*inner)


def _is_setting(value: Any) -> bool:
    if issubclass(kind := type(value), types.ModuleType | types.FunctionType | type):
        return False
    is_data = issubclass(kind, tuple | list | dict | set | np.ndarray | types.MethodType)
    return is_data or _is_library(kind.__module__)


def _is_watched(value: Any) -> bool:
    """Of the standard library only instances are, but for loggers, which lead to every other."""
    package = str(module_name := _module_name(value)).partition(".")[0]
    if package in sys.stdlib_module_names:
        is_code = issubclass(type(value), types.ModuleType | types.FunctionType | type)
        return not is_code and package not in ("builtins", "logging", "typing")
    return _is_library(module_name)


def _module_name(value: Any) -> object:
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        return vars(value).get("__name__")
    if kind is types.FunctionType:
        return value.__globals__.get("__name__")
    return (value if issubclass(kind, type) else kind).__module__


@functools.cache
def _is_library(module_name: object) -> bool:
    package = str(module_name).partition(".")[0]
    if package in sys.stdlib_module_names or package in _FOLLOWED_OTHERWISE:
        return str(module_name).startswith(_ONEFLOWS_OWN_STATE)
    namespace: Mapping[str, Any] = getattr(sys.modules.get(str(module_name)), "__dict__", {})
    return bool(namespace) and not is_programs(namespace)
