"""Checks the range of an int8 layer's input and quantises it, in one pass.

If a layer of ours computes that input, it does this before it stores a tile. The tensor is then
stored as floats only if something else reads it, such as a residual connection.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from iree.compiler import ir

from oneflow_iree.backend.cpu.gemm import Gemm, Layer
from oneflow_iree.backend.cpu.padding import Interior, with_border
from oneflow_iree.backend.cpu.registry import require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks_with_results
from oneflow_iree.backend.cpu.tiles import (
    ELEMENTS_PER_TASK,
    ceil_div,
    in_lockstep,
    multiply_add,
    splats,
    sum_of_lanes,
)
from oneflow_iree.ir import Builder, Op, Trait, Value
from oneflow_iree.ir.attributes import POWER_OF_TWO, Attributes, one_of, to_location
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import expect, type_rule
from oneflow_iree.ir.types import FLOAT16, FLOAT32, INT16, INT32, UINT8, DType, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop, only_if
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, constant, maximum, minimum, reinterpreted
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, mlir_type, product, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.int8 import Range, level_of, require_within_range
from oneflow_iree.support.errors import Error, Source
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_FEWEST_LANES = 4
_NUMBERS = ("low", "high", "zero_point")
"""A kernel reads these from a tensor, so that layers of one shape share it."""
_ROUNDER = 1.5 * 2**23
"""Added to a number below 2**22, it leaves the nearest integer in the low bits of a float32."""
_BITS_OF_ROUNDER = int(np.float32(_ROUNDER).view(INT32))
_CARRIERS = {INT16: FLOAT16}
"""A graph has no int16, so it holds those bits in another type."""
_QUANTIZING_FORMS = {"packed_matmul": "quantizing_matmul", "packed_conv": "quantizing_conv"}

QUANTIZING: dict[str, Any] = {
    **dict.fromkeys(("low", "high", "share"), 0.0),
    "check_finite": False,
    "zero_point": 0,
    "stored_as": one_of("int8", "uint8", "int16"),
}
"""The attributes of `check_range` and `quantize`. An unsigned result has 128 added."""
CHECKED_AT = {"checked_file": "", "checked_line": 0, "checked_module": ""}
"""The layer that takes the quantised result, which an error has to name."""


@dataclass(frozen=True)
class CheckedQuantize:
    """A `quantize` of a `check_range`, with one multiplier or one for each channel."""

    quantize: Op
    check: Op
    variable: Op

    @classmethod
    def behind(cls, x: Value, channel_axis: int) -> CheckedQuantize | None:
        quantize = x.produced_by("quantize")
        check = quantize and quantize.operands[0].produced_by("check_range")
        if not (quantize and check and x.has_one_use and check.result.has_one_use):
            return None
        source, multiplier = check.operands
        variable, other = _variable_behind(multiplier), quantize.operands[1]
        if not variable or (variable, multiplier.type) != (_variable_behind(other), other.type):
            return None
        sizes = enumerate(multiplier.type.sizes, -multiplier.type.rank)
        if any(size != 1 and axis != channel_axis for axis, size in sizes):
            return None
        is_plain = not quantize.attributes["check_finite"] and source.type.dtype == FLOAT32
        return cls(quantize, check, variable) if is_plain else None

    @property
    def source(self) -> Value:
        return self.check.operands[0]

    def multiplier(self, rewriter: Rewriter) -> Value:
        kind = self.variable.result.type
        return rewriter.reshape(rewriter.clone(self.variable, [], [kind]).result, [kind.size])

    def attributes(self, stored_as: DType) -> dict[str, Any]:
        zero_point = self.quantize.attributes["zero_point"]
        return self.check.attributes | {"zero_point": zero_point, "stored_as": stored_as.name}


def quantized_in_one_pass(
    rewriter: Rewriter, x: Value, unit: VectorUnit, stored_as: DType, given: dict[str, Any]
) -> Value | None:
    """In the place of `x`, if that is a `CheckedQuantize`.

    `given` has the attributes of the layer that takes it. It loses a padding that the result has.
    """
    found = CheckedQuantize.behind(x, -1) if x.type.rank > 1 else None
    if not found or (lanes := math.gcd(x.type.shape[-1], unit.lanes)) < _FEWEST_LANES:
        return None
    own, layer = found.attributes(stored_as), found.source.produced_by(*_QUANTIZING_FORMS)
    if not layer or not _has_whole_panels(layer):
        early = rewriter.at(found.quantize)
        operands = [found.source, found.multiplier(early)]
        return early.add("checked_quantize", operands, **own, lanes=lanes)
    early, border = rewriter.at(layer), given.get("padding_before", ())
    has_images = len(border) == 2 and all(isinstance(size, int) for size in x.type.sizes[1:])
    if (
        has_images
        and layer.name == "packed_conv"
        and given.get("padding_value") == own["zero_point"]
    ):
        own["border"], given["padding_before"] = border, (0, 0)
    own |= layer.attributes | _as_attributes(found.check.source)
    operands = [*layer.operands[:2], found.multiplier(early), *layer.operands[2:]]
    both = Builder.in_front_of(layer).op(_QUANTIZING_FORMS[layer.name], operands, **own)
    early.replace(both.results[0])
    return both.results[1]


def _as_attributes(source: Source) -> dict[str, Any]:
    """MLIR takes only UTF-8, and a path may be in any encoding."""
    file, module = (
        x.encode(errors="backslashreplace").decode() for x in (source.file, source.module_path)
    )
    return dict(zip(CHECKED_AT, (file, source.line, module), strict=True))


def _has_whole_panels(layer: Op) -> bool:
    """Vectors that overlap would count twice in the check."""
    panels, _, width, *_ = layer.operands[1].type.shape
    return bool(panels * width == layer.attributes["filters"])


def _variable_behind(multiplier: Value) -> Op | None:
    """`--channels-last` moves the axes of a multiplier once for each op that takes it."""
    while (op := multiplier.producer) and (op.has(Trait.RESHAPE) or op.name == "transpose"):
        multiplier = op.operands[0]
    return multiplier.produced_by("variable")


define(
    "checked_quantize",
    "x multiplier -> y",
    Trait.OURS | Trait.READS_IN_PLACE | Trait.PER_SAMPLE,
    **QUANTIZING,
    lanes=POWER_OF_TWO,
)


@type_rule("checked_quantize")
def quantized_type(x: TensorType, multiplier: TensorType, *, stored_as: str) -> TensorType:
    expect(x.rank > 1, "needs an input of rank 2 or more")
    is_flat = multiplier.sizes in ((1,), x.sizes[-1:]) and multiplier.dtype == FLOAT32
    expect(is_flat, "needs one float32 multiplier, or one for each channel")
    return x.with_dtype(_CARRIERS.get(np.dtype(stored_as), np.dtype(stored_as)))


@lowers("checked_quantize")
def checked_quantize(x: Tensor, multiplier: Tensor, *, lanes: int, context: Context) -> Tensor:
    require_float32(x)
    if static(x.shape[-1]) % lanes:
        raise Error(f"needs whole vectors in a row of {x.type}")
    given = context.attributes
    kernel = _Microkernel(quantizer := Quantizer.of(given), lanes)
    results = [(x.shape, quantizer.dtype), ((x.shape[0], kernel.parts(x.shape)), FLOAT32)]
    inputs = [numbers_of(given), multiplier, x]
    y, excesses = run_tasks_with_results("quantize", inputs, results, kernel)
    quantizer.require(excesses)
    return carried(y)


def run_and_quantize(layer: Layer, multiplier: Tensor, context: Context) -> list[Tensor | None]:
    """The floats, if they are used, and their int8 form."""
    given, has_floats, shape, gemm = context.attributes, context.is_used[0], layer.shape, layer.gemm
    quantizer, border = Quantizer.of(given), given.get("border", ())
    kernel = _QuantizingGemm(gemm, quantizer, has_floats, border)
    by_panel = (shape[0], kernel.tasks_of_a_sample(shape) * gemm.panels)
    results = [(with_border(shape, border), quantizer.dtype), (by_panel, FLOAT32)]
    results += [(list(shape), FLOAT32)] * has_floats
    inputs = [numbers_of(given), multiplier, *layer.inputs]
    is_read_once = gemm.panels * gemm.tile.width == shape[-1]
    residual = _spent_residual(context) if has_floats and is_read_once else None
    ties = [] if residual is None else [None, None, len(inputs) + residual]
    y, excesses, *floats = run_tasks_with_results(
        layer.name, inputs, results, kernel, layer.products, ties
    )
    with to_location(Source(*(given[name] for name in CHECKED_AT))):
        quantizer.require(excesses)
    return [next(iter(floats), None), carried(y)]


def _spent_residual(context: Context) -> int | None:
    """The place, from the end, of a post-op's operand that the floats can overwrite.

    That moves half as much memory. It must come from a layer that is applied once, since IREE may
    find two applications equal and give them one buffer.
    """
    operands, layers = context.operands[3:], (*_QUANTIZING_FORMS, *_QUANTIZING_FORMS.values())
    for index, x in enumerate(operands, -len(operands)):
        source = x.produced_by(*layers) if x.type == context.result_types[0] else None
        if source and x.has_one_use and source.operands[1].has_one_use:
            return index
    return None


def carried(x: Tensor) -> Tensor:
    return _reinterpreted(x, _CARRIERS[x.dtype]) if x.dtype in _CARRIERS else x


def as_stored(x: Tensor, dtype: DType) -> Tensor:
    """The integers of that type, if `x` carries such."""
    return _reinterpreted(x, dtype) if dtype in _CARRIERS and x.dtype == _CARRIERS[dtype] else x


def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    result = mlir_type(x.type.with_dtype(dtype))
    return Tensor(emit("tensor.bitcast", [x.mlir], result), x.shape, dtype)


def numbers_of(given: Attributes) -> Tensor:
    value = ir.DenseElementsAttr.get(np.array([given[name] for name in _NUMBERS], FLOAT32))
    return Tensor(emit("arith.constant", [], value.type, value=value), (len(_NUMBERS),), FLOAT32)


@dataclass(frozen=True)
class Quantizer:
    share: float
    check_finite: bool
    dtype: DType
    has_usual_limits: bool
    """They take in every int8, and little enough for `_ROUNDER`. So one clamp serves both uses."""

    @classmethod
    def of(cls, given: Attributes) -> Quantizer:
        low, high, zero_point = (given[name] for name in _NUMBERS)
        is_usual = -(2**22) < low <= -128 - zero_point and 127 - zero_point <= high < 2**22
        return cls(given["share"], given["check_finite"], np.dtype(given["stored_as"]), is_usual)

    def __call__(
        self,
        vectors: Sequence[Scalar],
        multipliers: Sequence[Scalar],
        numbers: Sequence[Scalar],
        squares: Sequence[Scalar],
    ) -> tuple[list[Scalar], list[Scalar]]:
        """The integers, and the pairs of sums in `squares` with those of the vectors added."""
        offset, limits, sums = 128 * (self.dtype == UINT8), self._range(numbers), [*squares]
        levels = []
        for index, (x, multiplier) in enumerate(zip(vectors, multipliers, strict=True)):
            roots, own = limits.roots(x, multiplier), slice(at := 2 * index % len(sums), at + 2)
            sums[own] = map(multiply_add, roots, roots, sums[own])
            if self.has_usual_limits:
                rounded = reinterpreted(limits.clamped(x * multiplier) + _ROUNDER, INT32)
                levels.append(rounded + (numbers[2].to(INT32) + (offset - _BITS_OF_ROUNDER)))
            else:
                levels.append(level_of(x * multiplier, numbers[2], offset).to(INT32))

        def saturated(level: Scalar) -> Scalar:
            return minimum(maximum(level, offset - 128), offset + 127).to(self.dtype)

        return in_lockstep(saturated, levels), sums

    def zero(self, numbers: Sequence[Scalar]) -> Scalar:
        return (numbers[2].to(INT32) + 128 * (self.dtype == UINT8)).to(self.dtype)

    def excess(self, squares: Sequence[Scalar], numbers: Sequence[Scalar]) -> Scalar:
        """From pairs of those sums."""
        beyond, whole = (sum(squares[i + 2 :: 2], squares[i]) for i in (0, 1))
        return sum_of_lanes(self._range(numbers).difference(beyond, whole))

    def _range(self, numbers: Sequence[Scalar]) -> Range:
        return Range(numbers[0], numbers[1], self.share, self.check_finite)

    def require(self, excesses: Tensor) -> None:
        require_within_range(excesses, self.check_finite)


def loaded_numbers(numbers: Buffer, lanes: int) -> list[Scalar]:
    return [numbers.element(index).repeated(lanes) for index in range(len(_NUMBERS))]


@dataclass(frozen=True)
class _Microkernel:
    """A task is a few rows of one sample, and gives their excess too."""

    quantizer: Quantizer
    lanes: int

    def parts(self, shape: Sequence[Size]) -> Size:
        return ceil_div(product(shape[1:-1]), _rows_per_task(shape))

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * self.parts(shape)

    def __call__(self, task: Scalar, result: Buffer, excesses: Buffer, *inputs: Buffer) -> None:
        numbers, (multiplier, x) = loaded_numbers(inputs[0], self.lanes), inputs[1:]
        rows, parts, share = product(x.shape[1:-1]), self.parts(x.shape), _rows_per_task(x.shape)
        start, first = task // parts * rows, task % parts * share
        # Several vectors a step, since each addition waits for the one before it.
        lanes, vectors = self.lanes, math.gcd(static(x.shape[-1]) // self.lanes, 2)

        def add_row(row: Scalar, totals: list[Scalar]) -> list[Scalar]:
            def add_vectors(column: Scalar, sums: list[Scalar]) -> list[Scalar]:
                places = [column + index * lanes for index in range(vectors)]
                floats = [x.rows.load(lanes, start + row, at) for at in places]
                factors = [multiplier.load(lanes, at) for at in places]
                integers, sums = self.quantizer(floats, factors, numbers, sums)
                for at, vector in zip(places, integers, strict=True):
                    result.rows.store(vector, start + row, at)
                return sums

            return fori_loop(totals, (0, x.shape[-1], vectors * lanes), add_vectors)

        stop = minimum(first + share, as_index(rows))
        squares = fori_loop(splats(0, lanes, 2 * vectors), (first, stop, 1), add_row)
        excesses.flat.store(self.quantizer.excess(squares, numbers), task)


def _rows_per_task(shape: Sequence[Size]) -> int:
    return math.ceil(ELEMENTS_PER_TASK / static(shape[-1]))


@dataclass(frozen=True)
class _QuantizingGemm:
    """It gives an excess for each sample, each task that has pixels of it, and each panel."""

    gemm: Gemm
    quantizer: Quantizer
    has_floats: bool
    border: tuple[int, ...]

    def tasks(self, shape: Sequence[Size]) -> Size:
        return self.gemm.tasks(with_border(shape, self.border, -1))

    def tasks_of_a_sample(self, shape: Sequence[Size]) -> Size:
        """At most. One that starts with a task may take one fewer."""
        pixels, rows = product(shape[1:-1]), self.gemm.rows
        most = ceil_div(pixels + (rows - 1), rows)
        if isinstance(pixels, int):
            return min(static(most), pixels)
        return minimum(most, pixels)

    def __call__(self, task: Scalar, result: Buffer, excesses: Buffer, *others: Buffer) -> None:
        floats, (numbers, multiplier, *inputs) = (
            others[: self.has_floats],
            others[self.has_floats :],
        )
        result = Interior.of(result, self.border) if self.border else result
        tile, pixels = self.gemm.tile, product(result.shape[1:-1])
        slots = self.tasks_of_a_sample(result.shape)
        excesses = excesses.viewed(result.shape[0], slots, self.gemm.panels)
        with self.gemm.summing(task, [result, *floats], inputs) as summed:
            place, finished, loaded = (
                summed.place,
                summed.finished,
                loaded_numbers(numbers, tile.lanes),
            )

            def store(pixel: Scalar, squares: list[Scalar]) -> list[Scalar]:
                factors = [multiplier.load(tile.lanes, column) for column in place.columns]
                integers, squares = self.quantizer(
                    line := finished(pixel), factors, loaded, squares
                )
                for buffer, vectors in zip((result, *floats), (integers, line), strict=False):
                    for column, vector in zip(place.columns, vectors, strict=True):
                        buffer.rows.store(vector, pixel, column)
                return squares

            with for_(place.row // pixels, ceil_div(summed.stop, pixels)) as sample:
                first, stop = sample * pixels, (sample + 1) * pixels
                bounds = maximum(first, place.row), minimum(stop, summed.stop), 1
                squares = fori_loop(splats(0, tile.lanes, 2 * min(tile.vectors, 2)), bounds, store)
                with only_if(stop <= summed.stop):
                    excesses.store(constant(0, FLOAT32), sample, slots - 1, place.panel)
                    if isinstance(result, Interior):
                        result.fill_border(sample, self.quantizer.zero(loaded), place.columns)
                slot = place.row // self.gemm.rows - first // self.gemm.rows
                excesses.store(self.quantizer.excess(squares, loaded), sample, slot, place.panel)
