"""Takes nested arguments and results apart into tensors and a structure, and back."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from oneflow_iree.errors import Error

_PLAIN_TYPES = (type(None), bool, int, float, str)
_CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "list": list,
    "dict": dict,
    "ordered_dict": collections.OrderedDict,
}


@dataclass(frozen=True)
class Structure:
    """A nested value without its tensors. Equal structures trace to the same program.

    `kind` is "tensor", "constant", "namedtuple" or a key of `_CONTAINERS`.
    """

    kind: str
    children: tuple[Structure, ...] = ()
    keys: tuple[Any, ...] = ()
    value: Any = field(default=None, compare=False)
    """A constant's value, or a named tuple's class."""
    identity: object = None
    """What tells `value` from others. Unlike `==`, it keeps 1, 1.0 and True apart."""

    def fill(self, tensors: Sequence[Any]) -> Any:
        return self._fill(iter(tensors))

    def _fill(self, tensors: Iterator[Any]) -> Any:
        if self.kind in ("tensor", "constant"):
            return next(tensors) if self.kind == "tensor" else self.value
        items = [child._fill(tensors) for child in self.children]
        if self.kind == "namedtuple":
            return self.value(*items)
        is_mapping = self.kind.endswith("dict")
        return _CONTAINERS[self.kind](zip(self.keys, items, strict=True) if is_mapping else items)

    def paths(self, prefix: str) -> list[str]:
        """A name for each tensor, such as `output['logits'][0]`."""
        if self.kind == "tensor":
            return [prefix]
        keys = self.keys or range(len(self.children))
        pairs = zip(keys, self.children, strict=True)
        return [path for key, child in pairs for path in child.paths(f"{prefix}[{key!r}]")]

    def constants(self) -> list[Any]:
        own = [self.value] if self.kind == "constant" else []
        return own + [value for child in self.children for value in child.constants()]

    def to_json(self) -> dict[str, Any]:
        value = self.value.__name__ if self.kind == "namedtuple" else self.value
        for stored in (value, *self.keys):
            if not is_plain(stored):
                raise Error(f"a bundle cannot store {stored!r}: only numbers, strings and None")
        children = [child.to_json() for child in self.children]
        return {"kind": self.kind, "children": children, "keys": self.keys, "value": value}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Structure:
        kind, keys = stored["kind"], tuple(stored["keys"])
        children = tuple(map(cls.from_json, stored["children"]))
        has_keys = kind in ("namedtuple", "dict", "ordered_dict")
        if len(set(keys)) != len(keys) or len(keys) != (len(children) if has_keys else 0):
            raise ValueError(f"a {kind} has {len(children)} items and the keys {keys}")
        if kind == "constant":
            return _constant(stored["value"])
        if kind == "namedtuple":
            return cls(kind, children, keys, _named_tuple(stored["value"], keys))
        if kind != "tensor" and kind not in _CONTAINERS:
            raise ValueError(f"unknown kind of container {kind!r}")
        return cls(kind, children, keys)


TENSOR = Structure("tensor")


def is_plain(value: object) -> bool:
    return type(value) in _PLAIN_TYPES


def flatten(nested: Any, is_tensor: Callable[[Any], bool]) -> tuple[list[Any], Structure]:
    tensors: list[Any] = []

    def visit(value: Any) -> Structure:
        if is_tensor(value):
            tensors.append(value)
            return TENSOR
        if isinstance(value, dict):
            kind = "ordered_dict" if isinstance(value, collections.OrderedDict) else "dict"
            return Structure(kind, tuple(map(visit, value.values())), tuple(value))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return Structure("namedtuple", tuple(map(visit, value)), value._fields, type(value))
        if isinstance(value, tuple) and hasattr(value, "n_fields"):  # such as what max() returns
            fields = type(value).__match_args__  # type: ignore[attr-defined]
            return visit(_named_tuple(type(value).__name__, fields)(*value))
        # OneFlow's ops return several tensors in a TensorTuple, which is not a tuple.
        if isinstance(value, tuple | list) or type(value).__name__ == "TensorTuple":
            kind = "list" if isinstance(value, list) else "tuple"
            return Structure(kind, tuple(map(visit, value)))
        return _constant(value)

    return tensors, visit(nested)


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)


def _constant(value: Any) -> Structure:
    try:
        hash(value)
    except TypeError:
        raise Error(
            f"cannot pass a {type(value).__name__} into or out of a compiled model; use tensors, "
            "tuples, lists, dicts and hashable values"
        ) from None
    identity = repr(value) if is_plain(value) else (type(value), value)
    return Structure("constant", value=value, identity=identity)
