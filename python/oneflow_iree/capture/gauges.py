"""Readings of what a program can change without a write that `Reach` would see."""

from __future__ import annotations

import random
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import numpy as np

from oneflow_iree.capture.framework import import_oneflow
from oneflow_iree.capture.holders import Gauge, Holder, checksum
from oneflow_iree.capture.libraries import position_of
from oneflow_iree.capture.reach import Reach, generator_of

_SMALL_TENSOR = 16


def gauges_of(reach: Reach, is_in_child: bool) -> Iterable[Holder]:
    if is_in_child or "random" in reach.attributes:  # Otherwise another thread may be drawing.
        yield from (generator_of(x.__self__, "") for x in (random.random, np.random.rand))  # type: ignore[attr-defined]
    if is_in_child:
        yield from _tensors_memory(reach)
        return
    for name, stream in reach.streams:
        if gauge := position_of(stream):
            gauge.name = name
            yield gauge


def _tensors_memory(reach: Reach) -> Iterable[Holder]:
    """A program can count in one through `numpy()`, which leaves no op in the trace."""
    is_exposed, flow = "numpy" in reach.attributes, import_oneflow()
    for holder, content in reach.contents.items():
        for key, x in content.items():
            if not issubclass(type(x), flow.Tensor) or x.is_lazy:
                continue
            with suppress(Exception):  # NumPy lacks its dtype.
                if x.numel() <= _SMALL_TENSOR:
                    yield Gauge(x, holder.name_of(key), x.numpy().tobytes)
                elif is_exposed and not isinstance(x, flow.nn.Parameter):
                    yield Gauge(x, holder.name_of(key), partial(checksum, x.numpy()))
