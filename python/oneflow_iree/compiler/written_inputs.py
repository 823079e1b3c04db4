"""Gives the caller's own tensors the values that a program wrote to its inputs in place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oneflow_iree.frontend import import_oneflow, to_tensor
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error


def check_writable(written: Sequence[int], tensors: Sequence[Any], arrays: Sequence[Array]) -> None:
    """A trace takes each input to be contiguous, and to have memory of its own."""
    for index in written:
        tensor, array = tensors[index], arrays[index]
        is_array = isinstance(tensor, np.ndarray)
        others = (i for i, x in enumerate(arrays) if i != index and np.shares_memory(x, array))
        if is_array and not tensor.flags.writeable:
            problem = "is read-only"
        elif not (tensor.flags.c_contiguous if is_array else tensor.is_contiguous()):
            problem = "is not contiguous"
        elif not is_array and tensor.requires_grad and import_oneflow().is_grad_enabled():
            problem = "requires grad"
        elif (other := next(others, None)) is not None:
            problem = f"shares its memory with input {other}"
        else:
            continue
        raise Error(f"the program changes input {index} in place, which {problem}; pass a copy")


def write_back(written: Sequence[int], tensors: Sequence[Any], values: Sequence[Array]) -> None:
    for index, value in zip(written, values, strict=True):
        if isinstance(tensor := tensors[index], np.ndarray):
            tensor[...] = value
        elif value.size:
            (tensor.to_local() if tensor.is_global else tensor).copy_(to_tensor(value))
