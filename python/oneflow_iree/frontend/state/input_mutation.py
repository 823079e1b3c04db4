"""Finds the lists and dicts among the arguments in which a program carries state between calls.

A compiled model does not write to them. That is harmless as long as each call gets new ones, as in
a pipeline that passes a batch from layer to layer, so only passing one again is refused.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from oneflow_iree.frontend.forms import in_forms
from oneflow_iree.frontend.framework import to_tensor
from oneflow_iree.frontend.state.holders import is_same
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.support.subclasses import contents_of
from oneflow_iree.support.trees import TreeSpec

MUTATED = "carried"
"""How the keys of a trace's notices begin. A container's place and a position in it follow."""

_RESIZED = -1
_FEW = 4


@contextmanager
def noting_mutations(
    inputs: TreeSpec, written: set[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Iterator[None]:
    containers = inputs.containers(args, kwargs)
    before = {place: contents_of(x) for place, x in containers.items()}
    yield
    for place, container in containers.items():
        old, new = before[place], contents_of(container)
        moved = [i for i, pair in enumerate(zip(old, new, strict=False)) if not is_same(*pair)]
        written.update(
            f"{MUTATED} {place} {x}" for x in (moved if len(old) == len(new) else [_RESIZED])
        )


def held_fixed(inputs: TreeSpec, types: Sequence[TensorType]) -> TreeSpec:
    """A call without inputs, which passes the very same arguments each time."""
    zeros = [to_tensor(np.zeros(x.shape, x.dtype)) for x in types]
    args, kwargs = inputs.fill(in_forms(zeros, inputs))

    def constants(values: Any) -> tuple[TreeSpec, ...]:
        return tuple(TreeSpec("constant", value=x) for x in values)

    keywords = TreeSpec("dict", constants(kwargs.values()), tuple(kwargs))
    return replace(TreeSpec.positional(0), children=(TreeSpec("tuple", constants(args)), keywords))


class MutatedInputs:
    """The containers that a model's calls should have written to, while the caller has them."""

    def __init__(self) -> None:
        self._passed: dict[int, tuple[Any, list[Any]]] = {}
        self._most = _FEW
        self.renew_after_fork()

    def renew_after_fork(self) -> None:
        self._lock = threading.Lock()

    def admit(self, notices: Mapping[str, str], containers: Mapping[int, Any]) -> None:
        """Raises an `Error` if one has been passed before, and still holds what it did then."""
        places = {key: key.split()[1:] for key in notices if key.startswith(MUTATED)}
        now = {}
        with self._lock:
            for key, (place, position) in places.items():
                container = containers[int(place)]
                now[id(container)] = container, (contents := contents_of(container))
                earlier = self._passed.get(id(container))
                if earlier and _is_stale(earlier[1], contents, int(position)):
                    raise Error(
                        f"this {type(container).__name__} was passed before, and the program keeps "
                        f"state in it ({notices[key]}), but a compiled model does not write to its "
                        "arguments; return the new state, or pass a new one at each call"
                    )
            self._passed |= now
            if len(self._passed) > self._most:
                self._forget_dropped()

    def _forget_dropped(self) -> None:
        """Lists and dicts have no weak references."""
        unused = sys.getrefcount((entry := ([], 0))[0])  # type: ignore[var-annotated]  # noqa: F841
        self._passed = {k: x for k, x in self._passed.items() if sys.getrefcount(x[0]) > unused}
        self._most = max(_FEW, 2 * len(self._passed))


def _is_stale(earlier: list[Any], contents: list[Any], position: int) -> bool:
    if position == _RESIZED or position >= min(len(earlier), len(contents)):
        return len(earlier) == len(contents)
    return is_same(earlier[position], contents[position])
