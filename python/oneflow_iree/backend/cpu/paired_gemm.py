"""A microkernel that gives a third of its work to the adders, by Winograd's inner product:

    a * v + b * w = (a + w) * (b + v) - a * b - v * w

The sum of the `a * b` serves a whole row, and that of the `v * w` a whole column. So two additions
and one multiply-add give two products. A step takes one such pair and one plain term, which keeps
two adders and two multipliers busy.

Those two sums cancel, but their rounding errors stay. So that they do not drift away from 0, each
step negates the sums so far, and every other weight is stored negated to make up for it. A tile is
summed directly unless they are small beside its results. That also keeps NaNs and infinities where
they belong.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from oneflow_iree.backend.cpu.gemm import Gemm, Run, Terms
from oneflow_iree.backend.cpu.post_ops import PostOps
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import (
    ELEMENTS_PER_TASK,
    add_products,
    ceil_div,
    in_rows,
    multiply_add,
    shuffled,
    splats,
    sum_of_lanes,
)
from oneflow_iree.backend.cpu.winograd_transforms import lesser
from oneflow_iree.ir.types import BOOL, FLOAT32, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop, replaced_if
from oneflow_iree.lowering.builder.functions import exact
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, constant, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.support.errors import Error

TERMS_OF_A_STEP = 3
_FEWEST_LANES = 4
_STEPS_OF_A_BLOCK = 64
"""Each block is summed from zero, which keeps what cancels small."""

USUAL_INPUT = 0.4
"""The root mean square that each filter is scaled to. In published vision and text models, that of
a layer's input is from 0.04 to 4."""
_MOST_IMBALANCE = 12
"""The rounding error grows with the factor by which a row's differs from it."""

_MOST_CANCELLED_IN_A_ROW, _MOST_CANCELLED_IN_A_COLUMN = 24, 400
"""How many times a tile's results the sums that cancel may be. It is about 1.5 for random numbers
of one size. A column has few results, which may all be small by chance."""

WEIGHT_OF_DRIFT = 1 / 4
"""The size of a sum that cancels is the norm of its terms, plus so much of the sum itself."""

SUM, SIZE, INVERSE = range(OF_A_FILTER := 3)
"""The sum of its `v * w`, the size of that, and the inverse of its scale. A row has two."""


@dataclass(frozen=True)
class PairedGemm(Gemm):
    """Its first operand is `of_rows`, and the second is [panel, `OF_A_FILTER`, column], flat."""

    def of_rows(
        self, x: Tensor, weight: Tensor, of_filters: Sequence[Tensor], shape: Sequence[Size]
    ) -> Tensor:
        """The sum of each row's `a * b` and the size of that, which is NaN for an unusual row."""
        needed = TensorType((self.panels * OF_A_FILTER * self.tile.width,), FLOAT32)
        if [y.type for y in of_filters] != [needed]:
            raise Error(f"needs {needed} as its first operand, since it is paired")
        length = static(weight.shape[1]) // self.runs
        if self.dot or self.weight_format or self.groups > 1:
            raise Error("can be paired only with float32 weights in one group")
        if not steps_of(length) or self.tile.lanes < _FEWEST_LANES:
            raise Error("can be paired only with six channels and four lanes, or more")
        # Layers that differ in nothing else share the kernel.
        window = Gemm(self.tile, 1, PostOps(), 1, self.kernel, self.strides, self.dilations)
        return run_tasks("row_pairs", [x], [*shape[:-1], 2], _RowPairs(window, length))

    @property
    def _own_operands(self) -> int:
        return 2

    def _sums(self, terms: Terms, operands: Sequence[Buffer]) -> list[Scalar]:
        tile, (of_rows, of_filters, *_) = self.tile, operands
        of_filters = of_filters.viewed(self.panels, OF_A_FILTER, tile.vectors, tile.lanes)
        zeros = splats(0, tile.lanes, tile.rows * tile.vectors)

        def of_columns(kind: int) -> list[Scalar]:
            vectors = range(tile.vectors)
            return [of_filters.load(tile.lanes, terms.place.panel, kind, i, 0) for i in vectors]

        def of_lines(kind: int) -> list[Scalar]:
            return [of_rows.rows.element(pixel, kind) for pixel in terms.pixels]

        def in_pairs() -> list[Scalar]:
            sums = fori_loop(zeros, (0, self.runs, 1), partial(self._add_paired_run, terms))
            cancelled = (x + y for x in of_lines(SUM) for y in of_columns(SUM))
            sums = [x - y for x, y in zip(sums, cancelled, strict=True)]
            is_sound = _is_sound(in_rows(sums, tile.rows), of_lines(SIZE), of_columns(SIZE))
            return [is_sound, *map(operator.mul, sums, of_columns(INVERSE) * tile.rows)]

        def add_run_directly(index: Scalar, sums: list[Scalar]) -> list[Scalar]:
            return _add_directly(terms.run(index), 0, of_columns(INVERSE), sums)

        sizes = [*of_lines(SIZE), of_filters.element(terms.place.panel, SIZE, 0, 0)]
        is_usual = ~_total(sizes).is_nan()
        is_sound, *sums = replaced_if(is_usual, [constant(False, BOOL), *zeros], in_pairs)
        directly = partial(fori_loop, zeros, (0, self.runs, 1), add_run_directly)
        return replaced_if(~is_sound, sums, directly)

    def _add_paired_run(self, terms: Terms, index: Scalar, totals: list[Scalar]) -> list[Scalar]:
        run, steps = terms.run(index), steps_of(terms.length)
        block = 2 * math.ceil(steps / 2 / math.ceil(steps / _STEPS_OF_A_BLOCK))
        zeros = splats(0, self.tile.lanes, len(totals))

        def add_block(first: Scalar, totals: list[Scalar]) -> list[Scalar]:
            bounds = first, minimum(first + block, steps), 1
            sums = fori_loop(zeros, bounds, partial(self._add_step, run))
            return [x + y for x, y in zip(totals, sums, strict=True)]

        totals = fori_loop(totals, (0, steps, block), add_block)
        ones = splats(1, self.tile.lanes, self.tile.vectors)
        return _add_directly(run, steps * TERMS_OF_A_STEP, ones, totals)

    def _add_step(self, run: Run, step: Scalar, sums: list[Scalar]) -> list[Scalar]:
        first, lines, added = step * TERMS_OF_A_STEP, list[list[Scalar]](), list[Scalar]()
        run.prefetch(first, TERMS_OF_A_STEP)
        weights = list(zip(run.right(first), run.right(first + 1), strict=True))
        for row, line in enumerate(in_rows(sums, self.tile.rows)):
            a, b = run.left(row, first), run.left(row, first + 1)
            pairs = zip(weights, line, strict=True)
            lines.append([multiply_add(a - w, b + v, -y) for (v, w), y in pairs])
        plain = run.right(first + 2)
        for row, line in enumerate(lines):
            added += map(partial(multiply_add, run.left(row, first + 2)), plain, line)
        return added


