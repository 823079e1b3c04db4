"""The ops of quantisation-aware training, which round floats to a grid and keep them floats."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from oneflow_iree.autodiff.rules import gradient, piecewise_constant
from oneflow_iree.ir.attributes import POSITIVE_INT, Attributes, one_of
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, has_sizes, same, size_at, type_rule
from oneflow_iree.ir.types import UINT8, TensorType
from oneflow_iree.lowering.builder.functions import exact, log2, to_integer, with_sign_of
from oneflow_iree.lowering.builder.generic import along, elementwise, from_indices
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.reductions import reduce
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import (
    Tensor,
    full,
    product,
    require_elements,
)
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.exponentials import power

_GRID: dict[str, Any] = {
    "quantization_formula": one_of("google", "cambricon"),
    "quantization_bit": POSITIVE_INT.defaulting_to(8),
    "quantization_scheme": one_of("symmetric", "affine"),
}


def _check_observer(attributes: Attributes, _: Collection[str]) -> str | None:
    if attributes["quantization_formula"] == "google" or attributes["per_layer_quantization"]:
        return None
    return "does not support the cambricon formula for each channel"


@dataclass(frozen=True)
class _Grid:
    """Evenly spaced levels. For the cambricon formula, a scale is the log2 of their step."""

    bits: int
    is_cambricon: bool
    is_affine: bool

    @classmethod
    def of(cls, context: Context) -> _Grid:
        is_cambricon = context.attributes["quantization_formula"] == "cambricon"
        is_affine = context.attributes["quantization_scheme"] == "affine" and not is_cambricon
        return cls(context.attributes["quantization_bit"], is_cambricon, is_affine)

    @property
    def lowest(self) -> int:
        return 0 if self.is_affine else -(1 << (self.bits - 1))

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def step(self, scale: Scalar) -> Scalar:
        return power(scale.like(2), exact("trunc", scale)) if self.is_cambricon else scale

    def origin(self, zero_point: Scalar) -> Scalar:
        if not self.is_affine:
            return zero_point.like(0)
        return to_integer(_round_half_away(zero_point), UINT8).to(zero_point.dtype)

    def level(self, x: Scalar, step: Scalar, origin: Scalar) -> Scalar:
        return maximum(minimum(exact("roundeven", x / step + origin), self.highest), self.lowest)

    def value(self, x: Scalar, step: Scalar, origin: Scalar) -> Scalar:
        return (self.level(x, step, origin) - origin) * step

    def place(self, x: Tensor, scale: Tensor, zero_point: Tensor) -> tuple[Tensor, Tensor]:
        """The step and the origin, for all of `x` or for each index of its first axis."""
        is_shared = self.is_cambricon or product(scale.shape) == 1

        def spread(values: Tensor) -> Tensor:
            flat = reshape(values, [product(values.shape)])
            if is_shared:
                require_elements(flat, [])
                return from_indices([], lambda: flat.gather(0), flat.dtype)
            return along(flat, 0, x)

        return elementwise(self.step, spread(scale)), elementwise(self.origin, spread(zero_point))

    def covering(
        self, high: Tensor, low: Tensor, rounded: Callable[[Scalar], Scalar]
    ) -> tuple[Tensor, Tensor]:
        """The scale and the zero point for a range. Only an affine grid looks at `low`."""
        if self.is_affine:
            scale = elementwise(lambda top, bottom: (top - bottom) / self.highest, high, low)
            return scale, elementwise(lambda bottom, step: -rounded(bottom / step), low, scale)
        if self.is_cambricon:
            scale = elementwise(lambda top: exact("floor", log2(top)) - (self.bits - 2), high)
        else:
            scale = elementwise(lambda top: top / self.highest, high)
        return scale, full(high.shape, 0, high.dtype)


define("quantization fake_quantization", "in scale zero_point -> out", Trait.FLOAT, **_GRID)


@type_rule("quantization fake_quantization")
def _quantize(x: TensorType, *grid: TensorType, quantization_formula: str) -> TensorType:
    counts = [math.prod(each.sizes) for each in grid]
    expect(0 not in counts, "needs a scale and a zero point that have elements")
    if quantization_formula != "cambricon" and counts[0] != 1:
        same(size_at(x, 0), *counts)
    return x


@lowers("quantization")
def quantize(x: Tensor, scale: Tensor, zero_point: Tensor, *, context: Context) -> Tensor:
    grid = _Grid.of(context)
    return elementwise(grid.level, x, *grid.place(x, scale, zero_point))


@lowers("fake_quantization")
def fake_quantize(x: Tensor, scale: Tensor, zero_point: Tensor, *, context: Context) -> Tensor:
    grid = _Grid.of(context)
    return elementwise(grid.value, x, *grid.place(x, scale, zero_point))


# The gradient goes straight through the rounding and the clamp. The grid has none.
gradient("fake_quantization")(lambda g, x, scale, zero_point: g)


define(
    "min_max_observer",
    "in -> scale zero_point",
    Trait.FLOAT,
    per_layer_quantization=True,
    check=_check_observer,
    **_GRID,
)
define(
    "moving_average_min_max_observer",
    "in current_train_step:any moving_max moving_min -> scale zero_point",
    Trait.FLOAT,
    ignored="momentum stop_update_after_iters",
    training=False,
    check=lambda attributes, _: (
        "updates its statistics in training mode; call eval() on the module"
        if attributes["training"]
        else None
    ),
    **_GRID,
)


@type_rule("min_max_observer moving_average_min_max_observer")
def _observer(
    x: TensorType, *state: TensorType, per_layer_quantization: bool = True
) -> list[TensorType]:
    for extreme in state[1:]:
        has_sizes(extreme, 1)
    return [x.with_shape(1 if per_layer_quantization else size_at(x, 0))] * 2


@lowers("min_max_observer")
def observe(x: Tensor, *, per_layer_quantization: bool, context: Context) -> tuple[Tensor, Tensor]:
    grid = _Grid.of(context)
    axes = range(0 if per_layer_quantization else 1, x.rank)
    shape = [1] if per_layer_quantization else x.shape[:1]

    require_elements(x, shape)
    magnitudes = x if grid.is_affine else elementwise(abs, x)
    high = reshape(reduce(magnitudes, axes, -math.inf, maximum), shape)
    low = reshape(reduce(x, axes, math.inf, minimum), shape)
    return grid.covering(high, low, lambda level: exact("roundeven", level))


@lowers("moving_average_min_max_observer")
def recall_observed(
    x: Tensor, train_step: Tensor, moving_max: Tensor, moving_min: Tensor, *, context: Context
) -> tuple[Tensor, Tensor]:
    return _Grid.of(context).covering(moving_max, moving_min, _round_half_away)


piecewise_constant("min_max_observer moving_average_min_max_observer")


def _round_half_away(x: Scalar) -> Scalar:
    whole = exact("trunc", x)
    return select(abs(x - whole) >= 0.5, whole + with_sign_of(x, x.like(1)), whole)
