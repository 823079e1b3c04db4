"""Values that stand for whatever a counter, the clock or a random draw may be at a later call.

An `Unknown` computes with a real value, and all that comes of it is unknown too. Python can get at
the value only by a branch, which an `Exploration` can send either way, as text, or by an *escape*.
"""

from __future__ import annotations

import collections
import dis
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import FrameType, FunctionType, GeneratorType, MethodType
from typing import Any

import numpy as np

from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.frontend.sources import here
from oneflow_iree.support.errors import Source

IN_A_LIBRARY = "changes a library's state through"
"""How the origin of a library's object begins."""

_TEXT = "text"
_MOST_FORCED = 64  # A loop that is forced to go on must end.
_MANY_ITEMS = 1000
_WRITERS = ("add", "appendleft", "extend", "insert", "put", "put_nowait", "update")
_DATA = (int, float, str, np.ndarray, np.generic)
_FROM_ZERO_TO_ONE = ("random", "rand", "random_sample", "ranf", "sample", "uniform")


@dataclass(frozen=True)
class Use:
    origin: str
    source: Source
    frame: FrameType


@dataclass
class Exploration:
    """What one call did with unknown values."""

    forced: dict[object, bool] = field(default_factory=dict)
    """The way that the branch at each of these places takes."""
    branches: dict[tuple[object, bool], Use] = field(default_factory=dict)
    escapes: list[Use] = field(default_factory=list)
    last_origin: str | None = None
    visits: collections.Counter[object] = field(default_factory=collections.Counter)


_exploration = Exploration()


def begin_exploration(forced: dict[object, bool]) -> Exploration:
    global _exploration  # noqa: PLW0603
    _exploration = Exploration(forced)
    return _exploration


def is_forced() -> bool:
    """Whether this call may be taking a branch that the program would not."""
    return any(place in _exploration.visits for place in _exploration.forced if place is not _TEXT)