def steps_of(run: int) -> int:
    """An even number, so that the sums end with their own sign."""
    return run // (2 * TERMS_OF_A_STEP) * 2


def _add_directly(
    run: Run, first: int, factors: Sequence[Scalar], sums: list[Scalar]
) -> list[Scalar]:
    """The terms from an even one on, with the weights' own signs, and times `factors`."""

    def right(step: Scalar) -> list[Scalar]:
        run.prefetch(step + first)
        pairs = zip(run.right(step + first), factors, strict=True)
        return [w * select((step & 1).equals(0), -x, x) for w, x in pairs]

    count = run.terms.length - first
    return add_products(sums, count, lambda row, step: run.left(row, step + first), right)


def _total(values: Sequence[Scalar]) -> Scalar:
    """In pairs, so that the additions do not wait for each other."""
    half = len(values) // 2
    return _total(values[:half]) + _total(values[half:]) if half else values[0]


def _is_sound(
    lines: Sequence[Sequence[Scalar]], of_lines: Sequence[Scalar], of_columns: Sequence[Scalar]
) -> Scalar:
    """Whether the results are finite, and large enough beside the sizes of what has cancelled."""
    lines = [list(map(abs, line)) for line in lines]
    of_rows = (
        multiply_add(size, lines[0][0].like(-len(line) / _MOST_CANCELLED_IN_A_ROW), _total(line))
        for line, size in zip(lines, of_lines, strict=True)
    )
    least = reduce(lesser, of_rows)
    margin = least - _total(of_columns) * (1 / _MOST_CANCELLED_IN_A_ROW)
    for column, size in zip(zip(*lines, strict=True), of_columns, strict=True):
        found, cancelled = _total(column), size * len(lines) + _total(of_lines)
        fits = (found >= cancelled * (1 / _MOST_CANCELLED_IN_A_COLUMN)) & (found < math.inf)
        margin = select(fits, margin, math.nan)
    return sum_of_lanes(margin) >= 0


@dataclass(frozen=True)
class _RowPairs:
    """A task is a few rows."""

    window: Gemm
    length: int
    """Of a run."""

    @property
    def _rows(self) -> int:
        return math.ceil(ELEMENTS_PER_TASK / (self.length * self.window.runs))

    def tasks(self, shape: Sequence[Size]) -> Size:
        return ceil_div(product(shape[:-1]), self._rows)

    def __call__(self, task: Scalar, result: Buffer, x: Buffer) -> None:
        window, lanes, steps = self.window, self.window.tile.lanes, steps_of(self.length)
        width, end = lanes * TERMS_OF_A_STEP, steps * TERMS_OF_A_STEP
        usual, first = math.sqrt(steps * window.runs) * USUAL_INPUT**2, task * self._rows

        def add(source: Buffer, at: Scalar, sums: list[Scalar]) -> list[Scalar]:
            terms = source.load(width, at)
            a, b = (shuffled(terms, terms, range(i, width, TERMS_OF_A_STEP)) for i in (0, 1))
            return [sums[0] + (y := a * b), multiply_add(y, y, sums[1])]

        def add_run(index: Scalar, sums: list[Scalar]) -> list[Scalar]:
            start = window.corner(pixel, x, result.shape) + window.start_of_run(index, x)
            whole, rest = start + (end - end % width), end % width
            sums = fori_loop(sums, (start, whole, width), partial(add, x.flat))
            return add(x.flat.first_lanes(as_index(rest), width), whole, sums) if rest else sums

        stop = minimum(first + self._rows, as_index(product(result.shape[:-1])))
        with for_(first, stop) as pixel:
            sums = fori_loop(splats(0, lanes, 2), (0, window.runs, 1), add_run)
            even, odd = (shuffled(sums[0], sums[0], range(i, lanes, 2)) for i in (0, 1))
            total, norm = sum_of_lanes(odd - even), exact("sqrt", sum_of_lanes(sums[1]))
            is_usual = (norm > usual / _MOST_IMBALANCE**2) & (norm < usual * _MOST_IMBALANCE**2)
            size = select(is_usual, norm + abs(total) * WEIGHT_OF_DRIFT, math.nan)
            for kind, value in enumerate((total, size)):
                result.rows.store(value, pixel, kind)
