"""The microkernel of attention for many queries. `few_queries.py` has the one for decoding.

Each lane is one query, so a softmax needs no sum across lanes, and both products take single
elements of the keys and values where they lie. Only the queries and the context are transposed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from oneflow_iree.backend.cpu.activations import exp
from oneflow_iree.backend.cpu.tiles import (
    add_products,
    ceil_div,
    clamped_indices,
    in_lockstep,
    in_rows,
    splats,
    transposed,
)
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop, only_if
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.reductions import is_within
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, as_index, size_as
from oneflow_iree.ops.attention import (
    BATCH_MAJOR,
    PackedHeads,
)

_KEYS_AT_A_TIME = 48
_KEYS_OF_A_BLOCK = 32 * _KEYS_AT_A_TIME
"""A sum over more keys would drift."""
_FLOATS_ON_STACK = 7680


def _in_whole_squares(head_size: int, lanes: int) -> int:
    """The queries and the context are transposed in squares of vectors."""
    return head_size + -head_size % lanes


def most_queries(head_size: int, lanes: int) -> int:
    """How many queries fit on the stack, with their context, their scores and a row of a mask."""
    return _FLOATS_ON_STACK // (2 * _in_whole_squares(head_size, lanes) + _KEYS_AT_A_TIME + 1)


@dataclass(frozen=True)
class ManyQueries:
    """A task is one head of one sequence, for as many queries as its vectors hold."""

    query: PackedHeads
    key: PackedHeads
    value: PackedHeads
    steps: Callable[..., Scalar]
    """Gives a score from its product and an element of each operand."""
    rows: int
    vectors: int
    lanes: int
    is_limited: bool = False
    """Whether the length of a last input is the number of keys."""

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def tasks(self, shape: Sequence[Size]) -> Size:
        batch, queries = self.query.batch_and_tokens(shape)
        return batch * self.query.count * ceil_div(queries, self.width)

    def __call__(self, task: Scalar, result: Buffer, *inputs: Buffer) -> None:
        _Task(self, task, result, *inputs).run()


class _Task:
    def __init__(self, kernel: ManyQueries, index: Scalar, result: Buffer, *inputs: Buffer) -> None:
        self._kernel, self._result = kernel, result
        self._query, self._key, self._value, *self._operands = inputs
        all_keys = kernel.query.batch_and_tokens(self._key.shape)[1]
        self._keys = self._operands.pop().shape[0] if kernel.is_limited else all_keys
        self._query_count = as_index(kernel.query.batch_and_tokens(result.shape)[1])
        blocks = ceil_div(self._query_count, kernel.width)
        self._first_query = index % blocks * kernel.width
        self._batch, self._head = (
            index // blocks // kernel.query.count,
            index // blocks % kernel.query.count,
        )
        # With each weight at most this, a sum of weighted values cannot overflow.
        self._share = 1 / size_as(self._keys, FLOAT32)
        self._starts = range(0, kernel.width, kernel.lanes)
        features = _in_whole_squares(kernel.query.size, kernel.lanes)
        self._queries, self._context, self._scores, self._lanes = (
            Buffer.on_stack([rows, kernel.width], FLOAT32)
            for rows in (features, features, _KEYS_AT_A_TIME, 1)
        )

    def run(self) -> None:
        kernel, keys = self._kernel, self._keys
        self._load_queries()
        # A finite start keeps a chunk of keys that are all masked with -inf from giving NaNs.
        peaks = splats(float(np.finfo(FLOAT32).min), kernel.lanes, kernel.vectors)

        def inverse(total: Scalar) -> Scalar:
            """Without keys, the context is an empty sum."""
            return 1 / total if isinstance(keys, int) else select(keys > 0, 1 / total, 0)

        if is_within(keys, _KEYS_OF_A_BLOCK):
            _, totals = self._sum_block(as_index(0), as_index(keys), peaks)
            self._write_context([inverse(total) for total in totals])
            return

        def add_block(first: Scalar, state: list[Scalar]) -> list[Scalar]:
            """The result holds the sum of the blocks so far, and the last one divides it."""
            old_peaks, old_totals = in_rows(state, 2)
            stop = minimum(first + _KEYS_OF_A_BLOCK, keys)
            new_peaks, sums = self._sum_block(first, stop, old_peaks)
            fading = [exp(x - y) for x, y in zip(old_peaks, new_peaks, strict=True)]
            totals = [x * y + z for x, y, z in zip(old_totals, fading, sums, strict=True)]
            factors = [select(stop.equals(keys), inverse(total), 1) for total in totals]
            with only_if(first > 0):
                self._add_result_to_context(fading)
            self._write_context(factors)
            return [*new_peaks, *totals]

        zeros = splats(0, kernel.lanes, kernel.vectors)
        fori_loop([*peaks, *zeros], (0, maximum(as_index(keys), 1), _KEYS_OF_A_BLOCK), add_block)

    def _sum_block(
        self, start: Scalar, stop: Scalar, peaks: Sequence[Scalar]
    ) -> list[Sequence[Scalar]]:
        """Sums the context of these keys from zero. Gives the new peaks and the weights' totals."""
        zeros = splats(0, self._kernel.lanes, self._kernel.vectors)
        with for_(0, self._kernel.query.size) as feature:
            self._set_row(self._context, feature, zeros)

        def add_chunk(first: Scalar, state: list[Scalar]) -> list[Scalar]:
            return self._add_keys(first, minimum(stop - first, _KEYS_AT_A_TIME), *in_rows(state, 2))

        return in_rows(fori_loop([*peaks, *zeros], (start, stop, _KEYS_AT_A_TIME), add_chunk), 2)

    def _position(self, x: Buffer, heads: PackedHeads, token: Scalar) -> Scalar:
        is_batch_major = self._kernel.query.layout == BATCH_MAJOR
        rows = (self._batch, token) if is_batch_major else (token, self._batch)
        return x.position(*rows, self._head * heads.stride + heads.offset)

    def _query_at(self, lane: Scalar) -> Scalar:
        return minimum(self._first_query + lane, self._query_count - 1)

    def _row(self, buffer: Buffer, row: Scalar) -> list[Scalar]:
        return [buffer.load(self._kernel.lanes, row, start) for start in self._starts]

    def _set_row(self, buffer: Buffer, row: Scalar, vectors: Sequence[Scalar]) -> None:
        for start, vector in zip(self._starts, vectors, strict=True):
            buffer.store(vector, row, start)

    def _load_queries(self) -> None:
        kernel, lanes = self._kernel, self._kernel.lanes
        with self._each_square() as (feature, lane, within):
            rows = (self._query_at(lane + i) for i in range(lanes))
            starts = (self._position(self._query, kernel.query, row) + feature for row in rows)
            for i, vector in enumerate(
                transposed([within(self._query).load(lanes, at) for at in starts])
            ):
                self._queries.store(vector * kernel.query.scale, feature + i, lane)

    @contextmanager
    def _each_square(self) -> Iterator[tuple[Scalar, Scalar, Callable[[Buffer], Buffer]]]:
        """Its first feature and lane, and a tensor's elements without those past the head's end."""
        size, lanes = self._kernel.query.size, self._kernel.lanes
        with for_(0, self._kernel.width, lanes) as lane, for_(0, size, lanes) as feature:
            yield (
                feature,
                lane,
                lambda x: x.flat.first_lanes(size - feature, lanes) if size % lanes else x.flat,
            )

    def _add_keys(
        self, first: Scalar, count: Scalar, peaks: Sequence[Scalar], totals: Sequence[Scalar]
    ) -> list[Scalar]:
        """What was summed so far is scaled down to the new peaks."""
        self._write_products(first, count)

        def score(key: Scalar, highest: list[Scalar]) -> list[Scalar]:
            self._prefetch(first + key)
            products = (x * self._kernel.key.scale for x in self._row(self._scores, key))
            others = (self._operand_row(operand, first + key) for operand in self._operands)
            scores = list(map(self._kernel.steps, products, *others))
            self._set_row(self._scores, key, scores)
            # This passes over a NaN, which then shows in its own weight.
            return [select(x > y, x, y) for x, y in zip(scores, highest, strict=True)]

        new_peaks = fori_loop(peaks, (0, count, 1), score)

        def weigh(key: Scalar, sums: list[Scalar]) -> list[Scalar]:
            pairs = zip(self._row(self._scores, key), new_peaks, strict=True)
            weights = [y * self._share for y in in_lockstep(exp, [x - peak for x, peak in pairs])]
            self._set_row(self._scores, key, weights)
            return [x + y for x, y in zip(sums, weights, strict=True)]

        factors = in_lockstep(exp, [x - y for x, y in zip(peaks, new_peaks, strict=True)])
        scaled = [x * y for x, y in zip(totals, factors, strict=True)]
        new_totals = fori_loop(scaled, (0, count, 1), weigh)
        self._add_values(first, count, factors)
        return [*new_peaks, *new_totals]

    def _prefetch(self, key: Scalar) -> None:
        """Its value, and the key that has its place in the next chunk."""
        kernel, later = self._kernel, key + _KEYS_AT_A_TIME
        for x, heads, token in ((self._value, kernel.value, key), (self._key, kernel.key, later)):
            x.flat.prefetch_run(kernel.query.size, self._position(x, heads, token))

    def _write_products(self, first: Scalar, count: Scalar) -> None:
        kernel = self._kernel
        with for_(0, count, kernel.rows) as row:
            keys = clamped_indices(row, kernel.rows, count)
            starts = [self._position(self._key, kernel.key, first + key) for key in keys]
            tile = add_products(
                splats(0, kernel.lanes, kernel.rows * kernel.vectors),
                kernel.query.size,
                lambda index, feature: self._key.flat.element(starts[index] + feature),
                lambda feature: self._row(self._queries, feature),
            )
            for key, products in zip(keys, in_rows(tile, kernel.rows), strict=True):
                self._set_row(self._scores, key, products)

    def _operand_row(self, operand: Buffer, key: Scalar) -> list[Scalar]:
        operand = operand.viewed(*[1] * (4 - len(operand.shape)), *operand.shape)
        if operand.shape[2] == 1:
            element = operand.element(self._batch, self._head, 0, key).to(FLOAT32)
            return [element.repeated(self._kernel.lanes)] * self._kernel.vectors
        with for_(0, self._kernel.width) as lane:
            element = operand.element(self._batch, self._head, self._query_at(lane), key)
            self._lanes.store(element.to(FLOAT32), 0, lane)
        return self._row(self._lanes, as_index(0))

    def _add_values(self, first: Scalar, count: Scalar, factors: Sequence[Scalar]) -> None:
        kernel = self._kernel
        with for_(0, kernel.query.size, kernel.rows) as row:
            features = clamped_indices(row, kernel.rows, kernel.query.size)
            before = (x for feature in features for x in self._row(self._context, feature))
            tile = add_products(
                [x * factor for x, factor in zip(before, itertools.cycle(factors))],
                count,
                lambda index, key: self._value.flat.element(
                    self._position(self._value, kernel.value, first + key) + features[index]
                ),
                lambda key: self._row(self._scores, key),
            )
            for feature, sums in zip(features, in_rows(tile, kernel.rows), strict=True):
                self._set_row(self._context, feature, sums)

    def _results_at(self, lane: Scalar, feature: Scalar) -> list[Scalar]:
        """Where a square's rows are. Those past the last query repeat it, as its lanes do."""
        merged = replace(self._kernel.query, offset=0, stride=self._kernel.query.size)
        rows = (self._query_at(lane + i) for i in range(self._kernel.lanes))
        return [self._position(self._result, merged, row) + feature for row in rows]

    def _add_result_to_context(self, factors: Sequence[Scalar]) -> None:
        lanes = self._kernel.lanes
        self._set_row(self._lanes, as_index(0), factors)
        with self._each_square() as (feature, lane, within):
            earlier = [
                within(self._result).load(lanes, at) for at in self._results_at(lane, feature)
            ]
            for i, vector in enumerate(transposed(earlier)):
                total = self._context.load(lanes, feature + i, lane)
                faded = vector * self._lanes.load(lanes, 0, lane)
                self._context.store(total + faded, feature + i, lane)

    def _write_context(self, factors: Sequence[Scalar]) -> None:
        lanes = self._kernel.lanes
        self._set_row(self._lanes, as_index(0), factors)
        with self._each_square() as (feature, lane, within):
            factor = self._lanes.load(lanes, 0, lane)
            square = [self._context.load(lanes, feature + i, lane) * factor for i in range(lanes)]
            for at, vector in zip(self._results_at(lane, feature), transposed(square), strict=True):
                within(self._result).store(vector, at)
