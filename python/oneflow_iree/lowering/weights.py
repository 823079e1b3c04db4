"""A program's weights, as IREE parameters.

IREE's time to compile grows with the square of the number of parameters. So the small weights of
a program that has very many share one for each dtype, and IREE reads their slices in place.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from iree.compiler import ir

from oneflow_iree.ir import Graph
from oneflow_iree.ir.graph import PARAMETER_SCOPE
from oneflow_iree.ir.types import Array, DType, TensorType
from oneflow_iree.lowering.aliasing import is_only_read
from oneflow_iree.lowering.builder.emit import create, emit, segments
from oneflow_iree.lowering.builder.scalars import index_constant
from oneflow_iree.lowering.builder.tensors import Tensor, mlir_type

_MOST_PARAMETERS = 1000
_MOST_POOLED_BYTES = 1 << 20
_ALIGNMENT = 64


@dataclass
class _Pool:
    offsets: dict[str, int] = field(default_factory=dict)
    size: int = 0
    loaded: dict[ir.Operation, ir.Value] = field(default_factory=dict)
    """By the function that reads it."""


class Weights:
    """It declares each in front of its first reader, and puts its value in `parameters`."""

    def __init__(self, program: Graph, parameters: dict[str, Array]) -> None:
        self._program, self._parameters = program, parameters
        self._keys: dict[object, str] = {}
        self._pools: dict[DType, _Pool] = {}
        for name, tensor_type in _to_pool(program).items():
            dtype, size = tensor_type.dtype, tensor_type.size
            pool = self._pools.setdefault(dtype, _Pool())
            pool.offsets[name] = pool.size
            pool.size += size + -size % (_ALIGNMENT // dtype.itemsize)

    def load(self, name: str, tensor_type: TensorType, function: ir.Operation) -> Tensor:
        self._function = function
        pool = self._pools.get(tensor_type.dtype)
        if pool is None or name not in pool.offsets:
            value = self._program.weights.get(name)
            return Tensor.of(self._parameter(name, tensor_type, value), tensor_type)
        dtype, size = tensor_type.dtype, tensor_type.size
        whole = [self._loaded(pool, dtype)]
        start, length = [index_constant(pool.offsets[name]).mlir], [index_constant(size).mlir]
        flat = emit(
            "flow.tensor.slice",
            [*whole, *start, *length],
            mlir_type(TensorType((size,), dtype)),
            operandSegmentSizes=segments(whole, (), start, length, ()),
        )
        counts = segments([flat], (), ())
        shaped = emit(
            "flow.tensor.reshape", [flat], mlir_type(tensor_type), operandSegmentSizes=counts
        )
        return Tensor.of(shaped, tensor_type)

    def _loaded(self, pool: _Pool, dtype: DType) -> ir.Value:
        if self._function not in pool.loaded:
            content = np.zeros(pool.size, dtype)
            for name, offset in pool.offsets.items():
                weight = self._program.weights[name]
                content[offset : offset + weight.size] = weight.reshape(-1)
            whole = self._parameter(("pool", dtype), TensorType.of(content), content)
            # Otherwise IREE would make each slice a global of its own again.
            pool.loaded[self._function] = emit("util.optimization_barrier", [whole], whole.type)
        return pool.loaded[self._function]

    def _parameter(self, name: object, tensor_type: TensorType, value: Array | None) -> ir.Value:
        parameter_type = mlir_type(tensor_type)
        if name not in self._keys:
            # A user's name for a layer can be any text, so it is never a symbol or a key.
            key = self._keys[name] = f"{self._program.name}.weight{len(self._keys)}"
            self._declare(key, parameter_type)
            if value is not None:
                self._parameters[key] = value
        symbol = {"global": ir.FlatSymbolRefAttr.get(self._keys[name])}
        return emit("util.global.load", [], parameter_type, **symbol)

    def _declare(self, key: str, parameter_type: ir.Type) -> None:
        name = ir.StringAttr.get(key)
        attribute = f'#flow.parameter.named<"{PARAMETER_SCOPE}"::'
        with ir.InsertionPoint(self._function):
            create(
                "util.global",
                sym_name=name,
                sym_visibility=ir.StringAttr.get("private"),
                type=ir.TypeAttr.get(parameter_type),
                initial_value=ir.Attribute.parse(f"{attribute}{name}> : {parameter_type}"),
            )


def _to_pool(program: Graph) -> dict[str, TensorType]:
    variables = [op for op in program.ops() if op.name == "variable"]
    if len(variables) <= _MOST_PARAMETERS:
        return {}
    exposed = {op.attributes["op_name"] for op in variables if not is_only_read(op.result)}
    return {
        name: x
        for name, x in program.variables().items()
        if name in program.weights
        and name not in exposed
        and x.size * x.dtype.itemsize <= _MOST_POOLED_BYTES
    }
