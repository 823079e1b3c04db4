"""Finds all that a program can reach: attributes, closures, globals, and what those hold."""

from __future__ import annotations

import argparse
import array
import builtins
import collections
import contextvars
import ctypes
import dataclasses
import dis
import functools
import itertools
import os
import pickle
import queue
import random
import sys
import threading
import types
import weakref
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from operator import length_hint
from typing import Any

import numpy as np

from oneflow_iree.frontend.framework import import_oneflow, replaced, to_array
from oneflow_iree.frontend.sources import is_programs
from oneflow_iree.frontend.state import holders
from oneflow_iree.frontend.state.holders import MISSING, Change, Content, Holder

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, object, types.CodeType})
_BARE = frozenset({tuple, list, dict, set, collections.OrderedDict})
_MEMO = type(functools.cache(len))
_RECORDS = (
    *(types.SimpleNamespace, argparse.Namespace, dict, list, threading.local),
    *(collections.UserDict, collections.UserList, collections.ChainMap),
    *(weakref.WeakKeyDictionary, weakref.WeakValueDictionary),
)
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)
_STREAMS = (Iterator, queue.Queue, queue.SimpleQueue, random.SystemRandom)
_NATIVE_STATE = (
    *("sqlite3", "_dbm", "_gdbm", "mmap", "socket", "ssl"),
    *("_hashlib", "_blake2", "_sha3", "zlib"),
)
"""The modules whose objects keep a state that Python cannot see."""
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}

_SMALL_TENSOR = 16


@dataclasses.dataclass(frozen=True)
class _Code:
    variables: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]
    catches: bool


class Reach:
    """What each holder that can be reached from `roots` holds now. It stops at the ids in `known`.

    Of installed libraries, it enters only those that use OneFlow.
    """

    def __init__(self, roots: Iterable[tuple[str, Any]], known: Collection[int] = ()) -> None:
        self.contents: dict[Holder, Content] = {}
        self.tensors: list[Any] = []
        """Those that have values."""
        self.streams: list[tuple[str, Any]] = []
        """Iterators, files and queues, which may change unseen."""
        self.has_traced_value = False
        self.catches = False
        """Whether any of the program's code can catch an exception."""
        self.seen: dict[int, tuple[Any, bool]] = {}
        self.attributes: set[str] = set()
        """The names that the program's code may look up on something."""
        self.outside: list[tuple[str, Any]] = []
        """The objects, classes, functions and Python modules that it did not enter."""
        self._known = known
        self._holders: dict[tuple[int, str], Holder] = {}
        self._pending: collections.deque[tuple[str, Any, bool]] = collections.deque()
        self._modules: list[types.ModuleType] = []
        self._flow = import_oneflow()
        self.add(roots)

    def add(self, roots: Iterable[tuple[str, Any]]) -> None:
        self._pending.extend((name, value, False) for name, value in roots)
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            # Any function may be the one that gets hold of a module, and reads its variables.
            for module in self._modules:
                names = self.attributes & vars(module).keys()
                self._variables(vars(module), names, module.__name__)

    def changes(self) -> list[Change]:
        found = []
        for holder, before in self.contents.items():
            after = holder.read()
            if keys := holders.changed_keys(before, after):
                found.append(Change(holder, before, after, keys))
        return found

    def hold(self, holder: Holder, is_modules: bool = False) -> None:
        holder = self._holders.setdefault(holder.identity, holder)
        holder.is_modules |= is_modules
        if holder not in self.contents:
            self.contents[holder] = holder.read()
        if not isinstance(holder, holders.Opaque):
            self._pending.extend(
                (holder.name_of(key), value, is_modules)
                for key, value in self.contents[holder].items()
                if type(value) not in _ATOMS
            )

    def _visit(self, name: str, value: Any, is_modules: bool) -> None:
        kind = type(value)
        if kind in _ATOMS or id(value) in self._known:
            return
        is_module = issubclass(kind, (self._flow.nn.Module, self._flow.nn.Graph))
        is_modules |= is_module
        if id(value) in self.seen and self.seen[id(value)][1] >= is_modules:
            return
        is_new, self.seen[id(value)] = id(value) not in self.seen, (value, is_modules)
        if issubclass(kind, self._flow.Tensor):
            self.has_traced_value |= value.is_lazy
            self.tensors += [value] * (is_new and not value.is_lazy)
        elif holders.is_ours(kind):
            self.has_traced_value = True
        elif kind is types.FunctionType:
            self._function(value)
            self.outside += [(name, value)] * (not is_programs(value.__globals__))
        elif issubclass(kind, type):
            self._class(value)
            self.outside += [(name, value)] * (not _has_attributes(value))
        elif issubclass(kind, types.ModuleType):
            self._modules += [value] * (is_new and (value is builtins or is_programs(vars(value))))
            self.outside += [(name, value)] * (not is_programs(vars(value)))
        else:
            self._pending.extend((name, part, is_modules) for part in parts_of(value))
            if holder := holder_of(value, name):
                self.hold(holder, is_modules)
            if kind in _BARE:
                return
            if is_module or kind is _MEMO or _has_attributes(kind):
                self._instance(name, value, is_modules)
            elif issubclass(kind, _STREAMS) or kind.__module__ in _NATIVE_STATE:
                self.streams.append((name, value))
            else:
                self.outside.append((name, value))

    def _instance(self, name: str, value: Any, is_modules: bool) -> None:
        kind = type(value)
        self._pending.append((name, kind, False))
        with suppress(AttributeError):
            base = threading.local if issubclass(kind, threading.local) else object
            self.hold(holders.Table(base.__getattribute__(value, "__dict__"), name), is_modules)
        if hasattr(kind, "__slots__"):
            self.hold(holders.Slots(value, name), is_modules)

    def _class(self, kind: type) -> None:
        for base in filter(_is_programs_class, kind.__mro__):
            self.hold(holders.ClassAttributes(base, base.__name__))

    def _function(self, function: types.FunctionType) -> None:
        is_own = is_programs(function.__globals__)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            # A library's decorator has the program's function in its closure, beside its own state.
            holder = holders.Cell(cell, name)
            if is_own:
                self.hold(holder)
            else:
                self._pending.extend(
                    (name, x, False) for x in holder.read().values() if callable(x)
                )
        if not is_own:
            return
        name, code = function.__name__, _read_code(function.__code__)
        self.hold(holders.Table(vars(function), name))
        self.hold(holders.Definition(function, name))
        self._pending.extend((x, sys.modules.get(x), False) for x in code.imports)
        self._variables(function.__globals__, code.variables, "")
        self.attributes |= code.attributes
        self.catches |= code.catches
        if not code.attributes.isdisjoint(("environ", "getenv")):
            self._pending.append(("os.environ", getattr(os.environ, "_data", None), False))

    def _variables(self, table: dict[str, Any], names: Iterable[str], prefix: str) -> None:
        holder = holders.Globals(table, prefix)
        holder = self._holders.setdefault(holder.identity, holder)  # type: ignore[assignment]
        content = self.contents.setdefault(holder, {})
        for name in set(names) - holder.names:
            holder.names.add(name)
            content[name] = table.get(name, MISSING)
            self._pending.append((holder.name_of(name), content[name], False))


