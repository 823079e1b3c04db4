"""Reads calibration data once, checks it, and keeps a few batches to measure errors on."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.frontend import is_tensor
from oneflow_iree.support.errors import Error

_MOST_SAMPLES = 32


class Batches:
    def __init__(self, given: Iterable[Any], kwargs: Mapping[str, Any] | None) -> None:
        if is_tensor(given) or isinstance(given, str | Mapping) or not _is_iterable(given):
            raise Error(
                "the batches are an iterable of input tuples, such as [(x,), (y,)], "
                f"not a value of type {type(given).__name__}"
            )
        self.samples: list[Arguments] = []
        """Drawn evenly from the batches that were read."""
        self._given = enumerate(given)
        self._kwargs = dict(kwargs or {})
        self._random = random.Random(0)
        first = self._read()
        if first is None:
            raise Error("the calibration data is empty: give at least one batch of inputs")
        self.first = first

    def __iter__(self) -> Iterator[Arguments]:
        yield self.first
        while batch := self._read():
            yield batch

    def _read(self) -> Arguments | None:
        for index, item in self._given:
            batch = self._as_arguments(item)
            _check(batch, index)
            # A loader may fill the same arrays again.
            batch = replace(batch, arrays=[array.copy() for array in batch.arrays])
            if index < _MOST_SAMPLES:
                self.samples.append(batch)
            elif (place := self._random.randrange(index + 1)) < _MOST_SAMPLES:
                self.samples[place] = batch
            return batch
        return None

    def _as_arguments(self, item: Any) -> Arguments:
        if isinstance(item, Mapping):
            return Arguments.of((), {**self._kwargs, **item})
        return Arguments.of(item if isinstance(item, tuple | list) else (item,), self._kwargs)


def _is_iterable(given: object) -> bool:
    return isinstance(given, Iterable) or hasattr(given, "__getitem__")


def _check(batch: Arguments, index: int) -> None:
    if not any(array.size for array in batch.arrays):
        raise Error(f"calibration batch {index} is empty: it is {batch.signature}")
    for position, array in enumerate(batch.arrays):
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise Error(
                f"input {position} of calibration batch {index} has a NaN or an infinity; "
                "calibration data must be finite"
            )
