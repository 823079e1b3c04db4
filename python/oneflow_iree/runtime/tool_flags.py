"""Weights and arrays as files, and the flags by which IREE's programs read them.

The flags name the files without their folder, so that none holds a path that needs quoting.
"""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from oneflow_iree.ir.graph import PARAMETER_SCOPE
from oneflow_iree.ir.types import Array, element_type
from oneflow_iree.runtime.parameters import parameter_index
from oneflow_iree.support.errors import Error

_MODULE, _WEIGHTS = "module.vmfb", "weights.irpa"


def thread_flag(threads: int | None) -> str:
    """None leaves it to IREE, which pins a thread to each physical core of one NUMA node.

    A count pins none: IREE would give each of several processes the same first cores.
    """
    return f"--task_topology_group_count={threads or 0}"


def write_module(folder: Path, module: bytes) -> list[str]:
    (folder / _MODULE).write_bytes(module)
    return [f"--module={_MODULE}"]


def write_weights(folder: Path, parameters: Mapping[str, Array]) -> list[str]:
    if not parameters:
        return []
    try:
        parameter_index(parameters).create_archive_file(str(folder / _WEIGHTS))
    except TypeError:
        raise Error(f"IREE cannot write to {folder}, whose path is not UTF-8") from None
    except RuntimeError as error:
        raise Error(f"cannot write the weights in {folder}; is its disk full? ({error})") from error
    return [f"--parameters={PARAMETER_SCOPE}={_WEIGHTS}"]


def write_inputs(folder: Path, inputs: Sequence[Array]) -> list[str]:
    passed = enumerate(array for array in inputs if array.size)
    return [f"--input={write_raw(folder / f'input{i}.bin', array)}" for i, array in passed]


def npy_content(array: Array) -> bytes:
    """Given a file, NumPy would say nothing if its last block did not fit on the disk."""
    content = io.BytesIO()
    np.save(content, np.asarray(array, order="C"), allow_pickle=False)
    return content.getvalue()


def write_raw(file: Path, array: Array) -> str:
    file.write_bytes(array.tobytes())
    return raw_name(array, file.name)


def raw_name(array: Array, file_name: str) -> str:
    """How a flag names the array whose bytes are in a file: `2x3xf32=@file`."""
    layout = "x".join([*map(str, array.shape), element_type(array.dtype).storage])
    return f"{layout}=@{file_name}"
