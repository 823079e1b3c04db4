"""Finds where a program reads the clock, draws random numbers or calls native code.

In a forked child, `NondeterminismMonitor` replaces those functions and some builtins for good.
`profiled` only listens to one call, so it also works in the caller's process.
"""

from __future__ import annotations

import builtins
import ctypes
import datetime
import inspect
import json
import math
import os
import random
import resource
import secrets
import socket
import statistics
import sys
import time
import timeit
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, wraps
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

import numpy as np

from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.frontend.sources import here, is_programs
from oneflow_iree.frontend.state.external_io import (
    OUTSIDE,
    ExternalIO,
    noting_reads,
    replace_file_functions,
)
from oneflow_iree.frontend.state.holders import Opaque
from oneflow_iree.frontend.state.libraries import (
    entry_to_library,
    is_for_the_program,
    is_library,
    is_native,
    namespaces_used,
    only_reports,
    package_of,
    past_stand_ins,
    show_instead,
)
from oneflow_iree.frontend.state.reach import Reach
from oneflow_iree.frontend.state.unknowns import Unknown, is_of_the_model, known, lifted
from oneflow_iree.support.errors import Source

CLOCK, RANDOM = "reads the clock", "draws random numbers"
NATIVE = "calls native code that may keep a state or read the clock"

TIMERS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
_SOURCES: tuple[tuple[Any, str, str, float], ...] = (
    # The module, its functions, what they do, and how many arguments make them do something else.
    (time, " ".join(f"{x} {x}_ns" for x in TIMERS), CLOCK, math.inf),
    (time, "localtime gmtime ctime asctime", CLOCK, 1),
    (time, "strftime", CLOCK, 2),
    (timeit, "default_timer timeit repeat", CLOCK, math.inf),
    (os, "times getloadavg", CLOCK, math.inf),
    (resource, "getrusage", CLOCK, math.inf),
    (os, "urandom getrandom", RANDOM, math.inf),
    (uuid, "uuid1 uuid4", RANDOM, math.inf),
    (secrets, "choice randbelow randbits token_bytes token_hex token_urlsafe", RANDOM, math.inf),
    (random, "SystemRandom", RANDOM, math.inf),
    (random, "Random", RANDOM, 1),
    (np.random, "default_rng RandomState SeedSequence PCG64 MT19937 Philox SFC64", RANDOM, 1),
)
_PURE = (
    (math, " ".join(name for name, x in vars(math).items() if callable(x) and name[0] != "_")),
    (statistics, "mean fmean median stdev"),
    (np, "array asarray mean median percentile std sum float32 float64"),
    (datetime, "timedelta"),
)
_NOW = ("now", "today")
_SCALARS = (int, float, np.float32, np.float64, np.datetime64)
_BUILTINS = ("len", "int", "float", "list", "tuple", "sorted", "sum", "min", "max")

_ORIGINS: dict[tuple[str | None, str], str] = {
    **{("time", x + unit): CLOCK for x in TIMERS for unit in ("", "_ns")},
    **{(None, x): CLOCK for x in ("now", "utcnow", "today")},
    **{("posix", x): RANDOM for x in ("urandom", "getrandom")},
    **{(None, x): OUTSIDE for x in ("recv", "recv_into", "recvfrom", "recvmsg")},
    ("posix", "read"): OUTSIDE,
}
_WAITING = ("threading", "concurrent", "queue", "asyncio")


class StandIn:
    """Calls `call` in place of a function or a class, and is that in other respects."""

    def __init__(self, original: Any, call: Callable[..., Any], **attributes: Any) -> None:
        vars(self).update(attributes, _original=original, _call=call)
        if original in _SCALARS:
            self.dtype = np.dtype(original)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_original"], name)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self._original)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self._original)

    def __mro_entries__(self, _: Any) -> tuple[type]:
        return (self._original,)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self._original == other)

    def __hash__(self) -> int:
        return hash(self._original)


