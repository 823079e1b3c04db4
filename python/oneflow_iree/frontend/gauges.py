"""Readings of what a program can change without a write that `Reach` would see."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.frontend.holders import Elements, Gauge, Holder, checksum
from oneflow_iree.frontend.hooks import replaced
from oneflow_iree.frontend.libraries import position_of
from oneflow_iree.frontend.reach import Reach, generator_of

_SMALL_TENSOR = 16


def gauges_of(reach: Reach, is_in_child: bool) -> Iterable[Holder]:
    if is_in_child or "random" in reach.attributes:  # Otherwise another thread may be drawing.
        yield from (generator_of(x.__self__, "") for x in (random.random, np.random.rand))  # type: ignore[attr-defined]
    if is_in_child:
        yield from _small_tensors(reach)
        return
    for name, stream in reach.streams:
        if gauge := position_of(stream):
            gauge.name = name
            yield gauge


def _small_tensors(reach: Reach) -> Iterable[Holder]:
    for name, tensor in _tensors(reach):
        with suppress(Exception):  # NumPy lacks its dtype.
            if tensor.numel() <= _SMALL_TENSOR:
                yield Gauge(tensor, name, tensor.numpy().tobytes)


class Memories:
    """A program can count in a tensor through NumPy, which leaves no op in the trace."""

    def __init__(self, reach: Reach) -> None:
        self._arrays = [x.target for x in reach.contents if isinstance(x, Elements)]
        self._views: list[tuple[str, Any, Any]] = []
        for name, tensor in _tensors(reach) if self._arrays or "numpy" in reach.attributes else ():
            with suppress(Exception):  # NumPy lacks its dtype.
                self._views.append((name, tensor, tensor.numpy()))

    @contextmanager
    def watching(self) -> Iterator[None]:
        original = import_oneflow().Tensor.numpy

        def numpy(*args: Any, **kwargs: Any) -> Any:
            self._arrays.append(array := original(*args, **kwargs))
            return array

        with replaced(import_oneflow().Tensor, "numpy", numpy) if self._views else nullcontext():
            yield

    def gauges(self) -> Iterator[Holder]:
        """For the tensors whose memory the program has had as an array."""
        for name, tensor, view in self._views:
            if any(np.may_share_memory(view, array) for array in self._arrays):
                yield Gauge(tensor, name, partial(checksum, view))


def _tensors(reach: Reach) -> Iterator[tuple[str, Any]]:
    tensor = import_oneflow().Tensor
    for holder, content in reach.contents.items():
        for key, x in content.items():
            if issubclass(type(x), tensor) and not x.is_lazy:
                yield holder.name_of(key), x
