"""Differential tests: each case runs compiled and in eager, and the results must match.

    # RUN: %differential %s
    import oneflow as flow
    from oneflow_iree.testing import case, f32

    case("relu", flow.relu, f32(2, 3))

`docs/writing-a-test.md` describes the rest. This package imports neither OneFlow nor IREE.
"""

from oneflow_iree.testing.cases import ExpectedFailure, case, model_case, print_ir
from oneflow_iree.testing.inputs import Random, boolean, f16, f32, f64, i8, i32, i64, seeded, u8

__all__ = [
    "ExpectedFailure",
    "Random",
    "boolean",
    "case",
    "f16",
    "f32",
    "f64",
    "i8",
    "i32",
    "i64",
    "model_case",
    "print_ir",
    "seeded",
    "u8",
]