class NondeterminismMonitor:
    """Notes when the program asks for the time or for fresh randomness, itself or of a library."""

    def __init__(self) -> None:
        self.used: str | None = None
        self.gives_unknowns = False
        self._replacements: dict[int, Any] = {}
        self.of_libraries: dict[CodeType, tuple[dict[str, Any], str]] = {}
        """The libraries' functions that have asked, with their globals and what they did."""
        self.external = ExternalIO()
        self._asked = 0

    def watch(self, reach: Reach) -> None:
        for module, names, origin, enough in _SOURCES:
            for name in names.split():
                self._replace(module, name, self._source(getattr(module, name), origin, enough))
        for name, methods in (("datetime", ("now", "utcnow", "today")), ("date", ("today",))):
            kind = getattr(datetime, name)
            clocks = {x: self._source(getattr(kind, x), CLOCK, math.inf) for x in methods}
            self._replace(datetime, name, StandIn(kind, partial(lifted, kind), **clocks))
        self._watch_numpys_clock(reach)
        self._watch_readers(reach)
        self._replace_imported(reach)
        for table in namespaces_used(reach):
            for name, value in list(table.items()):
                if id(value) in self._replacements and not isinstance(value, type):
                    table[name] = self._replacements[id(value)]

    def _watch_numpys_clock(self, reach: Reach) -> None:
        def watched(function: Any) -> StandIn:
            clock = self._source(function, CLOCK, math.inf)._call

            def call(*args: Any, **kwargs: Any) -> Any:
                is_now = args and type(args[0]) is str and args[0].lower() in _NOW
                return (clock if is_now else function)(*args, **kwargs)

            return StandIn(function, call)

        names = ["datetime64", *(() if reach.attributes.isdisjoint(_NOW) else ("array", "asarray"))]
        for name in names:
            self._replace(np, name, watched(getattr(np, name)))

    def _watch_readers(self, reach: Reach) -> None:
        for name in ("recv", "recvfrom", "recvmsg", "recv_into", "recvfrom_into"):
            setattr(socket.socket, name, noting_reads(self.external, getattr(socket.socket, name)))
        for name in ("read", "pread", "readv"):
            self._replace(os, name, noting_reads(self.external, getattr(os, name)))
        if "CDLL" in reach.attributes:
            self._replace(ctypes, "CDLL", self._source(ctypes.CDLL, NATIVE, math.inf))

    def note(self, entry: FrameType, origin: str) -> None:
        self.of_libraries[entry.f_code] = entry.f_globals, origin

    def give_unknowns(self, reach: Reach) -> None:
        """From now on. The functions that timers and logs use then take unknown values too."""
        self.gives_unknowns = True
        for module, names in (*_PURE, (import_oneflow(), "tensor from_numpy as_tensor")):
            for name in names.split():
                function = getattr(module, name)
                self._replace(module, name, StandIn(function, partial(lifted, function)))
        for module, name in ((json, "dumps"), (json, "dump"), (time, "sleep")):
            function = getattr(module, name)
            self._replace(module, name, StandIn(function, partial(_on_known, function)))
        replace_file_functions(self.external)
        readers: list[tuple[Any, str]] = [(os, x) for x in ("system", "listdir", "read")]
        readers += [(x, "connect") for x in [sys.modules.get("sqlite3")] if x]
        for owner, name in (*readers, (builtins, "open"), (socket.socket, "recv")):
            self._replace(owner, name, self._telling(getattr(owner, name), OUTSIDE))
        for code, (variables, origin) in self.of_libraries.items():
            self._replace_in_library(code, variables, origin, reach)
        self._replace_imported(reach)

    def _replace_in_library(
        self, code: CodeType, variables: dict[str, Any], origin: str, reach: Reach
    ) -> None:
        classes = [x for x in variables.values() if issubclass(type(x), type)]
        modules = [x for _, x in reach.outside if issubclass(type(x), type(sys))]
        home = sys.modules.get(variables["__name__"])
        for owner in filter(None, (*modules, home, *classes)):
            for name, value in list(vars(owner).items()):
                kind = type(value)
                inner = value.__func__ if kind in (classmethod, staticmethod) else value
                inner = value.fget if kind is property else inner
                if origin in (OUTSIDE, NATIVE) and _is_made_by(value, code):
                    # It may keep what it has read, so the whole object is unknown.
                    new = StandIn(value, self._telling(value, origin))
                    self._replacements[id(value)] = new
                    if issubclass(type(owner), type(sys)):
                        show_instead(owner, name, new)
                elif type(inner) is FunctionType and inner.__code__ is code:
                    new = self._replacements.setdefault(id(inner), self._telling(inner, origin))
                    new = value.getter(new) if kind is property else new
                    setattr(owner, name, kind(new) if kind in (classmethod, staticmethod) else new)

    def _telling(self, function: Any, origin: str) -> Any:
        """What it gives the program is unknown, if it has asked. Its library sees no change."""

        external, package = (
            self.external,
            str(getattr(function, "__module__", "")).partition(".")[0],
        )

        @wraps(function, updated=())
        def call(*args: Any, **kwargs: Any) -> Any:
            asked, reads = (self._asked, external.changing_reads), len(external.reads)
            result = function(*args, **kwargs)
            has_asked = origin is NATIVE or asked != (self._asked, external.changing_reads)
            if not has_asked or not is_programs(past_stand_ins(sys._getframe()).f_globals):
                return result
            is_data = isinstance(result, str | tuple | list | dict)
            is_loop = only_reports(package) and isinstance(result, Iterable) and not is_data
            if not is_of_the_model(result) and function.__name__ != "__init__":
                del external.reads[reads:]  # They are followed from here on.
            if result is None or is_loop or is_of_the_model(result):
                return result
            return Unknown(result, origin)

        return call

    def _source(self, function: Any, origin: str, enough: float) -> StandIn:
        def call(*args: Any, **kwargs: Any) -> Any:
            result = lifted(function, *args, **kwargs)
            given = sum(x is not None for x in (*args, *kwargs.values()))
            if given >= enough:
                return result
            if not is_programs((caller := past_stand_ins(sys._getframe())).f_globals):
                if entry := entry_to_library(caller):
                    self._asked += 1
                    self.note(entry, origin)
                return result
            self.used = origin
            return Unknown(result, origin) if self.gives_unknowns else result

        return StandIn(function, call)

    def _replace(self, module: Any, name: str, replacement: Any) -> None:
        self._replacements[id(getattr(module, name))] = replacement
        setattr(module, name, replacement)

    def _replace_imported(self, reach: Reach) -> None:
        for holder, content in reach.contents.items():
            for key, value in content.items():
                if id(value) in self._replacements and not isinstance(holder, Opaque):
                    holder.put(key, self._replacements[id(value)])
                elif type(value) is MethodType and id(value.__func__) in self._replacements:
                    function = self._replacements[id(value.__func__)]
                    holder.put(key, MethodType(function, value.__self__))


