"""Post-ops: the elementwise ops after a layer, which its kernel applies before storing."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oneflow_iree.backend.cpu.activations import QUICKER
from oneflow_iree.backend.cpu.registry import require_float32
from oneflow_iree.backend.cpu.tiles import in_lockstep
from oneflow_iree.ir import Builder, Op, Value
from oneflow_iree.ir.attributes import FLOATS, AttributeKind
from oneflow_iree.ir.types import FLOAT32, TensorType
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, differ, type_of
from oneflow_iree.lowering.registry import SCALAR_RULES, Context
from oneflow_iree.ops.attention import GELUS
from oneflow_iree.ops.canonical import number_in
from oneflow_iree.support.errors import Error
from oneflow_iree.transforms.matching import number_of
from oneflow_iree.transforms.rewrite import Rewriter

BINARY_POST_OPS = {"add": 1, "multiply": 1, "add_product": 2, "relu_grad": 1, "hardtanh_grad": 1}
"""Each takes so many of the operands. One has the result's type, or one value a channel or row."""

ACTIVATIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("relu", "sigmoid", "silu", "tanh", "hardsigmoid", "hardswish", "mish"), ()),
    **dict.fromkeys(("gelu", "fast_gelu", "quick_gelu"), ()),
    "leaky_relu": ("alpha",),
    "hardtanh": ("min_val", "max_val"),
}
"""Each is the op of its name, and takes these attributes from `post_op_values`."""

_VALUE_COUNTS = {name: len(keys) for name, keys in ACTIVATIONS.items()} | {"hardtanh_grad": 2}

_BINARY = {"add": "add", "bias_gelu": "add", "mul": "multiply"}
_MOST_POST_OPS = 6
"""Each is written out for every vector of a tile, and IREE limits a dispatch's operands."""


def _names(value: Any) -> tuple[str, ...] | None:
    known = (*BINARY_POST_OPS, *ACTIVATIONS)
    is_valid = isinstance(value, tuple | list) and all(x in known for x in value)
    return tuple(value) if is_valid else None


POST_OPS: dict[str, Any] = {
    "post_ops": AttributeKind("a list of post-ops, such as add and relu", _names, ()),
    "post_op_values": FLOATS.defaulting_to(()),
}
"""The attributes of an op that takes post-ops."""


def replace_with_post_ops(
    rewriter: Rewriter, name: str, inputs: Sequence[Value], /, **attributes: Any
) -> None:
    """Replace a layer, and the ops that follow it while each is the only user of the one before.

    The new op stands where the last one did, but has the layer's source.
    """
    layer = last = rewriter.op
    operands, values = layer.operands[2:] if layer.name == "conv" else [], list[float]()  # a bias
    names = ["add"] * len(operands)
    if layer.result.type.dtype != FLOAT32:
        last = layer.result.only_user or layer  # the cast of integer sums
    result = last.result.type
    while len(names) < _MOST_POST_OPS and (user := last.result.only_user):
        if len(user.results) != 1 or user.result.type != result:
            break
        if user.name in ACTIVATIONS:
            names.append(user.name)
            values += [user.attributes[key] for key in ACTIVATIONS[user.name]]
        elif mask := _activation_gradient(user, last.result):
            names.append(mask[0])
            operands.append(mask[1])
            values += mask[2]
        elif factors := _factors_added(user, last.result):
            names.append("add_product")
            operands += factors
        elif other := _other_operand(user, last.result):
            names.append(_BINARY[user.name])
            operands.append(other)
            if user.name == "bias_gelu":
                names.append(GELUS[user.attributes["approximation"]])
        else:
            break
        last = user
    at_end = rewriter.at(last)
    others = [
        x if x.type in (result, _by_row(result)) else at_end.reshape(x, result.sizes[-1:])
        for x in operands
    ]
    attributes |= {"post_ops": names, "post_op_values": values}
    builder = Builder.in_front_of(last, layer.source)
    at_end.replace(builder.add(name, [*inputs, *others], result, **attributes))


