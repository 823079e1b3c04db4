"""The kernel for a global average pool: the mean of each channel of an image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.registry import Kernel, register
from oneflow_iree.backend.cpu.tiles import lanes_for, splats
from oneflow_iree.backend.cpu.windows import require_image, takes_images
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import POSITIVE_INT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule
from oneflow_iree.ir.types import FLOAT32, FLOAT64, TensorType
from oneflow_iree.lowering.builder.control_flow import fori_loop
from oneflow_iree.lowering.builder.kernels import Buffer, run_kernel
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_SUM, is_within
from oneflow_iree.lowering.builder.scalars import Scalar, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, size_as, static
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.convolutions import image_type
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_MOST_VECTORS = 8


def _applies(op: Op, _: VectorUnit) -> bool:
    return takes_images(op) and op.result.type.shape[1:3] == (1, 1)


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    op, lanes = rewriter.op, lanes_for(rewriter.op.result.type.shape[3], unit)
    rewriter.replace(rewriter.add("channel_mean", op.operands, op.result.type, lanes=lanes))


register(
    Kernel("average-pool-kernel", "channel_mean", ("adaptive_avg_pool2d",), _applies, _rewrite)
)

define("channel_mean", "in -> out", Trait.OURS, lanes=POSITIVE_INT)


@type_rule("channel_mean")
def _channel_mean(x: TensorType) -> TensorType:
    return image_type(x, "channels_last", (1, 1))


@lowers("channel_mean")
def channel_mean(x: Tensor, *, lanes: int) -> Tensor:
    require_image(x, lanes)
    shape, kernel = (x.shape[0], 1, 1, x.shape[3]), _Microkernel(lanes)
    return run_kernel("channel_mean", [x], shape, FLOAT32, kernel.workgroups(shape), kernel)


@dataclass(frozen=True)
class _Microkernel:
    """A workgroup takes a few vectors of one image's channels."""

    lanes: int

    def workgroups(self, shape: Sequence[Size]) -> Size:
        return shape[0] * self._shares(static(shape[3]))[0]

    def _shares(self, channels: int) -> tuple[int, int]:
        vectors = math.ceil(channels / self.lanes)
        count = min(2 * math.ceil(vectors / (2 * _MOST_VECTORS)), vectors)
        return count, math.ceil(vectors / count)

    def __call__(self, workgroup: Scalar, result: Buffer, x: Buffer) -> None:
        _, height, width, channels = x.shape
        shares, vectors = self._shares(static(channels))
        image, first = workgroup // shares, workgroup % shares * vectors
        starts = [minimum((first + i) * self.lanes, channels - self.lanes) for i in range(vectors)]
        # There is a sum for each line, and one of the lines. A long one would drift in float32.
        of_line, of_image = (
            splats(0, self.lanes, vectors, FLOAT32 if is_within(n, LONGEST_PLAIN_SUM) else FLOAT64)
            for n in (width, height)
        )

        def add_line(line: Scalar, totals: list[Scalar]) -> list[Scalar]:
            def add_pixel(column: Scalar, sums: list[Scalar]) -> list[Scalar]:
                loaded = (x.load(self.lanes, image, line, column, start) for start in starts)
                return list(map(_add_to, sums, loaded))

            return list(map(_add_to, totals, fori_loop(of_line, (0, width, 1), add_pixel)))

        for start, total in zip(starts, fori_loop(of_image, (0, height, 1), add_line), strict=True):
            mean = total / size_as(height * width, total.dtype)
            result.store(mean.to(FLOAT32), image, 0, 0, start)


def _add_to(total: Scalar, term: Scalar) -> Scalar:
    return total + term.to(total.dtype)
