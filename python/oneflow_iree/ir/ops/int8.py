"""Ours, not OneFlow's: what `quantize` makes of matmuls and convolutions."""

from __future__ import annotations

import functools
from collections.abc import Callable

from oneflow_iree.ir.attributes import DATA_FORMAT, POSITIVE_INT
from oneflow_iree.ir.ops.convolutions import WINDOW, convolution_type
from oneflow_iree.ir.ops.matmuls import matmul_type
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import broadcast, type_rule
from oneflow_iree.ir.types import INT8, INT32, TensorType

LONGEST_SUM = 2**31 // 128**2 - 1
"""How many products of int8s an int32 can always hold."""

# round(x * multiplier) + zero_point, saturated to int8. That cannot carry a NaN or an infinity,
# so `check_finite` fails the call on one.
define(
    "quantize",
    "x multiplier -> y",
    Trait.ELEMENTWISE | Trait.OURS,
    zero_point=0,
    check_finite=False,
)

# These take int8 and give int32. They know of no zero point, so their padding is a plain 0.
define("integer_matmul", "a b -> out", Trait.OURS, transpose_a=False, transpose_b=False)
define(
    "integer_conv",
    "in weight -> out",
    Trait.OURS,
    **WINDOW,
    groups=POSITIVE_INT.defaulting_to(1),
    data_format=DATA_FORMAT,
)


@type_rule("quantize")
def _quantize(x: TensorType, multiplier: TensorType) -> TensorType:
    return TensorType.sized(broadcast(x.sizes, multiplier.sizes), INT8)


def _in_int32(rule: Callable[..., TensorType]) -> Callable[..., TensorType]:
    @functools.wraps(rule)
    def widened(*operands: TensorType, **attributes: object) -> TensorType:
        return rule(*operands, **attributes).with_dtype(INT32)

    return widened


type_rule("integer_matmul")(_in_int32(matmul_type))
type_rule("integer_conv")(_in_int32(convolution_type))
