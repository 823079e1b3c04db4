"""Marks: identity ops by which hooks leave notes in a job, in order with the program's own ops.

A mark records the Python stack and the value that a tensor holds. Its kind travels in that stack.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.frontend.sources import Frame

_MARK_FRAME_FILE = "<oneflow-iree mark>"


class Mark(enum.Enum):
    LOCATION = "the source of the ops before it that have none"
    OUTPUT = "a result of the program"
    OPERAND = "tells which value a tensor holds"
    CALL = "the ops that follow come from one call of OneFlow's C++"
    RETURN = "the end of that call"
    VIEWS_BEGIN = "the ops that follow give views in eager, where their strides allow it"
    VIEWS_END = "the end of those ops"
    ALIAS = "its result shares the operand's memory"
    COPY = "its result has memory of its own"
    CONTIGUOUS = "its result is a copy, unless the operand is contiguous"


SHARING = (Mark.ALIAS, Mark.COPY, Mark.CONTIGUOUS)
"""The marks whose results the program goes on with."""


def mark(kind: Mark, tensor: Any) -> Any:
    return _marker(kind)(import_oneflow()._C.identity, tensor)


def kind_of_mark(frames: Sequence[Frame]) -> Mark | None:
    return Mark[frames[-1][0]] if frames and frames[-1][1] == _MARK_FRAME_FILE else None


def _apply(identity: Any, tensor: Any) -> Any:
    return identity(tensor)


@functools.cache
def _marker(kind: Mark) -> FunctionType:
    return FunctionType(
        _apply.__code__.replace(co_name=kind.name, co_filename=_MARK_FRAME_FILE), {}
    )
