"""Watches what a program uses of libraries that do not import OneFlow, for signs of state.

Nothing inside them is changed or led down another branch: they may write files, or be loggers. The
exception is one that has state and handles the model too, which is adopted as part of the program.
"""

from __future__ import annotations

import builtins
import collections
import ctypes
import decimal
import functools
import gc
import itertools
import logging
import os
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.frontend.sources import ADOPTED, is_programs
from oneflow_iree.frontend.state import holders
from oneflow_iree.frontend.state.holders import Change, Content, Holder
from oneflow_iree.frontend.state.reach import Reach, holder_of, parts_of, position_of
from oneflow_iree.frontend.state.unknowns import Unknown, known

_NEAREST_OBJECTS = 2_000
_MOST_OBJECTS_OF_A_USE = 30_000
_MOST_OBJECTS = 200_000
_FUNCTIONS_OF_ARGUMENTS = (
    *("numpy", "scipy", "ml_dtypes", "einops", "sympy", "mpmath", "skimage", "cv2", "PIL"),
    *("yaml", "tomli", "orjson", "ujson", "regex", "safetensors", "google", "pydantic_core"),
    *("msgpack", "markupsafe", "tokenizers"),
)
"""Packages whose native code and inner workings keep no state that shows in their results."""
_REPORTERS = ("tqdm", "rich", "loguru", "structlog", "absl", "tensorboardX")
"""Packages that hand back what they are given, whatever their state."""
_STAND_INS = {f"{__package__}.{x}" for x in ("nondeterminism", "external_io", "unknowns")}
"""The modules whose frames come between the program and a function that they replace."""
_FOREIGN = (ctypes.CDLL, ctypes._CFuncPtr)  # type: ignore[attr-defined]
_GETTERS = {
    *map(id, (sys.getrecursionlimit, sys.getswitchinterval, os.getcwd, decimal.getcontext)),
    *map(id, (np.get_printoptions, np.geterr)),
}
"""They read settings that a program can also change."""
_PYTHONS = sys.stdlib_module_names | {"numpy"}
_BYSTANDERS = ("logging", "warnings", "importlib", "_frozen_importlib", "linecache")
_PYTHONS_DATA = (*(int, float, str, bytes, tuple, list, dict, set), collections.deque, np.ndarray)
_FOLLOWED_OTHERWISE = ("oneflow", "oneflow_iree", "numpy")
_ONEFLOWS_OWN_STATE = ("oneflow.nn.optimizer", "oneflow.optim")
_MEMO = type(functools.cache(len))
_ATOMS = (type(None), bool, int, float, str, bytes)


@dataclass(frozen=True)
class Use:
    """An object, class or function of a library's that the program holds or names."""

    name: str
    value: Any
    variable: tuple[types.ModuleType, str] | None = None
    """Where it is, if the program reads it from the library's module."""

    @property
    def package(self) -> str:
        """The one whose code it is."""
        value = self.value
        while isinstance(value, types.MethodType | functools.partial):
            value = value.func if isinstance(value, functools.partial) else value.__func__
        return str(_module_name(value.__wrapped__ if type(value) is _MEMO else value)).partition(
            "."
        )[0]


