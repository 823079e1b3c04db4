"""The microkernel of attention for a few queries, as in a step of decoding.

They would not fill a vector, so here a vector holds features. The keys and the values stream past
once, a chunk at a time, with a running softmax. They may be float16, and are widened in registers.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from oneflow_iree.backend.cpu.activations import exp
from oneflow_iree.backend.cpu.tiles import add_products, in_rows, multiply_add, splats, sum_of_lanes
from oneflow_iree.ir.types import FLOAT32, FLOAT64
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.kernels import CACHE_LINE, Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, constant, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, as_index, size_as, static
from oneflow_iree.ops.attention import BATCH_MAJOR, PackedHeads

KEYS_AT_A_TIME = 64
MOST_FEATURES = 2048
"""Of a task's queries together, which are on the stack."""
_KEYS_AHEAD = 16


@dataclass(frozen=True)
class FewQueries:
    """A task is one head of one sequence, for `rows` queries."""

    query: PackedHeads
    key: PackedHeads
    value: PackedHeads
    steps: Callable[..., Scalar]
    rows: int
    vectors: int
    lanes: int
    is_limited: bool
    """Whether the length of a last input is the number of keys."""

    def tasks(self, shape: Sequence[Size]) -> Size:
        batch, queries = self.query.batch_and_tokens(shape)
        return batch * self.query.count * (static(queries) // self.rows)

    def __call__(self, task: Scalar, result: Buffer, *inputs: Buffer) -> None:
        _Task(self, task, result, *inputs).run()


class _Task:
    def __init__(self, kernel: FewQueries, index: Scalar, result: Buffer, *inputs: Buffer) -> None:
        self._kernel, self._result = kernel, result
        self._query, self._key, self._value, *self._operands = inputs
        all_keys = kernel.query.batch_and_tokens(self._key.shape)[1]
        self._keys = as_index(self._operands.pop().shape[0] if kernel.is_limited else all_keys)
        heads, self._size = kernel.query.count, kernel.query.size
        blocks = static(kernel.query.batch_and_tokens(result.shape)[1]) // kernel.rows
        self._first_query = index % blocks * kernel.rows
        self._batch, self._head = index // blocks // heads, index // blocks % heads
        self._queries = Buffer.on_stack([kernel.rows, self._size], FLOAT32)
        self._scores = Buffer.on_stack([kernel.rows, KEYS_AT_A_TIME], FLOAT32)
        self._context = Buffer.on_stack([kernel.rows, self._size], FLOAT64)

    def run(self) -> None:
        kernel, rows, lanes = self._kernel, self._kernel.rows, self._kernel.lanes
        with for_(0, rows) as row, for_(0, self._size, lanes) as feature:
            start = self._start(self._query, kernel.query, self._first_query + row)
            query = self._query.flat.load(lanes, start + feature) * kernel.query.scale
            self._queries.store(query, row, feature)
            self._context.store(splats(0, lanes, 1, FLOAT64)[0], row, feature)
        # A finite start keeps a chunk of keys that are all masked with -inf from giving NaNs.
        start_values = [constant(float(np.finfo(FLOAT32).min), FLOAT32)] * rows
        start_values += splats(0, lanes, rows, FLOAT64)
        totals = fori_loop(start_values, (0, self._keys, KEYS_AT_A_TIME), self._add_chunk)[rows:]
        for index, total in enumerate(totals):
            factor = select(self._keys > 0, 1 / sum_of_lanes(total.to(FLOAT32)), 0).to(FLOAT64)
            start = self._row(self._result, self._first_query + index) + self._head * self._size
            with for_(0, self._size, lanes) as feature:
                context = self._context.load(lanes, index, feature) * factor
                self._result.flat.store(context.to(FLOAT32), start + feature)

    def _row(self, x: Buffer, token: Scalar) -> Scalar:
        is_batch_major = self._kernel.query.layout == BATCH_MAJOR
        return x.position(*((self._batch, token) if is_batch_major else (token, self._batch)), 0)

    def _start(self, x: Buffer, heads: PackedHeads, token: Scalar) -> Scalar:
        return self._row(x, token) + self._head * heads.stride + heads.offset

    def _add_chunk(self, first: Scalar, state: list[Scalar]) -> list[Scalar]:
        """What was summed so far is scaled down to the new peaks."""
        lanes, (old_peaks, old_totals) = self._kernel.lanes, in_rows(state, 2)
        count = minimum(self._keys - first, KEYS_AT_A_TIME)
        with for_(0, self._kernel.rows * KEYS_AT_A_TIME, lanes) as place:
            self._scores.flat.store(splats(-math.inf, lanes, 1)[0], place)
        peaks = fori_loop(old_peaks, (0, count, 1), functools.partial(self._score, first))
        fading = [
            exp((x - y).repeated(lanes)).to(FLOAT64) for x, y in zip(old_peaks, peaks, strict=True)
        ]
        # With each weight at most this, a sum of weighted values cannot overflow.
        share = 1 / size_as(KEYS_AT_A_TIME, FLOAT32)

        def weigh(place: Scalar, sums: list[Scalar]) -> list[Scalar]:
            for row, peak in enumerate(peaks):
                weights = exp(self._scores.load(lanes, row, place) - peak) * share
                self._scores.store(weights, row, place)
                sums[row] += weights
            return sums

        sums = fori_loop(splats(0, lanes, len(peaks)), (0, count, lanes), weigh)
        self._add_values(first, count, fading)
        parts = zip(old_totals, fading, sums, strict=True)
        return [*peaks, *(x * y + z.to(FLOAT64) for x, y, z in parts)]

    def _score(self, first: Scalar, place: Scalar, peaks: list[Scalar]) -> list[Scalar]:
        kernel, key, lanes = self._kernel, first + place, self._kernel.lanes
        # One head's features lie too far apart for the processor to see the pattern.
        for x, heads, ahead in (self._key, kernel.key, _KEYS_AHEAD), (self._value, kernel.value, 0):
            start = self._start(x, heads, key + ahead)
            for feature in range(0, self._size, CACHE_LINE // x.dtype.itemsize):
                x.flat.prefetch(start + feature)
        start, features = self._start(self._key, kernel.key, key), range(0, self._size, lanes)
        vectors = [self._key.flat.load(lanes, start + feature).to(FLOAT32) for feature in features]
        for row, peak in enumerate(peaks):
            sums = splats(0, lanes, min(len(vectors), 2))
            for index, (feature, vector) in enumerate(zip(features, vectors, strict=True)):
                query = self._queries.load(lanes, row, feature)
                sums[index % 2] = multiply_add(query, vector, sums[index % 2])
            product = sum_of_lanes(functools.reduce(operator.add, sums)) * kernel.key.scale
            indices = self._batch, self._head, self._first_query + row, key
            others = (x.element(*indices[4 - len(x.shape) :]).to(FLOAT32) for x in self._operands)
            score = kernel.steps(product, *others)
            self._scores.store(score, row, place)
            # This passes over a NaN, which then shows in its own weight.
            peaks[row] = select(score > peak, score, peak)
        return peaks

    def _add_values(self, first: Scalar, count: Scalar, fading: Sequence[Scalar]) -> None:
        kernel, lanes = self._kernel, self._kernel.lanes
        with for_(0, self._size, kernel.vectors * lanes) as feature:
            features = [feature + index * lanes for index in range(kernel.vectors)]

            def values(place: Scalar) -> list[Scalar]:
                start = self._start(self._value, kernel.value, first + place)
                return [self._value.flat.load(lanes, start + at).to(FLOAT32) for at in features]

            zeros = splats(0, lanes, kernel.rows * kernel.vectors)
            tile = add_products(zeros, count, self._scores.element, values)
            for row, sums in enumerate(in_rows(tile, kernel.rows)):
                for at, total in zip(features, sums, strict=True):
                    before = self._context.load(lanes, row, at) * fading[row]
                    self._context.store(before + total.to(FLOAT64), row, at)
