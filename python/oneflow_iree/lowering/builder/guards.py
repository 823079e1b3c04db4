"""Checks that run with the program, and stop it with a message."""

from __future__ import annotations

from collections.abc import Callable

from iree.compiler import ir

from oneflow_iree.dialect.locations import from_location
from oneflow_iree.errors import Diagnostic
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.maps import elementwise, reduce
from oneflow_iree.lowering.builder.scalars import Scalar, maximum
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.tensor_types import INT32


def require(condition: Scalar, problem: str) -> None:
    """Fail the call, naming `problem` and the op's source, unless `condition` holds."""
    message = Diagnostic(problem, from_location(ir.Location.current))
    # The brackets let the runtime find our words within IREE's status text.
    create("cf.assert", [condition.mlir], msg=ir.StringAttr.get(f"[[{message}]]"))


def require_all(holds: Callable[..., Scalar], *inputs: Tensor, problem: str) -> None:
    """`require` something of each element.

    IREE may run later ops before the check, so they must be safe even where it fails.
    """
    faults = elementwise(lambda *elements: ~holds(*elements), *inputs, dtype=INT32)
    if not faults.type.is_empty:
        require(reduce(faults, range(faults.rank), 0, maximum).gather().equals(0), problem)
