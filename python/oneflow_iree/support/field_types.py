"""Checks that a dataclass which was filled from a file holds the types that it declares."""

from __future__ import annotations

from dataclasses import is_dataclass
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

Record = TypeVar("Record")


def typed(record: Record) -> Record:
    """The record itself, or else a `TypeError` that names the field."""
    for name, declared in get_type_hints(type(record)).items():
        if not _conforms(value := getattr(record, name), declared):
            raise TypeError(f"its {name} cannot be {value!r:.80}")
    return record


def _conforms(value: Any, declared: Any) -> bool:
    origin, parts = get_origin(declared), get_args(declared)
    if origin is UnionType:
        return any(_conforms(value, part) for part in parts)
    if origin in (list, tuple, dict):
        if type(value) is not origin:
            return False
        items, kind = (value.values(), parts[1]) if origin is dict else (value, parts[0])
        return all(_conforms(item, kind) for item in items)
    if is_dataclass(declared):
        return type(typed(value)) is declared
    return type(value) in ((int, float) if declared is float else (declared,))
