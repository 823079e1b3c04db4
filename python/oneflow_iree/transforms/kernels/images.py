"""Kernels for the ops that work within each channel of a channels-last image."""

from __future__ import annotations

import math

from oneflow_iree.ir import Op
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.kernels.epilogues import Chain
from oneflow_iree.transforms.kernels.tiling import lanes_for
from oneflow_iree.transforms.rewrite import Rewriter

_WIDEST_WINDOW = 13
"""A line of the window is written out."""
_MOST_TAPS = 1024
"""The kernel adds them one after another."""


def depthwise(rewriter: Rewriter, op: Op, unit: VectorUnit) -> None:
    x, weight = op.operands[:2]
    channels, *taps, _ = weight.type.shape
    if _has_short_windows(op) and channels == x.type.shape[-1] and math.prod(taps) <= _MOST_TAPS:
        by_tap = rewriter.transpose(rewriter.reshape(weight, [channels, *taps]), [1, 2, 0])
        window = {name: op.attributes[name] for name in WINDOW}
        lanes = lanes_for(channels, unit)
        Chain.after(op).replace(rewriter, "depthwise_conv", [x, by_tap], **window, lanes=lanes)


def max_pool(rewriter: Rewriter, op: Op, unit: VectorUnit) -> None:
    if _has_short_windows(op) and not any(places.is_used for places in op.results[1:]):
        attributes = op.attributes
        maxima = rewriter.add(
            "window_maximum",
            op.operands,
            op.result.type,
            kernel_size=attributes["kernel_size"],
            strides=attributes["stride"],
            dilation_rate=attributes["dilation"],
            padding_before=attributes["padding"],
            ceil_mode=attributes["ceil_mode"],
            lanes=lanes_for(op.result.type.shape[3], unit),
        )
        rewriter.replace(maxima)


def global_average(rewriter: Rewriter, op: Op, unit: VectorUnit) -> None:
    if _takes_images(op) and op.result.type.shape[1:3] == (1, 1):
        lanes = lanes_for(op.result.type.shape[3], unit)
        rewriter.replace(rewriter.add("channel_mean", op.operands, op.result.type, lanes=lanes))


def _takes_images(op: Op) -> bool:
    sizes = op.operands[0].type.sizes
    is_channels_last = op.attributes["data_format"] == "channels_last"
    return is_channels_last and len(sizes) == 4 and isinstance(sizes[3], int)


def _has_short_windows(op: Op) -> bool:
    """Which taps fall outside a line is settled at compile time, so the width must be static."""
    if not _takes_images(op) or not isinstance(op.operands[0].type.sizes[2], int):
        return False
    return bool(op.attributes["kernel_size"][1] <= _WIDEST_WINDOW)
