"""Writes a new listing, op by op, beside an old one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oneflow_iree.compiler.quantization.layers import unused_name
from oneflow_iree.ir import Graph
from oneflow_iree.ir.records import Listing, OpRecord, graph_of
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Source


class Editor:
    """Starts with the old inputs, outputs and weights, and no ops. Values go by their names."""

    def __init__(self, old: Listing) -> None:
        self.types = dict(old.types)
        self.inputs, self.outputs = list(old.inputs), list(old.outputs)
        self.source = Source()
        self._old = old
        self._ops: list[OpRecord] = []
        self._weights = dict(old.weights)
        self._taken = set(old.weights)
        self._variables: dict[object, str] = {}

    def value(self, tensor_type: TensorType) -> str:
        name = f"new{len(self.types)}"
        self.types[name] = tensor_type
        return name

    def keep(self, op: OpRecord) -> None:
        self._ops.append(op)

    def add(self, name: str, operands: Sequence[str], result: TensorType, /, **given: Any) -> str:
        value = self.value(result)
        self.keep(OpRecord(name, tuple(operands), (value,), given, self.source))
        return value

    def map(self, name: str, x: str, *others: str, **attributes: Any) -> str:
        """An op whose result has the type of its first operand."""
        return self.add(name, [x, *others], self.types[x], **attributes)

    def reshape(self, x: str, shape: Sequence[Extent]) -> str:
        return self.add("reshape", [x], self.types[x].with_shape(*shape), shape=tuple(shape))

    def variable(self, name: str, array: Array) -> str:
        """The same name and shape give the same variable, so a reused layer is stored once."""
        if (key := (name, array.shape)) not in self._variables:
            name = unused_name(name, self._taken)
            self._weights[name] = array
            self._variables[key] = self.add("variable", [], TensorType.of(array), op_name=name)
        return self._variables[key]

    def rename_last(self, name: str) -> None:
        """Make the last op give the old value `name`."""
        self._ops[-1] = replace(self._ops[-1], results=(name,))

    def program(self) -> Graph:
        parts = (self.inputs, self._ops, self.outputs, self.types, self._weights)
        program = graph_of(Listing(self._old.name, *parts).without_unused_ops())
        program.weights = {name: self._weights[name] for name in program.variables()}
        return program
