"""Chooses the next token from its logits."""

from __future__ import annotations

import math

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error

_NUMBER = (int, float, np.integer, np.floating)
_LIKELY_ENOUGH = 512
"""So many tokens usually hold the whole nucleus, which spares a sort of the vocabulary."""


class Sampler:
    """Greedy at the temperature 0. Without a temperature it is greedy unless `top_p` is given."""

    def __init__(
        self, temperature: float | None = None, top_p: float | None = None, seed: int = 0
    ) -> None:
        temperature = float(top_p is not None) if temperature is None else temperature
        top_p = 1 if top_p is None else top_p
        if not isinstance(temperature, _NUMBER) or not 0 <= temperature < math.inf:
            raise Error(f"the temperature must be a number from 0 up, not {temperature!r}")
        if not isinstance(top_p, _NUMBER) or not 0 < top_p <= 1:
            raise Error(f"top-p must be above 0 and at most 1, not {top_p!r}")
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise Error(f"the seed must be a whole number from 0 up, not {seed!r}")
        self._temperature, self._top_p = temperature, top_p
        self._rng = np.random.default_rng(seed)

    def __call__(self, logits: Array) -> int:
        best = int(logits.argmax())  # or the first NaN
        if not math.isfinite(logits[best]):
            raise Error(f"the model's highest logit is {logits[best]}, so no token can be chosen")
        if not self._temperature:
            return best
        with np.errstate(over="ignore"):
            weights = np.exp((logits.astype(float) - float(logits[best])) / self._temperature)
        ids = self._nucleus(weights) if self._top_p < 1 else np.arange(len(weights))
        totals = np.cumsum(weights[ids])
        return int(ids[np.searchsorted(totals, self._rng.random() * totals[-1], side="right")])

    def _nucleus(self, weights: Array) -> Array:
        """The fewest tokens that together have the probability `top_p`."""
        needed, count = self._top_p * weights.sum(), min(_LIKELY_ENOUGH, len(weights))
        likely = np.argpartition(weights, -count)[-count:]
        if weights[likely].sum() < needed:
            likely = np.arange(len(weights))
        ids: Array = likely[np.lexsort((likely, -weights[likely]))]
        count = int(np.searchsorted(np.cumsum(weights[ids]), needed)) + 1
        return ids[:count]
