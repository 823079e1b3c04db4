"""Reads what `--weights` names: a safetensors file, a Hugging Face repo or a OneFlow checkpoint."""

from __future__ import annotations

import functools
import io
import pickle
import pickletools
import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from oneflow_iree.ir.stored import inside, read_tensor
from oneflow_iree.ir.types import Array, TensorType, element_type
from oneflow_iree.models.repositories import (
    CONFIG_FILE,
    HUB_PREFIX,
    AbsentFileError,
    Repository,
    read_json,
)
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_bytes

_FILE_IN_REPO = "model.safetensors"
_INDEX_OF_SHARDS = "model.safetensors.index.json"
_REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIX = re.compile(r"\.(safe\w*|st|bin|ckpt|npy|npz|of|ofi|onnx|pkl|pt|pth|tar|zip)")
_SAFETENSORS_DTYPES = {
    "BOOL": "?",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "I8": "i1",
    "I16": "<i2",
    "I32": "<i4",
    "I64": "<i8",
    "U8": "u1",
}

_PICKLE, _OLD_MARKER = "pickled_data", "snapshot_done"
_ADVICE = "save the model's state_dict() and nothing else"
_DAMAGED = "a file in it is damaged or cut short"
_TENSOR_CLASS = re.compile(r"oneflow(\.[\w.]+)?\.(Tensor|Parameter)")
_META = re.compile(r"shape\{((?:dim:[0-9]{1,18})*)\}data_type:(\w+)")
_CHECKPOINT_DTYPES = {
    "kFloat16": "f16",
    "kFloat": "f32",
    "kDouble": "f64",
    "kInt8": "i8",
    "kUInt8": "ui8",
    "kInt32": "i32",
    "kInt64": "i64",
    "kBool": "i1",
}


def read_weights(source: str) -> dict[str, Array]:
    """Read every array in `source`, by key."""
    if _names_repo(source):
        return read_repository(Repository.named(source))
    path = Path(source)
    if not path.is_dir():
        return _read_safetensors(path)
    if (path / _PICKLE).exists() or (path / _OLD_MARKER).exists():
        return _read_checkpoint(path)
    if any((path / name).exists() for name in (_FILE_IN_REPO, _INDEX_OF_SHARDS, CONFIG_FILE)):
        return read_repository(Repository(source, is_local=True))
    raise Error(f"'{path}' holds neither a state dict written by flow.save nor {_FILE_IN_REPO}")


def read_repository(repository: Repository) -> dict[str, Array]:
    """Read the file that its config names, or its one safetensors file, or all of its shards."""
    try:
        named = repository.config.get("transformers_weights")
    except AbsentFileError:
        named = None
    if named is not None:
        return _read_named(repository, named)
    try:
        whole = repository.file(_FILE_IN_REPO)
    except AbsentFileError as error:
        try:
            index = repository.file(_INDEX_OF_SHARDS)
        except AbsentFileError:
            raise error from None
        return _read_shards(repository, index)
    return _read_safetensors(whole)


def _read_named(repository: Repository, name: object) -> dict[str, Array]:
    if isinstance(name, str) and not Path(name).is_absolute() and ".." not in Path(name).parts:
        if name.endswith(".safetensors"):
            return _read_safetensors(repository.file(name))
        if name.endswith(".safetensors.index.json"):
            return _read_shards(repository, repository.file(name))
    raise Error(
        f"the config's transformers_weights is {name!r}, not a .safetensors or "
        f".safetensors.index.json file inside '{repository.name}'"
    )


def _names_repo(source: str) -> bool:
    """Whether `source` is for the hub, which should not learn the names of mistyped files."""
    if source.startswith(HUB_PREFIX):
        return True
    path = Path(source)
    return bool(
        _REPO.fullmatch(source)
        and not _FILE_SUFFIX.fullmatch(path.suffix.lower())
        and not path.parent.exists()
    )


def _read_shards(repository: Repository, index: Path) -> dict[str, Array]:
    places = read_json(index).get("weight_map")
    if not isinstance(places, dict) or not all(
        isinstance(name, str) and Path(name).name == name for name in places.values()
    ):
        raise Error(f"'{index}' needs a weight_map from each weight to a file beside it")
    shards = {name: _read_safetensors(repository.file(name)) for name in {*places.values()}}
    for key, name in places.items():
        if key not in shards[name]:
            raise Error(f"missing weights: '{index}' puts {key} in {name}, which lacks it")
    # transformers reads all that the shards hold, whatever the index says.
    weights = {key: shards[name][key] for key, name in places.items()}
    for name, shard in sorted(shards.items()):
        for key, value in shard.items():
            if weights.setdefault(key, value) is not value and not np.array_equal(
                weights[key], value
            ):
                raise Error(f"the shards have two different values for {key}; one is in {name}")
    return weights


def _read_safetensors(path: Path) -> dict[str, Array]:
    from safetensors import SafetensorError, deserialize

    try:
        entries = deserialize(read_bytes(path))  # type: ignore[no-untyped-call]
    except SafetensorError as error:
        raise Error(f"'{path}' is not a safetensors file: {error}") from error
    return {key: _decode(key, entry).reshape(entry["shape"]) for key, entry in entries}


def _decode(key: str, entry: Mapping[str, Any]) -> Array:
    if entry["dtype"] == "BF16":  # NumPy lacks it, but it is the upper half of a float32.
        return (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    if entry["dtype"] not in _SAFETENSORS_DTYPES:
        raise Error(f"the weight '{key}' has the unsupported dtype {entry['dtype']}")
    return np.frombuffer(entry["data"], _SAFETENSORS_DTYPES[entry["dtype"]])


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


def _read_checkpoint(folder: Path) -> dict[str, Array]:
    """A folder written by `flow.save(state_dict, folder)`. Nothing in it is run.

    A graph's state dict is nested by module, and gets dotted keys.
    """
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
    dtype = element_type(_CHECKPOINT_DTYPES.get(meta[2], meta[2])).dtype
    return read_tensor(folder, name, TensorType(shape, dtype))
