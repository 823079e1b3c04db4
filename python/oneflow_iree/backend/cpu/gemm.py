"""The microkernel of matmuls and convolutions whose weights are laid out in panels.

A row of the result is a pixel. A tile reads the windows of its pixels where they lie in the padded
input, so there is no im2col, and streams one panel of the weights. A matmul has no spatial axes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from oneflow_iree.backend.cpu.dot_products import DotProduct
from oneflow_iree.backend.cpu.narrow_weights import Format
from oneflow_iree.backend.cpu.post_ops import PostOps
from oneflow_iree.backend.cpu.tiles import (
    Tile,
    add_products,
    add_products_in_blocks,
    ceil_div,
    clamped_indices,
    in_rows,
    splats,
)
from oneflow_iree.ir import Value
from oneflow_iree.ir.types import FLOAT32, FLOAT64, INT32
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop, only_if
from oneflow_iree.lowering.builder.kernels import CACHE_LINE, Buffer
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_PRODUCT
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.transforms.rewrite import Rewriter

_FEWEST_STEPS_TO_SPILL = 16
"""After a longer sum, it costs little to finish the rows in a loop, which compiles much faster."""

_STEPS_OF_A_TASK, _MOST_TILES_OF_A_TASK = 384, 4
"""Tiles with short sums share a task, and so the cost of finding their place and of finishing."""

_BYTES_AHEAD = 8 << 10
"""Where one tile has all the rows, as in a matrix-vector product, the weights only stream past."""

_TILES_OF_A_BLOCK = 24
"""The tiles of rows that use a panel in turn. They should stay in the second-level cache, and take
long enough for the next panel to arrive from memory."""


def in_panels(rewriter: Rewriter, weight: Value, tile: Tile, together: int = 1) -> Value:
    """From [group, filter, term] to [panel, term, column]. A panel has the filters of one tile.

    Vectors that would pass the last filter overlap the ones before them. If an instruction takes
    several terms `together`, the layout is [panel, step, column, term of the step].
    """
    groups, filters, terms = weight.type.shape
    count = math.ceil(filters / tile.width)
    if filters % tile.width:
        whole = filters // tile.lanes
        overlapping = [(filters - tile.lanes, tile.lanes)] * (count * tile.vectors - whole)
        pieces = [
            rewriter.add("narrow", [weight], dim=1, start=start, length=length)
            for start, length in ((0, whole * tile.lanes), *overlapping)
        ]
        covered = weight.type.with_shape(groups, count * tile.width, terms)
        weight = rewriter.add("concat", pieces, covered, axis=1)
    steps = [terms // together, together] if together > 1 else [terms]
    by_panel = rewriter.reshape(weight, [groups * count, tile.width, *steps])
    return rewriter.transpose(by_panel, [0, 2, 1, 3][: 2 + len(steps)])


def taps_of_runs(kernel: Sequence[int], dilations: Sequence[int], groups: int) -> Sequence[int]:
    """A run is a stretch of a window that is all in one piece. So many start along each axis."""
    return [*kernel[:-1], 1] if kernel and groups == 1 and dilations[-1] == 1 else kernel


def tiles_of_a_task(steps: int, rows: Size, tile: Tile) -> int:
    most = _MOST_TILES_OF_A_TASK
    if isinstance(rows, int):
        most = min(most, math.ceil(rows / tile.rows))
    return max(min(_STEPS_OF_A_TASK // steps, most), 1)


@dataclass(frozen=True)
class Place:
    """Where a task's tiles are."""

    row: Scalar
    columns: list[Scalar]
    """The first of each vector."""
    panel: Scalar
    turn: Scalar
    """That of its first tile, among the `turns` tiles of its block."""
    turns: Size


@dataclass(frozen=True)
class Summed:
    """A task whose sums are on the stack."""

    place: Place
    stop: Scalar
    """The end of its rows, of those that the result has."""
    finished: Callable[[Scalar], list[Scalar]]
    """A pixel's vectors after the post-ops."""


