"""Folds a batch norm into the convolution or linear layer before it.

The new weight and bias are written as ops on the old ones, which `fold-constants` computes.
"""

from __future__ import annotations

from dataclasses import dataclass

from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.types import FLOAT32, FLOAT64
from oneflow_iree.ops.convolutions import CONVOLUTIONS
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter, is_constant

PASS = Pass(
    "fold-batch-norm",
    "Fold batch norms into the weights and biases of convolutions and linear layers.",
    (Stage.CLEANUP, 60),
)


@dataclass(frozen=True)
class _Layer:
    """A convolution or matmul whose second operand is a weight, and the biases added to it."""

    op: Op
    channel_axis_of_weight: int
    biases: list[Value]


@PASS.rule("normalization")
def fold_batch_norm(rewriter: Rewriter) -> None:
    op = rewriter.op
    if op.attributes["training"] or len(op.results) > 1:
        return
    x, *statistics = op.operands
    # In float16, the scaled weights could overflow or lose too many digits.
    if x.type.dtype in (FLOAT32, FLOAT64) and all(map(is_constant, statistics)):
        axis = op.attributes["axis"] % x.type.rank
        if layer := _layer_producing(x, axis):
            _fold(rewriter, layer, axis)


def _layer_producing(x: Value, axis: int) -> _Layer | None:
    biases = []
    while x.has_one_use and (op := x.producer) and _adds_bias(op, axis):
        x, bias = op.operands
        biases.append(bias)
    op = x.produced_by(*CONVOLUTIONS, "matmul", "broadcast_matmul")
    if not op or not x.has_one_use or not all(map(is_constant, op.operands[1:])):
        return None
    is_last = axis == x.type.rank - 1
    if op.name in CONVOLUTIONS:
        fits = is_last if op.attributes["data_format"] == "channels_last" else axis == 1
        return _Layer(op, 0, biases + op.operands[2:]) if fits else None
    if is_last and op.operands[1].type.rank == 2:
        return _Layer(op, 0 if op.attributes["transpose_b"] else 1, biases)
    return None


def _adds_bias(op: Op, axis: int) -> bool:
    if op.name not in ("bias_add", "broadcast_add"):
        return False
    x, bias = op.operands
    if x.type != op.result.type or bias.type.shape != (x.type.shape[axis],):
        return False
    return is_constant(bias) and bool(op.attributes.get("axis", -1) % x.type.rank == axis)


def _fold(rewriter: Rewriter, layer: _Layer, axis: int) -> None:
    _, mean, variance, gamma, beta = rewriter.op.operands
    vector = gamma.type
    epsilon = {"has_float_operand": True, "float_operand": rewriter.op.attributes["epsilon"]}
    padded_variance = rewriter.add("scalar_add", [variance], vector, **epsilon)
    inverse_deviation = rewriter.add("rsqrt", [padded_variance], vector)
    scale = rewriter.add("broadcast_mul", [gamma, inverse_deviation], vector)
    for bias in layer.biases:
        mean = rewriter.add("broadcast_sub", [mean, bias], vector)
    scaled_mean = rewriter.add("broadcast_mul", [mean, scale], vector)
    shift = rewriter.add("broadcast_sub", [beta, scaled_mean], vector)

    x, weight = layer.op.operands[:2]
    trailing = [1] * (weight.type.rank - layer.channel_axis_of_weight - 1)
    scale = rewriter.reshape(scale, [*vector.shape, *trailing])
    weight = rewriter.add("broadcast_mul", [weight, scale], weight.type)
    result = rewriter.op.result.type
    product = rewriter.clone(layer.op, [x, weight], [result]).result
    rewriter.replace(rewriter.add("bias_add", [product, shift], result, axis=axis))
