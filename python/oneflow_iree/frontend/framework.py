"""Imports OneFlow on demand, converts its tensors, and patches it for a while."""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from oneflow_iree.ir.types import Array, element_type
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error, MissingFrameworkError


def import_oneflow() -> Any:
    if flow := sys.modules.get("oneflow"):
        return flow
    try:
        with progress.step("Importing OneFlow"):
            return importlib.import_module("oneflow")
    except ImportError as error:
        raise _missing_oneflow(str(error)) from error


def require_oneflow() -> None:
    """For a process that leaves importing it to its workers."""
    if not has_oneflow():
        raise _missing_oneflow("it is not installed")


def has_oneflow() -> bool:
    return find_spec("oneflow") is not None


def _missing_oneflow(cause: str) -> MissingFrameworkError:
    return MissingFrameworkError(
        f"OneFlow cannot be imported ({cause}); capture and eager execution need OneFlow 0.9.0, "
        "which runs on Python 3.10 on x86-64 Linux. The `oneflow-iree` command sets that up by "
        "itself, and bundles, saved graphs and .mlir files compile and run without it"
    )


def is_tracing() -> bool:
    """Whether OneFlow's ops are lazy. That holds for one thread, so hooks spare the others."""
    return bool(sys.modules["oneflow"]._oneflow_internal.lazy_mode.is_enabled())


def is_oneflow_tensor(value: object) -> bool:
    flow = sys.modules.get("oneflow")
    return flow is not None and isinstance(value, flow.Tensor)


def is_global(value: Any) -> bool:
    return is_oneflow_tensor(value) and bool(value.is_global)


def check_placement(placement: Any) -> None:
    ranks, own = placement.ranks.ravel().tolist(), sys.modules["oneflow"].env.get_rank()
    if ranks != [own]:
        raise Error(
            f"a global tensor is placed on the ranks {ranks}, but a compiled model runs on one "
            f'rank; place the model and its inputs on flow.placement("cpu", ranks=[{own}])'
        )
    if placement.type != "cpu":
        raise Error(
            f"a global tensor is placed on {placement.type}, but programs are traced on the CPU; "
            f'use flow.placement("cpu", ranks=[{own}])'
        )


def local_part(tensor: Any) -> Any:
    """Of an eager tensor. It shares the memory."""
    if not tensor.is_global:
        return tensor
    check_placement(tensor.placement)
    with sys.modules["oneflow"]._oneflow_internal.lazy_mode.guard(False):
        return tensor.to_local()


def is_tensor(value: object) -> bool:
    """Whether `value` is a OneFlow tensor or a NumPy array."""
    return isinstance(value, np.ndarray) or is_oneflow_tensor(value)


def to_array(tensor: Any) -> Array:
    """A tensor or an array as a NumPy array in the machine's byte order. It may share memory.

    bfloat16 gives a copy in float32.
    """
    if not isinstance(tensor, np.ndarray):
        tensor = local_part(tensor).numpy()
    elif type(tensor) is not np.ndarray and np.ma.is_masked(tensor):  # type: ignore[no-untyped-call]
        raise Error(
            "a masked array has elements without a value, which a tensor cannot have; "
            "pass array.filled(value), and the mask as another input if the program needs it"
        )
    return np.asarray(tensor, element_type(tensor.dtype.newbyteorder("=")).dtype)


def to_tensor(array: Array) -> Any:
    """A copy of an array as a OneFlow tensor."""
    flow = import_oneflow()
    return flow.tensor(np.array(array, order="C"), dtype=getattr(flow, array.dtype.name))


@contextmanager
def replaced(owner: Any, name: str, replacement: object) -> Iterator[None]:
    original = vars(owner).get(name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if original is None:
            delattr(owner, name)  # It was inherited.
        else:
            setattr(owner, name, original)


@contextmanager
def replaced_in_thread(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    """For a function or a property. Other threads keep the original."""
    original, thread = getattr(owner, name), threading.get_ident()

    def chosen() -> Any:
        return replacement if threading.get_ident() == thread else original

    def function(*args: Any, **kwargs: Any) -> Any:
        return chosen()(*args, **kwargs)

    attribute = property(lambda x: chosen().__get__(x), lambda x, y: chosen().__set__(x, y))
    with replaced(owner, name, attribute if isinstance(replacement, property) else function):
        yield


@contextmanager
def gradients_put_aside(tensors: Iterable[Any]) -> Iterator[None]:
    earlier = [(x, x.grad) for x in tensors if x.requires_grad]
    for tensor, _ in earlier:
        tensor.grad = None
    try:
        yield
    finally:
        for tensor, gradient in earlier:
            # An nn.Graph's own trace leaves a lazy one, which has no values and cannot be set.
            tensor.grad = None if gradient is None or gradient.is_lazy else gradient
