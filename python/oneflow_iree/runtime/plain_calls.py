"""A lowered function as IREE's own programs call it, which know nothing of state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np

from oneflow_iree.ir.conventions import CallingConvention
from oneflow_iree.ir.types import Array

T = TypeVar("T")


def passed(
    convention: CallingConvention, inputs: Iterable[Array], state: Mapping[str, Array]
) -> list[Array]:
    given = [x for x, kind in zip(inputs, convention.inputs, strict=True) if not kind.is_empty]
    given += [state[name] for name in convention.reads if state[name].size]
    return given + [np.zeros(convention.arena_bytes, np.int8)] * bool(convention.arena_bytes)


def returned(
    convention: CallingConvention, outputs: Iterable[T], state: Mapping[str, T]
) -> list[T]:
    """Those of `outputs` and of the new `state` that the function gives. `state` may lack all."""
    given = [x for x, kind in zip(outputs, convention.outputs, strict=True) if not kind.is_empty]
    updated = (name for name, kind in convention.updates.items() if not kind.is_empty)
    return given + [state[name] for name in updated if state]