@dataclass(frozen=True)
class Gemm:
    """A task is a few tiles. They go through a block of rows, then the panels, then the blocks."""

    tile: Tile
    panels: int
    post_ops: PostOps
    groups: int = 1
    kernel: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    dot: DotProduct | None = None
    """For int8. If it takes an unsigned input, the first operand has the start of each sum."""
    weight_format: Format | None = None
    tiles: int = 1
    """Of a task."""

    @property
    def rows(self) -> int:
        """Of a task."""
        return self.tiles * self.tile.rows

    def tasks(self, shape: Sequence[Size]) -> Size:
        blocks, tasks = self._blocks(shape)
        return blocks * self.panels * tasks

    def _blocks(self, shape: Sequence[Size]) -> tuple[Size, Size]:
        """Their number, and the tasks of each for one panel."""
        tasks = ceil_div(product(shape[:-1]), self.rows)
        blocks = ceil_div(tasks, _TILES_OF_A_BLOCK // self.tiles)
        if not isinstance(blocks, int):  # There may be no rows.
            blocks = maximum(blocks, 1)
        return blocks, ceil_div(tasks, blocks)

    def __call__(self, task: Scalar, result: Buffer, *inputs: Buffer) -> None:
        def store(place: Place, pixel: Scalar, vectors: Sequence[Scalar]) -> None:
            for column, vector in zip(place.columns, vectors, strict=True):
                result.rows.store(vector, pixel, column)

        if static(inputs[1].shape[1]) >= _FEWEST_STEPS_TO_SPILL:
            with (
                self.summing(task, [result], inputs) as summed,
                for_(summed.place.row, summed.stop) as pixel,
            ):
                store(summed.place, pixel, summed.finished(pixel))
            return
        with self._tiles(task, [result], inputs) as (place, row, lines):
            pixels = clamped_indices(row, self.tile.rows, result.rows.shape[0])
            for pixel, line in zip(pixels, lines, strict=True):
                store(place, pixel, self._finished(line, inputs, pixel, place))

    @contextmanager
    def summing(
        self, task: Scalar, results: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Iterator[Summed]:
        """The `with` block stores the task's rows."""
        vectors, lanes, shape = self.tile.vectors, self.tile.lanes, results[0].shape
        stack = Buffer.on_stack([self.rows, vectors, lanes], FLOAT32)
        with self._tiles(task, results, inputs) as (place, row, lines):
            for index, total in enumerate(itertools.chain(*lines)):
                stack.flat.store(total, ((row - place.row) * vectors + index) * lanes)

        def finished(pixel: Scalar) -> list[Scalar]:
            sums = [stack.load(lanes, pixel - place.row, i, 0) for i in range(vectors)]
            return self._finished(sums, inputs, pixel, place)

        rows = as_index(product(shape[:-1]))
        with only_if(place.row < rows):  # The last block may have fewer tasks.
            yield Summed(place, minimum(place.row + self.rows, rows), finished)

    @contextmanager
    def _tiles(
        self, task: Scalar, results: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Iterator[tuple[Place, Scalar, Sequence[Sequence[Scalar]]]]:
        """A loop over the task's tiles, with the first row and the sums of each."""
        tile, shape, (x, weight, *operands) = self.tile, results[0].shape, inputs
        place, following = self._place(task, shape), self._place(task + 1, shape)
        group = place.panel // (self.panels // self.groups) if self.groups > 1 else 0
        channel = group * (x.shape[-1] // self.groups)
        of_post_ops = operands[self._own_operands :]
        with for_(0, self.tiles) as index:
            row = place.row + index * tile.rows
            self._prefetch(following.row + index * tile.rows, following, results, of_post_ops)
            with only_if(row < product(shape[:-1])):
                pixels = clamped_indices(row, tile.rows, product(shape[:-1]))
                corners = [self.corner(pixel, x, shape) + channel for pixel in pixels]
                own = replace(place, turn=place.turn + index)
                terms = Terms(self, x, pixels, corners, weight, own)
                sums = self._sums(terms, operands)
                yield place, row, in_rows([y.to(FLOAT32) for y in sums], tile.rows)

    @property
    def _own_operands(self) -> int:
        """Those in front of the post-ops'."""
        return int(self.dot is not None and self.dot.is_unsigned)

    def _finished(
        self, sums: Sequence[Scalar], inputs: Sequence[Buffer], pixel: Scalar, place: Place
    ) -> list[Scalar]:
        operands = [x.rows for x in inputs[2 + self._own_operands :]]
        return self.post_ops.apply_to_each(sums, operands, [(pixel, at) for at in place.columns])

    def _place(self, task: Scalar, shape: Sequence[Size]) -> Place:
        tile, tasks, rows = self.tile, self._blocks(shape)[1], product(shape[:-1])
        turn, panel = task % tasks, task // tasks % self.panels
        row = (task // tasks // self.panels * tasks + turn) * self.rows
        filters, panels = static(shape[-1]) // self.groups, self.panels // self.groups
        group = panel // panels if self.groups > 1 else 0
        starts = (panel % panels * tile.width + i for i in range(0, tile.width, tile.lanes))
        columns = [minimum(at, filters - tile.lanes) + group * filters for at in starts]
        turns = tasks * self.tiles
        if isinstance(rows, int):
            turns = min(static(turns), math.ceil(rows / tile.rows))
        return Place(row, columns, panel, turn * self.tiles, turns)

    def _prefetch(
        self, row: Scalar, place: Place, results: Sequence[Buffer], operands: Sequence[Buffer]
    ) -> None:
        """Another core may have those lines, and take longer to give them up than a tile takes."""
        with for_(row, row + self.tile.rows) as pixel:
            for buffer in (x for x in (*results, *operands) if len(x.shape) > 1):
                apart = max(CACHE_LINE // (self.tile.lanes * buffer.dtype.itemsize), 1)
                for column in place.columns[::apart]:
                    buffer.rows.prefetch(pixel, column, to_write=buffer in results)

    def corner(self, pixel: Scalar, x: Buffer, shape: Sequence[Size]) -> Scalar:
        """Where the pixel's window starts in the input."""
        if set(self.kernel + self.strides) <= {1}:
            return x.rows.position(pixel, 0)
        indices: list[Scalar] = []
        for size, stride in zip(shape[-2:0:-1], self.strides[::-1], strict=True):
            indices.insert(0, pixel % size * stride)
            pixel //= size
        return x.position(pixel, *indices, 0)

    @property
    def runs(self) -> int:
        return math.prod(taps_of_runs(self.kernel, self.dilations, self.groups))

    def start_of_run(self, index: Scalar, x: Buffer) -> Scalar:
        """In the input, from the corner of a window."""
        offset, taps = as_index(0), taps_of_runs(self.kernel, self.dilations, self.groups)
        for axis in reversed(range(len(taps))):
            offset += index % taps[axis] * self.dilations[axis] * product(x.shape[axis + 2 :])
            index //= taps[axis]
        return offset

    def _sums(self, terms: Terms, operands: Sequence[Buffer]) -> list[Scalar]:
        dot, tile = self.dot, self.tile
        is_long = not dot and terms.steps > LONGEST_PLAIN_PRODUCT

        def add_run(index: Scalar, totals: list[Scalar]) -> list[Scalar]:
            run = terms.run(index)

            def right(step: Scalar) -> list[Scalar]:
                run.prefetch(step)
                narrow, vectors = self.weight_format, run.right(step)
                return list(map(narrow.in_registers, vectors)) if narrow else vectors

            def add_steps(first: Scalar, sums: list[Scalar]) -> list[Scalar]:
                assert dot
                run.prefetch(first, dot.steps)
                each = [first + i for i in range(dot.steps)]
                columns, added = list(zip(*map(run.right, each), strict=True)), list[Scalar]()
                for row, line in enumerate(in_rows(sums, tile.rows)):
                    factors = [run.left(row, step) for step in each]
                    added += [dot(factors, *pair) for pair in zip(columns, line, strict=True)]
                return added

            if dot:
                return fori_loop(totals, (0, terms.length, dot.steps), add_steps)
            add = add_products_in_blocks if is_long else add_products
            return add(totals, terms.length, run.left, right)

        if self._own_operands:
            starts = [operands[0].load(tile.lanes, at) for at in terms.place.columns] * tile.rows
        else:
            dtype = INT32 if dot else FLOAT64 if is_long else FLOAT32
            starts = splats(0, tile.lanes, tile.rows * tile.vectors, dtype)
        return fori_loop(starts, (0, self.runs, 1), add_run)


@dataclass(frozen=True)
class Terms:
    """What one tile multiplies."""

    gemm: Gemm
    x: Buffer
    pixels: Sequence[Scalar]
    corners: Sequence[Scalar]
    weight: Buffer
    place: Place

    @property
    def steps(self) -> int:
        return static(self.weight.shape[1])

    @property
    def length(self) -> int:
        """Of a run."""
        return self.steps // self.gemm.runs

    def run(self, index: Scalar) -> Run:
        return Run(self, self.gemm.start_of_run(index, self.x), index * self.length)


@dataclass(frozen=True)
class Run:
    terms: Terms
    offset: Scalar
    """Of its inputs, from the corner of a window."""
    first: Scalar
    """Among the steps of the whole sum."""

    @property
    def _together(self) -> int:
        """The terms of a step."""
        return dot.terms if (dot := self.terms.gemm.dot) else 1

    def left(self, row: int, step: Scalar) -> Scalar:
        inputs = self.terms.x.flat
        at = self.terms.corners[row] + self.offset + step * self._together
        return inputs.load(self._together, at) if self.terms.gemm.dot else inputs.element(at)

    def right(self, step: Scalar) -> list[Scalar]:
        terms, tile = self.terms, self.terms.gemm.tile
        of_step, of_vector = tile.width * self._together, tile.lanes * self._together
        first = (terms.place.panel * terms.steps + (step + self.first)) * of_step
        return [terms.weight.flat.load(of_vector, first + i) for i in range(0, of_step, of_vector)]

    def prefetch(self, step: Scalar, count: int = 1) -> None:
        """The share of so many steps, of what later tiles read."""
        terms, gemm, place = self.terms, self.terms.gemm, self.terms.place
        x, weights, step = terms.x, terms.weight.flat, step + self.first
        of_step = gemm.tile.width * self._together
        if place.turns == 1 and not gemm.kernel:  # The next panel may be another thread's.
            soon = _BYTES_AHEAD // weights.dtype.itemsize
            first = (place.panel * terms.steps + step) * of_step + soon
            _prefetch_lines(weights, first, count * of_step)
        elif gemm.panels > 1:  # Each tile of a block asks for its share of the next panel.
            share = ceil_div(of_step, place.turns)
            ahead = ((place.panel + 1) % gemm.panels * of_step + place.turn * share) * terms.steps
            _prefetch_lines(weights, ahead + step * share, count * share)
        if set(gemm.kernel) <= {1} and gemm.groups == 1:  # The next tile's rows follow this one's.
            span = gemm.tile.rows * (gemm.strides or (1,))[-1]
            first = terms.corners[0] + (x.shape[-1] + step * self._together) * span
            line = CACHE_LINE // x.dtype.itemsize  # A large stride would ask for many at a step.
            _prefetch_lines(x.flat, first, count * min(span * self._together, line))


def _prefetch_lines(flat: Buffer, first: Scalar, count: Size) -> None:
    """Of so many elements, or one line if their number is dynamic."""
    line = CACHE_LINE // flat.dtype.itemsize
    for offset in range(0, count if isinstance(count, int) else 1, line):
        flat.prefetch(first + offset)


@dataclass(frozen=True)
class Layer:
    """What it takes to run a `Gemm`."""

    name: str
    gemm: Gemm
    inputs: Sequence[Tensor]
    shape: Sequence[Size]
    products: Size