def parts_of(value: Any) -> list[Any]:
    """What an immutable value, such as a tuple or a bound method, is made of."""
    kind = type(value)
    if issubclass(kind, tuple | frozenset):
        return list((tuple if issubclass(kind, tuple) else frozenset).__iter__(value))
    if kind is weakref.ref:
        return [value()]
    if kind is types.MappingProxyType:
        return list(value.values())
    return [getattr(value, name) for name in _WRAPPERS.get(kind, ())]


def generator_of(value: Any, name: str) -> Holder:
    if isinstance(value, random.Random):
        return holders.Generator(value, name, lambda: random.Random.getstate(value))
    return holders.Generator(value, name, lambda: pickle.dumps(value))


def holder_of(value: Any, name: str) -> Holder | None:
    kind = type(value)
    if issubclass(kind, dict):
        return holders.Table(value, name, is_container=True)
    if issubclass(kind, list | collections.deque):
        return holders.Items(value, name)
    if issubclass(kind, set):
        return holders.Members(value, name)
    if issubclass(kind, np.ndarray):
        return holders.Elements(value, name)
    if kind is _MEMO:
        return holders.Memo(value, name)
    if issubclass(kind, _GENERATORS):
        return generator_of(value, name)
    if issubclass(kind, bytearray | array.array | ctypes._SimpleCData | ctypes.Array):
        return holders.Opaque(value, name, lambda: bytes(value))
    if kind is contextvars.ContextVar:
        return holders.Opaque(value, name, lambda: value.get(None))
    return None


