"""Logs what a program's Python does with the sizes of its tensors.

Its arithmetic gives exact formulas, and its comparisons tell at which sizes it may act otherwise.
"""

from __future__ import annotations

import functools
import operator
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from oneflow_iree.capture.framework import import_oneflow, is_tracing
from oneflow_iree.capture.hooks import SIZE_READERS, replaced
from oneflow_iree.capture.sources import source_of
from oneflow_iree.errors import Source
from oneflow_iree.formulas import RELATIONS

ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}
_HIGHEST_POWER = 4
_CAPTURE_FOLDER = str(Path(__file__).parents[1]) + "/"


@dataclass(frozen=True)
class Step:
    left: int
    symbol: str
    right: int
    source: Source


class SizeLog:
    def __init__(self) -> None:
        self.steps: dict[object, Step] = {}
        """Their keys are the same in another trace that takes the same path."""
        self._visits: Counter[object] = Counter()

    def note(self, left: int, symbol: str, right: int) -> None:
        frame = sys._getframe(1)
        while frame.f_code.co_filename == __file__ and frame.f_back:
            frame = frame.f_back
        if not _is_ours(frame):
            place = (frame.f_code.co_filename, frame.f_lineno, symbol)
            self._visits[place] += 1
            stack = [
                (f.f_code.co_name, f.f_code.co_filename, n) for f, n in traceback.walk_stack(frame)
            ]
            step = Step(left, symbol, right, source_of(reversed(stack)))
            self.steps[place, self._visits[place]] = step


def _is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_CAPTURE_FOLDER)


def _arithmetic(symbol: str, reflected: bool = False) -> Callable[[WatchedSize, Any], Any]:
    def apply(size: WatchedSize, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        left, right = (int(other), int(size)) if reflected else (int(size), int(other))
        result = ARITHMETIC[symbol](left, right)
        size.log.note(left, symbol, right)
        return WatchedSize(result, size.log)

    return apply


def _comparison(symbol: str) -> Callable[[WatchedSize, Any], Any]:
    def apply(size: WatchedSize, other: Any) -> Any:
        if not (isinstance(other, int) or (isinstance(other, float) and other.is_integer())):
            return NotImplemented
        size.log.note(int(size), symbol, int(other))
        return RELATIONS[symbol](int(size), int(other))

    return apply


class WatchedSize(int):
    log: SizeLog

    def __new__(cls, size: int, log: SizeLog | None = None) -> WatchedSize:
        watched = super().__new__(cls, size)
        watched.log = log or SizeLog()
        return watched

    __add__, __radd__ = _arithmetic("+"), _arithmetic("+", reflected=True)
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", reflected=True)
    __mul__, __rmul__ = _arithmetic("*"), _arithmetic("*", reflected=True)
    __mod__, __rmod__ = _arithmetic("%"), _arithmetic("%", reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic("//"), _arithmetic("//", reflected=True)
    __eq__, __ne__ = _comparison("=="), _comparison("!=")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __hash__ = int.__hash__

    def __divmod__(self, other: int, /) -> tuple[int, int]:
        return self // other, self % other

    def __pow__(self, exponent: Any, modulus: Any = None, /) -> Any:
        if type(exponent) is int and 0 < exponent <= _HIGHEST_POWER and modulus is None:
            return functools.reduce(operator.mul, [self] * exponent)
        return pow(int(self), exponent, modulus)

    def __lshift__(self, bits: int, /) -> int:
        shifted: int = self * (1 << bits)
        return shifted

    def __rshift__(self, bits: int, /) -> int:
        shifted: int = self // (1 << bits)
        return shifted

    def __neg__(self) -> int:
        self.log.note(0, "-", int(self))
        return WatchedSize(-int(self), self.log)

    def __bool__(self) -> bool:
        self.log.note(int(self), "!=", 0)
        return int(self) != 0


@contextmanager
def watching_sizes() -> Iterator[SizeLog]:
    flow, log = import_oneflow(), SizeLog()

    def watched(read: Callable[..., Any]) -> Callable[..., Any]:
        def read_watched(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
            sizes = read(tensor, *args, **kwargs)
            if _is_ours(sys._getframe(1)) or not is_tracing() or not tensor.is_lazy:
                return sizes
            if isinstance(sizes, int):
                return WatchedSize(sizes, log)
            return flow.Size([WatchedSize(size, log) for size in sizes])

        return read_watched

    with ExitStack() as stack:
        shape = property(watched(flow.Tensor.shape.__get__))
        stack.enter_context(replaced(flow.Tensor, "shape", shape))
        for name in SIZE_READERS:
            stack.enter_context(replaced(flow.Tensor, name, watched(getattr(flow.Tensor, name))))
        yield log