class LibraryWatch:
    """With `only_settings`, it leaves out what only a library's code leads to, such as caches.

    It looks at the nearest objects. Told which code `ran`, it looks far, but only through that.
    """

    def __init__(
        self, reach: Reach, only_settings: bool = False, ran: Set[types.CodeType] | None = None
    ) -> None:
        self._ran, self.is_partial = ran, False
        self._reach, self._left, self._only_settings = reach, _MOST_OBJECTS, only_settings
        self._followed = reach.seen.keys() - {id(x) for _, x in reach.outside}
        self.opaque: list[Use] = []
        """Those behind which it cannot see everything."""
        self._contents = [(use, self._state_of(use)) for use in _uses(reach)]
        if not only_settings:
            self._contents += [(use, self._state_of(use)) for use in _pythons_variables(reach)]
            self.opaque += [Use(name, x) for name, x in reach.outside if is_native(x)]

    @property
    def has_libraries(self) -> bool:
        return any(is_library(use.package) for use, _ in self._contents)

    def changed(self) -> list[Use]:
        return self.opaque + [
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
        package = use.package
        is_trusted = package in (*_FUNCTIONS_OF_ARGUMENTS, *_REPORTERS)
        is_trusted |= package in _PYTHONS and not use.variable
        is_brief = self._ran is None or is_trusted
        most = _NEAREST_OBJECTS if is_brief else _MOST_OBJECTS_OF_A_USE
        is_opaque = is_native(use.value) or (use.value is sys.stdin and sys.stdin is not None)
        while found or pending:
            for holder in found:
                holder.name = use.name
                contents.append((holder, content := holder.read()))
                if not isinstance(holder, holders.Opaque):
                    inner = (x for x in content.values() if type(x) not in _ATOMS)
                    pending += itertools.islice(inner, most + 1)
            found = []
            if not pending or not self._left or len(seen) == most:
                is_opaque |= bool(pending and self._ran) and not is_brief
                self.is_partial |= bool(pending) and not is_trusted
                break
            value = pending.popleft()
            is_own = value is not use.value and id(value) in self._followed
            is_left_out = is_own or (self._only_settings and not _is_setting(value))
            if self._ran is not None and type(value) is types.FunctionType:
                is_left_out |= value.__code__ not in self._ran and not is_brief
            if type(value) not in _ATOMS and id(value) not in seen and not is_left_out:
                seen[id(value)], self._left = value, self._left - 1
                pending += parts_of(value)
                if _is_iterator(value) and not self._only_settings:
                    pending += filter(_is_iterator, gc.get_referents(value))
                is_foreign = not is_trusted and _is_foreign(value)
                self.is_partial |= is_foreign
                is_opaque |= is_foreign and bool(self._ran)
                found = list(_holders_of(value, names))
                if type(value) is types.ModuleType and is_library(value.__name__):
                    named[id(value)] = value
            if not pending and not found:  # Only now are all the names known.
                found = [_variables(vars(x), names & vars(x).keys()) for x in named.values()]
                named.clear()
        self.opaque += [use] * is_opaque
        return contents


def hide_variable(module: types.ModuleType, name: str, origin: str) -> None:
    """For good, `module.name` is unknown. The module's own code does not read it that way."""

    def read(self: Any) -> Unknown:
        return Unknown(vars(self)[name], origin)

    def write(self: Any, value: Any) -> None:
        vars(self)[name] = known(value)

    module.__class__ = type("module", (type(module),), {name: property(read, write)})


def show_instead(module: types.ModuleType, name: str, value: Any) -> None:
    """For good, `module.name` is that value, except to the module's own code."""
    module.__class__ = type("module", (type(module),), {name: property(lambda _: value)})


def namespaces_used(reach: Reach) -> list[dict[str, Any]]:
    """The variables of each Python module in the libraries that the program uses."""
    names = (_module_name(value) for _, value in reach.outside)
    packages = {str(name).partition(".")[0] for name in names if is_library(name)} - {"oneflow"}
    modules = (x for name, x in sys.modules.copy().items() if name.partition(".")[0] in packages)
    return [vars(x) for x in modules if issubclass(type(x), types.ModuleType)]


def entry_to_library(frame: types.FrameType | None) -> types.FrameType | None:
    """The call of the program's own that has led to this frame, if it is to a library."""
    entry = last = None
    while frame and not is_programs(frame.f_globals):
        name = frame.f_globals.get("__name__")
        if package_of(frame) in _BYSTANDERS:
            return None
        if name == "oneflow_iree.frontend.eager":  # It calls the program.
            return entry
        entry = frame if is_library(name) else entry
        last, frame = last if package_of(frame) == "oneflow_iree" else frame, frame.f_back
    is_pythons = last and package_of(last) in _PYTHONS
    return (entry or (last if is_pythons else None)) if frame else None


def is_for_the_program(frame: types.FrameType) -> bool:
    """Whether this frame works for it, and not for a log, an import or OneFlow."""
    frame = past_stand_ins(frame)
    return is_programs(frame.f_globals) or entry_to_library(frame) is not None


def past_stand_ins(frame: types.FrameType) -> types.FrameType:
    while frame.f_back and frame.f_globals.get("__name__") in _STAND_INS:
        frame = frame.f_back
    return frame


def package_of(frame: types.FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def only_reports(package: str) -> bool:
    return package in _REPORTERS


def adopt(packages: Iterable[str]) -> None:
    """For good, these are part of the program."""
    ADOPTED.update(packages)
    is_library.cache_clear()


def is_native(value: Any) -> bool:
    """Whether it is compiled code, or an object of that, which may keep any state."""
    kind = type(value)
    if _is_foreign(value):
        return True
    if kind is types.BuiltinFunctionType or kind.__name__ == "cython_function_or_method":
        name = value.__module__ or _definer(value).__module__
    else:
        name = (value if issubclass(kind, type) else kind).__module__
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if not str(file).endswith(".so"):
            return False
    package = str(name).partition(".")[0].lstrip("_")
    known = (*_FUNCTIONS_OF_ARGUMENTS, "oneflow", "oneflow_internal", "pybind11_builtins")
    return package not in known and str(name).partition(".")[0] not in sys.stdlib_module_names


def _definer(method: Any) -> type:
    owner: Any = getattr(method, "__self__", None)
    bases = (*(owner.__mro__ if issubclass(type(owner), type) else ()), *type(owner).__mro__)
    native = (types.MethodDescriptorType, types.ClassMethodDescriptorType)
    return next((x for x in bases if type(vars(x).get(method.__name__)) in native), object)


def _is_foreign(value: Any) -> bool:
    kind = type(value)
    return issubclass(kind, _FOREIGN) or kind.__module__ == "_cffi_backend"


def _is_iterator(value: Any) -> bool:
    return type(value).__module__ in ("builtins", "itertools") and hasattr(type(value), "__next__")


def _pythons_variables(reach: Reach) -> Iterator[Use]:
    """The data in the standard library's and NumPy's modules that the program may name."""
    yield from (Use(name, x) for name, x in reach.outside if issubclass(type(x), logging.Logger))
    modules = {id(x): x for _, x in reach.outside if type(x) is types.ModuleType}
    modules.pop(id(builtins), None)  # They are globals.
    for module in modules.values():
        if module.__name__.partition(".")[0] in _PYTHONS:
            for key in sorted(reach.attributes & vars(module).keys()):
                item = vars(module)[key]
                is_data = type(item) in _PYTHONS_DATA or _is_iterator(item) or key == "stdin"
                is_data |= id(item) in _GETTERS
                if is_data and item is not sys.modules and not key.startswith("__"):
                    yield Use(f"{module.__name__}.{key}", item, (module, key))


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
    if id(value) in _GETTERS:
        yield holders.Opaque(value, "", lambda: _setting(value))
    if issubclass(kind, logging.Logger):
        numbers = (int, float)
        yield holders.Opaque(
            value, "", lambda: tuple(x for x in vars(value).values() if type(x) in numbers)
        )
    if holder := holder_of(value, "") or position_of(value):
        yield holder
    if issubclass(kind, types.ModuleType) or not _is_watched(value):
        return
    if kind is types.FunctionType:
        names |= (own := _names_in(value.__code__))
        yield from (holders.Cell(cell, "") for cell in value.__closure__ or ())
        yield _variables(value.__globals__, own & value.__globals__.keys())
        yield holders.Table({0: value.__defaults__, 1: value.__kwdefaults__}, "")
    if issubclass(kind, type):
        bases = (x for x in value.__mro__ if is_library(x.__module__))
        yield from (holders.ClassAttributes(base, "") for base in bases)
        return
    with suppress(AttributeError):
        yield holders.Table(object.__getattribute__(value, "__dict__"), "")
    yield from (holders.Slots(value, ""), holders.Table({0: kind}, ""))


def _setting(getter: Any) -> str:
    try:
        return repr(getter())
    except OSError:  # The working folder is gone.
        return ""


def _variables(table: dict[str, Any], names: set[str]) -> Holder:
    holder = holders.Globals(table, "")
    holder.names = {name for name in names if not name.startswith("__")}
    return holder


@functools.lru_cache(maxsize=8192)
def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType))
    return set(code.co_names).union(*inner)


