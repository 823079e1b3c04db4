"""Hooks that make a traced view behave as in eager.

In a trace a view is a copy, and a clone is the tensor itself. So these hooks mark which tensors
share memory in eager. A lazy tensor also calls itself contiguous, whatever view it stands for, so
they answer `is_contiguous()`, `stride()` and `storage_offset()`. `contiguous()` is a question too,
since it gives the very tensor or another.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn, TypeVar

import numpy as np

from oneflow_iree.frontend.capture.argument_use import line_comparing_objects
from oneflow_iree.frontend.capture.autograd import detached, follows_gradients
from oneflow_iree.frontend.capture.functionalize import Functionalizer
from oneflow_iree.frontend.capture.importer import TypeInference
from oneflow_iree.frontend.capture.job import Mark, mark
from oneflow_iree.frontend.capture.layouts import Layout
from oneflow_iree.frontend.framework import (
    import_oneflow,
    is_oneflow_tensor,
    is_tracing,
    replaced,
)
from oneflow_iree.frontend.sources import here
from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.sizes import Extent, ShapeGuard
from oneflow_iree.support.errors import Error, Source

_VIEW_FUNCTIONS = (
    *("view", "view_as", "reshape", "reshape_as", "flatten", "squeeze", "unsqueeze", "expand"),
    *("transpose", "permute", "t", "swapaxes", "swapdims", "movedim"),
    *("split", "chunk", "unbind"),
)

T = TypeVar("T")

QUESTIONS = frozenset({"contiguous", "is_contiguous", "stride", "storage_offset"})
_MOST_GUESSES = 5
_UNKNOWN = (
    "depends on the strides of an input, a weight or a view inside one of OneFlow's functions, "
    "which a compiled model does not have; clone() it first"
)


def _gives_views(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tensor = next(filter(is_oneflow_tensor, (*args, *kwargs.values())), None)
    if tensor is None:
        return function(*args, **kwargs)
    if tensor.is_global:
        return _gives_copies(function, *args, **kwargs)
    mark(Mark.VIEWS_BEGIN, tensor)
    try:
        return function(*args, **kwargs)
    finally:
        mark(Mark.VIEWS_END, tensor)


def _gives_copies(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Eager has no views of a global tensor."""
    given, results = (*args, *kwargs.values()), function(*args, **kwargs)

    def copied(result: Any) -> Any:
        return result if any(result is x for x in given) else mark(Mark.COPY, result)

    return copied(results) if is_oneflow_tensor(results) else tuple(map(copied, results))


def is_basic_index(key: Any) -> bool:
    """Whether indexing with `key` gives a view."""
    parts = key if isinstance(key, tuple) else (key,)
    basic = (int, np.integer, slice, type(None), type(...))
    return all(isinstance(part, basic) and not isinstance(part, bool) for part in parts)


def _index(method: Callable[..., Any], tensor: Any, key: Any) -> Any:
    if is_basic_index(key):
        return _gives_views(method, tensor, key)
    result = method(tensor, key)
    mark(Mark.LOCATION, tensor)
    return result


def _detach(method: Callable[..., Any], tensor: Any) -> Any:
    if follows_gradients() and tensor.is_floating_point():
        return detached(tensor)
    return mark(Mark.ALIAS, tensor) if tensor.is_lazy else method(tensor)


def _to(method: Callable[..., Any], tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(
        not is_oneflow_tensor(x) and str(x).startswith("cuda") for x in (*args, *kwargs.values())
    ):
        _refuse_cuda()
    result = method(tensor, *args, **kwargs)
    return result if result is tensor else mark(Mark.COPY, result)


def _refuse_cuda(*_: Any, **__: Any) -> NoReturn:
    raise Error("the program moves a tensor to CUDA, but programs are traced on the CPU")


def _narrow(function: Callable[..., Any], input: Any, dim: int, start: int, length: int) -> Any:
    if start < 0:
        raise Error(
            "narrow() with a negative start takes the wrong elements in eager; slice instead"
        )
    return _gives_views(function, input, dim, start, length)


def _repeat(function: Callable[..., Any], input: Any, *args: Any, **kwargs: Any) -> Any:
    """It is traced as views, but makes a copy unless it repeats nothing."""
    result = function(input, *args, **kwargs)
    return mark(Mark.COPY, result) if result.numel() != input.numel() else result


def _select(_: Callable[..., Any], input: Any, dim: int, index: int) -> Any:
    """OneFlow's asks for strides, which a lazy tensor lacks."""
    key = (*[slice(None)] * range(input.ndim)[dim], index)
    return input[key]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_VIEW_FUNCTIONS, _gives_views),
    "narrow": _narrow,
    "select": _select,
    **dict.fromkeys(("repeat", "tile"), _repeat),
}
"""Hooks for the functions of these names, and for the tensor methods too."""