class Unknown:
    __slots__ = ("_appended", "_bounds", "_origin", "_value")
    _appended: list[Any]
    _bounds: tuple[float, float] | None
    _origin: str
    _value: Any

    def __init__(self, value: Any, origin: str, bounds: tuple[float, float] | None = None) -> None:
        fields = {"_value": known(value), "_origin": origin, "_bounds": bounds, "_appended": []}
        for name, content in fields.items():
            object.__setattr__(self, name, content)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        # OneFlow would believe it, and read this object as a tensor.
        return Unknown if is_oneflow_tensor(self._value) else type(self._value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "append" and isinstance(self._value, list | collections.deque):
            return self._append
        self._appended.clear()
        return lifted(getattr, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._value, name, known(value))

    def _append(self, item: Any) -> None:
        self._value.append(known(item))
        self._appended[:] = _exploration, item

    def __getitem__(self, key: Any) -> Any:
        # The item that this very call appended is the last, whatever came before.
        if type(key) is int and key == -1 and self._appended and self._appended[0] is _exploration:
            return self._appended[1]
        return lifted(operator.getitem, self, key)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._origin.startswith(IN_A_LIBRARY) and is_of_the_model((args, kwargs)):
            # A progress bar hands back its layers, and a profiler its tensors.
            given = self._value(*args, **kwargs)
            return Unknown(given, self._origin) if isinstance(given, _DATA) else given
        name = getattr(self._value, "__name__", "")
        if name == "shuffle" or "out" in kwargs:  # They write to a value that is not unknown.
            _exploration.escapes.append(_use(self))
        result = lifted(lambda f, a, k: f(*a, **k), self, args, kwargs)
        if name in _WRITERS and result._value is None:
            return None
        if name in _FROM_ZERO_TO_ONE and type(result._value) is float and not kwargs:
            limits = args if name == "uniform" and args else (0, 1)
            if len(limits) == 2 and all(type(x) in (int, float) for x in limits):
                return Unknown(result, self._origin, (min(limits), max(limits)))
        return result

    def __enter__(self) -> Any:
        return Unknown(self._value.__enter__(), self._origin)

    def __exit__(self, *details: object) -> Any:
        return self._value.__exit__(*details)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(known(value), self._value)

    def __bool__(self) -> bool:
        return _branch(self, bool(self._value))

    def __contains__(self, item: Any) -> bool:
        return _branch(self, known(item) in self._value)

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self._value, Iterator):
            return _items(self._value, self._origin)
        items = list(self._value)
        if items and not isinstance(self._value, tuple) and _branch(self, False):
            items *= _MANY_ITEMS // len(items) + 1
        return _items(iter(items), self._origin)

    def __format__(self, spec: str) -> str:
        return _Text(format(self._value, spec), self)

    def __str__(self) -> str:
        return _Text(str(self._value), self)

    __repr__ = __str__

    def __array_ufunc__(self, ufunc: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if any(type(x) is not Unknown for x in kwargs.get("out", ())):
            _exploration.escapes.append(_use(self))
        return lifted(getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        result = Unknown(function(*known(args), **known(kwargs)), self._origin)
        if result._value is None or "out" in kwargs:
            _exploration.escapes.append(_use(self))
        return result


class _Text(str):
    """An unknown value, written out. It is garbled in one call, to show that nothing reads it."""

    _of: Unknown

    def __new__(cls, text: str, of: Unknown) -> _Text:
        self = super().__new__(cls, "?" * 40 if _branch(of, False, _TEXT) else text)
        self._of = of
        return self

    def __getitem__(self, key: Any) -> str:
        return _Text(super().__getitem__(key), self._of)

    def __hash__(self) -> int:
        _exploration.escapes.append(_use(self._of))
        return super().__hash__()


def _text_test(test: Callable[..., Any]) -> Callable[..., bool]:
    return lambda self, *args: _branch(self._of, test(self, *args) is True)


def known(value: Any) -> Any:
    """The real value, inside tuples, lists and dicts too."""
    kind = type(value)
    if kind is Unknown:
        return value._value
    if kind is slice:
        return slice(*known((value.start, value.stop, value.step)))
    if _origin_in(value) is None:
        return value
    return {k: known(x) for k, x in value.items()} if kind is dict else kind(map(known, value))


def check_known(values: Iterable[Any]) -> None:
    """OneFlow's operators crash on an operand of a class that they do not know."""
    for value in values:
        if type(value) is Unknown:
            _exploration.escapes.append(_use(value))
            raise TypeError("an operand is unknown")


def lifted(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that has no side effects. Its result is unknown if an argument is."""
    origin = _origin_in((args, kwargs))
    if origin is None:
        return function(*args, **kwargs)
    _exploration.last_origin = origin
    return Unknown(function(*known(args), **known(kwargs)), origin)


def _origin_in(value: Any, depth: int = 6) -> str | None:
    kind = type(value)
    if kind is Unknown:
        return str(value._origin)
    if kind not in (tuple, list, dict) or depth == 0:
        return None
    items = value.values() if kind is dict else value
    return next(filter(None, (_origin_in(item, depth - 1) for item in items)), None)


def is_of_the_model(value: Any, depth: int = 6) -> bool:
    """Whether it has tensors, layers or functions in it, or is what a loop over them goes by."""
    kind, flow = type(value), import_oneflow()
    if kind in (tuple, list, dict):
        items = value.values() if kind is dict else value
        return depth > 0 and any(is_of_the_model(item, depth - 1) for item in items)
    loops = (range, enumerate, zip, GeneratorType)
    return issubclass(kind, (flow.Tensor, flow.nn.Module, FunctionType, MethodType, *loops))


def _items(items: Iterator[Any], origin: str) -> Iterator[Unknown]:
    return (Unknown(item, origin) for item in items)


def _use(unknown: Unknown) -> Use:
    frame = sys._getframe()
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    _exploration.last_origin = unknown._origin
    return Use(unknown._origin, here(), frame)


def _branch(unknown: Unknown, way: bool, place: object = None) -> bool:
    use = _use(unknown)
    place = place or (use.frame.f_code, use.frame.f_lasti)
    _exploration.visits[place] += 1
    if _exploration.visits[place] <= _MOST_FORCED or place is _TEXT:
        way = _exploration.forced.get(place, way)
    _exploration.branches.setdefault((place, way), use)
    return way


def _escape(convert: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Unknown, /, *args: Any) -> Any:
        result, use = convert(self._value, *args), _use(self)
        step = dis.opname[use.frame.f_code.co_code[use.frame.f_lasti]]
        if step == "BINARY_MODULO" and type(result) in (int, float):  # as in "%.3f" % seconds
            return result + 10**6 * _branch(self, False, _TEXT)
        _exploration.escapes.append(use)
        return result

    return method


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def method(self: Unknown, other: Any) -> Any:
        bounds = self._bounds
        if bounds and type(other) in (int, float) and not bounds[0] < other < bounds[1]:
            return compare(self._value, other)  # as in random() < 0.0
        result = lifted(compare, self, other)
        if type(result._value) in (bool, np.bool_):
            return type(result._value)(_branch(self, bool(result._value)))
        return result

    return method


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: lifted(function, self, *args)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: lifted(function, other, self)


def _define_operators() -> None:
    methods = {"divmod": _forward(divmod), "rdivmod": _reflected(divmod)}
    for name in "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split():  # noqa: SIM905
        function = getattr(operator, f"__{name}__")
        methods |= {name: _forward(function), f"r{name}": _reflected(function)}
        methods[f"i{name}"] = _forward(getattr(operator, f"__i{name}__"))
    for name in ("neg", "pos", "abs", "invert", "setitem", "delitem"):
        methods[name] = _forward(getattr(operator, name))
    for function in (round, next, math.floor, math.ceil, math.trunc):
        methods[function.__name__] = _forward(function)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        methods[name] = _comparison(getattr(operator, name))
    for function in (int, float, complex, len, hash, operator.index, np.array):
        methods[function.__name__] = _escape(function)
    for name, method in methods.items():
        setattr(Unknown, f"__{name}__", method)
    for name in ("__eq__", "__ne__", "__contains__", "startswith", "endswith"):
        setattr(_Text, name, _text_test(getattr(str, name)))


_define_operators()