def _is_setting(value: Any) -> bool:
    if issubclass(kind := type(value), types.ModuleType | types.FunctionType | type):
        return False
    is_data = issubclass(kind, tuple | list | dict | set | np.ndarray | types.MethodType)
    return is_data or is_library(kind.__module__)


def _is_watched(value: Any) -> bool:
    """Of the standard library only instances are, but for loggers, which lead to every other."""
    package = str(module_name := _module_name(value)).partition(".")[0]
    if package in sys.stdlib_module_names:
        is_code = issubclass(type(value), types.ModuleType | types.FunctionType | type)
        return not is_code and package not in ("builtins", "logging", "typing")
    return is_library(module_name)


def _module_name(value: Any) -> object:
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        return vars(value).get("__name__")
    if kind is types.FunctionType:
        return value.__globals__.get("__name__")
    return (value if issubclass(kind, type) else kind).__module__


@functools.cache
def is_library(module_name: object) -> bool:
    package = str(module_name).partition(".")[0]
    if package in sys.stdlib_module_names or package in _FOLLOWED_OTHERWISE:
        return str(module_name).startswith(_ONEFLOWS_OWN_STATE)
    namespace: Mapping[str, Any] = getattr(sys.modules.get(str(module_name)), "__dict__", {})
    return bool(namespace) and not is_programs(namespace)