def _activation_gradient(op: Op, g: Value) -> tuple[str, Value, list[float]] | None:
    """If `op` passes `g` back through a ReLU or a hardtanh: its result, and its bounds."""
    if op.name != "where" or op.operands[2] != g or number_in(op.operands[1]) != 0:
        return None
    either = op.operands[0].produced_by("broadcast_logical_or")
    name, relation = ("hardtanh_grad", "equal") if either else ("relu_grad", "less_equal")
    tests = [x.producer for x in (either.operands if either else op.operands[:1])]
    bounds = [x for test in tests if (x := number_of(test, f"broadcast_{relation}")) is not None]
    compared = {test.operands[0] for test in tests if test and test.operands}
    if len(bounds) != len(tests) or len(compared) != 1 or (y := compared.pop()).type != g.type:
        return None
    return (name, y, bounds) if either else (name, y, []) if bounds == [0] else None


def _by_row(result: TensorType) -> TensorType:
    return result.with_shape(*result.sizes[:-1], 1)


def _factors_added(op: Op, x: Value) -> list[Value]:
    """For `x + a * b`, where `b` has one value a row, as for the self-loops of a graph."""
    other = _other_operand(op, x) if op.name == "add" and x.type.rank > 1 else None
    product = other.produced_by("mul") if other and other.has_one_use else None
    types = {y.type for y in product.operands} if product else set()
    return list(product.operands) if product and types == {x.type, _by_row(x.type)} else []


def _other_operand(op: Op, x: Value) -> Value | None:
    """If it has the type of `x`, or one value for each channel."""
    if op.name not in _BINARY:
        return None
    other = op.operands[op.operands[0] == x]
    if not other.type.rank or other.type.dtype != x.type.dtype:
        return None
    *leading, channels = (1, *other.type.sizes)
    is_per_channel = channels == x.type.sizes[-1] and all(size == 1 for size in leading)
    return other if other.type == x.type or is_per_channel else None


@dataclass(frozen=True)
class PostOps:
    names: tuple[str, ...] = ()
    values: tuple[float, ...] = ()

    @classmethod
    def of(
        cls, context: Context, operands: Sequence[Tensor], shape: Sequence[Size], prefix: str = ""
    ) -> PostOps:
        """Those of the op being lowered, checked against its result's shape."""
        names, values = (context.attributes[prefix + name] for name in POST_OPS)
        operand_count = sum(BINARY_POST_OPS.get(name, 0) for name in names)
        value_count = sum(_VALUE_COUNTS.get(name, 0) for name in names)
        if (len(operands), len(values)) != (operand_count, value_count):
            raise Error(f"needs {operand_count} operands and {value_count} values for its post-ops")
        require_float32(*operands)
        for x in operands:
            sizes = x.shape[:-1] if x.rank > 1 and x.type.shape[-1] == 1 else x.shape
            if x.rank not in (1, len(shape)) or any(map(differ, sizes, shape[-x.rank :])):
                raise Error(f"cannot combine {x.type} with its result, {type_of(shape, FLOAT32)}")
        return cls(names, values)

    def store(
        self, x: Scalar, result: Buffer, operands: Sequence[Buffer], row: Size, column: Size
    ) -> None:
        result.store(self.apply(x, operands, row, column), row, column)

    def apply(self, x: Scalar, operands: Sequence[Buffer], row: Size, column: Size) -> Scalar:
        return self.apply_to_each([x], operands, [(row, column)])[0]

    def apply_to_each(
        self,
        vectors: Sequence[Scalar],
        operands: Sequence[Buffer],
        places: Sequence[Sequence[Size]],
    ) -> list[Scalar]:
        """The buffers are matrices, and an operand of one row broadcasts."""
        results, remaining, values = (
            [x.to(FLOAT32) for x in vectors],
            iter(operands),
            iter(self.values),
        )
        for name in self.names:
            buffers = list(itertools.islice(remaining, BINARY_POST_OPS.get(name, 0)))
            numbers = list(itertools.islice(values, _VALUE_COUNTS.get(name, 0)))
            if name in QUICKER:
                results = in_lockstep(QUICKER[name], results)
                continue
            results = [
                _applied(name, x, [y.load(x.lanes or 1, *place) for y in buffers], numbers)
                for x, place in zip(results, places, strict=True)
            ]
        return results


def _applied(name: str, x: Scalar, others: Sequence[Scalar], values: Sequence[float]) -> Scalar:
    if name in ACTIVATIONS:
        return SCALAR_RULES[name](x, **dict(zip(ACTIVATIONS[name], values, strict=True)))
    y, *factors = others
    if name.endswith("_grad"):
        return select(y.equals(values[0]) | y.equals(values[1]) if values else y <= 0, 0, x)
    y = y * factors[0] if factors else y
    return x * y if name == "multiply" else x + y
