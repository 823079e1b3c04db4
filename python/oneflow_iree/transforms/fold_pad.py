"""Folds zero padding into the convolution that reads it."""

from oneflow_iree.ir import Op
from oneflow_iree.ops.convolutions import CONVOLUTIONS
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "fold-pad",
    "Fold zero padding, the same at both ends of each spatial axis, into convolutions.",
    (Stage.CLEANUP, 50),
)


@PASS.rule(*CONVOLUTIONS)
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
