"""Takes nested arguments and results apart into tensors and a structure, and back."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from oneflow_iree.support.errors import Error
from oneflow_iree.support.subclasses import BASES, Subclass, base_of, has_attributes, items_of

DEEPEST = 100
_MOST_REVISITED = 100_000

REPEATS, ORDER, CLASSES, OVERRIDES = MANNERS = ("repeats", "order", "classes", "overrides")
"""How a call passed its arguments. Few programs notice, but any can notice `OVERRIDES`: those of
the `CLASSES` that change what their base's methods do."""

Kind = Literal[
    "tensor", "number", "constant", "tuple", "list", "namedtuple", "dict", "ordered_dict"
]
StateOf = Callable[[Any], Hashable]

_NESTED = (tuple, list, dict)
_PLAIN_TYPES = (type(None), bool, int, float, str)
_CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "list": list,
    "dict": dict,
    "ordered_dict": collections.OrderedDict,
}


@dataclass(frozen=True)
class TreeSpec:
    """A nested value without its tensors. Equal structures trace to the same program."""

    kind: Kind
    children: tuple[TreeSpec, ...] = ()
    keys: tuple[Any, ...] = ()
    value: Any = field(default=None, compare=False)
    """A constant's value, or a named tuple's class."""
    identity: object = None
    """What tells `value` from others. Unlike `==`, it keeps 1, 1.0 and True apart."""
    repeats: tuple[tuple[int, int], ...] = ()
    """Of a call: each place that holds the same object as an earlier one, as `nodes` counts."""
    order: tuple[str, ...] = ()
    """Of a call: its keywords, unless it gave them sorted, as they are among the children."""
    classes: tuple[tuple[int, Subclass], ...] = ()
    """Of a call: each place that holds an instance of a subclass of tuple, list or dict."""

    @classmethod
    def positional(cls, count: int) -> TreeSpec:
        """Of a call with so many tensors, and nothing else."""
        return cls("tuple", (cls("tuple", (TENSOR,) * count), cls("dict")))

    @classmethod
    def rebuilt(
        cls, kind: Kind, children: tuple[TreeSpec, ...], keys: tuple[Any, ...], value: Any
    ) -> TreeSpec:
        """From what a file can hold of it. The `value` of a named tuple is its class's name."""
        if kind == "constant":
            return _constant(value)
        if kind == "namedtuple":
            return cls(kind, children, keys, _named_tuple(value, keys))
        return _mapping(kind, children, keys, None)

    def fill(self, tensors: Sequence[Any]) -> Any:
        if not (self.repeats or self.order or self.classes):
            return self._fill(iter(tensors))
        filled = self._fill_call(iter(tensors), dict(self.repeats), dict(self.classes), [])
        return (filled[0], {x: filled[1][x] for x in self.order}) if self.order else filled

    def _fill(self, tensors: Iterator[Any]) -> Any:
        if self.kind == "number":  # A result that Python gets as a number, though it is computed.
            return next(tensors).item()
        if self.kind in ("tensor", "constant"):
            return next(tensors) if self.kind == "tensor" else self.value
        return self._holding([child._fill(tensors) for child in self.children])

    def _fill_call(
        self,
        tensors: Iterator[Any],
        earlier: dict[int, int],
        classes: dict[int, Subclass],
        made: list[Any],
    ) -> Any:
        place = len(made)
        made.append(None)
        items = [child._fill_call(tensors, earlier, classes, made) for child in self.children]
        made[place] = self._holding(items) if items else self._fill(tensors)
        if place in classes and (recipe := classes[place].recipe):
            made[place] = recipe.like(made[place])
        return made[earlier.get(place, place)]

    def _holding(self, items: list[Any]) -> Any:
        if self.kind == "namedtuple":
            return tuple.__new__(self.value, items)  # Its own __new__ may change them again.
        is_mapping = self.kind.endswith("dict")
        return _CONTAINERS[self.kind](zip(self.keys, items, strict=True) if is_mapping else items)

    def paths(self, prefix: str) -> list[str]:
        """A name for each tensor, such as `output['logits'][0]`."""
        if self.kind in ("tensor", "number"):
            return [prefix]
        keys = self.keys or range(len(self.children))
        pairs = zip(keys, self.children, strict=True)
        return [path for key, child in pairs for path in child.paths(f"{prefix}[{key!r}]")]

    def nodes(self) -> list[TreeSpec]:
        return [self, *(node for child in self.children for node in child.nodes())]

    def constants(self) -> list[Any]:
        recipes = [x.recipe for _, x in self.classes if x.recipe]
        values = [node.value for node in self.nodes() if node.kind == "constant"]
        return values + [x for recipe in recipes for x in (recipe.kind, recipe.attributes)]

    def with_constants(self, convert: Callable[[Any], Any]) -> TreeSpec:
        if self.kind == "constant":
            return replace(self, value=convert(self.value))
        return replace(self, children=tuple(x.with_constants(convert) for x in self.children))

    def leaves(self) -> list[TreeSpec]:
        return [x for x in self.nodes() if x.kind in ("tensor", "number", "constant")]

    def with_leaves(self, leaves: Iterator[TreeSpec]) -> TreeSpec:
        if self.kind in ("tensor", "number", "constant"):
            return next(leaves)
        return replace(self, children=tuple(x.with_leaves(leaves) for x in self.children))

    def containers(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[int, Any]:
        """Of a call: its tuples, lists and dicts, by their places as `nodes` counts."""
        found, pending = {}, [(tuple(args), {x: kwargs[x] for x in sorted(kwargs)})]
        for place, node in enumerate(self.nodes()):
            value = pending.pop()
            if node.kind not in ("tensor", "constant"):
                found[place] = value
                pending += reversed(items_of(value) if isinstance(value, _NESTED) else list(value))
        return found

    def keeping(self, manners: Collection[str]) -> TreeSpec:
        """As a program sees it that notices only these of `MANNERS`."""
        repeats = self.repeats if REPEATS in manners else ()
        order = self.order if ORDER in manners else ()
        classes = self.classes
        if classes and CLASSES not in manners:
            classes = tuple(x for x in classes if x[1].overrides and OVERRIDES in manners)
        is_same = (repeats, order, classes) == (self.repeats, self.order, self.classes)
        return self if is_same else replace(self, repeats=repeats, order=order, classes=classes)

    def possible_manners(self) -> set[str]:
        """Those in which another call with these arguments could differ."""
        args, keywords = self.children
        nodes = (*args.nodes()[1:], *keywords.nodes()[1:])
        kinds = [x.kind for x in nodes if x.kind != "constant" or not is_plain(x.value)]
        can_repeat = len(set(kinds)) < len(kinds)
        is_nested = not {"tensor", "constant"}.issuperset(kinds)
        can_differ = (can_repeat, len(keywords.keys) > 1, is_nested, is_nested)
        return {manner for manner, can in zip(MANNERS, can_differ, strict=True) if can}

    def without_classes(self) -> TreeSpec:
        """As it comes out of a bundle, which knows a named tuple only by its fields."""
        children = tuple(child.without_classes() for child in self.children)
        identity = None if self.kind == "namedtuple" else self.identity
        classes = tuple((place, x.stored()) for place, x in self.classes)
        return replace(self, children=children, identity=identity, classes=classes)


TENSOR = TreeSpec("tensor")
NUMBER = TreeSpec("number")


def is_plain(value: object) -> bool:
    return type(value) in _PLAIN_TYPES


def flatten(
    nested: Any, is_tensor: Callable[[Any], bool], state_of: StateOf | None = None
) -> tuple[list[Any], TreeSpec]:
    """`state_of` is for a call's arguments: objects then go by it, and `MANNERS` are recorded."""
    walk = _Walk(is_tensor, state_of)
    structure = walk.visit(nested)
    if state_of and (walk.repeats or walk.classes):
        structure = replace(structure, repeats=tuple(walk.repeats), classes=tuple(walk.classes))
    return walk.tensors, structure


class _Walk:
    def __init__(self, is_tensor: Callable[[Any], bool], state_of: StateOf | None) -> None:
        self.tensors: list[Any] = []
        self.repeats: list[tuple[int, int]] = []
        self.classes: list[tuple[int, Subclass]] = []
        self._is_tensor, self._state_of = is_tensor, state_of
        self._count = self._revisited = 0
        self._seen: dict[int, tuple[int, Any]] = {}
        self._path: list[int] = []

    def visit(self, value: Any) -> TreeSpec:
        self._count += 1
        if self._is_tensor(value):
            self._is_repeat(value)
            self.tensors.append(value)
            return TENSOR
        # OneFlow's ops return several tensors in a TensorTuple, which is not a tuple.
        if not isinstance(value, _NESTED) and type(value).__name__ != "TensorTuple":
            if not is_plain(value):
                self._is_repeat(value)
            return _constant(value, self._state_of)
        if self._is_repeat(value):
            self._check_repeated(value)
        if len(self._path) > DEEPEST + 1:  # A call's arguments are in two containers of ours.
            raise Error(
                f"tuples, lists and dicts are nested over {DEEPEST} deep; a compiled model takes "
                f"and returns at most {DEEPEST} levels"
            )
        self._path.append(id(value))
        items = value.values() if isinstance(value, dict) else value
        if self._state_of and type(value) not in BASES and isinstance(value, _NESTED):
            items = items_of(value)
            if not hasattr(type(value), "_fields") or has_attributes(value):
                self.classes.append((self._count - 1, Subclass.of(value, items, self._state_of)))
        children = tuple(map(self.visit, items))
        self._path.pop()
        return self._container(value, children)

    def _is_repeat(self, value: Any) -> bool:
        place = self._count - 1
        first, _ = self._seen.setdefault(id(value), (place, value))
        if first != place:
            self.repeats.append((place, first))
        return first != place

    def _check_repeated(self, container: Any) -> None:
        if id(container) in self._path:
            raise Error(
                f"a {type(container).__name__} contains itself, so it cannot pass into or out of "
                "a compiled model"
            )
        self._revisited += len(container)
        if self._revisited > _MOST_REVISITED:
            raise Error(
                "the same tuples, lists or dicts occur so often inside others that they unfold "
                f"into over {_MOST_REVISITED:,} items; pass each once"
            )

    def _container(self, value: Any, children: tuple[TreeSpec, ...]) -> TreeSpec:
        kind = type(value)
        if isinstance(value, dict):
            name: Kind = "ordered_dict" if isinstance(value, collections.OrderedDict) else "dict"
            keys = base_of(value).keys(value) if self._state_of and kind is not dict else value
            return _mapping(name, children, tuple(keys), self._state_of)
        if hasattr(kind, "n_fields"):  # such as what max() returns
            kind = _named_tuple(kind.__name__, kind.__match_args__)
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            identity = self._state_of and (kind.__module__, kind.__qualname__)
            return TreeSpec("namedtuple", children, kind._fields, kind, identity)
        return TreeSpec("list" if isinstance(value, list) else "tuple", children)


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)


def _mapping(
    kind: Kind, children: tuple[TreeSpec, ...], keys: tuple[Any, ...], state_of: StateOf | None
) -> TreeSpec:
    others = tuple(_constant(key, state_of).identity for key in keys if type(key) is not str)
    return TreeSpec(kind, children, keys, identity=others or None)


def _constant(value: Any, state_of: StateOf | None = None) -> TreeSpec:
    if is_plain(value):
        return TreeSpec("constant", value=value, identity=repr(value))
    try:
        hash(value)
    except TypeError:
        raise Error(
            f"cannot pass a {type(value).__name__} into or out of a compiled model; use tensors, "
            "tuples, lists, dicts and hashable values"
        ) from None
    except RecursionError:
        raise Error(f"a {type(value).__name__} is nested too deep, or contains itself") from None
    identity = state_of(value) if state_of else (type(value), value)
    return TreeSpec("constant", value=value, identity=identity)
