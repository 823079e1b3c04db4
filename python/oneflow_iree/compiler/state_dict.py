"""A model's weights and state, under the names that its module gave them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from oneflow_iree.frontend import is_tensor, to_array
from oneflow_iree.frontend.training.step import OPTIMIZER
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.ops.random import RANDOM_STATE
from oneflow_iree.support.errors import Error


class StateDict(dict[str, Array]):
    """A module's `load_state_dict` refuses keys that it lacks, so those are kept apart."""

    def __init__(self) -> None:
        self.extra: dict[str, Array] = {}
        """The state that no module has. A compiled model's `load_state_dict` takes it too."""

    def __missing__(self, module: str) -> Any:
        """A module's name gives that module's own dict, as in an nn.Graph's `state_dict`."""
        prefix = f"{module}."
        if own := {x.removeprefix(prefix): y for x, y in self.items() if x.startswith(prefix)}:
            return own
        raise KeyError(module)


def is_extra(name: str) -> bool:
    return name == RANDOM_STATE or name.startswith(f"{OPTIMIZER}.")


def to_state_dict(names: Mapping[str, str], values: Mapping[str, Array]) -> StateDict:
    """`names` leads from each name to the one that `values` has: tied weights have several."""
    found = StateDict()
    for name, own in names.items():
        if own in values:
            (found.extra if is_extra(name) else found)[name] = np.array(values[own])
    return found


def from_state_dict(
    given: Any, names: Mapping[str, str], types: Mapping[str, TensorType]
) -> dict[str, Array]:
    """Checked copies, by the names that the programs use."""
    if not isinstance(given, Mapping):
        raise Error(f"load_state_dict takes a dict of tensors, not a {type(given).__name__}")
    values: dict[str, Array] = {}
    # It may come from a model in another mode, which keeps more than this one.
    extra = given.extra if isinstance(given, StateDict) else {}
    for name, tensor in _flattened({**{k: x for k, x in extra.items() if k in names}, **given}):
        if name not in names:
            guess = "".join(
                f" (is it '{x}'?)" for x in difflib.get_close_matches(str(name), names, 1)
            )
            raise Error(f"the model has no tensor {name!r}{guess}")
        if not is_tensor(tensor):
            raise Error(f"'{name}' must be a tensor or an array, not a {type(tensor).__name__}")
        array, own = np.array(to_array(tensor), order="C"), names[name]
        if (found := TensorType.of(array)) != types.get(own, found):
            raise Error(f"'{name}' is {types[own]}, but its new value is {found}")
        if not have_equal_bits(values.setdefault(own, array), array):
            raise Error(f"'{name}' and '{own}' are one tensor, but are given different values")
    return values


def _flattened(given: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    """A graph's module may have a dict of its own."""
    for name, value in given.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}.{key}", tensor) for key, tensor in value.items())
        else:
            yield name, value


def have_equal_bits(first: Array, second: Array) -> bool:
    bits = f"u{first.itemsize}"
    return first is second or np.array_equal(first.view(bits), second.view(bits))


def listed(names: Iterable[str]) -> str:
    first, *others = sorted(names)
    return f"'{first}'" + f" and {len(others)} more" * bool(others)
