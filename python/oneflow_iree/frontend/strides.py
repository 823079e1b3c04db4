"""Answers `is_contiguous()`, `stride()` and `storage_offset()` as eager would.

A lazy tensor calls itself contiguous, whatever view it stands for. `contiguous()` is a question
too, since it gives the very tensor or another.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from oneflow_iree.frontend.aliasing import Resolver
from oneflow_iree.frontend.framework import import_oneflow, is_tracing
from oneflow_iree.frontend.hooks import replaced
from oneflow_iree.frontend.inference import Inference
from oneflow_iree.frontend.marks import Mark, mark
from oneflow_iree.frontend.noticing import line_comparing_objects
from oneflow_iree.frontend.sources import here
from oneflow_iree.frontend.views import Layout
from oneflow_iree.ir.sizes import Extent, ShapeGuard
from oneflow_iree.support.errors import Error, Source

T = TypeVar("T")

QUESTIONS = frozenset({"contiguous", "is_contiguous", "stride", "storage_offset"})
_MOST_GUESSES = 5
_UNKNOWN = (
    "depends on the strides of an input, a weight or a view inside one of OneFlow's functions, "
    "which a compiled model does not have; clone() it first"
)


class Guesses:
    """The answers to `is_contiguous()` where eager may give either."""

    def __init__(self, *given: bool) -> None:
        self.given = given
        """For the first tensors that are asked about. The rest are contiguous."""
        self.sources: list[Source] = []

    def next(self) -> bool:
        self.sources.append(here())
        if len(self.sources) > _MOST_GUESSES:
            raise Error(f"is_contiguous() {_UNKNOWN}", here())
        return len(self.sources) > len(self.given) or self.given[len(self.sources) - 1]


def for_any_strides(attempt: Callable[[Guesses], T], differ: Callable[[T, T], object]) -> T:
    """The result of an attempt, which must be the same for each answer that had to be guessed."""
    first = attempt(guesses := Guesses())
    waiting = [guesses]
    while waiting:
        done = waiting.pop()
        for index in range(len(done.given), len(done.sources)):
            other = Guesses(*done.given, *[True] * (index - len(done.given)), False)
            try:
                result = attempt(other)
            except Error as error:
                # As after `assert x.is_contiguous()`: eager has no result there to differ from.
                if error.__cause__ is None or len(other.sources) > len(other.given):
                    raise
                continue
            if differ(first, result):
                problem = f"what the program does after is_contiguous() {_UNKNOWN}"
                raise Error(problem, done.sources[index])
            waiting.append(other)
    return first


class Strides:
    def __init__(
        self,
        inference: Inference,
        guesses: Guesses,
        holds: Callable[[ShapeGuard], bool] = lambda condition: condition.holds({}),
        number: Callable[[Extent], Any] = lambda extent: extent,
    ) -> None:
        """`holds` and `number` give the program a condition and a size, if these are dynamic."""
        self._inference, self._guesses, self._holds, self._number = (
            inference,
            guesses,
            holds,
            number,
        )
        self._resolver = Resolver(inference.imported, writable=None)
        self._ops_resolved = 0
        self._refusal: Error | None = None
        self._guessed: dict[int, tuple[Any, bool]] = {}

    @contextmanager
    def answering(self) -> Iterator[None]:
        tensor = import_oneflow().Tensor
        with ExitStack() as stack:
            for name in QUESTIONS:
                hook = self._hook(getattr(self, f"_{name}"), getattr(tensor, name))
                stack.enter_context(replaced(tensor, name, hook))
            yield
        if self._refusal:  # The program has caught it.
            raise self._refusal

    def _hook(self, answer: Callable[..., Any], original: Callable[..., Any]) -> Any:
        def method(tensor: Any, *args: Any) -> Any:
            try:
                return (answer if is_tracing() and tensor.is_lazy else original)(tensor, *args)
            except Error as error:
                self._refusal = error
                raise

        return method

    def _resolved(self, tensor: Any) -> str:
        value, ops = self._inference.value_of(tensor), self._inference.imported.listing.ops
        self._resolver.add_inputs()
        for op in ops[self._ops_resolved :]:
            if self._inference.failures.keys().isdisjoint(op.results):
                self._resolver.visit(op)
            self._ops_resolved += 1
        return value

    def _contiguous(self, tensor: Any) -> Any:
        value = None
        with suppress(Error):  # The trace reports it, if it matters.
            value = self._resolved(tensor)
        if value is None or not self._resolver.is_contiguous(value):
            return mark(Mark.CONTIGUOUS, tensor)
        if self._resolver.layout_of(value):
            return tensor
        # An input may give itself or a copy. Only code that compares objects can tell which.
        caller = sys._getframe(2)
        if line_comparing_objects(caller.f_code, caller.f_globals):
            return tensor if self._is_contiguous(tensor) else mark(Mark.COPY, tensor)
        return mark(Mark.CONTIGUOUS, tensor)

    def _is_contiguous(self, tensor: Any) -> bool:
        if layout := self._resolver.layout_of(self._resolved(tensor)):
            gap = layout.gap()
            if gap is None or all(map(self._holds, gap)):
                return gap is None
        if id(tensor) not in self._guessed:
            self._guessed[id(tensor)] = tensor, self._guesses.next()
        return self._guessed[id(tensor)][1]

    def _layout(self, name: str, tensor: Any) -> Layout:
        value = self._resolved(tensor)
        layout = self._resolver.layout_of(value)
        is_known = self._resolver.is_placed(value, has_offset=name == "storage_offset")
        if layout is None or not is_known:
            raise Error(f"{name}() {_UNKNOWN}", here())
        return layout

    def _stride(self, tensor: Any, *axis: int) -> Any:
        strides = tuple(map(self._number, self._layout("stride", tensor).strides))
        return strides[axis[0]] if axis else strides

    def _storage_offset(self, tensor: Any) -> Any:
        return self._number(self._layout("storage_offset", tensor).offset)
