"""Reads .npy and .npz files, never through pickle."""

from __future__ import annotations

import io
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from oneflow_iree.ir.types import ELEMENT_TYPES, Array
from oneflow_iree.models.names import array_file, has_suffix
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, read_bytes
from oneflow_iree.support.process import physical_memory

KNOWN_DTYPES = ", ".join(f"{each.dtype.name} ({each.spelling})" for each in ELEMENT_TYPES)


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
