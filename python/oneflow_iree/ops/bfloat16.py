"""The dialect has no bfloat16. A tensor of float32 holds such values, and this op rounds them."""

from __future__ import annotations

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import apply
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, type_rule
from oneflow_iree.ir.types import FLOAT32, INT32, TensorType
from oneflow_iree.lowering.builder.generic import elementwise
from oneflow_iree.lowering.builder.scalars import Scalar, reinterpreted, select
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.lowering.registry import lowers

define("round_to_bfloat16", "x -> y", Trait.ELEMENTWISE | Trait.OURS)


@type_rule("round_to_bfloat16")
def _rounded(x: TensorType) -> TensorType:
    expect(x.dtype == FLOAT32, f"needs float32, not {x.dtype}")
    return x


@lowers("round_to_bfloat16")
def round_to_bfloat16(x: Tensor) -> Tensor:
    def nearest_even(element: Scalar) -> Scalar:
        bits = reinterpreted(element, INT32)
        kept = (bits + ((bits >> 16) & 1) + 0x7FFF) & -0x10000
        return select(element.is_nan(), element, reinterpreted(kept, FLOAT32))

    return elementwise(nearest_even, x)


gradient("round_to_bfloat16")(lambda g, x: apply("round_to_bfloat16", g))
