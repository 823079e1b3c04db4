"""The samples that the command line draws for one pass of a decoder."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.models.decoders.audio import SAMPLES_OF_A_POSITION
from oneflow_iree.models.decoders.config import Config
from oneflow_iree.models.inputs import input_array, one_for_each_array
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import array_file

_USUAL_LENGTH = 32


def sample_inputs(
    config: Config, specs: Sequence[str], rng: np.random.Generator
) -> tuple[Array, ...]:
    """The ids, and for Whisper a window of samples for each sequence."""
    names = ("input_ids", "samples")[: 1 + bool(config.encoder)]
    specs = one_for_each_array(specs, names) or [
        f"1x{min(_USUAL_LENGTH, config.decoder.positions)}"
    ]
    if len(specs) > len(names):
        raise Error(f"this model takes only {' and '.join(names)}")
    ids = input_array(specs[0], rng, default_dtype="int64")
    if ids.ndim != 2 or ids.dtype.name not in ("int32", "int64") or not ids.size:
        raise Error(
            f"input_ids must be integers as [batch, sequence], not {ids.shape} of {ids.dtype}"
        )
    if not array_file(specs[0]):
        ids = rng.integers(config.vocab_size, size=ids.shape, dtype=ids.dtype)
    if not config.encoder:
        return (ids,)
    usual = f"{len(ids)}x{config.encoder.positions * SAMPLES_OF_A_POSITION}"
    return ids, input_array(specs[1] if specs[1:] else usual, rng)
