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

from oneflow_iree.backend.cpu.gemm import Gemm, Layer, Place
from oneflow_iree.backend.cpu.registry import require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks_with_results
from oneflow_iree.backend.cpu.tiles import ELEMENTS_PER_TASK, ceil_div, splats, sum_of_lanes
from oneflow_iree.ir import Builder, Op, Trait, Value
from oneflow_iree.ir.attributes import POSITIVE_INT, Attributes, to_location
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import expect, type_rule
from oneflow_iree.ir.types import FLOAT32, INT8, INT32, UINT8, DType, TensorType
from oneflow_iree.lowering.builder.control_flow import fori_loop
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.int8 import Range, level_of, require_within_range
from oneflow_iree.support.errors import Error, Source
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_FEWEST_LANES = 4
_NUMBERS = ("low", "high", "zero_point")
"""A kernel reads these from a tensor, so that layers of one shape share it."""
_QUANTIZING_FORMS = {"packed_matmul": "quantizing_matmul", "packed_conv": "quantizing_conv"}

QUANTIZING: dict[str, Any] = {
    **dict.fromkeys(("low", "high", "share"), 0.0),
    **dict.fromkeys(("check_finite", "is_unsigned"), False),
    "zero_point": 0,
}
"""The attributes of `check_range` and `quantize`. An unsigned result has 128 added."""
CHECKED_AT = {"checked_file": "", "checked_line": 0, "checked_module": ""}
"""The layer that takes the quantised result, which an error has to name."""


def quantized_in_one_pass(
    rewriter: Rewriter, x: Value, unit: VectorUnit, is_unsigned: bool
) -> Value | None:
    """In the place of `x`, if that is a `quantize` of a `check_range`."""
    quantize = x.produced_by("quantize")
    check = quantize and quantize.operands[0].produced_by("check_range")
    if not (quantize and check and x.has_one_use and check.result.has_one_use):
        return None
    source, multiplier = check.operands
    *leading, last = (1, *multiplier.type.sizes)
    variable, other = _variable_behind(multiplier), quantize.operands[1]
    lanes = math.gcd(x.type.shape[-1], unit.lanes)
    if not variable or (variable, multiplier.type) != (_variable_behind(other), other.type):
        return None
    if set(leading) - {1} or lanes < _FEWEST_LANES or x.type.rank < 2:
        return None
    if quantize.attributes["check_finite"] or source.type.dtype != FLOAT32:
        return None
    given = check.attributes | {"zero_point": quantize.attributes["zero_point"]}
    given["is_unsigned"] = is_unsigned
    layer = source.produced_by(*_QUANTIZING_FORMS)
    place = layer if layer and _has_whole_panels(layer) else quantize
    early = rewriter.at(place)
    flat = early.reshape(early.clone(variable, [], [variable.result.type]).result, [last])
    if place is quantize:
        return early.add("checked_quantize", [source, flat], **given, lanes=lanes)
    given |= place.attributes | _as_attributes(check.source)
    operands = [*place.operands[:2], flat, *place.operands[2:]]
    types = [source.type, quantized_type(source.type, flat.type, is_unsigned=is_unsigned)]
    both = Builder.in_front_of(place).op(_QUANTIZING_FORMS[place.name], operands, types, **given)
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
    lanes=POSITIVE_INT,
)


@type_rule("checked_quantize")
def quantized_type(x: TensorType, multiplier: TensorType, *, is_unsigned: bool) -> TensorType:
    expect(x.rank > 1, "needs an input of rank 2 or more")
    is_flat = multiplier.sizes in ((1,), x.sizes[-1:]) and multiplier.dtype == FLOAT32
    expect(is_flat, "needs one float32 multiplier, or one for each channel")
    return x.with_dtype(UINT8 if is_unsigned else INT8)


@lowers("checked_quantize")
def checked_quantize(x: Tensor, multiplier: Tensor, *, lanes: int, context: Context) -> Tensor:
    require_float32(x)
    if static(x.shape[-1]) % lanes:
        raise Error(f"needs whole vectors in a row of {x.type}")
    given = context.attributes
    kernel = _Microkernel(quantizer := _Quantizer.of(given), lanes)
    results = [(x.shape, quantizer.dtype), ((x.shape[0], kernel.parts(x.shape)), FLOAT32)]
    inputs = [_numbers(given), multiplier, x]
    y, excesses = run_tasks_with_results("quantize", inputs, results, kernel)
    quantizer.require(excesses)
    return y


