"""Statistics of each channel of an activation, in memory that does not grow with the data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from oneflow_iree.ir.types import Array

_DIRECTIONS = 32
_SKETCH_WIDTH = 96
_ROWS_OF_A_BATCH = 512


@dataclass(frozen=True, eq=False)
class Channels:
    rows: int
    """How many values of each channel were seen."""
    low: Array
    high: Array
    mean: Array
    deviation: Array
    directions: Array
    """[channels, n]: the main ways in which the channels vary together, each at its deviation."""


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
