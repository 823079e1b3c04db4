"""Watches a program's instructions, and may swap their operands before they run.

Python offers no hook by which `len(x)` or `int(n)` could give a symbol, or by which a function that
was imported by name could be replaced. So a trace function edits the frame's stack of values. Its
layout is that of CPython 3.10, the newest on which OneFlow runs.
"""

from __future__ import annotations

import ctypes
import dis
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, TypeAlias

from oneflow_iree.support.errors import Error

Handler: TypeAlias = "Callable[[Stack, int], None]"
"""Takes the stack, and the instruction's argument."""

EMPTY = object()
"""What a slot holds where CPython keeps a null pointer."""


class _Frame(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_void_p * 8),
        ("values", ctypes.POINTER(ctypes.c_void_p)),
        ("trace", ctypes.c_void_p),
        ("depth", ctypes.c_int),
    )


class Stack:
    """A frame's values, while its trace function runs. The top is at -1."""

    def __init__(self, frame: FrameType) -> None:
        fields = _Frame.from_address(id(frame))
        self._values, self._depth = fields.values, fields.depth

    def __getitem__(self, index: int) -> Any:
        address = self._values[self._depth + index]
        return ctypes.cast(address, ctypes.py_object).value if address else EMPTY

    def __setitem__(self, index: int, value: object) -> None:
        old = self[index]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
        self._values[self._depth + index] = id(value)
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(old))


@contextmanager
def watching(
    handlers: Mapping[str, Handler],
    is_watched: Callable[[FrameType], bool],
    on_step: Callable[[], None],
    on_exception: Callable[[BaseException], None],
) -> Iterator[None]:
    """Run `on_step` before each instruction of this thread, then the handler of its name."""
    if sys.version_info[:2] != (3, 10) or sys.implementation.name != "cpython":
        raise Error("dynamic sizes are followed only on CPython 3.10")
    tracers: dict[int, tuple[CodeType, Any]] = {}

    def tracer_of(code: CodeType) -> Any:
        due = dict(_handled(code, handlers))

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            on_step()
            if event == "opcode" and (found := due.get(frame.f_lasti)):
                found[0](Stack(frame), found[1])
            elif event == "exception":
                on_exception(argument[1])
            return on_event

        return on_event

    def on_call(frame: FrameType, *_: object) -> Any:
        if not is_watched(frame):
            return None
        if id(code := frame.f_code) not in tracers:
            tracers[id(code)] = code, tracer_of(code)
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return tracers[id(code)][1]

    earlier = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
        if sys.gettrace() is not on_call:
            raise Error("the program sets a trace function, so its sizes cannot be followed")
    finally:
        sys.settrace(earlier)


def _handled(
    code: CodeType, handlers: Mapping[str, Handler]
) -> Iterator[tuple[int, tuple[Handler, int]]]:
    """An instruction with a long argument is announced at the first of its prefixes."""
    start, argument = 0, 0
    for offset in range(0, len(code.co_code), 2):
        name, argument = dis.opname[code.co_code[offset]], argument << 8 | code.co_code[offset + 1]
        if name in handlers:
            yield start, (handlers[name], argument)
        if name != "EXTENDED_ARG":
            start, argument = offset + 2, 0
