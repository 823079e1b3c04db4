"""Gives a program new weights: all of them, or none and an error that names the keys at fault."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oneflow_iree.frontend import import_oneflow
from oneflow_iree.ir.types import Array, DType, TensorType
from oneflow_iree.support.errors import Diagnostic, Error

Weights = Mapping[str, Array]

_KEYS_SHOWN = 8
# Inference never reads this counter, and checkpoints differ on whether they keep it.
_BATCH_COUNTER = "num_batches_tracked"


def load_weights(program: Any, weights: Weights) -> None:
    """Copy `weights` into an nn.Module or an nn.Graph."""
    flow = import_oneflow()
    if not isinstance(program, flow.nn.Module | flow.nn.Graph):
        raise Error("a function has no named weights: --weights needs an nn.Module or an nn.Graph")
    if isinstance(program, flow.nn.Graph) and program.is_compiled:
        raise Error("an nn.Graph that has already run cannot take new weights: name a new one")
    state = program.state_dict()
    current = {key: tensor.numpy() for key, tensor in _flat_items(state)}
    program.load_state_dict(_with_values(state, current | fitted(weights, current)))
    if isinstance(program, flow.nn.Module) and not any(part.training for part in program.modules()):
        # This changes no mode, but some modules derive tensors from their weights in `eval`.
        program.eval()


def fitted(weights: Weights, wanted: Mapping[str, TensorType | Array]) -> dict[str, Array]:
    """`weights` under the keys and in the dtypes of `wanted`, whose shapes they must have."""
    wanted = {key: value for key, value in wanted.items() if not key.endswith(_BATCH_COUNTER)}
    weights = _renamed(
        {key: value for key, value in weights.items() if not key.endswith(_BATCH_COUNTER)},
        list(wanted),
    )
    shared = [(key, weights[key], wanted[key]) for key in wanted if key in weights]
    faults = {
        "missing weights": [key for key in wanted if key not in weights],
        "unexpected weights": sorted(key for key in weights if key not in wanted),
        "weights of the wrong shape": [
            f"{key} is {given.shape}, not {needed.shape}"
            for key, given, needed in shared
            if given.shape != needed.shape
        ],
        "weights of the wrong dtype": [
            f"{key} is {given.dtype}, not {needed.dtype}"
            for key, given, needed in shared
            if not _converts(given.dtype, needed.dtype)
        ],
    }
    if any(faults.values()):
        raise Error(
            Diagnostic(f"{fault}: {_listed(keys)}") for fault, keys in faults.items() if keys
        )
    return {key: np.asarray(given, needed.dtype) for key, given, needed in shared}


def _renamed(weights: Weights, wanted: Sequence[str]) -> Weights:
    """Drop the `module.` of data-parallel training, or add the name of a graph's only module."""
    candidates = [weights]
    if all(key.startswith("module.") for key in weights):
        candidates.append({key.removeprefix("module."): value for key, value in weights.items()})
    roots = {key.partition(".")[0] for key in wanted}
    if len(roots) == 1:
        root = roots.pop()
        candidates.append({f"{root}.{key}": value for key, value in candidates[-1].items()})
    return max(candidates, key=lambda candidate: sum(key in candidate for key in wanted))


def _converts(given: DType, needed: DType) -> bool:
    """Floats may change width. Integers in place of floats would be quantised, and so wrong."""
    if "f" in (given.kind, needed.kind):
        return given.kind == needed.kind
    return np.can_cast(given, needed)


def _flat_items(state: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The entries of a state dict. A graph's is nested by module, and gets dotted keys."""
    for key, value in state.items():
        if isinstance(value, Mapping):
            yield from _flat_items(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _with_values(state: Mapping[str, Any], values: Weights, prefix: str = "") -> dict[str, Any]:
    """A state dict nested like `state`."""
    return {
        key: _with_values(entry, values, f"{prefix}{key}.")
        if isinstance(entry, Mapping)
        else import_oneflow().tensor(values[prefix + key], dtype=entry.dtype)
        for key, entry in state.items()
    }


def _listed(keys: Sequence[str]) -> str:
    rest = f"; and {len(keys) - _KEYS_SHOWN} more" if len(keys) > _KEYS_SHOWN else ""
    return "; ".join(keys[:_KEYS_SHOWN]) + rest
