"""Lays a convolution's weight out in panels: at load if it is a constant, and else in each call.

The kernel reads the weight where it lies, through any transposes, flips and slices.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.gemm import in_panels
from oneflow_iree.backend.cpu.registry import behind_transposes, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import Tile, transposed
from oneflow_iree.ir import Value
from oneflow_iree.ir.attributes import (
    INT,
    INTS,
    POSITIVE_INT,
    POSITIVE_INTS,
    POWER_OF_TWO,
    Attributes,
)
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, type_rule
from oneflow_iree.ir.types import FLOAT32, TensorType
from oneflow_iree.lowering.builder.control_flow import for_
from oneflow_iree.lowering.builder.indexing import unravel
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.transforms.rewrite import Rewriter, is_constant

_CHANNELS_OF_A_TASK = 32
_MOST_SQUARES = 3
"""Of vectors, that are transposed in registers. Each is written out."""


def filters_in_panels(
    rewriter: Rewriter, weight: Value, groups: int, tile: Tile, *, taps_last: bool = False
) -> Value:
    """From [filter, *tap, channel] to the layout of `in_panels`.

    With `taps_last`, the terms of one channel lie together.
    """
    filters, *others = weight.type.shape
    if is_constant(behind_transposes(weight)[0]):
        if taps_last:
            weight = rewriter.transpose(weight, [0, len(others), *range(1, len(others))])
        by_filter = rewriter.reshape(weight, [groups, filters // groups, math.prod(others)])
        return in_panels(rewriter, by_filter, tile)
    source, offset, strides = _strided(weight)
    given = {"sizes": weight.type.shape, "offset": offset, "strides": strides, "groups": groups}
    given |= {"vectors": tile.vectors, "lanes": tile.lanes, "taps_last": taps_last}
    return rewriter.add("weight_panels", [source], **given)


def _strided(x: Value) -> tuple[Value, int, list[int]]:
    """The tensor in which its elements lie, where the first is, and the stride of each axis."""
    shape, move = x.type.shape, x.produced_by("transpose", "flip", "slice")
    if not move or move.size_names or not move.operands[0].type.is_static:
        return x, 0, [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    (source, offset, strides), given = _strided(move.operands[0]), move.attributes
    if move.name == "transpose":
        return source, offset, [strides[axis] for axis in given["perm"]]
    for axis, size in enumerate(move.operands[0].type.shape):
        if move.name == "slice":
            taken = range(size)[given["start"][axis] :: given["step"][axis]]
        else:
            taken = range(size)[:: -1 if axis in {y % len(shape) for y in given["dims"]} else 1]
        offset += taken.start * strides[axis]
        strides[axis] *= taken.step
    return source, offset, strides


# `sizes`, `strides` and `offset` say where [filter, *tap, channel] lies in the operand.
define(
    "weight_panels",
    "weight -> panels",
    Trait.OURS | Trait.READS_IN_PLACE,
    sizes=POSITIVE_INTS,
    strides=INTS,
    offset=INT,
    groups=POSITIVE_INT,
    vectors=POSITIVE_INT,
    lanes=POWER_OF_TWO,
    taps_last=False,
)


@type_rule("weight_panels")
def _panels(weight: TensorType, *, attributes: Attributes) -> TensorType:
    sizes, strides, groups = (attributes[name] for name in ("sizes", "strides", "groups"))
    fits = len(sizes) == len(strides) > 1 and weight.is_static and sizes[0] % groups == 0
    expect(fits and sizes[0] // groups >= attributes["lanes"], "has sizes that do not fit its tile")
    spans = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
    first, last = (attributes["offset"] + sum(end(x, 0) for x in spans) for end in (min, max))
    expect(0 <= first <= last < weight.size, f"would read outside {weight}")
    width = attributes["vectors"] * attributes["lanes"]
    return weight.with_shape(
        groups * math.ceil(sizes[0] // groups / width), math.prod(sizes[1:]), width
    )


@lowers("weight_panels")
def weight_panels(weight: Tensor, *, context: Context) -> Tensor:
    require_float32(weight)
    return run_tasks("panels", [weight], context.result_shape(), _Microkernel(**context.attributes))


@dataclass(frozen=True)
class _Microkernel:
    """A task is a few channels of one panel."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    groups: int
    vectors: int
    lanes: int
    taps_last: bool

    @property
    def _blocks(self) -> int:
        return math.ceil(self.sizes[-1] / _CHANNELS_OF_A_TASK)

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * self._blocks

    def __call__(self, task: Scalar, result: Buffer, weight: Buffer) -> None:
        (filters, *_, channels), (of_filter, *_, of_channel) = self.sizes, self.strides
        filters, panels, lanes = filters // self.groups, result.shape[0] // self.groups, self.lanes
        panel, first = task // self._blocks, task % self._blocks * _CHANNELS_OF_A_TASK
        together = min(lanes, channels) if of_channel == 1 else 1
        with (
            for_(0, self.vectors * lanes, lanes) as column,
            for_(first, minimum(first + _CHANNELS_OF_A_TASK, channels), together) as unclamped,
        ):
            channel = minimum(unclamped, channels - together)
            start = minimum(panel % panels * result.shape[2] + column, filters - lanes)
            at = (
                (panel // panels * filters + start) * of_filter + channel * of_channel + self.offset
            )
            for term, vector in self._vectors(weight.flat, at, together):
                result.store(vector, panel, self._term(0, channel) + term, column)

    def _term(self, tap: Size, channel: Size) -> Size:
        _, *taps, channels = self.sizes
        return channel * math.prod(taps) + tap if self.taps_last else tap * channels + channel

    def _vectors(self, weight: Buffer, at: Scalar, together: int) -> Iterator[tuple[Size, Scalar]]:
        """Each term of `together` channels, with a vector of filters. It may be in a loop."""
        (_, *taps, _), (of_filter, *of_taps, _) = self.sizes, self.strides
        lanes, squares = self.lanes, self._squares(together)
        if of_filter != 1 and len(squares) <= _MOST_SQUARES:
            for first, terms in squares.items():
                inside = weight.first_lanes(as_index(terms[-1][0] + 1), lanes)
                rows = [inside.load(lanes, at + (first + i * of_filter)) for i in range(lanes)]
                columns = transposed(rows)
                yield from ((term, columns[index]) for index, term in terms)
            return
        spilled = Buffer.on_stack([lanes], FLOAT32)
        with for_(0, math.prod(taps)) as tap, for_(0, together) as channel:
            places = zip(unravel(tap, taps), of_taps, strict=True)
            source = sum((index * stride for index, stride in places), at + channel)
            if of_filter == 1:
                yield self._term(tap, channel), weight.load(lanes, source)
                return
            with for_(0, lanes) as lane:
                spilled.store(weight.element(source + lane * of_filter), lane)
            yield self._term(tap, channel), spilled.load(lanes, 0)

    def _squares(self, together: int) -> dict[int, list[tuple[int, Size]]]:
        """Where vectors start that cover a filter's terms, each with its lanes and their terms."""
        taps, of_taps = self.sizes[1:-1], self.strides[1:-1]
        places = enumerate(itertools.product(*map(range, taps)))
        terms = sorted(
            (sum(map(operator.mul, place, of_taps)) + channel, self._term(tap, channel))
            for tap, place in places
            for channel in range(together)
        )
        squares: dict[int, list[tuple[int, Size]]] = {}
        first = terms[0][0]
        for offset, term in terms:
            first = offset if offset - first >= self.lanes else first
            squares.setdefault(first, []).append((offset - first, term))
        return squares
