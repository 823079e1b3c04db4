"""Reads the calibration data, and runs the float model over it to watch each layer's inputs.

No collector keeps the values that it sees, so memory does not grow with the data.
"""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Protocol, TypeAlias

import numpy as np

from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.quantization.float_model import FloatGraph, FloatModel
from oneflow_iree.compiler.quantization.table import CalibrationTable, checked_range
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.frontend import is_tensor
from oneflow_iree.ir.types import Array
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.transforms.quantization.layers import Layer
from oneflow_iree.transforms.quantization.plans import Calibration, Channels
from oneflow_iree.transforms.quantization.rewriting import with_probes

Method: TypeAlias = "str | Callable[[], Collector]"

_MOST_SAMPLES = 32
_DEFAULT_PERCENTILE = 99.999

_DROPPED_BITS = 15
_BINS_OF_ONE_SIGN = 1 << (31 - _DROPPED_BITS)
_FINITE_BINS = 0x7F800000 >> _DROPPED_BITS
_ENTROPY_BINS = 2048

_DIRECTIONS = 32
_SKETCH_WIDTH = 96
_ROWS_OF_A_BATCH = 512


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


class Collector(Protocol):
    def observe(self, values: Array) -> None:
        """See the float32 values that one input of a layer has for one batch."""

    def range(self) -> tuple[float, float]:
        """The lowest and the highest value that int8 should represent."""


def collector_factory(method: Method, percentile: float | None) -> Callable[[], Collector]:
    if percentile is not None and method != "percentile":
        raise Error("a percentile is only for the method 'percentile'")
    if method == "percentile":
        percent = _DEFAULT_PERCENTILE if percentile is None else percentile
        if not (isinstance(percent, Real) and 50 < float(percent) <= 100):
            raise Error(f"the percentile must be over 50 and at most 100, not {percent!r}")
        return functools.partial(Percentile, float(percent))
    if callable(method):
        return method
    if method not in ("minmax", "entropy"):
        raise Error(
            f"there is no method {method!r}; give 'minmax', 'entropy', 'percentile' "
            "or a class of collectors"
        )
    return MinMax if method == "minmax" else Entropy


class MinMax:
    def __init__(self) -> None:
        self._low, self._high = math.inf, -math.inf

    def observe(self, values: Array) -> None:
        self._low = min(self._low, float(values.min()))
        self._high = max(self._high, float(values.max()))

    def range(self) -> tuple[float, float]:
        return self._low, self._high


class _Histogram(MinMax):
    """Counts values by their leading bits: bins of 0.4% or less, whatever range comes later."""

    def __init__(self) -> None:
        super().__init__()
        self._counts = np.zeros(2 * _BINS_OF_ONE_SIGN, np.int64)

    def observe(self, values: Array) -> None:
        super().observe(values)
        bins = np.ravel(values, "K").view(np.uint32) >> _DROPPED_BITS
        self._counts += np.bincount(bins, minlength=len(self._counts))

    def _by_sign(self) -> tuple[Array, Array, Array]:
        """The bins' edges, and the counts of positive and of negative values. Zeros are left out,
        since any range holds them exactly."""
        edges = (np.arange(_FINITE_BINS, dtype=np.uint32) << _DROPPED_BITS).view(np.float32)
        counts = self._counts.reshape(2, -1)[:, :_FINITE_BINS].copy()
        counts[:, 0] = 0
        return np.append(edges.astype(float), np.finfo(np.float32).max), counts[0], counts[1]


class Percentile(_Histogram):
    """Cuts the same share of the values from each end."""

    def __init__(self, percent: float) -> None:
        super().__init__()
        self._share = 1 - percent / 100

    def range(self) -> tuple[float, float]:
        edges, positive, negative = self._by_sign()
        spare = self._share * (positive.sum() + negative.sum())

        def limit(counts: Array) -> float:
            return float(edges[np.searchsorted(counts.cumsum(), counts.sum() - spare) + 1])

        return max(self._low, -limit(negative)), min(self._high, limit(positive))


class Entropy(_Histogram):
    """Cuts where the distribution of magnitudes loses least, by Kullback-Leibler divergence."""

    def range(self) -> tuple[float, float]:
        edges, positive, negative = self._by_sign()
        largest = max(self._high, -self._low)
        below = np.append(0, (positive + negative).cumsum())
        if not below[-1]:
            return self._low, self._high
        even_edges = np.linspace(0, largest, _ENTROPY_BINS + 1)
        counts = np.diff(np.interp(even_edges[:-1], edges, below), append=below[-1])
        levels = 128 if self._low < 0 < self._high else 256
        cuts = range(_ENTROPY_BINS, levels - 1, -8)
        limit = even_edges[min(cuts, key=lambda cut: _divergence(counts, cut, levels))]
        return max(self._low, -limit), min(self._high, limit)


def _divergence(counts: Array, cut: int, levels: int) -> float:
    clipped = counts[:cut].copy()
    clipped[-1] += counts[cut:].sum()
    is_used, level = clipped > 0, np.arange(cut) * levels // cut
    spread = np.bincount(level, counts[:cut]) / np.maximum(np.bincount(level, is_used), 1)
    # Both are shares of all values, so that what is cut off counts as lost.
    wanted, coarse = clipped[is_used], np.maximum(spread[level][is_used], 1e-4)
    return float(wanted @ np.log(wanted / coarse))


class ChannelObserver:
    """The covariance is never formed: its product with a fixed random matrix stands for it."""

    def __init__(self, count: int) -> None:
        self._rng = np.random.default_rng(0)
        width = min(count, _SKETCH_WIDTH)
        self._test = np.linalg.qr(self._rng.standard_normal((count, width)))[0]
        self._sketch = np.zeros((count, width))
        self._low, self._high = np.full(count, np.inf), np.full(count, -np.inf)
        self._sum, self._squares = np.zeros(count), np.zeros(count)
        self._rows = 0

    def observe(self, rows: Array) -> None:
        self._low = np.minimum(self._low, rows.min(0))
        self._high = np.maximum(self._high, rows.max(0))
        self._rows += len(rows)
        picked = self._rng.choice(len(rows), min(len(rows), _ROWS_OF_A_BATCH), replace=False)
        sample, weight = rows[picked].astype(float), len(rows) / len(picked)
        self._sum += weight * sample.sum(0)
        self._squares += weight * np.square(sample).sum(0)
        self._sketch += weight * (sample.T @ (sample @ self._test))

    def result(self) -> Channels:
        mean = self._sum / self._rows
        variance = np.maximum(self._squares / self._rows - mean**2, 0)
        sketch = self._sketch / self._rows - np.outer(mean, mean @ self._test)
        # Nyström's approximation of the covariance is `root @ root.T`.
        values, vectors = np.linalg.eigh(self._test.T @ sketch)
        kept = values > 1e-12 * self._squares.max() / self._rows
        root = sketch @ (vectors[:, kept] / np.sqrt(values[kept]))
        strongest = np.linalg.eigh(root.T @ root)[1][:, ::-1][:, :_DIRECTIONS]
        arrays = (self._low, self._high, mean, np.sqrt(variance), root @ strongest)
        return Channels(self._rows, *(np.ascontiguousarray(x, np.float32) for x in arrays))
