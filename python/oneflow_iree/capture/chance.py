"""Replaces the clock, the system's randomness and some builtins, for good. Only for a child."""

from __future__ import annotations

import builtins
import datetime
import json
import math
import os
import random
import secrets
import statistics
import sys
import time
import timeit
import uuid
from collections.abc import Callable, Iterable
from functools import partial, wraps
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

import numpy as np

from oneflow_iree.capture.framework import import_oneflow
from oneflow_iree.capture.holders import Gauge
from oneflow_iree.capture.libraries import entry_to_library, namespaces_used
from oneflow_iree.capture.reach import Reach
from oneflow_iree.capture.sources import is_programs
from oneflow_iree.capture.unknowns import Unknown, is_of_the_model, known, lifted

CLOCK, RANDOM = "reads the clock", "draws random numbers"

_TIMERS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
_SOURCES: tuple[tuple[Any, str, str, float], ...] = (
    # The module, its functions, what they do, and how many arguments make them do something else.
    (time, " ".join(f"{x} {x}_ns" for x in _TIMERS), CLOCK, math.inf),
    (time, "localtime gmtime ctime asctime", CLOCK, 1),
    (time, "strftime", CLOCK, 2),
    (timeit, "default_timer", CLOCK, math.inf),
    (os, "times", CLOCK, math.inf),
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
_BUILTINS = ("len", "int", "float", "list", "tuple", "sorted", "sum", "min", "max")


class StandIn:
    """Calls `call` in place of a function or a class, and is that in other respects."""

    def __init__(self, original: Any, call: Callable[..., Any], **attributes: Any) -> None:
        vars(self).update(attributes, _original=original, _call=call)
        if original in (int, float, np.float32, np.float64):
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


class Chance:
    """Notes when the program asks for the time or for fresh randomness, itself or of a library."""

    def __init__(self) -> None:
        self.used: str | None = None
        self.gives_unknowns = False
        self._replacements: dict[int, Any] = {}
        self.of_libraries: dict[CodeType, tuple[dict[str, Any], str]] = {}
        """The libraries' functions that have asked, with their globals and what they did."""
        self._asked = 0

    def watch(self, reach: Reach) -> None:
        for module, names, origin, enough in _SOURCES:
            for name in names.split():
                self._replace(module, name, self._source(getattr(module, name), origin, enough))
        for name, methods in (("datetime", ("now", "utcnow", "today")), ("date", ("today",))):
            kind = getattr(datetime, name)
            clocks = {x: self._source(getattr(kind, x), CLOCK, math.inf) for x in methods}
            self._replace(datetime, name, StandIn(kind, partial(lifted, kind), **clocks))
        self._replace_imported(reach)
        for table in namespaces_used(reach):
            for name, value in list(table.items()):
                if id(value) in self._replacements and not isinstance(value, type):
                    table[name] = self._replacements[id(value)]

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
        for code, (variables, origin) in self.of_libraries.items():
            self._replace_in_library(code, variables, origin, reach)
        self._replace_imported(reach)

    def _replace_in_library(
        self, code: CodeType, variables: dict[str, Any], origin: str, reach: Reach
    ) -> None:
        classes = [x for x in variables.values() if issubclass(type(x), type)]
        modules = [x for _, x in reach.outside if issubclass(type(x), type(sys))]
        for owner in (*classes, *modules, sys.modules[variables["__name__"]]):
            for name, value in list(vars(owner).items()):
                kind = type(value)
                inner = value.__func__ if kind in (classmethod, staticmethod) else value
                inner = value.fget if kind is property else inner
                if type(inner) is FunctionType and inner.__code__ is code:
                    new = self._replacements.setdefault(id(inner), self._telling(inner, origin))
                    new = value.getter(new) if kind is property else new
                    setattr(owner, name, kind(new) if kind in (classmethod, staticmethod) else new)

    def _telling(self, function: Any, origin: str) -> Any:
        """What it gives the program is unknown, if it has asked. Its library sees no change."""

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            asked, result = self._asked, function(*args, **kwargs)
            is_loop = isinstance(result, Iterable) and not isinstance(result, str | np.ndarray)
            if result is None or is_loop or is_of_the_model(result) or asked == self._asked:
                return result
            return Unknown(result, origin) if is_programs(sys._getframe(1).f_globals) else result

        return call

    def _source(self, function: Any, origin: str, enough: float) -> StandIn:
        def call(*args: Any, **kwargs: Any) -> Any:
            result = lifted(function, *args, **kwargs)
            given = sum(x is not None for x in (*args, *kwargs.values()))
            if given >= enough:
                return result
            if not is_programs((caller := sys._getframe(2)).f_globals):
                if entry := entry_to_library(caller):
                    self._asked += 1
                    self.of_libraries[entry.f_code] = entry.f_globals, origin
                return result
            self.used = origin
            return Unknown(result, origin) if self.gives_unknowns else result

        return StandIn(function, call)

    def _replace(self, module: Any, name: str, replacement: StandIn) -> None:
        self._replacements[id(getattr(module, name))] = replacement
        setattr(module, name, replacement)

    def _replace_imported(self, reach: Reach) -> None:
        for holder, content in reach.contents.items():
            for key, value in content.items():
                if id(value) in self._replacements and not isinstance(holder, Gauge):
                    holder.put(key, self._replacements[id(value)])
                elif type(value) is MethodType and id(value.__func__) in self._replacements:
                    function = self._replacements[id(value.__func__)]
                    holder.put(key, MethodType(function, value.__self__))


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
