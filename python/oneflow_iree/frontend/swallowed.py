"""Finds the calls that fail only in a trace, where the program's own `try` hides that they did."""

from __future__ import annotations

import dis
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

from oneflow_iree.frontend.sources import is_about_tracing, is_programs, source_of
from oneflow_iree.support.errors import Error, Source

_failures: ContextVar[list[Exception] | None] = ContextVar("failures", default=None)

_CAUGHT = "the program catches that error, and would go on as it does not in eager"
_ENDINGS = (dis.opmap["RETURN_VALUE"], dis.opmap["YIELD_VALUE"])


def note_failure(error: Exception) -> None:
    if (failures := _failures.get()) is not None and error not in failures:
        failures.append(error)


@contextmanager
def refusals_noted() -> Iterator[None]:
    """Raise in the end what the hooks have noted, if the program caught it."""
    failures: list[Exception] = []
    token = _failures.set(failures)
    try:
        yield
    finally:
        _failures.reset(token)
    for error in filter(is_about_tracing, failures):
        steps = list(traceback.walk_tb(error.__traceback__))
        # The outermost frame caught it. `logging` may, and then only prints a complaint.
        if steps[0][0].f_globals.get("__name__") != "logging":
            source = source_of((x.f_code.co_name, x.f_code.co_filename, n) for x, n in steps)
            if source.file:
                raise caught(source, "needs a tensor's values, which are not known while tracing")


def caught(source: Source, cause: str = "fails only while tracing") -> Error:
    return Error(f"this call {cause}; {_CAUGHT}; remove the `try` to see how to avoid it", source)


@contextmanager
def failing_lines() -> Iterator[list[Source]]:
    """The program's lines where a call of OneFlow raises. It slows the program down."""
    lines: list[Source] = []

    def on_event(frame: FrameType, event: str, argument: Any) -> None:
        caller: FrameType | None = None
        if event == "c_exception":
            owner = type(argument.__self__).__module__
            caller = frame if "oneflow" in f"{argument.__module__} {owner}" else None
        elif event == "return" and frame.f_code.co_code[frame.f_lasti] not in _ENDINGS:
            is_oneflows = str(frame.f_globals.get("__name__")).startswith("oneflow")
            caller = frame.f_back if is_oneflows and frame.f_code.co_name != "__getattr__" else None
        if caller and is_programs(caller.f_globals):
            lines.append(Source(caller.f_code.co_filename, caller.f_lineno))

    earlier = sys.getprofile()
    sys.setprofile(on_event)
    try:
        yield lines
    finally:
        sys.setprofile(earlier)
