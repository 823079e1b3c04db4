"""Rounds weights so that their errors cancel on the inputs that a layer really gets.

The channels are rounded in turn, and those still to come make up for the error so far along the
main directions of the input. With a covariance of the form `diagonal + U @ U.T`, the best
correction has a closed form whose size is the number of directions.
"""

from __future__ import annotations

import numpy as np

from oneflow_iree.compiler.quantization.channels import Channels
from oneflow_iree.ir.types import Array

LARGEST_WEIGHT = 127

# Independent noise averages out in later layers, and noise that channels share does not.
_COST_OF_INDEPENDENT_NOISE = 0.3


def rounded_for(weights: Array, channels: Channels, steps: Array) -> Array:
    """`weights` is [groups, outputs, taps, channels], for inputs that are divided by `steps`."""
    groups, outputs, taps, count = weights.shape
    directions = (channels.directions / steps[:, None]).reshape(groups, count, -1)
    variance = np.square(channels.deviation / steps).reshape(groups, count)
    shared = np.square(directions).sum(-1)
    # The floors keep a channel that happened to be quiet from taking all the error.
    own = np.maximum(variance - shared, 0) + 0.1 * variance
    own = (own + 0.05 * own.mean() + 1e-2) * _COST_OF_INDEPENDENT_NOISE

    order = np.argsort(-shared.sum(0), kind="stable")
    directions, own = directions[:, order], own[:, order]
    gains = _gains(directions, own, taps)
    by_channel = np.ascontiguousarray(weights.transpose(3, 0, 1, 2), np.float32)
    directions, gains = directions.astype(np.float32), gains.astype(np.float32)
    drift = np.zeros((groups, directions.shape[-1], outputs), np.float32)
    for turn, channel in enumerate(order):
        correction = (gains[:, turn, None] @ drift).transpose(0, 2, 1)
        whole = _keeping_sums(by_channel[channel] - correction)
        np.clip(whole, -LARGEST_WEIGHT, LARGEST_WEIGHT, out=whole)
        drift += directions[:, turn, :, None] * (whole - by_channel[channel]).sum(-1)[:, None]
        by_channel[channel] = whole
    return by_channel.transpose(1, 2, 3, 0)


def _gains(directions: Array, own: Array, taps: int) -> Array:
    """For each channel, how much of the drift along each direction it should take back."""
    scaled = directions / own[..., None]
    outer = taps * directions[..., :, None] * scaled[..., None, :]
    still_to_come = outer[:, ::-1].cumsum(1)[:, ::-1] + np.eye(directions.shape[-1])
    return np.linalg.solve(still_to_come, scaled[..., None])[..., 0]


def _keeping_sums(kernels: Array) -> Array:
    """Round, and keep each kernel's sum too, since neighbouring pixels are alike."""
    whole: Array = np.rint(kernels)
    if kernels.shape[-1] > 1:
        lost = kernels - whole
        missing = np.rint(lost.sum(-1, keepdims=True))
        rank = np.argsort(-lost * np.sign(missing), -1).argsort(-1)
        whole += np.sign(missing) * (rank < np.abs(missing))
    return whole
