"""Mathematical functions of one element."""

from __future__ import annotations

from oneflow_iree.errors import Error
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.tensor_types import FLOAT32


def exact(name: str, x: Scalar) -> Scalar:
    """An op of MLIR's math dialect that processors compute exactly, at any width."""
    if not x.is_float:
        raise Error(f"does not support {x.dtype}; cast to a float first")
    return Scalar(emit(f"math.{name}", [x.mlir], x.mlir.type), x.dtype)


def approximated(name: str, x: Scalar) -> Scalar:
    """An op that IREE expands to a polynomial, which it has only for float32."""
    if x.is_float and x.dtype != FLOAT32:
        raise Error(f"does not support {x.dtype}, for which IREE has no {name}; cast to float32")
    return exact(name, x)


def sqrt(x: Scalar) -> Scalar:
    return exact("sqrt", x)


def exp(x: Scalar) -> Scalar:
    return approximated("exp", x)


def log(x: Scalar) -> Scalar:
    return approximated("log", x)


def tanh(x: Scalar) -> Scalar:
    return approximated("tanh", x)


def erf(x: Scalar) -> Scalar:
    return approximated("erf", x)
