"""Elementwise maps that take a Python number as an operand."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oneflow_iree.ir.types import DType
from oneflow_iree.lowering.builder.maps import elementwise
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.tensors import Tensor


def rounded_to(number: float, dtype: DType) -> float:
    """`number` as a tensor of `dtype` would hold it."""
    with np.errstate(all="ignore"):
        held: float = np.array(number).astype(dtype).item()
    return held


def with_number(body: Callable[[Scalar, Scalar], Scalar], x: Tensor, number: float) -> Tensor:
    """`body(element, number)`. A float16 is computed in float32, so the number is rounded first."""
    return elementwise(lambda element: body(element, element.like(rounded_to(number, x.dtype))), x)