def run_and_quantize(layer: Layer, multiplier: Tensor, context: Context) -> list[Tensor | None]:
    """The floats, if they are used, and their int8 form."""
    given, has_floats, shape, gemm = context.attributes, context.is_used[0], layer.shape, layer.gemm
    kernel = _QuantizingGemm(gemm, quantizer := _Quantizer.of(given), has_floats)
    by_panel = (shape[0], product(shape[1:-1]) * gemm.panels)
    results = [(shape, quantizer.dtype), (by_panel, FLOAT32), *[(shape, FLOAT32)] * has_floats]
    inputs = [_numbers(given), multiplier, *layer.inputs]
    y, excesses, *floats = run_tasks_with_results(
        layer.name, inputs, results, kernel, layer.products
    )
    with to_location(Source(*(given[name] for name in CHECKED_AT))):
        quantizer.require(excesses)
    return [next(iter(floats), None), y]


def _numbers(given: Attributes) -> Tensor:
    value = ir.DenseElementsAttr.get(np.array([given[name] for name in _NUMBERS], FLOAT32))
    return Tensor(emit("arith.constant", [], value.type, value=value), (len(_NUMBERS),), FLOAT32)


@dataclass(frozen=True)
class _Quantizer:
    share: float
    check_finite: bool
    dtype: DType

    @classmethod
    def of(cls, given: Attributes) -> _Quantizer:
        return cls(given["share"], given["check_finite"], UINT8 if given["is_unsigned"] else INT8)

    def __call__(self, x: Scalar, multiplier: Scalar, numbers: Sequence[Scalar]) -> list[Scalar]:
        """The integers, and the excess."""
        low, high, zero_point = numbers
        level = level_of(x * multiplier, zero_point, 128 * (self.dtype == UINT8))
        excess = Range(low, high, self.share, self.check_finite).excess(x, multiplier)
        return [level.to(INT32).to(self.dtype), excess]

    def require(self, excesses: Tensor) -> None:
        require_within_range(excesses, self.check_finite)


def _loaded(numbers: Buffer, lanes: int) -> list[Scalar]:
    return [numbers.element(index).repeated(lanes) for index in range(len(_NUMBERS))]


@dataclass(frozen=True)
class _Microkernel:
    """A task is a few rows of one sample, and gives their excess too."""

    quantizer: _Quantizer
    lanes: int

    def parts(self, shape: Sequence[Size]) -> Size:
        return ceil_div(product(shape[1:-1]), _rows_per_task(shape))

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * self.parts(shape)

    def __call__(self, task: Scalar, result: Buffer, excesses: Buffer, *inputs: Buffer) -> None:
        numbers, (multiplier, x) = _loaded(inputs[0], self.lanes), inputs[1:]
        rows, parts, share = product(x.shape[1:-1]), self.parts(x.shape), _rows_per_task(x.shape)
        start, first = task // parts * rows, task % parts * share
        # Several vectors a step, since each addition waits for the one before it.
        lanes, vectors = self.lanes, math.gcd(static(x.shape[-1]) // self.lanes, 4)

        def add_row(row: Scalar, totals: list[Scalar]) -> list[Scalar]:
            def add_vectors(column: Scalar, sums: list[Scalar]) -> list[Scalar]:
                for index in range(vectors):
                    at = column + index * lanes
                    pair = x.rows.load(lanes, start + row, at), multiplier.load(lanes, at)
                    integers, excess = self.quantizer(*pair, numbers)
                    result.rows.store(integers, start + row, at)
                    sums[index] += excess
                return sums

            return fori_loop(totals, (0, x.shape[-1], vectors * lanes), add_vectors)

        stop = minimum(first + share, as_index(rows))
        total, *others = fori_loop(splats(0, lanes, vectors), (first, stop, 1), add_row)
        excesses.flat.store(sum_of_lanes(sum(others, total)), task)


def _rows_per_task(shape: Sequence[Size]) -> int:
    return math.ceil(ELEMENTS_PER_TASK / static(shape[-1]))


@dataclass(frozen=True)
class _QuantizingGemm:
    """It gives an excess for each pixel and panel."""

    gemm: Gemm
    quantizer: _Quantizer
    has_floats: bool

    def tasks(self, shape: Sequence[Size]) -> Size:
        return self.gemm.tasks(shape)

    def __call__(self, task: Scalar, result: Buffer, excesses: Buffer, *others: Buffer) -> None:
        floats, (numbers, multiplier, *inputs) = (
            others[: self.has_floats],
            others[self.has_floats :],
        )
        lanes = self.gemm.tile.lanes

        def store(place: Place, pixel: Scalar, vectors: Sequence[Scalar]) -> None:
            terms, loaded = [], _loaded(numbers, lanes)
            for column, vector in zip(place.columns, vectors, strict=True):
                integers, excess = self.quantizer(vector, multiplier.load(lanes, column), loaded)
                terms.append(excess)
                for buffer, value in zip((result, *floats), (integers, vector), strict=False):
                    buffer.rows.store(value, pixel, column)
            total = sum_of_lanes(sum(terms[1:], terms[0]))
            excesses.flat.store(total, pixel * self.gemm.panels + place.panel)

        self.gemm.run(task, [result, *floats], inputs, store)
