"""Checks that run with the program, and stop it with a message."""

from __future__ import annotations

from collections.abc import Callable

from oneflow_iree.lowering.builder.maps import elementwise, reduce
from oneflow_iree.lowering.builder.scalars import Scalar, maximum
from oneflow_iree.lowering.builder.sizes import require as require
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.tensor_types import INT32


def require_all(holds: Callable[..., Scalar], *inputs: Tensor, problem: str) -> None:
    """`require` something of each element.

    IREE may run later ops before the check, so they must be safe even where it fails.
    """
    faults = elementwise(lambda *elements: ~holds(*elements), *inputs, dtype=INT32)
    if not faults.type.is_empty:
        require(reduce(faults, range(faults.rank), 0, maximum).gather().equals(0), problem)
