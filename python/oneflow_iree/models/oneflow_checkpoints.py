"""Reads a folder written by `flow.save(state_dict, folder)`, without running anything in it."""

from __future__ import annotations

import functools
import io
import pickle
import pickletools
import re
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oneflow_iree.ir.stored import inside, read_tensor
from oneflow_iree.ir.types import Array, TensorType, element_type
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_bytes

_PICKLE, _OLD_MARKER = "pickled_data", "snapshot_done"
_ADVICE = "save the model's state_dict() and nothing else"
_DAMAGED = "a file in it is damaged or cut short"
_TENSOR_CLASS = re.compile(r"oneflow(\.[\w.]+)?\.(Tensor|Parameter)")
_META = re.compile(r"shape\{((?:dim:[0-9]{1,18})*)\}data_type:(\w+)")
_DTYPES = {
    "kFloat16": "f16",
    "kFloat": "f32",
    "kDouble": "f64",
    "kInt8": "i8",
    "kUInt8": "ui8",
    "kInt32": "i32",
    "kInt64": "i64",
    "kBool": "i1",
}


class _Tensor:
    """Stands in for OneFlow's, which pickles as the name of a folder beside the pickle."""

    folder = ""

    def __setstate__(self, state: dict[str, str]) -> None:
        self.folder = state["path"]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if _TENSOR_CLASS.fullmatch(f"{module}.{name}"):
            return _Tensor
        raise Error(
            f"it would call {f'{module}.{name}'!r}, which a state dict does not need: {_ADVICE}"
        )


def is_checkpoint(folder: Path) -> bool:
    return (folder / _PICKLE).exists() or (folder / _OLD_MARKER).exists()


def read_checkpoint(folder: Path) -> dict[str, Array]:
    """A graph's state dict is nested by module, and gets dotted keys."""
    read = functools.cache(functools.partial(_read_tensor, folder))  # Tied weights share a file.
    try:
        if not (folder / _PICKLE).exists():  # In the older form, each key is a folder.
            return {x.parent.name: read(x.parent.name) for x in sorted(folder.glob("*/out"))}
        state = _unpickled(read_bytes(inside(folder, _PICKLE)))
        if not isinstance(state, dict):
            kind = type(state).__name__.lstrip("_")
            raise Error(f"it is of type {kind}: {_ADVICE}")
        return {key: read(str(tensor.folder)) for key, tensor in _tensors(state, "", set())}
    except (Error, RecursionError) as error:
        raise Error(f"cannot read the checkpoint '{folder}': {error}") from error


def _unpickled(content: bytes) -> Any:
    try:
        # The unpickler would first allocate whatever a damaged length or index asks for.
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name.endswith("PUT") and int(argument or 0) > len(content):
                raise Error(_DAMAGED)
        saved = _Unpickler(io.BytesIO(content)).load()
        version, state = saved["protocol_version"], saved["data"]
    except Error:
        raise
    except Exception as error:  # Unpickling can raise anything.
        raise Error(_DAMAGED) from error
    if version != 1:
        raise Error("it is not in the format of OneFlow 0.9")
    return state


def _tensors(state: dict[Any, Any], prefix: str, seen: set[int]) -> Iterator[tuple[str, _Tensor]]:
    if state and id(state) in seen:
        raise Error(f"'{prefix[:-1]}' repeats another part of it: {_ADVICE}")
    seen.add(id(state))
    for key, value in dict.items(state):
        if isinstance(value, dict):
            yield from _tensors(value, f"{prefix}{key}.", seen)
        elif isinstance(value, _Tensor):
            yield f"{prefix}{key}", value
        else:
            raise Error(f"'{prefix}{key}' is not a tensor: {_ADVICE}")


def _read_tensor(folder: Path, name: str) -> Array:
    text = read_bytes(inside(folder, name, "meta")).decode(errors="replace")
    meta = _META.fullmatch("".join(text.split()))
    if meta is None:
        raise Error(f"{_DAMAGED}: {name}/meta")
    shape = tuple(map(int, re.findall("[0-9]+", meta[1])))
    dtype = element_type(_DTYPES.get(meta[2], meta[2])).dtype
    return read_tensor(folder, name, TensorType(shape, dtype))
