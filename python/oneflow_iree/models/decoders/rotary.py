"""The angles of rotary positions, with the scalings that stretch them over a longer context."""

from __future__ import annotations

import math

import numpy as np

from oneflow_iree.ir.types import FLOAT32, Array
from oneflow_iree.models.settings import Settings

_KINDS = ("default", "linear", "dynamic", "llama3", "yarn")
"""`dynamic` changes nothing until the model's own number of positions, which is our limit."""


def rotations(settings: Settings, head_size: int, positions: int) -> tuple[Array, Array]:
    """The cosines and the sines, each [position, pair of features]."""
    settings.only({"partial_rotary_factor": 1, "full_attention": None})
    kind, base = settings.choice("rope_type", _KINDS, "default"), settings.number("rope_theta")
    if base <= 1:
        raise settings.refusal("rope_theta", "a number above 1")
    # Rounded as in transformers, since a large position magnifies the last bit.
    exponents = np.arange(0, head_size, 2, dtype=FLOAT32) / FLOAT32.type(head_size)
    speeds, amplitude = 1 / (base ** exponents.astype(float)).astype(FLOAT32), 1.0
    if kind not in ("default", "dynamic"):
        factor, slowed = settings.number("factor"), np.ones_like(speeds)
        if kind == "llama3":
            slowed = _slowed_by_llama3(settings, speeds)
        elif kind == "yarn":
            slowed, amplitude = _slowed_by_yarn(settings, head_size), _yarn_amplitude(settings)
        speeds = speeds / factor * slowed + speeds * (1 - slowed)
    angles = np.outer(np.arange(positions, dtype=FLOAT32), speeds.astype(FLOAT32)).astype(float)
    cosines, sines = ((amplitude * each(angles)).astype(FLOAT32) for each in (np.cos, np.sin))
    return cosines, sines


def _slowed_by_llama3(settings: Settings, speeds: Array) -> Array:
    """How far each pair is slowed: fully if it made few turns in the trained context."""
    few, many = settings.number("low_freq_factor"), settings.number("high_freq_factor")
    if many <= few:
        raise settings.refusal("high_freq_factor", "above its low_freq_factor")
    turns = speeds * (settings.count("original_max_position_embeddings") / math.tau)
    return np.clip((many - turns) / (many - few), 0, 1)


def _slowed_by_yarn(settings: Settings, head_size: int) -> Array:
    trained = settings.count("original_max_position_embeddings")

    def pair_that_makes(turns: float) -> float:
        return head_size / 2 * math.log(trained / turns / math.tau, settings.number("rope_theta"))

    first = pair_that_makes(settings.number("beta_fast", 32))
    last = pair_that_makes(settings.number("beta_slow", 1))
    if settings.flag("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, head_size - 1)
    ramp: Array = (np.arange(head_size // 2, dtype=FLOAT32) - first) / (last - first or 1e-3)
    return ramp.clip(0, 1)


def _yarn_amplitude(settings: Settings) -> float:
    settings.only({"mscale": 0, "mscale_all_dim": 0})
    return settings.number("attention_factor", 1 + math.log(max(settings.number("factor"), 1)) / 10)
