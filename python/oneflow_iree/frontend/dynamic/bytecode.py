"""Follows symbols through Python's own functions and instructions, where their methods cannot.

Python offers no hook by which `len(x)` or `int(n)` could give a symbol, or by which a function that
was imported by name could be replaced. So a trace function swaps the operands on the frame's stack
of values. Its layout is that of CPython 3.10, the newest on which OneFlow runs.
"""

from __future__ import annotations

import dis
import functools
import inspect
import math
import operator
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType
from typing import Any, TypeAlias

import numpy as np

from oneflow_iree.frontend import decompositions
from oneflow_iree.frontend.capture import assignment, gradient_shapes, numbers
from oneflow_iree.frontend.capture.numbers import TEXT_MARK
from oneflow_iree.frontend.dynamic import symbols
from oneflow_iree.frontend.dynamic.guards import SizeLog
from oneflow_iree.frontend.dynamic.symbols import Shape, Symbol, SymbolicInt
from oneflow_iree.frontend.frames import EMPTY, Stack
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.frontend.training import backward
from oneflow_iree.support.errors import Error

_OWN_MODULES = tuple(
    f"oneflow_iree.{name}." for name in ("frontend", "ir", "ops", "support.errors", "support.trees")
)
_AS_PROGRAM = tuple(
    f"{x.__name__}." for x in (assignment, backward, decompositions, gradient_shapes)
)
_DEEPEST = 4
_LONGEST = 64
_TEXT_USERS = (print, str, repr, format, isinstance, type, tuple, list, warnings.warn)
_TEXT_METHODS = ("write", "writelines", "format", "join", "append", "ljust", "rjust", "center")
_LOOKUPS = ("get", "setdefault", "pop", "__contains__", "__getitem__", "__setitem__")
_ON_TABLES = ("DICT_UPDATE", "DICT_MERGE", "BINARY_OR", "INPLACE_OR")
_TAKE_FUNCTIONS = (map, filter, sorted, min, max, functools.reduce)
_TABLES: tuple[type[Collection[Any]], ...] = (dict, set, frozenset, type({}.keys()))

Handler: TypeAlias = "Callable[[Stack, int], None]"
"""Takes the stack, and the instruction's argument."""


def asks_for_program(frame: FrameType) -> bool:
    """Whether a size that this code reads goes to the program. Our own hooks get its hint."""
    module = frame.f_globals.get("__name__")
    return module in (__name__, symbols.__name__) or _role(module) != "ours"


def _is_watched(frame: FrameType) -> bool:
    role, caller = _role(frame.f_globals.get("__name__")), frame.f_back
    if role not in ("program", "library") or frame.f_code.co_filename.startswith("<oneflow-iree"):
        return False
    if frame.f_code.co_name == "_shallow_repr":  # OneFlow names a module's scope with it.
        return False
    while caller and caller.f_trace is None:
        above = _role(caller.f_globals.get("__name__"))
        if above == "reporter":  # As a handler of logs is.
            return False
        if above == "ours":  # Our own code calls libraries too, and is much faster unwatched.
            return role == "program"
        caller = caller.f_back
    return True


@functools.cache
def _role(module: str | None) -> str:
    package = (module or "").partition(".")[0]
    if f"{module}.".startswith(_OWN_MODULES) and not f"{module}.".startswith(_AS_PROGRAM):
        return "ours"
    if package in symbols.REPORTERS:
        return "reporter"
    return "library" if package in (*sys.stdlib_module_names, "google", "numpy") else "program"


def found_in(value: Any, test: Callable[[Any], bool], depth: int = _DEEPEST) -> bool:
    """Whether the value, or an item of it, passes. Long lists hold data, and are not searched."""
    if isinstance(value, tuple | list | dict | set) and depth and len(value) <= _LONGEST:
        items = dict.items(value) if isinstance(value, dict) else value
        return any(found_in(item, test, depth - 1) for item in items)
    return test(value)


def is_symbol(value: object) -> bool:
    return isinstance(value, Symbol)


def _is_traced_number(value: object) -> bool:
    return type(value) is numbers.TracedNumber


def is_unknown_text(value: object) -> bool:
    return type(value) is str and (TEXT_MARK in value or numbers.TEXT in value)


def _length(x: Any) -> Any:
    method = getattr(type(x), "__len__", None)
    return method(x) if type(method) is FunctionType else len(x)


def _integer(function: Callable[..., Any], x: Any, *others: Any) -> Any:
    if function is operator.index and type(x) is numbers.TracedNumber:
        return x.as_size()
    if is_symbol(x) and not others and (function is not operator.index or isinstance(x, int)):
        return math.trunc(x)
    return function(x, *others)


