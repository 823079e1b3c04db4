"""The arrays that `--input` names: a shape to fill at random, or a file."""

from __future__ import annotations

import re

import numpy as np

from oneflow_iree.ir.types import ELEMENT_TYPES, Array, DType
from oneflow_iree.models.array_files import KNOWN_DTYPES, read_array
from oneflow_iree.models.inputs import random_array
from oneflow_iree.models.names import array_file
from oneflow_iree.support.errors import Error

_DTYPES = {name: each.dtype for each in ELEMENT_TYPES for name in (each.spelling, each.dtype.name)}
# `float` and `int` are left out: NumPy and OneFlow give them different widths.
_ALIASES = {"half": "f16", "fp16": "f16", "fp32": "f32", "double": "f64", "long": "i64"}
_MODULE = re.compile(r"\b(?:oneflow|flow|torch|numpy|np)\.")
_WRAPPER = re.compile(r"tensor<(.*)>|size\((.*)\)(.*)")
_SEPARATOR = re.compile(r"\s*([x,:()\[\]])\s*")
_SIZES = r"[0-9]+(?:[x,][0-9]+)*"
_SPEC = re.compile(
    rf"(?P<shape>scalar|{_SIZES}|\((?:{_SIZES},?)?\)|\[(?:{_SIZES},?)?\])"
    r"(?:[x:](?P<dtype>[a-z]\w*))?"
)


def input_array(spec: str, rng: np.random.Generator, default_dtype: str = "float32") -> Array:
    """Make the array for a spec such as `1x3x224x224`, `2,8:int64`, `scalar` or `x.npy`."""
    if array_file(spec):
        return read_array(spec)
    try:
        shape, dtype = parse_shape(spec)
        return random_array(shape, _dtype_named(dtype or default_dtype), rng)
    except ValueError as error:
        raise Error(f"cannot make the input '{spec.strip()}': {error}") from error


def parse_shape(spec: str) -> tuple[tuple[int, ...], str | None]:
    """The sizes, and the name of the dtype if there is one."""
    spec = spec.strip()
    text = _MODULE.sub("", spec.lower().replace("\N{MULTIPLICATION SIGN}", "x"))
    if wrapped := _WRAPPER.fullmatch(text):
        text = "".join(wrapped.groups(""))
    # A bare element type is how MLIR, and so our own messages, spell a 0-d tensor.
    match = _SPEC.fullmatch(f"scalar:{text}" if text in _DTYPES else _SEPARATOR.sub(r"\1", text))
    if match is None:
        raise Error(
            f"cannot understand the input '{spec}': give a shape and an optional dtype "
            "(1x3x224x224, 2x8xi64, scalar:int32), or a .npy or .npz file"
        )
    shape = match["shape"]
    if "," in shape and re.search(r"x|,0[0-9]", shape):
        raise Error(
            f"cannot tell whether a comma in the input '{spec}' separates sizes or thousands: "
            "write each size in digits alone, with x between them, as in 1000x3"
        )
    return tuple(map(int, re.findall("[0-9]+", shape))), match["dtype"]


def _dtype_named(name: str) -> DType:
    if (dtype := _DTYPES.get(_ALIASES.get(name, name))) is None:
        raise Error(f"unknown dtype '{name}': choose from {KNOWN_DTYPES}")
    return dtype
