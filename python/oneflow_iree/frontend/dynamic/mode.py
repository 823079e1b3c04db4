"""The mode of a trace with symbols: it follows the dynamic sizes, and gives the ops formulas."""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from oneflow_iree.frontend.capture.importer import Imported, check
from oneflow_iree.frontend.capture.job import Recording
from oneflow_iree.frontend.capture.numbers import TEXT_MARK
from oneflow_iree.frontend.capture.scalars import with_numbers
from oneflow_iree.frontend.capture.views import QUESTIONS, Guesses, StrideQueries
from oneflow_iree.frontend.dynamic.bytecode import BytecodeHooks, asks_for_program, is_unknown_text
from oneflow_iree.frontend.dynamic.calls import Calls
from oneflow_iree.frontend.dynamic.functions import RULES
from oneflow_iree.frontend.dynamic.guards import SizeLog
from oneflow_iree.frontend.dynamic.shaping import OverloadError
from oneflow_iree.frontend.dynamic.symbols import shape_of, symbol
from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, is_tracing, replaced
from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.operations import backward_slice
from oneflow_iree.ir.sizes import Extent, ShapeGuard, SymExpr
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import TreeSpec

_SIZE_READERS: dict[str, Callable[..., Any]] = {
    "size": lambda shape, dim=None, idx=None: (
        shape if dim is idx else shape[idx if dim is None else dim]
    ),
    "numel": math.prod,
    "nelement": math.prod,
    "__len__": lambda shape: shape[0],
}
_WITH_RULES = ("copy_", "__setitem__", "repeat", "tile")
"""Written in Python, but a hook around each would go by this trace's sizes."""
_NOT_FUNCTIONS = frozenset(
    {"__init__", "__del__", "__getattribute__", "__setattr__", "__delattr__", "__delitem__"}
)