def _real(function: Callable[..., Any], x: Any, *base: Any) -> Any:
    if base:
        return _real(function, x) / _real(function, *base)
    return symbols.real_function(function.__name__, x) if is_symbol(x) else function(x)


def _extreme(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    if options or not args:
        return function(*args, **options)
    return symbols.extreme(function, args[0] if len(args) == 1 else args)


_WITH_SYMBOLS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((int, np.int64, operator.index), _integer),
    **dict.fromkeys(
        (float, np.float64), lambda own, x: (symbols.as_float if is_symbol(x) else own)(x)
    ),
    **dict.fromkeys((getattr(math, name) for name in symbols.REAL_FUNCTIONS), _real),
    **dict.fromkeys((min, max), _extreme),
    **dict.fromkeys((math.isnan, math.isinf, math.isfinite), lambda own, x: own(x)),
    math.isqrt: lambda own, x: (symbols.integer_root if type(x) is SymbolicInt else own)(x),
    math.pow: lambda _, base, exponent: symbols.as_float(base) ** exponent,
    type: lambda _, x: (
        x.__class__ if isinstance(x, Symbol | Shape | numbers.TracedNumber) else type(x)
    ),
    len: lambda _, x: _length(x),
}


class BytecodeHooks:
    """Follows symbols through Python. `native` wraps a function of OneFlow's C++, and no other."""

    def __init__(self, log: SizeLog, native: Callable[[Any], Callable[..., Any] | None]) -> None:
        self._log, self._native = log, native
        self._keyed_by_symbols: dict[int, Any] = {}
        self._size = import_oneflow().Size
        self._rules = {id(function): rule for function, rule in _WITH_SYMBOLS.items()}
        self._rules[id(self._size)] = lambda _, sizes=(): symbols.shape_of(sizes)

    def following(self) -> AbstractContextManager[None]:
        return watching(self._handlers(), _is_watched, self._on_step, self._on_exception)

    def _handlers(self) -> Mapping[str, Handler]:
        def call(stack: Stack, callee: int, end: int = 0) -> None:
            self._call(stack, callee, [stack[index] for index in range(callee + 1, end)])

        def call_unpacking(stack: Stack, flags: int) -> None:
            positional, keywords = stack[-1 - flags], stack[-1] if flags else {}
            given = positional if type(positional) in (tuple, list, Shape) else ()
            self._call(stack, -2 - flags, [*given, *keywords.values()])

        def compare(stack: Stack, _: int) -> None:
            self._refuse_text((stack[-2], stack[-1]))
            self._fix_keys((stack[-2], stack[-1]))

        def contains(stack: Stack, _: int) -> None:
            self._refuse_text([list(stack[-1]) if type(stack[-1]) is dict else stack[-1]])
            self._look_up(stack[-1], stack[-2])

        def iterate(stack: Stack, _: int) -> None:
            if type(items := stack[-1]) is str:
                self._refuse_text([items])
            elif is_oneflow_tensor(items) and items.ndim and is_symbol(length := _length(items)):
                length.fixed("it loops over that axis")

        return {
            "CALL_FUNCTION": lambda stack, count: call(stack, -1 - count),
            "CALL_FUNCTION_KW": lambda stack, count: call(stack, -2 - count, -1),
            "CALL_FUNCTION_EX": call_unpacking,
            "CALL_METHOD": lambda stack, n: call(stack, -2 - n + (stack[-2 - n] is EMPTY)),
            "COMPARE_OP": compare,
            "CONTAINS_OP": contains,
            **dict.fromkeys(_ON_TABLES, lambda stack, _: self._fix_keys((stack[-2], stack[-1]))),
            "BINARY_SUBSCR": lambda stack, _: self._look_up(stack[-2], stack[-1]),
            "STORE_SUBSCR": lambda stack, _: self._look_up(stack[-2], stack[-1], stores=True),
            "IS_OP": self._is,
            **dict.fromkeys(("BINARY_MODULO", "INPLACE_MODULO"), self._format),
            **dict.fromkeys(("BINARY_ADD", "INPLACE_ADD"), self._add),
            **dict.fromkeys(("GET_ITER", "UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND"), iterate),
        }

    def _on_step(self) -> None:
        self._log.is_lenient = False

    def _on_exception(self, error: BaseException) -> None:
        """Eager would not have raised this, so the program must not go on as if it had."""
        if isinstance(error, TypeError) and "Symbolic" in str(error):
            self._log.note("this call cannot take a dynamic size; keep that axis static")

    def _call(self, stack: Stack, index: int, arguments: list[Any]) -> None:
        callee = stack[index]
        if (callee is not type or len(arguments) == 1) and (own := self._replacement(callee)):
            stack[index] = own
        if type(callee) in (FunctionType, MethodType):
            return
        owner = getattr(callee, "__self__", None) if type(callee) is BuiltinFunctionType else None
        given = [owner, *arguments] if isinstance(owner, (str, *_TABLES)) else arguments
        name = getattr(callee, "__name__", "") if inspect.isroutine(callee) else ""
        if name in _LOOKUPS and len(given) > 1 and isinstance(given[0], _TABLES):
            self._look_up(given[0], given[1], stores=name in ("setdefault", "__setitem__"))
        elif type(callee) is functools._lru_cache_wrapper and found_in(arguments, is_symbol):
            stack[index] = callee.__wrapped__
        elif name not in _TEXT_METHODS and _may_read_text(callee):
            self._refuse_text(given)
        if name not in (*_LOOKUPS, "isinstance", "len", "values", "clear"):
            self._fix_keys(given)

    def _replacement(self, callee: Any) -> Callable[..., Any] | None:
        rule = self._rules.get(id(callee))
        if any(callee is function for function in _TAKE_FUNCTIONS):
            inner = functools.partial(rule, callee) if rule else callee
            return functools.partial(self._passing_functions, inner)
        if rule:
            return functools.partial(_applied, rule, callee)
        if type(callee) is functools.partial and (own := self._replacement(callee.func)):
            return functools.partial(own, *callee.args, **callee.keywords)
        return self._native(callee)

    def _passing_functions(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """As in `map(int, x.shape)`, where C code makes the call."""
        if "key" in kwargs:
            kwargs["key"] = self._replacement(kwargs["key"]) or kwargs["key"]
        if len(args) > 1 and not isinstance(function, functools.partial):
            args = (self._replacement(args[0]) or args[0], *args[1:])
        return function(*args, **kwargs)

    def _look_up(self, table: Any, key: Any, stores: bool = False) -> None:
        """A hash would fix a symbol. Comparing the key with each of the table's tells as much."""
        self._refuse_text([key, table] if type(table) is str else [key])
        if not isinstance(table, _TABLES):
            return
        is_symbolic = found_in(key, is_symbol)
        if is_symbolic or id(table) in self._keyed_by_symbols:
            any(key == other for other in list(table))
            self._log.is_lenient = True
        if is_symbolic and stores:
            self._keyed_by_symbols[id(table)] = table

    def _fix_keys(self, values: Iterable[Any]) -> None:
        """Only look-ups are followed. Anything else may go by the hashes of the keys."""
        for value in values if self._keyed_by_symbols else ():
            if id(value) in self._keyed_by_symbols:
                hash(tuple(value))
            elif type(value) in (tuple, list):
                self._fix_keys(x for x in value[:_LONGEST] if type(x) is not list)

    def _is(self, stack: Stack, _: int) -> None:
        pair = stack[-2], stack[-1]
        if any(map(_is_traced_number, pair)) and all(isinstance(x, int | float) for x in pair):
            self._log.note("'is' compares a tensor's value; use ==")
        if pair[0] is not pair[1] and all(type(x) in (int, SymbolicInt) for x in pair):
            for index in (-2, -1):
                if is_symbol(stack[index]):
                    stack[index] = stack[index].fixed("'is' compares it")

    def _format(self, stack: Stack, _: int) -> None:
        if type(stack[-2]) is not str:
            return
        values = stack[-1]
        if found_in(values, _is_traced_number):
            stack[-2] += TEXT_MARK
        if found_in(values, is_symbol):
            stack[-2] += TEXT_MARK
            self._log.is_lenient = True

    def _add(self, stack: Stack, _: int) -> None:
        if type(stack[-2]) is self._size and found_in(stack[-1], is_symbol):
            stack[-2] = Shape(stack[-2])

    def _refuse_text(self, values: Iterable[Any]) -> None:
        if found_in(list(values), is_unknown_text):
            self._log.note(
                "the program reads a string that holds a dynamic size, or a tensor's value; "
                "use that as a number"
            )


def _applied(rule: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and function in numbers.CONVERSIONS and numbers.is_unknown(args[0]):
        return numbers.converted(function, args[0])
    return rule(function, *args) if args and not kwargs else function(*args, **kwargs)


def _may_read_text(callee: Any) -> bool:
    """Python's code is watched where it reads, so this is about C code."""
    if any(callee is function for function in _TEXT_USERS):
        return False
    if isinstance(callee, type):
        return not issubclass(callee, BaseException) and type(callee.__init__) is not FunctionType
    return inspect.isroutine(callee)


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
