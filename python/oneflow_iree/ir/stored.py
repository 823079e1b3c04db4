"""Reads a program from disk: a `.mlir` file, or a folder written by `flow.save(graph, ...)`."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from oneflow_iree.ir.graph import Graph
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import decode_text, read_bytes

_GRAPH_FILE = "model.mlir"


def read_stored(path: Path) -> Graph:
    if not path.is_dir():
        return parse_graph(decode_text(read_bytes(path), path), str(path))
    if not (path / _GRAPH_FILE).is_file():
        raise Error(f"{path} has no {_GRAPH_FILE}; write it with flow.save(graph, folder)")
    program = read_stored(inside(path, _GRAPH_FILE))
    for name, tensor_type in program.variables().items():
        if name not in program.weights:
            program.weights[name] = _read_variable(path, name, tensor_type)
    return program


def _read_variable(folder: Path, name: str, tensor_type: TensorType) -> Array:
    if name.startswith("FreeEagerTensor-"):
        raise Error(
            f"flow.save did not store '{name}', a tensor that is not registered with the graph; "
            "make it a parameter or a buffer, or compile the graph itself"
        )
    return read_tensor(folder, name, tensor_type)


def read_tensor(folder: Path, name: str, tensor_type: TensorType) -> Array:
    """One tensor of a saved graph or a checkpoint."""
    path = inside(folder, name, "out")
    content = read_bytes(path)
    if len(content) != (expected := tensor_type.size * tensor_type.dtype.itemsize):
        raise Error(f"{path} has {len(content)} bytes, but {tensor_type} takes {expected}")
    try:
        return np.frombuffer(content, tensor_type.dtype).reshape(tensor_type.shape)
    except ValueError as error:
        raise Error(f"cannot read {path}: {error}") from error


def inside(folder: Path, *names: str) -> Path:
    """A name or a link could put any file of this machine into a bundle, as a weight."""
    for name in names:
        if name in ("", "..") or "/" in name or "\0" in name:
            raise Error(f"the name {name!r} points outside {folder}")
    path = folder.joinpath(*names)
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise Error(f"{path} is a link that leaves {folder}; copy the file there instead")
    return path
