"""Turns the MLIR that OneFlow writes into our spelling of the dialect."""

from __future__ import annotations

import re

from oneflow_iree.ir.lost_writes import refuse_lost_writes
from oneflow_iree.ir.operations import Op, Region, Value
from oneflow_iree.ir.spec import OPS, Trait
from oneflow_iree.ir.types import BOOL, INT8, element_type
from oneflow_iree.support.errors import Error

_RENAMED = {"normalization_infer": "normalization", "add_n2": "add_n", "variable_ir": "variable"}
STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_STRING_OR_KEYWORD = re.compile(rf"{STRING}|\boneflow\.(job|return)\b")
# As in _Graph_0_input.1.2.0_KEY: an index for each level of nesting, then a key or a counter.
_BOUNDARY_POSITION = re.compile(r"[^.]*put((?:\.[0-9]{1,9})+)_")
_BOOLEAN_REDUCTIONS = ("reduce_any", "reduce_all", "in_top_k")
_DTYPE_OPERANDS = {
    **dict.fromkeys(("where", "where_scalar_x", "where_scalar_y", "where_scalar_xy"), slice(1, 3)),
    **dict.fromkeys(
        ("masked_fill", "reshape_like", "broadcast_like", "reduce_sum_like", "split_like"), slice(1)
    ),
    "scatter_nd_like": slice(2, 3),
}
"""Those whose dtype the result has, where the others may have any."""
_BOOL_CODE = element_type(BOOL).oneflow_code


def as_functions(text: str) -> str:
    """Respell the two ops that have a custom form, which only OneFlow's parser knows."""
    keywords = {"job": "func.func", "return": "func.return"}
    return _STRING_OR_KEYWORD.sub(lambda match: keywords.get(match[1], match[0]), text)


def normalize(function: Region) -> None:
    for op in function.ops():
        op.name = _name_in_eager(op)
    if any(op.name in ("input", "output") for op in function.ops()):
        _recover_booleans(function)
        _remove_boundary_ops(function)
        refuse_lost_writes(function)


def _name_in_eager(op: Op) -> str:
    """Saving a graph renames some ops, such as a product with a tensor of one element."""
    if op.name == "scalar_mul_by_tensor" and "broadcast_mul" in str(op.attributes.get("op_name")):
        return "broadcast_mul"
    return _RENAMED.get(op.name, op.name)


def _recover_booleans(function: Region) -> None:
    """OneFlow writes both int8 and bool as si8."""
    bytes_ = {value for value in function.values() if value.type.dtype == INT8}
    for op in function.ops():
        deciding = op.operands[_DTYPE_OPERANDS.get(op.name, slice(None))]
        operands = [value for value in deciding if value in bytes_]
        declared = op.attributes.get("data_type", op.attributes.get("dtype"))
        if declared is not None:
            is_bool = declared == _BOOL_CODE
        elif op.name in _BOOLEAN_REDUCTIONS or op.has(Trait.PREDICATE):
            is_bool = True
        else:
            is_bool = bool(operands) and all(x.type.dtype == BOOL for x in operands)
        booleans = [*op.results, *(op.operands if op.name == "input" else ())] if is_bool else []
        ports = op.spec.results if op.name in OPS else ()
        booleans += [x for port, x in zip(ports, op.results, strict=False) if port.name == "mask"]
        for value in bytes_.intersection(booleans):
            value.type = value.type.with_dtype(BOOL)


def _remove_boundary_ops(function: Region) -> None:
    """Remove the input and output ops, whose names alone hold the order that the user gave."""
    boundary = [op for op in function.ops() if op.name in ("input", "output")]
    position: dict[Value, list[int]] = {}
    for op in boundary:
        if len(op.operands) != 1 or len(op.results) != 1:
            raise Error(f"'oneflow.{op.name}' needs one operand and one result", op.source)
        if match := _BOUNDARY_POSITION.match(str(op.attributes.get("op_name"))):
            path = [int(index) for index in match[1][1:].split(".")]
            position[op.operands[0] if op.name == "input" else op.result] = path

    def in_order(values: list[Value]) -> list[Value]:
        return sorted(values, key=position.__getitem__) if position.keys() >= {*values} else values

    function.inputs, function.outputs = in_order(function.inputs), in_order(function.outputs)
    for op in boundary:
        op.result.type = op.operands[0].type
        op.result.replace_with(op.operands[0])
        op.erase()
