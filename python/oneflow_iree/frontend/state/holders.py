"""The kinds of Python object that can hold a program's state, each read and written as a dict."""

from __future__ import annotations

import collections
import functools
import gc
import mmap
import numbers
import operator
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import MemberDescriptorType
from typing import Any

import numpy as np

MISSING: Any = object()
"""The value under a key that is not there."""

Content = dict[Any, Any]

_LARGEST_ARRAY = 2**26
_SAMPLES = 4096
_TABLES = ("_parameters", "_buffers", "_modules")


class Holder:
    is_writable = True
    is_container = False
    """Whether the program has it as a value, as opposed to a table of attributes or variables."""

    def __init__(self, target: Any, name: str) -> None:
        self.target, self.name = target, name
        self.is_modules = False
        """Whether it is among a module's attributes, at any depth."""

    @property
    def identity(self) -> tuple[int, str]:
        """It is the same in a forked copy of the process."""
        return id(self.target), type(self).__name__

    def name_of(self, key: Any) -> str:
        if type(key) is not str or key in _TABLES:
            return self.name
        return f"{self.name}.{key}" if self.name else key

    def read(self) -> Content:
        raise NotImplementedError

    def put(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def restore(self, content: Content) -> None:
        for key in changed_keys(content, self.read()):
            self.put(key, content.get(key, MISSING))


class Table(Holder):
    """A dict. A subclass's own methods are passed over, since they may do anything."""

    def __init__(self, target: Any, name: str, is_container: bool = False) -> None:
        super().__init__(target, name)
        self.is_container = is_container
        is_ordered = isinstance(target, collections.OrderedDict)
        self._base: Any = collections.OrderedDict if is_ordered else dict

    def read(self) -> Content:
        return dict(self._base.items(self.target))

    def put(self, key: Any, value: Any) -> None:
        if value is not MISSING:
            self._base.__setitem__(self.target, key, value)
        else:
            with suppress(KeyError):
                self._base.__delitem__(self.target, key)

    def restore(self, content: Content) -> None:
        super().restore(content)
        if self.is_container and list(map(id, self.read())) != list(map(id, content)):
            for key, value in content.items():
                self.put(key, MISSING)
                self.put(key, value)


class Globals(Table):
    """Only those of a Python module's variables that the program's code names."""

    def __init__(self, target: Any, name: str) -> None:
        super().__init__(target, name)
        self.names: set[str] = set()

    def read(self) -> Content:
        return {name: self.target.get(name, MISSING) for name in self.names}


class ClassAttributes(Holder):
    def read(self) -> Content:
        # Python adds some of its own when it first copies or inspects an instance.
        added = ("__slotnames__", "__annotations__")
        return {key: value for key, value in dict(vars(self.target)).items() if key not in added}

    def put(self, key: Any, value: Any) -> None:
        if value is MISSING:
            type.__delattr__(self.target, key)
        else:
            type.__setattr__(self.target, key, value)


class Slots(Holder):
    def __init__(self, target: Any, name: str) -> None:
        super().__init__(target, name)
        self._slots = {
            key: slot
            for base in type(target).__mro__
            if "__slots__" in vars(base)
            for key, slot in vars(base).items()
            if isinstance(slot, MemberDescriptorType)
        }

    def read(self) -> Content:
        content = {}
        for key, slot in self._slots.items():
            with suppress(AttributeError):
                content[key] = slot.__get__(self.target)
        return content

    def put(self, key: Any, value: Any) -> None:
        if value is MISSING:
            self._slots[key].__delete__(self.target)
        else:
            self._slots[key].__set__(self.target, value)


class Definition(Holder):
    """What can be replaced in a function, as a notebook's reloading does."""

    def read(self) -> Content:
        return {x: getattr(self.target, x) for x in ("__code__", "__defaults__", "__kwdefaults__")}

    def name_of(self, key: Any) -> str:
        return self.name

    def put(self, key: Any, value: Any) -> None:
        setattr(self.target, key, value)


class Cell(Holder):
    """A variable of a closure."""

    def read(self) -> Content:
        try:
            return {0: self.target.cell_contents}
        except ValueError:
            return {}

    def put(self, key: Any, value: Any) -> None:
        if value is MISSING:
            del self.target.cell_contents
        else:
            self.target.cell_contents = value


class Items(Holder):
    """A list or a deque."""

    is_container = True

    def __init__(self, target: Any, name: str) -> None:
        super().__init__(target, name)
        self.base: Any = list if isinstance(target, list) else collections.deque

    def read(self) -> Content:
        return dict(enumerate(list(self.base.__iter__(self.target))))

    def put(self, key: Any, value: Any) -> None:
        self.base.__setitem__(self.target, key, value)

    def restore(self, content: Content) -> None:
        self.base.clear(self.target)
        self.base.extend(self.target, content.values())


class Members(Holder):
    """A set."""

    is_container = True

    def name_of(self, key: Any) -> str:
        return self.name

    def read(self) -> Content:
        return {member: member for member in set.copy(self.target)}

    def put(self, key: Any, value: Any) -> None:
        (set.discard if value is MISSING else set.add)(self.target, key)


class Memo(Holder):
    """A `functools.lru_cache`. Entries can be taken out of it, but not put back."""

    def __init__(self, target: Any, name: str) -> None:
        super().__init__(target, name)
        tables = (x for x in reversed(gc.get_referents(target)) if type(x) is dict)
        self._table: Content = next((x for x in tables if x is not vars(target)), {})

    def name_of(self, key: Any) -> str:
        return self.name

    def read(self) -> Content:
        if self.target.cache_parameters()["maxsize"] is None:
            return self._table.copy()
        # A bounded table holds opaque links. The collector sees each key, and then its result.
        seen = gc.get_referents(self.target)
        following = {id(key): result for key, result in zip(seen[-2::-1], seen[:0:-1], strict=True)}
        return {key: following.get(id(key)) for key in self._table.copy()}

    def put(self, key: Any, value: Any) -> None:
        self._table.pop(key, None)


class Elements(Holder):
    """A NumPy array. Of a huge one that is read-only or a file's, only some elements are read."""

    is_container = True

    def __init__(self, target: Any, name: str) -> None:
        super().__init__(target, name)
        owner = self._array = np.asarray(target)
        while isinstance(owner, np.ndarray) and owner.base is not None:
            owner = owner.base
        self._is_whole = target.nbytes <= _LARGEST_ARRAY
        is_shared = isinstance(owner, mmap.mmap | memoryview)
        self._is_summed = not self._is_whole and target.flags.writeable and not is_shared
        self.is_writable = (
            self._is_whole and target.flags.writeable and not (is_shared or target.dtype.hasobject)
        )

    def read(self) -> Content:
        array = self._array
        if self._is_summed:
            return {0: checksum(array)}
        return {0: (array if self._is_whole else array.flat[:: array.size // _SAMPLES]).tobytes()}

    def put(self, key: Any, value: Any) -> None:
        self._array[...] = np.frombuffer(value, self._array.dtype).reshape(self._array.shape)


class Opaque(Holder):
    """An object of which only a change can be seen, such as a random generator."""

    is_writable = False
    is_container = True

    def __init__(self, target: Any, name: str, reading: Callable[[], object]) -> None:
        super().__init__(target, name)
        self._reading = reading

    def read(self) -> Content:
        return {0: self._reading()}


class Generator(Opaque):
    """A random generator."""


@dataclass(frozen=True)
class Change:
    holder: Holder
    before: Content
    after: Content
    keys: list[Any]

    @property
    def name(self) -> str:
        return self.holder.name_of(self.keys[0])

    @functools.cached_property
    def is_resized(self) -> bool:
        return any((key in self.before) != (key in self.after) for key in self.keys)


def checksum(array: Any) -> int:
    flags = ("external_loop", "buffered", "zerosize_ok", "refs_ok")
    total = 0
    for piece in np.nditer(array, flags, buffersize=2**16):  # type: ignore[arg-type]
        total = zlib.crc32(np.asarray(piece).tobytes(), total)
    return total


def changed_keys(before: Content, after: Content) -> list[Any]:
    if len(before) == len(after) and all(map(operator.is_, before.values(), after.values())):  # noqa: SIM102
        if all(map(operator.is_, before, after)):
            return []
    return [
        key
        for key in {**after, **before}
        if not is_same(before.get(key, MISSING), after.get(key, MISSING))
    ]


def is_same(first: Any, second: Any) -> bool:
    """Whether they are one object, or equal and immutable."""
    kind = type(first)
    if first is second or kind is not type(second):
        return first is second
    if issubclass(kind, tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    if kind in (int, str, bytes):
        return bool(first == second)
    is_number = issubclass(kind, numbers.Number | np.generic) and not is_ours(kind)
    return is_number and repr(first) == repr(second)


def is_ours(kind: type) -> bool:
    """Whether tracing makes values of this class, such as the symbols for sizes."""
    return str(kind.__module__).startswith("oneflow_iree.frontend.")
