"""Folds a batch norm into the layer before it, and zero padding into the convolution after it.

The new weight and bias are written as ops on the old ones, which `fold-constants` computes.
"""

from __future__ import annotations

from dataclasses import dataclass

from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.types import FLOAT32, FLOAT64
from oneflow_iree.transforms.matching import unreshaped
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter, is_constant

PAD = Pass(
    "fold-pad",
    "Fold zero padding, the same at both ends of each spatial axis, into convolutions.",
    (Stage.CLEANUP, 50),
)
BATCH_NORM = Pass(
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


@BATCH_NORM.rule("normalization")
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
        biases.append(unreshaped(bias))
    op = x.produced_by("conv", "matmul")
    if not op or not x.has_one_use or not all(map(is_constant, op.operands[1:])):
        return None
    is_last = axis == x.type.rank - 1
    if op.name == "conv":
        fits = is_last if op.attributes["data_format"] == "channels_last" else axis == 1
        return _Layer(op, 0, biases + op.operands[2:]) if fits else None
    if is_last and op.operands[1].type.rank == 2:
        return _Layer(op, 0 if op.attributes["transpose_b"] else 1, biases)
    return None


def _adds_bias(op: Op, axis: int) -> bool:
    if op.name != "add":
        return False
    x, bias = op.operands
    if x.type != op.result.type:
        return False
    along_axis = (x.type.shape[axis], *[1] * (x.type.rank - axis - 1))
    return bias.type.shape == along_axis and is_constant(unreshaped(bias))


def _fold(rewriter: Rewriter, layer: _Layer, axis: int) -> None:
    _, mean, variance, gamma, beta = rewriter.op.operands

    def vector(name: str, *operands: Value) -> Value:
        return rewriter.add(name, operands, gamma.type)

    def along(values: Value, index: int, like: Value) -> Value:
        return rewriter.reshape(values, [*gamma.type.shape, *[1] * (like.type.rank - index - 1)])

    padded_variance = rewriter.with_number("add", variance, rewriter.op.attributes["epsilon"])
    scale = vector("mul", gamma, vector("rsqrt", padded_variance))
    for bias in layer.biases:
        mean = vector("sub", mean, rewriter.reshape(bias, gamma.type.shape))
    shift = vector("sub", beta, vector("mul", mean, scale))

    x, weight = layer.op.operands[:2]
    scale = along(scale, layer.channel_axis_of_weight, weight)
    weight = rewriter.add("mul", [weight, scale], weight.type)
    result = rewriter.op.result.type
    sums = rewriter.clone(layer.op, [x, weight], [result]).result
    rewriter.replace(rewriter.add("add", [sums, along(shift, axis, sums)], result))


@PAD.rule("conv")
def fold_pad(rewriter: Rewriter) -> None:
    op = rewriter.op
    pad = op.operands[0].produced_by("pad")
    if not pad or not _adds_zeros_evenly(pad):
        return
    amounts = list(pad.attributes["padding_before"])
    channels = amounts.pop(-1 if op.attributes["data_format"] == "channels_last" else 1)
    batch, *spatial = amounts
    own = op.attributes["padding_before"]
    if batch or channels or min(own) < 0:
        return
    total = tuple(first + second for first, second in zip(own, spatial, strict=True))
    operands = [pad.operands[0], *op.operands[1:]]
    rewriter.replace(rewriter.clone(op, operands, [op.result.type], padding_before=total).result)


def _adds_zeros_evenly(pad: Op) -> bool:
    before, after = pad.attributes["padding_before"], pad.attributes["padding_after"]
    fills = (pad.attributes[f"{kind}_constant_value"] for kind in ("floating", "integral"))
    is_static = all(isinstance(amount, int) for amount in before)
    return bool(is_static and before == after and min(before) >= 0 and not any(fills))
