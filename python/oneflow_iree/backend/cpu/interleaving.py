"""Moves the few channels of a network's input image to the last axis, and pads it, in one pass.

For an int8 layer, that pass also checks its range and quantises it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oneflow_iree.backend.cpu.dot_products import DotProduct
from oneflow_iree.backend.cpu.padding import is_even_padding, padded_images
from oneflow_iree.backend.cpu.quantizing import (
    QUANTIZING,
    CheckedQuantize,
    Quantizer,
    carried,
    loaded_numbers,
    numbers_of,
    quantized_type,
)
from oneflow_iree.backend.cpu.registry import require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks, run_tasks_with_results
from oneflow_iree.backend.cpu.tiles import interleaved, lanes_for, splats
from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.attributes import INTS, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, type_rule
from oneflow_iree.ir.types import FLOAT32, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop, only_if
from oneflow_iree.lowering.builder.indexing import is_index_of
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, constant, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_MOST_CHANNELS = 4
"""IREE's transpose is slow if a pixel does not fill a vector."""
_FEWEST_PIXELS = 4


def interleaved_input(rewriter: Rewriter, conv: Op, x: Value) -> Value | None:
    """The convolution's input with its padding, if it is such an image."""
    image = _channels_first(x) if x.type.dtype == FLOAT32 else None
    return image and rewriter.add("interleave", [image], padding=conv.attributes["padding_before"])


def quantized_image(
    rewriter: Rewriter, x: Value, unit: VectorUnit, dot: DotProduct, given: dict[str, Any]
) -> Value | None:
    """In the place of an int8 convolution's input, if that is such an image. `given` has the
    convolution's attributes."""
    if given.get("groups") != 1 or not (image := _channels_first(x)):
        return None
    padding, value = (0, 0), None
    if pad := image.produced_by("pad"):
        amounts = pad.attributes["padding_before"]
        if not image.has_one_use or any(amounts[:2]) or not is_even_padding(pad):
            return None
        image, padding, value = (
            pad.operands[0],
            amounts[2:],
            pad.attributes["integral_constant_value"],
        )
    found, (_, channels, _, width) = CheckedQuantize.behind(image, -3), image.type.sizes
    if not found or not isinstance(width, int) or width < _FEWEST_PIXELS:
        return None
    own = found.attributes(dot.input)
    if value not in (None, own["zero_point"]) or not own["low"] <= 0 <= own["high"]:
        return None
    own |= {"padding": padding, "lanes": lanes_for(width, unit)}
    own["channels"] = channels + -channels % dot.terms
    early = rewriter.at(found.quantize)
    return early.add("quantize_image", [found.source, found.multiplier(early)], **own)


def _channels_first(x: Value) -> Value | None:
    move = x.produced_by("transpose") if x.has_one_use else None
    is_moved = move and move.attributes["perm"] == (0, 2, 3, 1)
    return move.operands[0] if move and is_moved and x.type.shape[3] <= _MOST_CHANNELS else None


define("interleave", "in -> out", Trait.OURS | Trait.PER_SAMPLE, padding=INTS)


@type_rule("interleave")
def _interleave(x: TensorType, *, padding: Sequence[int]) -> TensorType:
    return padded_images(x.with_shape(*x.sizes[:1], *x.sizes[2:], *x.sizes[1:2]), padding)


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


# `checked_quantize` and then `interleave`. The padding stands for 0, and so do any more `channels`.
define(
    "quantize_image",
    "x multiplier -> y",
    Trait.OURS | Trait.PER_SAMPLE,
    **QUANTIZING,
    padding=INTS,
    channels=POWER_OF_TWO,
    lanes=POWER_OF_TWO,
)


@type_rule("quantize_image")
def _quantize_image(
    x: TensorType, multiplier: TensorType, *, padding: Sequence[int], channels: int, stored_as: str
) -> TensorType:
    y = quantized_type(_interleave(x, padding=padding), multiplier, stored_as=stored_as)
    expect(0 < y.shape[3] <= channels, f"needs from 1 to {channels} channels")
    return y.with_shape(*y.sizes[:3], channels)


@lowers("quantize_image")
def quantize_image(
    x: Tensor, multiplier: Tensor, *, padding: Sequence[int], lanes: int, context: Context
) -> Tensor:
    require_float32(x)
    given, shape = context.attributes, context.result_shape()
    if static(x.shape[3]) < lanes or not given["low"] <= 0 <= given["high"]:
        raise Error(f"needs a vector in a line of {x.type}, and limits that take in 0")
    quantizer = Quantizer.of(given)
    kernel = _QuantizingMicrokernel(quantizer, padding[0], padding[1], lanes)
    results = [(shape, quantizer.dtype), (shape[:2], FLOAT32)]
    inputs = [numbers_of(given), multiplier, x]
    y, excesses = run_tasks_with_results("quantize_image", inputs, results, kernel)
    quantizer.require(excesses)
    return carried(y)


@dataclass(frozen=True)
class _QuantizingMicrokernel:
    """A task is a line of the result, and gives its excess too."""

    quantizer: Quantizer
    above: int
    left: int
    lanes: int

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * shape[1]

    def __call__(self, task: Scalar, result: Buffer, excesses: Buffer, *inputs: Buffer) -> None:
        lanes, (multiplier, x), (_, lines, padded, stored) = self.lanes, inputs[1:], result.shape
        channels, width = range(static(x.shape[1])), static(x.shape[3])
        numbers, image, line = loaded_numbers(inputs[0], lanes), task // lines, task % lines
        factors = [multiplier.element(channel).repeated(lanes) for channel in channels]
        zero = self.quantizer.zero(numbers)

        def store(column: Size, vectors: Sequence[Scalar]) -> None:
            pixels = interleaved([*vectors, *[zero] * (static(stored) - len(vectors))])
            result.store(pixels, image, line, column, 0)

        def quantized(x: Buffer, column: Size, sums: list[Scalar]) -> tuple[list[Scalar], ...]:
            floats = [x.load(lanes, image, at, line - self.above, column) for at in channels]
            return self.quantizer(floats, factors, numbers, sums)

        def add_pixels(column: Scalar, sums: list[Scalar]) -> list[Scalar]:
            integers, sums = quantized(x, column, sums)
            store(column + self.left, integers)
            return sums

        with for_(0, padded, lanes) as column:
            store(minimum(column, padded - lanes), [])
        excesses.flat.store(constant(0, FLOAT32), task)
        with only_if(is_index_of(line - self.above, x.shape[2])):
            whole = width - width % lanes
            squares = fori_loop(splats(0, lanes, 2), (0, whole, lanes), add_pixels)
            if whole < width:  # The last vector overlaps, but no pixel may count twice.
                add_pixels(as_index(width - lanes), squares)
                rest = x.first_lanes(as_index(width - whole), lanes)
                squares = quantized(rest, whole, squares)[1]
            excesses.flat.store(self.quantizer.excess(squares, numbers), task)
