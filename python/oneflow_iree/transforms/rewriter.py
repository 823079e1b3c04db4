"""What passes use to replace one op."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oneflow_iree.ir import Builder, Graph, Op, Value
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import TensorType


@dataclass(frozen=True)
class Rewriter:
    """Adds ops in front of `op`, with its source, and then replaces it."""

    program: Graph
    op: Op

    def add(
        self, name: str, operands: Sequence[Value], result: TensorType, /, **attributes: Any
    ) -> Value:
        return Builder.in_front_of(self.op).add(name, operands, result, **attributes)

    def clone(
        self, op: Op, operands: Sequence[Value], results: Sequence[TensorType], /, **changes: Any
    ) -> Op:
        """Add `op` again, with its own source, on other operands and with attributes changed."""
        attributes = op.attributes | changes
        return Builder.in_front_of(self.op, op.source).op(op.name, operands, results, **attributes)

    def filled(self, result: TensorType, number: float) -> Value:
        value = {"is_floating_value": True, "floating_value": float(number)}
        return self.add("constant", [], result, shape=result.sizes, dtype=result.dtype, **value)

    def transpose(self, x: Value, permutation: Sequence[int]) -> Value:
        result = permuted(x.type, permutation)
        return self.add("transpose", [x], result, perm=tuple(permutation))

    def reshape(self, x: Value, shape: Sequence[Extent]) -> Value:
        if tuple(shape) == x.type.sizes:
            return x
        return self.add("reshape", [x], x.type.with_shape(*shape), shape=tuple(shape))

    def replace(self, *values: Value) -> None:
        """Use `values` for the op's leading results, and erase it. Its others must be unused."""
        for result, value in zip(self.op.results, values, strict=False):
            result.replace_with(value)
        self.op.erase()


def permuted(tensor_type: TensorType, permutation: Sequence[int]) -> TensorType:
    return tensor_type.with_shape(*(tensor_type.sizes[axis] for axis in permutation))


def is_constant(value: Value) -> bool:
    return value.produced_by("variable", "constant") is not None
