"""Reads the calibration data, and runs the float model over it to watch each layer's inputs."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.quantization.collectors import ChannelObserver, Collector, MinMax
from oneflow_iree.compiler.quantization.float_model import FloatGraph, FloatModel
from oneflow_iree.compiler.quantization.table import CalibrationTable, checked_range
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.frontend import is_tensor
from oneflow_iree.ir.types import Array
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.transforms.quantization.layers import Layer
from oneflow_iree.transforms.quantization.plans import Calibration
from oneflow_iree.transforms.quantization.rewriting import with_probes

_MOST_SAMPLES = 32


class Batches:
    """Reads the data once, checks it, and keeps a few batches to measure errors on."""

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


def calibrate(
    float_model: FloatModel,
    batches: Iterable[Arguments],
    new_collector: Callable[[], Collector],
    excluded: Collection[str],
) -> CalibrationTable:
    """Excluded layers are calibrated too where they can be, so that the table suits any choice."""
    layers = [layer for layer in float_model.first.layers if not layer.obstacle]
    watchers = {layer.name: _Watcher(layer, new_collector) for layer in layers}

    @functools.cache
    def probed(source: FloatGraph) -> tuple[Specialization, list[tuple[str, int, int]]]:
        graph, probes = with_probes(source.graph, source.layers)
        return float_model.compile_flat(graph), probes

    probed(float_model.first)  # Compiling has progress steps of its own.
    with progress.step("Calibrating"):
        for number, batch in enumerate(batches):
            compiled, probes = probed(float_model.admitting(batch.signature))
            results = compiled.call(batch.arrays)
            for name, activation, position in probes:
                if name not in watchers or watchers[name].observe(activation, results[position]):
                    continue
                if name not in excluded:
                    raise Error(
                        f"calibration batch {number} gives the layer '{name}' a NaN or an "
                        "infinity; leave that batch out, or exclude the layer"
                    )
                del watchers[name]
        if unseen := [name for name, x in watchers.items() if not (x.is_used or name in excluded)]:
            raise Error(f"the calibration data is empty for the layer '{unseen[0]}'")
        return CalibrationTable({name: x.entry() for name, x in watchers.items() if x.is_used})


class _Watcher:
    def __init__(self, layer: Layer, new_collector: Callable[[], Collector]) -> None:
        self.is_used = False
        self._layer = layer
        self._collectors = [new_collector() for _ in layer.activations]
        self._extremes = [MinMax() for _ in layer.activations]
        self._channels = ChannelObserver(layer.weight.channels) if layer.weight else None
        if not all(hasattr(self._collectors[0], name) for name in ("observe", "range")):
            kind = type(self._collectors[0]).__name__
            raise Error(
                f"a collector needs the methods observe(values) and range(); {kind} lacks one"
            )

    def observe(self, activation: int, values: Array) -> bool:
        """False if the values are not finite."""
        if not np.isfinite(values).all():
            return False
        if values.size:
            self.is_used = True
            values.flags.writeable = False  # Other layers see them too.
            self._collectors[activation].observe(values)
            if self._channels:
                self._channels.observe(values.reshape(-1, values.shape[-1]))
            else:
                self._extremes[activation].observe(values)
        return True

    def entry(self) -> Calibration:
        given = [collector.range() for collector in self._collectors]
        try:
            ranges = tuple(map(checked_range, given))
        except ValueError as error:
            raise Error(
                f"the collector of the layer '{self._layer.name}' is wrong: {error}"
            ) from None
        channels = self._channels.result() if self._channels else None
        seen = ranges if channels else tuple(x.range() for x in self._extremes)
        return Calibration(
            ranges, self._layer.weight_digest, channels, () if seen == ranges else seen
        )
