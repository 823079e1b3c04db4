"""Finds the layers to keep in float so that the model's error is within a budget."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Mapping

from oneflow_iree.compiler.quantization.measuring import Gauge
from oneflow_iree.compiler.quantization.plans import Plan
from oneflow_iree.support import progress

_SAMPLES_TO_RANK_BY = 3


def rank_layers(
    gauge: Gauge, plans: Mapping[str, Plan], budget: float
) -> tuple[list[str], int, dict[str, float]]:
    """The layers with the most harmful first, how many of them must stay in float, and the
    model's error with each alone in int8."""
    names, costs = list(plans), _costs(plans)
    squares = gauge.squares(gauge.switched(names))
    if gauge.error(squares) <= budget:
        return sorted(names, key=lambda name: -gauge.layer_errors[name]), 0, {}
    with progress.step("Finding the layers to keep in float"):
        by_error = sorted(range(gauge.count), key=lambda i: -gauge.error(squares[i : i + 1]))
        worst = by_error[:_SAMPLES_TO_RANK_BY]
        alone = {name: gauge.error(gauge.squares(gauge.switched({name}), worst)) for name in names}
        # Errors add up as squares, so this is the most gain for the cost first.
        gains = {name: alone[name] / math.sqrt(costs[name]) for name in names}
        ranked = sorted(names, key=lambda name: (-gains[name], -gauge.layer_errors[name]))

        def suffices(kept: int) -> bool:
            return gauge.error(gauge.squares(gauge.switched(ranked[kept:]))) <= budget

        return ranked, _fewest(suffices, len(ranked)), alone


def _costs(plans: Mapping[str, Plan]) -> dict[str, float]:
    """Of keeping each layer in float: one for the layer, and one for a weight of average size."""
    sizes = {name: 0 if plan.weight is None else plan.weight.size for name, plan in plans.items()}
    average = max(sum(sizes.values()) / len(sizes), 1)
    return {name: 1 + size / average for name, size in sizes.items()}


def _fewest(suffices: Callable[[int], bool], most: int) -> int:
    """0 does not suffice, and `most` does. The answer is usually small, so steps start small."""
    low, high = 0, 1
    while high < most and not suffices(high):
        low, high = high, 2 * high + 1
    return bisect.bisect_left(range(most), True, low + 1, min(high, most), key=suffices)
