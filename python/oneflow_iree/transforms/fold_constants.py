"""Computes ops on weights once, with NumPy.

Whether an op is folded never depends on a weight's value, so new weights give the same IR.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oneflow_iree.ir import Graph, Op, Trait, Value
from oneflow_iree.ir.attributes import attribute_items
from oneflow_iree.ir.sizes import SymExpr
from oneflow_iree.ir.types import FLOAT32, FLOAT64, Array
from oneflow_iree.support.memory import forget_mapped_pages
from oneflow_iree.transforms.matching import narrow_weight
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter, is_constant

PASS = Pass(
    "fold-constants",
    "Replace ops whose operands are all weights or constants by new weights.",
    (Stage.CLEANUP, 40),
    *((stage, 90) for stage in Stage),
)

Fold = Callable[..., Array]


def _reshape(op: Op, x: Array) -> Array:
    return x.reshape(op.result.type.shape)


def _slice(op: Op, x: Array) -> Array:
    bounds = (op.attributes[name] for name in ("start", "stop", "step"))
    return x[tuple(map(slice, *bounds))]


def _narrow(op: Op, x: Array) -> Array:
    start, length = op.attributes["start"], op.attributes["length"]
    axis = op.attributes["dim"]
    return x.swapaxes(0, axis)[start : start + length].swapaxes(0, axis)


def _concat(op: Op, *parts: Array) -> Array:
    return np.concatenate(parts, op.attributes["axis"])


def _integer_matmul(op: Op, *operands: Array) -> Array:
    flags = (op.attributes[f"transpose_{name}"] for name in "ab")
    a, b = (x.swapaxes(-1, -2) if flag else x for x, flag in zip(operands, flags, strict=True))
    sums: Array = np.einsum("...ik,...kj->...ij", a, b, dtype=np.int32)
    return sums


_MOVES: dict[str, Fold] = {
    "identity": _reshape,
    "transpose": lambda op, x: x.transpose(op.attributes["perm"]),
    "slice": _slice,
    "narrow": _narrow,
    "concat": _concat,
}

# Only for float32 and float64 results, where NumPy rounds as OneFlow does.
_ARITHMETIC: dict[str, Fold] = {
    "add": lambda _, x, y: x + y,
    "sub": lambda _, x, y: x - y,
    "mul": lambda _, x, y: x * y,
    "div": lambda _, x, y: x / y,
    "rsqrt": lambda _, x: np.reciprocal(np.sqrt(x)),
    "cast": lambda op, x: x.astype(op.result.type.dtype),
}


@PASS.rule(Trait.RESHAPE, *_MOVES, *_ARITHMETIC, "integer_matmul")
def fold_constants(rewriter: Rewriter) -> None:
    op, graph = rewriter.op, rewriter.graph
    if not all(map(is_constant, op.operands)) or not (fold := _fold_for(op)):
        return
    operands = [_value_of(graph, operand) for operand in op.operands]
    arrays = [array for array in operands if array is not None]
    # A broadcast can be far larger than the weights that it is made from.
    if len(arrays) < len(operands) or op.result.type.size > sum(x.size for x in arrays):
        return
    # Entry points that lay out a weight alike go on sharing it.
    sources = [(x.producer.attributes, x.type) for x in op.operands if x.producer]
    key = repr((op.name, op.attributes, op.result.type, sources))
    if (name := rewriter.memo.get(key)) is None:
        name = rewriter.memo[key] = _fresh_name(op, rewriter.once(_variable_names))
        with np.errstate(all="ignore"):
            graph.weights[name] = np.asarray(fold(op, *arrays))
        forget_mapped_pages()
    rewriter.replace(rewriter.add("variable", [], op.result.type, op_name=name))


def _variable_names(graph: Graph) -> set[str]:
    return set(graph.variables())


def _fold_for(op: Op) -> Fold | None:
    if any(isinstance(x, SymExpr) for x in attribute_items(op.attributes)):
        return None
    if not all(value.type.is_static for value in (*op.operands, *op.results)):
        return None
    if narrow_weight(op.result) and all(_is_weight_of(x, op.result) for x in op.result.users):
        return None  # It would take two or four times the memory.
    if op.name in _ARITHMETIC and op.result.type.dtype in (FLOAT32, FLOAT64):
        return _ARITHMETIC[op.name]
    if op.name == "integer_matmul":
        return _integer_matmul
    return _reshape if op.has(Trait.RESHAPE) else _MOVES.get(op.name)


def _is_weight_of(op: Op | None, value: Value) -> bool:
    return op is not None and op.name == "matmul" and op.operands[0] != value


def _value_of(graph: Graph, value: Value) -> Array | None:
    if variable := value.produced_by("variable"):
        return graph.weights.get(variable.attributes["op_name"])
    if constant := value.produced_by("constant"):
        kind = "floating" if constant.attributes["is_floating_value"] else "integer"
        element = np.array(constant.attributes[f"{kind}_value"]).astype(value.type.dtype)
        return np.broadcast_to(element, value.type.shape)
    return None


def _fresh_name(op: Op, taken: set[str]) -> str:
    """Name the result after the first weight that it was made from: `conv.weight#1`."""
    variables = filter(None, (operand.produced_by("variable") for operand in op.operands))
    origin = next((variable.attributes["op_name"] for variable in variables), "constant")
    stem, _, count = origin.rpartition("#")
    stem, number = (stem, int(count) + 1) if stem and count.isdecimal() else (origin, 1)
    if f"{stem}#{number}" in taken:
        number = len(taken)
    while f"{stem}#{number}" in taken:
        number += 1
    taken.add(f"{stem}#{number}")
    return f"{stem}#{number}"
