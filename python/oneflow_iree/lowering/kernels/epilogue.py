"""The elementwise steps that a kernel applies to its result before it stores it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder import Scalar, Size
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.registry import SCALAR_RULES

ACTIVATION_STEPS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("relu", "sigmoid", "silu", "tanh", "hardsigmoid", "hardswish", "mish"), ()),
    **dict.fromkeys(("gelu", "fast_gelu", "quick_gelu"), ()),
    "leaky_relu": ("alpha",),
    "hardtanh": ("min_val", "max_val"),
}
"""Each is the op of its name, and takes these attributes from `step_values`."""


@dataclass(frozen=True)
class Epilogue:
    steps: tuple[str, ...] = ()
    values: tuple[float, ...] = ()

    def store(
        self, x: Scalar, result: Buffer, operands: Sequence[Buffer], row: Size, column: Size
    ) -> None:
        """The buffers are matrices, and an operand of one row broadcasts."""
        x, remaining, values = x.to(FLOAT32), iter(operands), iter(self.values)
        for step in self.steps:
            if step in ACTIVATION_STEPS:
                x = SCALAR_RULES[step](x, **{name: next(values) for name in ACTIVATION_STEPS[step]})
            else:
                other = next(remaining).load(x.lanes or 1, row, column)
                x = x + other if step == "add" else x * other
        result.store(x, row, column)
