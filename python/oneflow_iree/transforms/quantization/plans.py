"""From a layer's calibration to its numbers: steps, zero points and int8 weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.transforms.quantization import headroom
from oneflow_iree.transforms.quantization.layers import Layer, Weight

_LOWEST, _HIGHEST = -128, 127
_LARGEST_WEIGHT = 127
_SMALLEST_RANGE = 1e-25
# New inputs pass the extremes of a few calibration batches all the time, but not by this much.
_MARGIN = 0.5
# With this few values of each channel, their own ranges say nothing.
_ROWS_WITHOUT_EVIDENCE = 32
# Independent noise averages out in later layers, and noise that channels share does not.
_COST_OF_INDEPENDENT_NOISE = 0.3


@dataclass(frozen=True, eq=False)
class Channels:
    """Statistics of each channel of an activation."""

    rows: int
    """How many values of each channel were seen."""
    low: Array
    high: Array
    mean: Array
    deviation: Array
    directions: Array
    """[channels, n]: the main ways in which the channels vary together, each at its deviation."""


@dataclass(frozen=True)
class Calibration:
    """What calibration found for one layer."""

    ranges: tuple[tuple[float, float], ...]
    """One for each of the layer's activations."""
    weight_digest: str
    channels: Channels | None
    extremes: tuple[tuple[float, float], ...] = ()
    """What calibration saw, if that passes `ranges` and there are no `channels` to tell."""

    @property
    def has_no_range(self) -> bool:
        return any(max(-low, high) < _SMALLEST_RANGE for low, high in self.ranges)


@dataclass(frozen=True, eq=False)
class Grid:
    """The int8 `q` stands for `(q - zero_point) * steps`: one step, or one for each channel."""

    steps: Array
    zero_point: int

    def limits(self, low: Array | float, high: Array | float) -> tuple[float, float]:
        """In steps: what is far outside both the grid, and data from `low` to `high`."""
        lowest = min(_LOWEST - self.zero_point, float(np.min(low / self.steps)))
        highest = max(_HIGHEST - self.zero_point, float(np.max(high / self.steps)))
        margin = _MARGIN * max(-lowest, highest)
        return float(np.floor(lowest - margin)), float(np.ceil(highest + margin))


@dataclass(frozen=True, eq=False)
class Plan:
    """The layer's result is `integer sums * scale + offset`."""

    grids: list[Grid]
    limits: list[tuple[float, float]]
    """For each grid."""
    scale: Array
    weight: Array | None = None
    offset: Array | None = None


def plan_for(
    layer: Layer, entry: Calibration, refine: bool, *, wants_headroom: bool = False
) -> Plan:
    alpha = layer.ops[0].attributes.get("alpha", 1.0)
    if layer.weight is None or entry.channels is None:
        # A zero point costs a sum over the other side, so only what is never negative gets one.
        (low, high), second = entry.ranges
        grids = [_spanning(0.0, high) if low >= 0 else _symmetric(low, high), _symmetric(*second)]
        limits = [
            x.limits(*seen) for x, seen in zip(grids, entry.extremes or entry.ranges, strict=True)
        ]
        return Plan(grids, limits, np.asarray(alpha * grids[0].steps * grids[1].steps))
    weight, channels = layer.weight, entry.channels
    low, high = min(entry.ranges[0][0], 0), max(entry.ranges[0][1], 0)
    grid = _balanced(weight, channels, low, high) if refine else _spanning(low, high)

    steps = np.broadcast_to(grid.steps, channels.mean.shape)
    folded = weight.blocks * steps.reshape(weight.groups, 1, 1, -1)
    scale = np.abs(folded).max((2, 3)) / _LARGEST_WEIGHT
    if has_headroom := wants_headroom and refine and folded.shape[-1] % headroom.CHANNELS == 0:
        scale = np.maximum(scale, headroom.loads(folded).max((2, 3)) / headroom.MOST_LOAD)
    exact = folded / np.where(scale > 0, scale, 1)[..., None, None]
    whole = _round_with_feedback(exact, channels, steps, has_headroom) if refine else np.rint(exact)
    offset = -grid.zero_point * whole.sum((2, 3), dtype=float)
    if refine:  # Take back what rounding adds to the mean of each output.
        mean = (channels.mean / steps).reshape(weight.groups, 1, -1)
        offset += ((exact - whole).sum(2) * mean).sum(-1)
    integers = whole.astype(np.int8).reshape(weight.array.shape)
    limits = [grid.limits(channels.low, channels.high)]
    return Plan([grid], limits, alpha * scale.ravel(), integers, alpha * (offset * scale).ravel())


def _symmetric(low: float, high: float) -> Grid:
    return Grid(np.asarray(max(-low, high) / _HIGHEST), 0)


def _spanning(low: float, high: float) -> Grid:
    step = (high - low) / (_HIGHEST - _LOWEST)
    return Grid(np.asarray(step), _LOWEST + round(-low / step))


def _balanced(weight: Weight, channels: Channels, low: float, high: float) -> Grid:
    """A step for each channel, which shares its precision fairly between input and weight."""
    lows, highs = -_shares(-channels.low, -low), _shares(channels.high, high)
    # A channel that was quiet in calibration need not stay so.
    widths, widest = np.maximum(highs, -lows), max(high, -low)
    least = max(float(np.median(widths)) / widest, _ROWS_WITHOUT_EVIDENCE / channels.rows, 1e-3)
    lows, highs = np.minimum(lows, min(least, 1) * low), np.maximum(highs, min(least, 1) * high)

    blocks = weight.blocks
    norms = np.sqrt(np.square(blocks, dtype=float).sum((2, 3)))
    peaks = (np.abs(blocks).max(2) / np.where(norms > 0, norms, 1)[..., None]).max(1).ravel()
    units = np.sqrt(np.maximum(highs, -lows) / np.maximum(peaks, 1e-4))
    grid = _spanning((lows / units).min(), (highs / units).max())
    return Grid(grid.steps * units, grid.zero_point)


def _shares(extremes: Array, limit: float) -> Array:
    """Each channel's own extreme: cut at `limit`, or stretched to it if the data fell short."""
    extremes = np.maximum(extremes.astype(float), 0)
    if not extremes.any():
        return np.full_like(extremes, limit)
    shares: Array = np.minimum(extremes * max(limit / extremes.max(), 1), limit)
    return shares


def _round_with_feedback(
    weights: Array, channels: Channels, steps: Array, has_headroom: bool
) -> Array:
    """Round weights so that their errors cancel on the inputs that the layer really gets.

    The channels are rounded in turn, and those still to come make up for the error so far along the
    main directions of the input. With a covariance of the form `diagonal + U @ U.T`, the best
    correction has a closed form whose size is the number of directions.

    `weights` is [groups, outputs, taps, channels], for inputs that are divided by `steps`. If they
    have headroom, they keep it.
    """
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
    is_rounded = np.zeros(count, bool)
    for turn, channel in enumerate(order):
        correction = (gains[:, turn, None] @ drift).transpose(0, 2, 1)
        whole = _keeping_sums(by_channel[channel] - correction)
        np.clip(whole, -_LARGEST_WEIGHT, _LARGEST_WEIGHT, out=whole)
        if has_headroom:
            others = by_channel[[x for x in headroom.set_of(channel) if is_rounded[x]]]
            np.clip(whole, *headroom.room_beside(others), out=whole)
            is_rounded[channel] = True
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
