"""The arrays that `--input` and `--expect` name: a shape to fill at random, or a .npy file."""

from __future__ import annotations

import io
import re
from pathlib import Path

import numpy as np

from oneflow_iree.errors import Error
from oneflow_iree.files import read_bytes
from oneflow_iree.models.inputs import random_array
from oneflow_iree.tensor_types import ELEMENT_TYPES, Array, DType

_DTYPES = {name: each.dtype for each in ELEMENT_TYPES for name in (each.spelling, each.dtype.name)}
_SPEC = re.compile(r"(?P<shape>scalar|[0-9]+(?:[x,][0-9]+)*)(?:[x:](?P<dtype>[a-z]\w*))?")


def input_array(spec: str, rng: np.random.Generator, default_dtype: str = "float32") -> Array:
    """Make the array for a spec such as `1x3x224x224`, `2,8:int64`, `scalar` or `x.npy`."""
    if spec.endswith(".npy"):
        return read_npy(Path(spec))
    # A bare element type is how MLIR, and so our own messages, spell a 0-d tensor.
    match = _SPEC.fullmatch(f"scalar:{spec}" if spec in _DTYPES else spec.replace(", ", ","))
    if match is None:
        raise Error(
            f"cannot understand the input '{spec}': give a shape and an optional dtype "
            "(1x3x224x224, 2x8xi64, scalar:int32), or a .npy file"
        )
    shape = tuple(int(size) for size in re.findall("[0-9]+", match["shape"]))
    dtype = _dtype_named(match["dtype"] or default_dtype)
    try:
        return random_array(shape, dtype, rng)
    except ValueError as error:
        raise Error(f"cannot make the input '{spec}': {error}") from error


def read_npy(path: Path) -> Array:
    """Read a .npy file, never through pickle, as a C-ordered array in native byte order."""
    file = io.BytesIO(read_bytes(path))
    try:
        array: Array = np.lib.format.read_array(file, allow_pickle=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # NumPy lets the errors of Python's own parser through.
        raise Error(f"'{path}' is not a .npy file of numbers: {error}") from error
    if array.dtype.name not in _DTYPES:
        raise Error(f"'{path}' holds {array.dtype.name}, which is not one of {_known_dtypes()}")
    return np.asarray(array, array.dtype.name, order="C")


def _dtype_named(name: str) -> DType:
    if name not in _DTYPES:
        raise Error(f"unknown dtype '{name}': choose from {_known_dtypes()}")
    return _DTYPES[name]


def _known_dtypes() -> str:
    return ", ".join(f"{each.dtype.name} ({each.spelling})" for each in ELEMENT_TYPES)