def _is_made_by(kind: Any, code: CodeType) -> bool:
    return issubclass(type(kind), type) and getattr(kind.__init__, "__code__", None) is code


def named_by(reach: Reach) -> str | None:
    """What the program would do by a function that its code holds or names, in whatever thread."""
    for module, names, origin, enough in _SOURCES:
        for name in names.split() if enough == math.inf else ():
            is_named = id(module) in reach.seen and name in reach.attributes
            if is_named or id(getattr(module, name)) in reach.seen:
                return origin
    return None


def lift_builtins(frame: FrameType) -> bool:
    """Let `len`, `int` and the like give unknown values in this code. False if they did already."""
    names = set(_BUILTINS).intersection(frame.f_code.co_names) - frame.f_globals.keys()
    if not names or not is_programs(frame.f_globals):
        return False
    for name in names:
        function = getattr(builtins, name)
        frame.f_globals[name] = StandIn(function, partial(_lifted_builtin, function))
    return True


def _lifted_builtin(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    # A list of unknown items has a known length.
    if args and type(args[0]) is Unknown:
        return lifted(function, *args, **kwargs)
    return function(*args, **kwargs)


def _on_known(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*known(args), **known(kwargs))


@dataclass
class CallProfile:
    handlers: set[str] = field(default_factory=set)
    """The packages that got or gave a part of the program, or called it."""
    makers: set[str] = field(default_factory=set)
    """Those that made an object or yielded a value, in which the time could reach the program."""
    ran: set[CodeType] = field(default_factory=set)
    """The libraries' code."""
    native: list[FrameType] = field(default_factory=list)
    """The calls of libraries that led to native code."""
    reads: list[tuple[str, Source]] = field(default_factory=list)
    """Where Python's own clock, randomness or sockets were read."""


def _is_written_by_user(frame: FrameType) -> bool:
    """Generated code, as a named tuple's, has globals that belong to no module."""
    variables = frame.f_globals
    has_home = "__file__" in variables or variables.get("__name__") == "__main__"
    return has_home and is_programs(variables)


@contextmanager
def profiled(reach: Reach) -> Iterator[CallProfile]:
    """Listens for what libraries do with the model, and for native code. It slows the call."""
    found, flow = CallProfile(), import_oneflow()
    outside = {id(x) for _, x in reach.outside}

    def is_of_program(value: Any, depth: int = 4) -> bool:
        kind = type(value)
        if issubclass(kind, flow.Tensor | flow.nn.Module):
            return True
        if issubclass(kind, tuple | list | dict):
            if id(value) in reach.seen and not issubclass(kind, tuple):
                return True
            items = dict.values(value) if issubclass(kind, dict) else value
            return depth > 0 and any(is_of_program(x, depth - 1) for x in items)
        if kind is MethodType:
            return is_of_program(value.__func__)
        if inspect.isfunction(value):
            return is_programs(value.__globals__)
        return id(value) in reach.seen and id(value) not in outside

    def on_native_call(frame: FrameType, function: Any) -> None:
        if is_native(function) and (entry := entry_to_library(frame)):
            found.native.append(entry)
        origin = _ORIGINS.get((function.__module__, function.__name__))
        if origin and is_for_the_program(frame) and package_of(frame) not in _WAITING:
            entry = entry_to_library(frame)
            if not (entry and only_reports(package_of(entry))):
                found.reads.append((origin, here()))

    def on_event(frame: FrameType, event: str, argument: Any) -> None:
        name = frame.f_globals.get("__name__")
        if event == "call" and is_library(name):
            found.ran.add(frame.f_code)
        if event == "c_call" and not str(name).startswith("oneflow"):
            on_native_call(frame, argument)
        elif event in ("call", "return") and is_library(name) and entry_to_library(frame) is frame:
            package, code = package_of(frame), frame.f_code
            if is_of_program([argument, *frame.f_locals.values()]):
                found.handlers.add(package)
            if code.co_name == "__init__" or code.co_flags & inspect.CO_GENERATOR:
                found.makers.add(package)
        elif event == "call" and _is_written_by_user(frame):
            entry = entry_to_library(frame.f_back)
            found.handlers.update([package_of(entry)] if entry else [])

    earlier = sys.getprofile()
    sys.setprofile(on_event)
    try:
        yield found
    finally:
        sys.setprofile(earlier if callable(earlier) else None)
