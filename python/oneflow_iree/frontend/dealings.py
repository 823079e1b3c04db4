"""Listens to one call, for what libraries do with the model, and for calls of native code."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType, MethodType
from typing import Any

from oneflow_iree.frontend.chance import CLOCK, RANDOM, TIMERS
from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.frontend.libraries import (
    entry_to_library,
    is_for_the_program,
    is_library,
    is_native,
    only_reports,
    package_of,
)
from oneflow_iree.frontend.outside import OUTSIDE
from oneflow_iree.frontend.reach import Reach
from oneflow_iree.frontend.sources import here, is_programs
from oneflow_iree.support.errors import Source

_ORIGINS: dict[tuple[str | None, str], str] = {
    **{("time", x + unit): CLOCK for x in TIMERS for unit in ("", "_ns")},
    **{(None, x): CLOCK for x in ("now", "utcnow", "today")},
    **{("posix", x): RANDOM for x in ("urandom", "getrandom")},
    **{(None, x): OUTSIDE for x in ("recv", "recv_into", "recvfrom", "recvmsg")},
    ("posix", "read"): OUTSIDE,
}
_WAITING = ("threading", "concurrent", "queue", "asyncio")


@dataclass
class Dealings:
    handlers: set[str] = field(default_factory=set)
    """The packages that got or gave a part of the program, or called it."""
    makers: set[str] = field(default_factory=set)
    """Those that made an object or yielded a value, in which the time could reach the program."""
    ran: set[CodeType] = field(default_factory=set)
    """The libraries' code."""
    native: list[FrameType] = field(default_factory=list)
    """The calls of libraries that led to native code."""
    chance: list[tuple[str, Source]] = field(default_factory=list)
    """Where Python's own clock, randomness or sockets were read."""


def _is_written_by_user(frame: FrameType) -> bool:
    """Generated code, as a named tuple's, has globals that belong to no module."""
    variables = frame.f_globals
    has_home = "__file__" in variables or variables.get("__name__") == "__main__"
    return has_home and is_programs(variables)


@contextmanager
def dealings_noted(reach: Reach) -> Iterator[Dealings]:
    """It slows the program down."""
    found, flow = Dealings(), import_oneflow()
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
                found.chance.append((origin, here()))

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
