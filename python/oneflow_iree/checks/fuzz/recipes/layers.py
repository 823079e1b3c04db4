"""Normalisations, quantisation, other layers that work on channels, and losses."""

from __future__ import annotations

import numpy as np

from oneflow_iree.checks.fuzz.draft import Draft, Extremes, need, recipe
from oneflow_iree.checks.fuzz.recipes.elementwise import away_from_zero, within_one


@recipe(3, extremes=Extremes.NOT_FINITE)
def batch_norm(d: Draft) -> str:
    x = d.operand(least=2)
    channels = (x.shape[1],)
    mean, gamma, beta = (d.weight(channels, x.dtype) for _ in range(3))
    tensors = f"{mean}, {d.weight(channels, x.dtype, 0.5, 2)}, {gamma}, {beta}"
    return f"flow._C.normalization({x}, {tensors}, axis=1, epsilon=0.01, is_training=False)"


@recipe(1)
def batch_norm_add_relu(d: Draft) -> str:
    x = d.operand(least=2)
    gamma, beta = (d.weight((x.shape[1],), x.dtype) for _ in range(2))
    tensors = f"{x}, {d.other(x.shape, x.dtype)}, None, None, {gamma}, {beta}"
    return f"flow._C.normalization_add_relu({tensors}, epsilon=0.3, is_training=True)"


@recipe(4, extremes=Extremes.NAN)
def normalisation(d: Draft) -> str:
    x = d.operand(least=2)
    last = x.shape[-d.choice(1, 1, 2) :]
    groups = d.factored(x.shape[1], 2)[0]
    return d.choice(
        f"F.layer_norm({x}, {last}, {d.weight(last, x.dtype)}, {d.weight(last, x.dtype)})",
        f"F.layer_norm({x}, {last})",
        f"F.normalize({x}, dim={d.axis(x)})",
        *[f"nn.GroupNorm({groups}, {x.shape[1]}, affine=False)({x})"] * (x.rank > 2),
    )


@recipe(3, extremes=Extremes.NOT_FINITE)
def per_channel(d: Draft) -> str:
    x = d.operand(least=2)
    axis = d.choice(1, d.axis(x))
    return d.choice(
        f"flow._C.bias_add({x}, {d.weight((x.shape[axis],), x.dtype)}, axis={axis})",
        f"F.prelu({x}, {d.weight((d.choice(1, x.shape[1]),), x.dtype)})",
        f"{x} * {d.weight((x.shape[1], *[1] * (x.rank - 2)), x.dtype)}",
    )


@recipe(3)
def quantisation(d: Draft) -> str:
    x = d.operand(least=1)
    grid = f'"google", {d.choice(3, 8)}, "{d.choice("symmetric", "affine")}"'
    scale, zero = d.weight((1,), x.dtype, 0.1, 0.6), d.weight((1,), x.dtype, 0, 4)
    state = f"{d.indices((1,), 1)}, {scale}, {d.weight((1,), x.dtype, -3, -1)}"
    return d.choice(
        f"flow._C.quantization({x}, {scale}, {zero}, {grid})",
        f"flow._C.fake_quantization({x}, {scale}, {zero}, {grid})",
        f"flow._C.min_max_observer({x}, {grid}, {d.chance()})",
        f"flow._C.moving_average_min_max_observer({x}, {state}, False, 1, {grid}, 0.95)",
    )


def _reduction(d: Draft) -> str:
    return f'reduction="{d.choice("none", "none", "mean", "sum")}"'


@recipe(5)
def loss_of_each_element(d: Draft) -> str:
    x = d.operand(least=1)
    target, reduction = d.new(x.shape, x.dtype, 0.05, 1), _reduction(d)
    # Near 1, the last bit of a probability decides the logarithm of its complement.
    probability = f"{x}.sigmoid()" + " * 0.99" * bool(x.array.max() > 5)
    return d.choice(
        f"nn.SmoothL1Loss(beta=0.5, {reduction})({x}, {target})",
        f"nn.BCELoss({reduction})({probability}, {target})",
        f"nn.BCEWithLogitsLoss({reduction})({x}, {target})",
        f"nn.BCEWithLogitsLoss()({x}, {target})",
        # In float64, eager takes the target's logarithm in float32, and rounds it its own way.
        f"nn.KLDivLoss({reduction}, log_target={x.dtype == 'float64'})({x}, {target})",
    )


@recipe(6)
def loss_of_classes(d: Draft) -> str:
    x = d.operand(least=2, most=2)
    rows, classes = x.shape
    need(classes > 1)
    labels, reduction = d.indices((rows,), classes), _reduction(d)
    # In float64, eager takes these logarithms in float32, and rounds them its own way.
    narrow, dtype = (f"{x}.float()", "float32") if x.dtype == "float64" else (x, x.dtype)
    step = d.choice(
        f"nn.NLLLoss({reduction}, ignore_index=1)({x}, {labels})",
        f"nn.CrossEntropyLoss({reduction})({x}, {labels})",
        f"flow._C.sparse_cross_entropy({narrow}.softmax(1), {labels}, {classes})",
        f"flow._C.distributed_sparse_cross_entropy({narrow}.sigmoid(), {labels}, {classes})",
        f"flow._C.sparse_softmax_cross_entropy({x}, {labels})",
        f"flow._C.softmax_cross_entropy({narrow}, {d.new(x.shape, dtype, 0, 1)})",
        f"flow._C.combined_margin_loss({within_one(x)}, {labels}, 1.3, 0.4, 0.2)",
    )
    return away_from_zero(d, step) if "entropy" in step.lower() else step


@recipe(2)
def ctc(d: Draft) -> str:
    x = d.operand(least=3, most=3)
    steps, batch, classes = x.shape
    # Where one class is certain, the loss is no larger than the error of eager's log_softmax.
    need(steps > 1 and classes > 1 and np.ptp(x.array) < 10)
    longest = min(steps // 2, 4)
    lengths = d.indices((batch,), steps + 1, low=2 * longest)
    targets = d.indices((batch, longest), classes, low=1)
    rest = f"{targets}, {lengths}, {d.indices((batch,), longest + 1, low=1)}"
    return d.choice(
        f"nn.CTCLoss()(flow.log_softmax({x}, 2), {rest})",
        f"nn.CTCLoss({_reduction(d)})(flow.log_softmax({x}, 2), {rest})",
        f"flow._C.ctc_greedy_decoder({x}, {lengths}, {d.chance()})",
    )