def position_of(value: Any) -> Holder | None:
    """How far an iterator has come."""

    def of_generator() -> object:
        frame = value.gi_frame
        return frame and (frame.f_lasti, *frame.f_locals.values())

    kind = type(value)
    if kind is types.GeneratorType:
        return holders.Opaque(value, "", of_generator)
    if kind in (itertools.count, itertools.repeat):
        return holders.Opaque(value, "", lambda: repr(value))
    if kind is itertools.cycle:
        return holders.Opaque(value, "", lambda: tuple(map(length_hint, value.__reduce__()[1])))
    if kind.__module__ == "builtins" and hasattr(kind, "__length_hint__"):
        return holders.Opaque(value, "", lambda: length_hint(value))
    return None


def _has_attributes(kind: type) -> bool:
    """Whether its instances' attributes are the program's business, and not a library's."""
    if dataclasses.is_dataclass(kind) and not kind.__module__.startswith("oneflow_iree."):
        return True
    return issubclass(kind, _RECORDS) or any(map(_is_programs_class, kind.__mro__))


def _is_programs_class(kind: type) -> bool:
    is_immutable = kind.__flags__ & (1 << 8)  # Py_TPFLAGS_IMMUTABLETYPE
    module = sys.modules.get(kind.__module__)
    return not is_immutable and is_programs(
        vars(module) if module else {"__name__": kind.__module__}
    )


@functools.lru_cache(maxsize=4096)
def _read_code(code: types.CodeType) -> _Code:
    steps = list(dis.get_instructions(code))
    inner = [_read_code(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    # Names in strings may be for getattr() or globals().
    words = {x for x in code.co_consts if isinstance(x, str) and x.isidentifier()}
    variables = {x.argval for x in steps if x.opname.endswith(("_GLOBAL", "_NAME"))}
    variables |= words if "globals" in variables else set()
    imports = {x.argval for x in steps if x.opname == "IMPORT_NAME"}
    return _Code(
        frozenset(variables).union(*(x.variables for x in inner)),
        frozenset(words).union(code.co_names, *(x.attributes for x in inner)),
        frozenset(imports).union(*(x.imports for x in inner)),
        "suppress" in code.co_names
        or any(x.opname == "SETUP_FINALLY" for x in steps)
        or any(x.catches for x in inner),
    )


def opaque_state_of(reach: Reach, is_in_child: bool) -> Iterable[Holder]:
    """What a program can change without a write that `Reach` would see."""
    if is_in_child or "random" in reach.attributes:  # Otherwise another thread may be drawing.
        yield from (generator_of(x.__self__, "") for x in (random.random, np.random.rand))  # type: ignore[attr-defined]
    if is_in_child:
        yield from _small_tensors(reach)
        return
    for name, stream in reach.streams:
        if position := position_of(stream):
            position.name = name
            yield position


def _small_tensors(reach: Reach) -> Iterable[Holder]:
    for name, tensor in _tensors(reach):
        with suppress(Exception):  # NumPy lacks its dtype, or it is on several ranks.
            if tensor.numel() <= _SMALL_TENSOR:
                yield holders.Opaque(tensor, name, to_array(tensor).tobytes)


class TensorMemory:
    """A program can count in a tensor through NumPy, which leaves no op in the trace."""

    def __init__(self, reach: Reach) -> None:
        self._arrays = [x.target for x in reach.contents if isinstance(x, holders.Elements)]
        self._views: list[tuple[str, Any, Any]] = []
        for name, tensor in _tensors(reach) if self._arrays or "numpy" in reach.attributes else ():
            with suppress(Exception):  # NumPy lacks its dtype.
                self._views.append((name, tensor, to_array(tensor)))

    @contextmanager
    def watching(self) -> Iterator[None]:
        original = import_oneflow().Tensor.numpy

        def numpy(*args: Any, **kwargs: Any) -> Any:
            self._arrays.append(array := original(*args, **kwargs))
            return array

        with replaced(import_oneflow().Tensor, "numpy", numpy) if self._views else nullcontext():
            yield

    def opaque_state(self) -> Iterator[Holder]:
        """For the tensors whose memory the program has had as an array."""
        for name, tensor, view in self._views:
            if any(np.may_share_memory(view, array) for array in self._arrays):
                yield holders.Opaque(tensor, name, partial(holders.checksum, view))


def _tensors(reach: Reach) -> Iterator[tuple[str, Any]]:
    tensor = import_oneflow().Tensor
    for holder, content in reach.contents.items():
        for key, x in content.items():
            if issubclass(type(x), tensor) and not x.is_lazy:
                yield holder.name_of(key), x
