"""Pads a channels-last image in one pass, or as it is written. IREE first fills all the result."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

from oneflow_iree.backend.cpu.registry import require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import splats
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import INTS, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, require, type_rule
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.indexing import is_index_of, unravel
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.movement import pad
from oneflow_iree.lowering.builder.origins import producer_of
from oneflow_iree.lowering.builder.scalars import Scalar, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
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


def is_even_padding(pad: Op) -> bool:
    """Whether a `pad` adds as much after each axis as before it, by static amounts."""
    amounts = pad.attributes["padding_before"]
    is_plain = all(isinstance(amount, int) and amount >= 0 for amount in amounts)
    return is_plain and bool(amounts == pad.attributes["padding_after"])


def padded_images(x: TensorType, border: Sequence[int]) -> TensorType:
    expect(x.rank == 4 and len(border) == 2 and min(border) >= 0, "needs images and two paddings")
    return _padded(x, before=border, after=border)


def with_border(shape: Sequence[Size], border: Sequence[int], sign: int = 1) -> list[Size]:
    """The shape of images with so many more lines and columns on each side, or fewer."""
    sizes = (x + sign * 2 * side for x, side in zip(shape[1:], border, strict=False))
    return [shape[0], *sizes, *shape[1 + len(border) :]]


@dataclass(frozen=True, eq=False)
class Interior(Buffer):
    """The images inside a border. Only its `rows`, which are pixels, can be read and written."""

    whole: Buffer = field(kw_only=True)
    border: tuple[int, ...] = field(kw_only=True)

    @classmethod
    def of(cls, whole: Buffer, border: tuple[int, ...]) -> Interior:
        shape = tuple(with_border(whole.shape, border, -1))
        return cls(whole.mlir, shape, whole.dtype, whole=whole, border=border)

    def position(self, *indices: Size) -> Scalar:
        (pixel, channel), (above, left) = map(as_index, indices), self.border
        _, height, width, _ = with_border(self.whole.shape, self.border, -1)
        lines, images = pixel // width, pixel // (height * width)
        skipped = lines * (2 * left) + (images * (2 * above) + above) * self.whole.shape[2] + left
        return self.whole.rows.position(pixel + skipped, channel)

    def fill_border(self, image: Scalar, value: Scalar, channels: Sequence[Scalar]) -> None:
        """With a vector at each of those channels."""
        (_, height, width, _), (above, left) = self.whole.shape, self.border
        with for_(0, height) as line, for_(0, 2) as side:
            is_inside = is_index_of(line - above, height - 2 * above)
            count = select(is_inside, as_index(left), as_index((width + 1) // 2))
            with for_(0, count) as step:
                column = step + side * (as_index(width - 1) - step * 2)
                for channel in channels:
                    self.whole.store(value, image, line, column, channel)
