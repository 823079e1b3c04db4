"""Losses."""

from __future__ import annotations

from oneflow_iree.checks.fuzz.draft import Draft, need
from oneflow_iree.checks.fuzz.recipes.elementwise import within_one
from oneflow_iree.checks.fuzz.recipes.registry import recipe


def _reduction(d: Draft) -> str:
    return f'reduction="{d.choice("none", "none", "mean", "sum")}"'


@recipe(5)
def loss_of_each_element(d: Draft) -> str:
    x = d.operand(least=1)
    target, reduction = d.new(x.shape, x.dtype, 0.05, 1), _reduction(d)
    return d.choice(
        f"nn.SmoothL1Loss(beta=0.5, {reduction})({x}, {target})",
        f"nn.BCELoss({reduction})({x}.sigmoid(), {target})",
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
    return d.choice(
        f"nn.NLLLoss({reduction}, ignore_index=1)({x}, {labels})",
        f"nn.CrossEntropyLoss({reduction})({x}, {labels})",
        f"flow._C.sparse_cross_entropy({x}.softmax(1), {labels}, {classes})",
        f"flow._C.distributed_sparse_cross_entropy({x}.sigmoid(), {labels}, {classes})",
        f"flow._C.sparse_softmax_cross_entropy({x}, {labels})",
        f"flow._C.softmax_cross_entropy({x}, {d.new(x.shape, x.dtype, 0, 1)})",
        f"flow._C.combined_margin_loss({within_one(x)}, {labels}, 1.3, 0.4, 0.2)",
    )


@recipe(2)
def ctc(d: Draft) -> str:
    x = d.operand(least=3, most=3)
    steps, batch, classes = x.shape
    need(steps > 1 and classes > 1)
    longest = min(steps // 2, 4)
    lengths = d.indices((batch,), steps + 1, low=2 * longest)
    targets = d.indices((batch, longest), classes, low=1)
    rest = f"{targets}, {lengths}, {d.indices((batch,), longest + 1, low=1)}"
    return d.choice(
        f"nn.CTCLoss()(flow.log_softmax({x}, 2), {rest})",
        f"nn.CTCLoss({_reduction(d)})(flow.log_softmax({x}, 2), {rest})",
        f"flow._C.ctc_greedy_decoder({x}, {lengths}, {d.chance()})",
    )
