"""The kernel for attention: scores, softmax and context, a few keys at a time.

Each lane is one query, so a softmax needs no sum across lanes, and both products take single
elements of the keys and values where they lie. Only the queries and the context are transposed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder import Scalar, Size, maximum, minimum, select, size_as
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop, only_if
from oneflow_iree.lowering.builder.functions import normal_exp
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.reductions import is_within
from oneflow_iree.lowering.builder.tensors import as_index
from oneflow_iree.lowering.kernels.tiles import add_products, clamped, filled, in_rows, parts

KEYS_AT_A_TIME = 48
_KEYS_OF_A_BLOCK = 32 * KEYS_AT_A_TIME
"""A sum over more keys would drift."""


@dataclass(frozen=True)
class Heads:
    """Where the heads are in a packed tensor."""

    offset: int
    stride: int
    scale: float = 1


@dataclass(frozen=True)
class Attention:
    """A workgroup takes one head of one sequence, for as many queries as its vectors hold."""

    heads: int
    head_size: int
    layout: str
    query: Heads
    key: Heads
    value: Heads
    steps: Callable[..., Scalar]
    """Gives a score from its product and an element of each operand."""
    rows: int
    vectors: int
    lanes: int

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def batch_and_tokens(self, shape: Sequence[Size]) -> tuple[Size, Size]:
        return (shape[0], shape[1]) if self.layout == "batch_major" else (shape[1], shape[0])

    def workgroups(self, shape: Sequence[Size]) -> Size:
        batch, queries = self.batch_and_tokens(shape)
        return batch * self.heads * parts(queries, self.width)

    def __call__(self, workgroup: Scalar, result: Buffer, *inputs: Buffer) -> None:
        _Workgroup(self, workgroup, result, *inputs).run()


class _Workgroup:
    def __init__(self, kernel: Attention, index: Scalar, result: Buffer, *inputs: Buffer) -> None:
        self._kernel, self._result = kernel, result
        self._query, self._key, self._value, *self._operands = inputs
        self._query_count = as_index(kernel.batch_and_tokens(result.shape)[1])
        blocks = parts(self._query_count, kernel.width)
        self._first_query = index % blocks * kernel.width
        self._batch, self._head = index // blocks // kernel.heads, index // blocks % kernel.heads
        # With each weight at most this, a sum of weighted values cannot overflow.
        self._share = 1 / size_as(kernel.batch_and_tokens(self._key.shape)[1], FLOAT32)
        self._starts = range(0, kernel.width, kernel.lanes)
        self._queries, self._context, self._scores, self._lanes = (
            Buffer.on_stack([rows, kernel.width], FLOAT32)
            for rows in (kernel.head_size, kernel.head_size, KEYS_AT_A_TIME, 1)
        )

    def run(self) -> None:
        kernel = self._kernel
        self._load_queries()
        keys = kernel.batch_and_tokens(self._key.shape)[1]
        # A finite start keeps a chunk of keys that are all masked with -inf from giving NaNs.
        peaks = filled(float(np.finfo(FLOAT32).min), kernel.lanes, kernel.vectors)
        if is_within(keys, _KEYS_OF_A_BLOCK):
            _, totals = self._sum_block(as_index(0), as_index(keys), peaks)
            self._write_context([1 / total for total in totals])
            return

        def add_block(first: Scalar, state: list[Scalar]) -> list[Scalar]:
            """The result holds the sum of the blocks so far, and the last one divides it."""
            old_peaks, old_totals = in_rows(state, 2)
            stop = minimum(first + _KEYS_OF_A_BLOCK, keys)
            new_peaks, sums = self._sum_block(first, stop, old_peaks)
            fading = [normal_exp(x - y) for x, y in zip(old_peaks, new_peaks, strict=True)]
            totals = [x * y + z for x, y, z in zip(old_totals, fading, sums, strict=True)]
            factors = [select(stop.equals(keys), 1 / total, 1) for total in totals]
            with only_if(first > 0):
                self._add_result_to_context(fading)
            self._write_context(factors)
            return [*new_peaks, *totals]

        zeros = filled(0, kernel.lanes, kernel.vectors)
        fori_loop([*peaks, *zeros], (0, keys, _KEYS_OF_A_BLOCK), add_block)

    def _sum_block(
        self, start: Scalar, stop: Scalar, peaks: Sequence[Scalar]
    ) -> list[Sequence[Scalar]]:
        """Sums the context of these keys from zero. Gives the new peaks and the weights' totals."""
        zeros = filled(0, self._kernel.lanes, self._kernel.vectors)
        with for_(0, self._kernel.head_size) as feature:
            self._set_row(self._context, feature, zeros)

        def add_chunk(first: Scalar, state: list[Scalar]) -> list[Scalar]:
            return self._add_keys(first, minimum(stop - first, KEYS_AT_A_TIME), *in_rows(state, 2))

        return in_rows(fori_loop([*peaks, *zeros], (start, stop, KEYS_AT_A_TIME), add_chunk), 2)

    def _position(self, x: Buffer, heads: Heads, token: Scalar) -> Scalar:
        is_batch_major = self._kernel.layout == "batch_major"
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
        kernel = self._kernel
        with for_(0, kernel.width) as lane:
            first = self._position(self._query, kernel.query, self._query_at(lane))
            with for_(0, kernel.head_size) as feature:
                element = self._query.flat.element(first + feature) * kernel.query.scale
                self._queries.store(element, feature, lane)

    def _add_keys(
        self, first: Scalar, count: Scalar, peaks: Sequence[Scalar], totals: Sequence[Scalar]
    ) -> list[Scalar]:
        """What was summed so far is scaled down to the new peaks."""
        self._write_products(first, count)

        def score(key: Scalar, highest: list[Scalar]) -> list[Scalar]:
            products = (x * self._kernel.key.scale for x in self._row(self._scores, key))
            others = (self._operand_row(operand, first + key) for operand in self._operands)
            scores = list(map(self._kernel.steps, products, *others))
            self._set_row(self._scores, key, scores)
            return list(map(maximum, scores, highest))

        new_peaks = fori_loop(peaks, (0, count, 1), score)

        def weigh(key: Scalar, sums: list[Scalar]) -> list[Scalar]:
            pairs = zip(self._row(self._scores, key), new_peaks, strict=True)
            weights = [normal_exp(x - peak) * self._share for x, peak in pairs]
            self._set_row(self._scores, key, weights)
            return [x + y for x, y in zip(sums, weights, strict=True)]

        factors = [normal_exp(old - new) for old, new in zip(peaks, new_peaks, strict=True)]
        scaled = [x * y for x, y in zip(totals, factors, strict=True)]
        new_totals = fori_loop(scaled, (0, count, 1), weigh)
        self._add_values(first, count, factors)
        return [*new_peaks, *new_totals]

    def _write_products(self, first: Scalar, count: Scalar) -> None:
        kernel = self._kernel
        with for_(0, count, kernel.rows) as row:
            keys = clamped(row, kernel.rows, count)
            starts = [self._position(self._key, kernel.key, first + key) for key in keys]
            tile = add_products(
                filled(0, kernel.lanes, kernel.rows * kernel.vectors),
                kernel.head_size,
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
        with for_(0, kernel.head_size, kernel.rows) as row:
            features = clamped(row, kernel.rows, kernel.head_size)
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

    @contextmanager
    def _each_result(self) -> Iterator[tuple[Scalar, Scalar, Scalar]]:
        """The feature and the lane of each element, and its position in the result."""
        size, width = self._kernel.head_size, self._kernel.width
        with for_(0, minimum(self._query_count - self._first_query, width)) as lane:
            first = self._position(self._result, Heads(0, size), self._first_query + lane)
            with for_(0, size) as feature:
                yield feature, lane, first + feature

    def _add_result_to_context(self, factors: Sequence[Scalar]) -> None:
        self._set_row(self._lanes, as_index(0), factors)
        with self._each_result() as (feature, lane, position):
            earlier = self._result.flat.element(position) * self._lanes.element(0, lane)
            self._context.store(self._context.element(feature, lane) + earlier, feature, lane)

    def _write_context(self, factors: Sequence[Scalar]) -> None:
        with for_(0, self._kernel.head_size) as feature:
            pairs = zip(self._row(self._context, feature), factors, strict=True)
            self._set_row(self._context, feature, [x * factor for x, factor in pairs])
        with self._each_result() as (feature, lane, position):
            self._result.flat.store(self._context.element(feature, lane), position)