def _refuse_relayout(*_: Any) -> Any:
    raise Error("contiguous_() cannot be traced; use contiguous()")


TENSOR_METHODS: dict[str, Callable[..., Any]] = {
    "__getitem__": _index,
    "detach": _detach,
    "to": _to,
    "cuda": _refuse_cuda,
    "clone": lambda _, tensor: mark(Mark.COPY, tensor),
    "contiguous": lambda _, tensor: mark(Mark.CONTIGUOUS, tensor),
    "contiguous_": _refuse_relayout,
}


def _data_property(original: Any) -> property:
    """`Tensor.data`. Assigning to it would leave a lazy tensor in the user's module."""
    last_read: list[Any] = []

    def read(tensor: Any) -> Any:
        if not is_tracing():
            return original.__get__(tensor)
        last_read[:] = tensor, tensor.detach()
        return last_read[1]

    def write(tensor: Any, value: Any) -> None:
        if not is_tracing():
            original.__set__(tensor, value)
        elif not last_read or not all(map(operator.is_, last_read, (tensor, value))):
            # `x.data += 1` assigns back what it read, which changes nothing more.
            raise Error("assigning to .data cannot be traced; use the new tensor, or copy_()")

    return property(read, write)


def _transposed_property(original: Any) -> property:
    def read(tensor: Any) -> Any:
        return _gives_views(original.__get__, tensor) if is_tracing() else original.__get__(tensor)

    return property(read)


PROPERTIES = {"data": _data_property, "T": _transposed_property}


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


class StrideQueries:
    def __init__(
        self,
        inference: TypeInference,
        guesses: Guesses,
        holds: Callable[[ShapeGuard], bool] = lambda condition: condition.holds({}),
        number: Callable[[Extent], Any] = lambda extent: extent,
    ) -> None:
        """`holds` and `number` give the program a condition and a size, if these are dynamic."""
        self._inference, self._guesses = inference, guesses
        self._holds, self._number = holds, number
        self._functionalizer = Functionalizer(inference.imported, writable=None)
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

    def _resolved(self, tensor: Any) -> Value:
        value, ops = self._inference.value_of(tensor), self._inference.ops
        self._functionalizer.add_inputs()
        for op in ops[self._ops_resolved :]:
            if self._inference.failures.keys().isdisjoint(op.results):
                self._functionalizer.visit(op)
            self._ops_resolved += 1
        return value

    def resolved(self, tensor: Any) -> tuple[Value, list[Op]]:
        """What it holds after the writes so far, and the ops that lead there."""
        value = self._functionalizer.read(self._resolved(tensor))
        return value, self._functionalizer.region.ops()

    def _contiguous(self, tensor: Any) -> Any:
        if tensor.is_global:
            return tensor
        value = None
        with suppress(Error):  # The trace reports it, if it matters.
            value = self._resolved(tensor)
        if value is None or not self._functionalizer.is_contiguous(value):
            return mark(Mark.CONTIGUOUS, tensor)
        if self._functionalizer.layout_of(value):
            return tensor
        # An input may give itself or a copy. Only code that compares objects can tell which.
        caller = sys._getframe(2)
        if line_comparing_objects(caller.f_code, caller.f_globals):
            return tensor if self._is_contiguous(tensor) else mark(Mark.COPY, tensor)
        return mark(Mark.CONTIGUOUS, tensor)

    def _is_contiguous(self, tensor: Any) -> bool:
        if tensor.is_global:
            return True
        if layout := self._functionalizer.layout_of(self._resolved(tensor)):
            gap = layout.gap()
            if gap is None or all(map(self._holds, gap)):
                return gap is None
        if id(tensor) not in self._guessed:
            self._guessed[id(tensor)] = tensor, self._guesses.next()
        return self._guessed[id(tensor)][1]

    def _layout(self, name: str, tensor: Any) -> Layout:
        value = self._resolved(tensor)
        layout = self._functionalizer.layout_of(value)
        is_known = self._functionalizer.is_placed(value, has_offset=name == "storage_offset")
        if layout is None or not is_known:
            raise Error(f"{name}() {_UNKNOWN}", here())
        return layout

    def _stride(self, tensor: Any, *axis: int) -> Any:
        strides = tuple(map(self._number, self._layout("stride", tensor).strides))
        return strides[axis[0]] if axis else strides

    def _storage_offset(self, tensor: Any) -> Any:
        return self._number(self._layout("storage_offset", tensor).offset)
