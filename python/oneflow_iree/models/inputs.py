"""The arrays that `--input` names: a shape to fill at random, or a .npy or .npz file.

No file is read through pickle.
"""

from __future__ import annotations

import io
import math
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from oneflow_iree.ir.types import ELEMENT_TYPES, Array, DType, TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, array_file, has_suffix, read_bytes
from oneflow_iree.support.process import physical_memory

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

# Integer inputs are mostly indices, and these are in range for all but the smallest tables.
_INTEGER_LIMIT = 8
_PATCHES_PER_AXIS = 4
# Values are drawn as float64, in two arrays that are then added.
_BYTES_TO_DRAW_AN_ELEMENT = 24

KNOWN_DTYPES = ", ".join(f"{each.dtype.name} ({each.spelling})" for each in ELEMENT_TYPES)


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


def random_array(shape: tuple[int, ...], dtype: DType, rng: np.random.Generator) -> Array:
    """Values that a model responds to: booleans, integers up to 7, or floats of variance 1."""
    if math.prod(max(size, 1) for size in shape) * _BYTES_TO_DRAW_AN_ELEMENT > physical_memory():
        raise Error(
            f"an input of {TensorType(shape, dtype)} is too large for this machine's memory"
        )
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(_INTEGER_LIMIT, size=shape), dtype)
    # Pooling averages noise away, so with noise alone every input gives nearly the same output.
    noise = rng.standard_normal(shape)
    return np.asarray((noise + _patches(shape, rng)) * np.sqrt(0.5), dtype)


def _patches(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Draw a coarse grid of values, and stretch it to `shape`."""
    values = rng.standard_normal(tuple(min(size, _PATCHES_PER_AXIS) for size in shape))
    for axis, size in enumerate(shape):
        values = values.take(np.arange(size) * values.shape[axis] // max(size, 1), axis)
    return values


def read_array(spec: PathName) -> Array:
    """The array in `FILE.npy`, `FILE.npz` or `FILE.npz:NAME`, C-ordered and in native order."""
    file, name = array_file(spec) or (os.fspath(spec), None)
    content = _member(file, name) if has_suffix(file, ".npz") else read_bytes(file)
    shown = file if name is None else f"{file}:{name}"
    try:
        array: Array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # NumPy lets the errors of Python's own parser through.
        raise Error(f"'{shown}' is not a .npy file of numbers: {error}") from error
    if array.dtype.name not in (each.dtype.name for each in ELEMENT_TYPES):
        raise Error(f"'{shown}' holds {array.dtype.name}, which is not one of {KNOWN_DTYPES}")
    return np.asarray(array, array.dtype.name, order="C")


def one_for_each_array(specs: Sequence[PathName], parameters: Sequence[str] = ()) -> list[str]:
    """Spell out each .npz file whose names give its arrays' order.

    Those are NumPy's own `arr_0`, `arr_1` and so on, or the next of `parameters`.
    """
    spelt: list[str] = []
    for spec in (os.fspath(each) for each in specs):
        file, name = array_file(spec) or ("", None)
        held = []
        if name is None and has_suffix(file, ".npz"):
            with _archive(file) as archive:
                held = list(_members(archive))
        orders = ([f"arr_{i}" for i in range(len(held))], parameters[len(spelt) :][: len(held)])
        order = next((x for x in orders if sorted(x) == sorted(held)), [])
        spelt += [f"{file}:{each}" for each in order] or [spec]
    return spelt


def _member(file: str, name: str | None) -> bytes:
    with _archive(file) as archive:
        members = _members(archive)
        if name is None and len(members) == 1:
            (name,) = members
        if not members:
            raise Error(f"'{file}' holds no array")
        if name not in members:
            problem = "in no known order" if name is None else f"but not {name}"
            raise Error(
                f"'{file}' holds {', '.join(members)}, {problem}: "
                f"name each array, as in {file}:{next(iter(members))}"
            )
        if members[name].file_size > physical_memory():
            raise Error(f"'{file}:{name}' is too large for this machine's memory")
        return archive.read(members[name])


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {each.filename.removesuffix(".npy"): each for each in archive.infolist()}


@contextmanager
def _archive(file: str) -> Iterator[zipfile.ZipFile]:
    content = read_bytes(file)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield archive
    except Error:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise Error(f"'{file}' is not a whole .npz file: {error}") from error
