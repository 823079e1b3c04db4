"""What a subclass of tuple, list or dict has beside its items, and how to copy an instance."""

from __future__ import annotations

import collections
import hashlib
import io
import pickle
import types
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from oneflow_iree.support.errors import Error

BASES: tuple[Any, ...] = (collections.OrderedDict, dict, list, tuple)

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
# Without these, code either does the same or fails.
_HARMLESS = frozenset(
    f"__{name}__"
    for names in (
        "new init post_init init_subclass class_getitem repr str reduce reduce_ex getstate",
        "setstate getnewargs getattr setattr delattr missing call dir",
    )
    for name in names.split()
)


@dataclass(frozen=True)
class Subclass:
    name: str
    overrides: bool
    """Whether code that never asks for its class can still tell it from its base."""
    state: Hashable
    recipe: Recipe | None = field(default=None, compare=False)
    """A bundle has none."""

    @classmethod
    def of(cls, value: Any, items: Sequence[Any], state_of: Callable[[Any], Hashable]) -> Subclass:
        kind, recipe = type(value), _recipe(value, items)
        state = state_of((kind, recipe.attributes, recipe.aliases, recipe.is_own_table))
        return cls(kind.__qualname__, _overrides(kind, base_of(value)), state, recipe)

    def stored(self) -> Subclass:
        """As another process can recognise it: by its name and a digest of its attributes."""
        if (recipe := self.recipe) is None:
            return self
        pickler = _Describer(file := io.BytesIO(), 4)
        pickler.fast = True
        try:
            pickler.dump((recipe.attributes, recipe.aliases, recipe.is_own_table))
        except Exception:
            return self
        return Subclass(self.name, self.overrides, hashlib.sha256(file.getvalue()).hexdigest())

    def digest(self) -> str:
        if (stored := self.stored()).recipe:
            raise Error(
                f"a bundle cannot store the attributes of a {self.name}, since they cannot be "
                "pickled; pass a plain tuple, list or dict"
            )
        return str(stored.state)


@dataclass(frozen=True)
class Recipe:
    kind: Any
    attributes: dict[str, Any]
    aliases: dict[str, int]
    """The attributes that are also items, with their positions."""
    is_own_table: bool
    """As after `self.__dict__ = self`."""

    def like(self, plain: Any) -> Any:
        """An instance with the items of `plain`. No code of the class's runs."""
        kind, base, items = self.kind, base_of(plain), items_of(plain)
        maker = next(x for x in kind.__mro__ if _is_native(x))
        made = maker.__new__(kind, tuple(items)) if base is tuple else maker.__new__(kind)
        if base is list:
            list.extend(made, items)
        for key, item in plain.items() if isinstance(plain, dict) else ():
            base.__setitem__(made, key, item)
        if self.is_own_table:
            object.__setattr__(made, "__dict__", made)
        slots = _slots(kind)
        for name, value in (
            self.attributes | {k: items[x] for k, x in self.aliases.items()}
        ).items():
            if name in slots:
                slots[name].__set__(made, value)
            else:
                _table(made)[name] = value
        return made


def base_of(value: Any) -> Any:
    return next(base for base in BASES if isinstance(value, base))


def items_of(value: Any) -> list[Any]:
    """Those that it stores, whatever its own methods show."""
    base = base_of(value)
    return list(base.values(value) if isinstance(value, dict) else base.__iter__(value))


def contents_of(value: Any) -> list[Any]:
    """Its items, then its keys, and its attributes with their names."""
    if not isinstance(value, BASES):
        return []
    keys = list(base_of(value).keys(value)) if isinstance(value, dict) else []
    attributes = {} if type(value) in BASES else _recipe(value, ()).attributes
    return [*items_of(value), *keys, *attributes, *attributes.values()]


def has_attributes(value: Any) -> bool:
    return bool(_table(value))


def _recipe(value: Any, items: Sequence[Any]) -> Recipe:
    table = _table(value)
    found = {} if table is value else dict(table)
    for name, slot in _slots(type(value)).items():
        with suppress(AttributeError):
            found[name] = slot.__get__(value)
    atoms = (type(None), bool, int, float, str)
    places = {id(x): place for place, x in enumerate(items) if type(x) not in atoms}
    aliases = {name: places[id(x)] for name, x in found.items() if id(x) in places}
    attributes = {name: x for name, x in found.items() if name not in aliases}
    return Recipe(type(value), attributes, aliases, table is value)


def _table(value: Any) -> Any:
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def _slots(kind: type) -> dict[str, Any]:
    return {
        name: slot
        for base in kind.__mro__
        if "__slots__" in vars(base) or base is collections.defaultdict
        for name, slot in vars(base).items()
        if isinstance(slot, types.MemberDescriptorType)
    }


def _is_native(kind: type) -> bool:
    is_made_in_c = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return is_made_in_c or kind.__flags__ & (_IMMUTABLE_TYPE | _HEAP_TYPE) != _HEAP_TYPE


def _overrides(kind: type, base: type) -> bool:
    return any(
        callable(x) and name not in _HARMLESS and (name.startswith("__") or hasattr(base, name))
        for each in kind.__mro__
        if not _is_native(each)
        for name, x in vars(each).items()
    )


class _Describer(pickle.Pickler):
    """Local classes and functions have no name to import, and need none."""

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, type):
            return value.__qualname__
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, types.FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return value.__code__, value.__defaults__, cells
        return None
