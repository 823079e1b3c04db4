"""Changes the values that a running Python function is working on. The layout is CPython 3.10's."""

from __future__ import annotations

import builtins
import ctypes
import dis
import sys
from inspect import ismodule
from types import FrameType
from typing import Any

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


def function_being_called(frame: FrameType) -> object:
    """The function, if the frame is in the middle of `f(x)` or `module.f(x)` by a global name."""
    steps = [x for x in dis.get_instructions(frame.f_code) if x.offset <= frame.f_lasti]
    call, depth = steps.pop(), 0
    if call.opname not in ("CALL_FUNCTION", "CALL_METHOD") or call.arg != 1 or call.is_jump_target:
        return None
    while depth < 1 and steps:
        step = steps.pop()
        if step.is_jump_target or step.opname.startswith(("DUP", "ROT")):
            return None
        depth += dis.stack_effect(step.opcode, step.arg)
    attribute = steps.pop() if call.opname == "CALL_METHOD" else None
    if steps[-1].opname != "LOAD_GLOBAL" or (attribute and attribute.is_jump_target):
        return None
    name = steps[-1].argval
    found = frame.f_globals.get(name, getattr(builtins, name, None))
    return vars(found).get(attribute.argval) if attribute and ismodule(found) else found


def replace_result(frame: FrameType, value: object) -> None:
    """The call that the frame is in gives `value`, whatever its function returns."""
    earlier, own, has_steps = sys.gettrace(), frame.f_trace, frame.f_trace_opcodes

    def on_event(_: FrameType, event: str, __: object) -> Any:
        if event == "line":
            return on_event
        if event == "opcode":
            Stack(frame)[-1] = value
        frame.f_trace, frame.f_trace_opcodes = own, has_steps
        sys.settrace(earlier)
        return None

    frame.f_trace, frame.f_trace_opcodes = on_event, True
    sys.settrace(lambda *_: None)
