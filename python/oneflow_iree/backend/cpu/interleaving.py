"""Moves the few channels of a network's input image to the last axis, and pads it, in one pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.registry import require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.attributes import INTS
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, type_rule
from oneflow_iree.ir.types import FLOAT32, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, constant
from oneflow_iree.lowering.builder.tensors import Size, Tensor, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.transforms.rewrite import Rewriter

_MOST_CHANNELS = 4
"""IREE's transpose is slow if a pixel does not fill a vector."""


def interleaved_input(rewriter: Rewriter, conv: Op, x: Value) -> Value | None:
    """The convolution's input with its padding, if it is such an image."""
    move = x.produced_by("transpose") if x.has_one_use else None
    if not move or move.attributes["perm"] != (0, 2, 3, 1) or x.type.dtype != FLOAT32:
        return None
    if x.type.shape[3] > _MOST_CHANNELS:
        return None
    return rewriter.add("interleave", move.operands, padding=conv.attributes["padding_before"])


define("interleave", "in -> out", Trait.OURS | Trait.PER_SAMPLE, padding=INTS)


@type_rule("interleave")
def _interleave(x: TensorType, *, padding: Sequence[int]) -> TensorType:
    expect(x.rank == 4 and len(padding) == 2 and min(padding) >= 0, "needs images and two paddings")
    batch, channels, height, width = x.sizes
    return x.with_shape(batch, height + 2 * padding[0], width + 2 * padding[1], channels)


@lowers("interleave")
def interleave(x: Tensor, *, padding: tuple[int, int], context: Context) -> Tensor:
    require_float32(x)
    return run_tasks("interleave", [x], context.result_shape(), _Microkernel(*padding))


@dataclass(frozen=True)
class _Microkernel:
    """A task is a line of the result."""

    above: int
    left: int

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * shape[1]

    def __call__(self, task: Scalar, result: Buffer, x: Buffer) -> None:
        _, channels, height, width = x.shape
        image, line, padded = task // result.shape[1], task % result.shape[1], result.shape[2]
        is_inside = (line >= self.above) & (line < height + self.above)

        def clear(start: Size, stop: Size) -> None:
            with for_(start * channels, stop * channels) as at:
                result.flat.store(constant(0, FLOAT32), task * padded * channels + at)

        with only_if(~is_inside):
            clear(0, padded)
        with only_if(is_inside):
            clear(0, self.left)
            clear(width + self.left, padded)
            with for_(0, width) as column:
                for channel in range(static(channels)):
                    element = x.element(image, channel, line - self.above, column)
                    result.store(element, image, line, column + self.left, channel)
