"""Puts zeros around a channels-last image in one pass. IREE first fills the whole result."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.registry import require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import splats
from oneflow_iree.ir.attributes import INTS, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, require, type_rule
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.indexing import is_index_of, unravel
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.movement import pad
from oneflow_iree.lowering.builder.origins import producer_of
from oneflow_iree.lowering.builder.scalars import Scalar, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product, static
from oneflow_iree.lowering.registry import lowers


def padded(x: Tensor, before: Sequence[Size], after: Sequence[Size], lanes: int) -> Tensor:
    """By amounts for the spatial axes. IREE pads what it computes itself, and may fuse that."""
    source = producer_of((x.reshaped_from or x).mlir)
    if source is None or source.name != "flow.dispatch" or not x.type.is_static:
        return pad(x, [0, *before, 0], [0, *after, 0], 0)
    return pad_image(
        x, before=tuple(map(static, before)), after=tuple(map(static, after)), lanes=lanes
    )


# A negative amount removes pixels.
define(
    "pad_image",
    "in -> out",
    Trait.OURS | Trait.READS_IN_PLACE,
    before=INTS,
    after=INTS,
    lanes=POWER_OF_TWO,
)


@type_rule("pad_image")
def _padded(x: TensorType, *, before: Sequence[int], after: Sequence[int]) -> TensorType:
    expect(0 < len(before) == len(after) == x.rank - 2, f"needs amounts for each side of {x}")
    sizes = [low + size + high for low, size, high in zip(before, x.sizes[1:], after, strict=False)]
    for size in sizes:
        require(size, ">=", 0)
    return x.with_shape(x.sizes[0], *sizes, x.sizes[-1])


@lowers("pad_image")
def pad_image(x: Tensor, *, before: tuple[int, ...], after: tuple[int, ...], lanes: int) -> Tensor:
    require_float32(x)
    if not any((*before, *after)):
        return x
    sizes = [
        size + (low + high) for low, size, high in zip(before, x.shape[1:], after, strict=False)
    ]
    lanes = min(lanes, 1 << static(x.shape[-1]).bit_length() - 1)
    return run_tasks("pad", [x], [x.shape[0], *sizes, x.shape[-1]], _Microkernel(before, lanes))


@dataclass(frozen=True)
class _Microkernel:
    """A task is a line of the result."""

    before: tuple[int, ...]
    lanes: int

    def tasks(self, shape: Sequence[Size]) -> Size:
        return product(shape[:-2])

    def __call__(self, task: Scalar, result: Buffer, x: Buffer) -> None:
        (*lines, width, channels), lanes = result.shape, self.lanes
        image, *place = unravel(task, lines)
        with for_(0, width) as column:
            source = [at - low for at, low in zip((*place, column), self.before, strict=True)]
            is_inside = functools.reduce(operator.and_, map(is_index_of, source, x.shape[1:]))
            for is_copy in (True, False):
                with only_if(is_inside if is_copy else ~is_inside), for_(0, channels, lanes) as at:
                    channel = minimum(at, static(channels) - lanes)
                    y = (
                        x.load(lanes, image, *source, channel)
                        if is_copy
                        else splats(0, lanes, 1)[0]
                    )
                    result.rows.store(y, task * width + column, channel)