class SymbolicMode:
    def __init__(self, types: Sequence[TensorType], log: SizeLog, guesses: Guesses) -> None:
        self.log = log
        self.calls = Calls(self.log)
        self._types = types
        self.strides = StrideQueries(
            self.calls, guesses, self._holds, functools.partial(symbol, self.log)
        )

    def call(
        self, eager: EagerProgram, inputs: TreeSpec, lazy_tensors: Sequence[Any]
    ) -> tuple[list[Any], TreeSpec]:
        for tensor, declared in zip(lazy_tensors, self._types, strict=True):
            if declared.is_empty and not declared.is_static:
                raise Error(f"the input {declared} is always empty, so it cannot be dynamic")
            self.calls.value_of(tensor).type = declared
        self.log.is_open = True
        try:
            watched = replace(eager, function=functools.partial(self._run, eager.function))
            with self._hooks(), self.strides.answering():
                results, outputs = watched.call(inputs, lazy_tensors)
        except Exception as error:
            self.calls.uncaught = error
            self._end()
            raise
        self._end()
        return results, outputs

    def _run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with BytecodeHooks(self.log, self._native).following():
            returned = (self._native(function) or function)(*args, **kwargs)
        if _holds_size_text(returned):
            self.log.refuse(
                "the program returns a string that holds a dynamic size, or a tensor's value"
            )
        return returned

    def resolved(self, tensor: Any) -> tuple[Value, Sequence[Op]]:
        return self.strides.resolved(tensor)

    def catch_up(self) -> None:
        self.calls.value_of(import_oneflow()._C.constant((1,), 0, dtype=import_oneflow().int64))

    def new_size(self, name: str, hint: int) -> Extent:
        self.log.hints.setdefault(name, hint)
        return SymExpr.named(name)

    def number(self, size: Extent) -> Any:
        return symbol(self.log, size)

    def hint(self, size: Extent) -> int:
        return self.log.hint(size)

    def _end(self) -> None:
        """The last ops may add guards too."""
        self.catch_up()
        self.log.is_open = False
        if self.log.refusal:
            raise self.log.refusal

    def finish(self, recording: Recording, input_types: Sequence[TensorType]) -> Imported:
        calls, imported = self.calls, self.calls.imported
        actual, ops = calls.importer.finish(recording, input_types), imported.region.ops()
        for op in ops[len(calls.ops) :]:
            if op.name != "variable":  # The program may return one.
                calls.add(op)
        written = (op.result for op in imported.overwritten)
        check(live := backward_slice(ops, [*imported.region.outputs, *written]))
        if failure := calls.failure_among(x for op in live for x in op.results):
            raise failure
        for op in ops:
            for value in (x for x in op.results if x in actual and x not in calls.failures):
                if (derived := value.type.at(self.log.hints)) != actual[value]:
                    problem = f"gives {actual[value]} here, and not {derived}"
                    raise Error(f"'oneflow.{op.name}' {problem}; keep its axes static", op.source)
        return imported

    def _holds(self, condition: ShapeGuard) -> bool:
        return self.log.branch(condition.left, condition.relation, condition.right)

    @contextmanager
    def _hooks(self) -> Iterator[None]:
        tensor = import_oneflow().Tensor
        hooks: dict[str, Any] = {name: self._method(name) for name in _native_methods(tensor)}
        hooks |= {name: self._size_reader(name) for name in _SIZE_READERS}
        hooks["shape"] = property(self._size_reader("shape"))
        for name in ("__repr__", "__str__"):
            hooks[name] = self._describer(getattr(tensor, name))
        with ExitStack() as stack:
            for name, hook in hooks.items():
                stack.enter_context(replaced(tensor, name, hook))
            yield

    def _method(self, name: str) -> Callable[..., Any]:
        original = getattr(import_oneflow().Tensor, name)
        return lambda *args, **kwargs: self._call(name, original, *args, **kwargs)

    def _size_reader(self, name: str) -> Callable[..., Any]:
        found = getattr(import_oneflow().Tensor, name)
        original = found.__get__ if name == "shape" else found

        def read(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            is_seen = tensor.is_lazy and not self.calls.depth and asks_for_program(sys._getframe(1))
            plain = self.calls.inside(original, (tensor, *args), kwargs)
            if not is_seen or sys._getframe(1).f_code is _ndim_code():
                return plain
            sizes: Sequence[Extent] = self.calls.sizes(tensor)
            shape = shape_of(symbol(self.log, size) for size in sizes)
            return shape if name == "shape" else _SIZE_READERS[name](shape, *args, **kwargs)

        return read

    def _describer(self, original: Callable[[Any], str]) -> Callable[[Any], str]:
        def describe(tensor: Any) -> str:
            text = str(self.calls.inside(original, (tensor,), {}))
            return text + TEXT_MARK if tensor.is_lazy else text

        return describe

    def _native(self, callee: Any) -> Callable[..., Any] | None:
        if type(callee) is MethodType:
            return None
        function = inspect.unwrap(callee) if type(callee) is FunctionType else callee
        flow = import_oneflow()
        is_native = type(function) is BuiltinFunctionType and (
            function.__self__ is flow._oneflow_internal._C
        )
        # A wrapper of the program's own is watched like the rest of it.
        is_ours = function is callee or not _is_watched_function(callee)
        if is_native and is_ours:
            return functools.partial(self._call, function.__name__, callee)
        return None

    def _call(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not is_tracing() or self.calls.depth:
            return function(*args, **kwargs)
        return with_numbers(
            name, functools.partial(self._call_plain, name, function), *args, **kwargs
        )

    def _call_plain(
        self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        calls = self.calls
        if rule := RULES.get(name):
            given, options = _tensor_first(args, kwargs)
            try:
                if _accepts(rule, calls, function, *given, **options):
                    return rule(calls, function, *given, **options)
            except OverloadError:
                pass
        return calls.run(name, function, args, kwargs)


def _is_watched_function(function: FunctionType) -> bool:
    return not function.__globals__.get("__name__", "").startswith("oneflow_iree.frontend.")


@functools.cache
def _ndim_code() -> Any:
    """It reads the shape only for its length."""
    return import_oneflow().Tensor.ndim.fget.__code__


def _native_methods(tensor: type) -> Iterator[str]:
    for name in set(dir(tensor)) - _NOT_FUNCTIONS - _SIZE_READERS.keys() - QUESTIONS:
        method = inspect.unwrap(getattr(tensor, name))
        is_native = inspect.ismethoddescriptor(method) and hasattr(method, "__objclass__")
        if (is_native and method.__objclass__ is not object) or name in _WITH_RULES:
            yield name


def _tensor_first(
    args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    name = next((x for x in ("input", "x") if is_oneflow_tensor(kwargs.get(x))), None)
    if args or name is None:
        return args, kwargs
    return [kwargs[name]], {key: value for key, value in kwargs.items() if key != name}


_signature = functools.cache(inspect.signature)


def _accepts(rule: Callable[..., Any], /, *args: Any, **kwargs: Any) -> bool:
    try:
        bound = _signature(rule).bind(*args, **kwargs).arguments
    except TypeError:
        return False
    return "x" not in bound or is_oneflow_tensor(bound["x"])


def _holds_size_text(value: Any) -> bool:
    if isinstance(value, dict):
        return _holds_size_text(list(value.items()))
    if isinstance(value, tuple | list):
        return any(map(_holds_size_text, value))
    return is_unknown_text(value)
