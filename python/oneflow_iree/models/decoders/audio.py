"""Sound as Whisper takes it: reading a file, cutting it into windows, and spectral filters."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator

import numpy as np

from oneflow_iree.ir.types import FLOAT32, Array
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, read_bytes

SAMPLE_RATE, FRAME, HOP = 16_000, 400, 160
SAMPLES_OF_A_POSITION = 2 * HOP

_RATES = range(4000, 768_001)
_PAUSE = SAMPLE_RATE // 5
_SEARCHED_PART = 6
"""A window ends in its last sixth."""
_KNEE_HERTZ, _KNEE_MELS, _MELS_PER_E = 1000, 15, 27 / math.log(6.4)
"""Slaney's scale is linear below the knee, and logarithmic above."""


def read_audio(path: PathName) -> Array:
    """The mean of its channels, at `SAMPLE_RATE`."""
    import soundfile
    import soxr

    try:
        channels, rate = soundfile.read(
            io.BytesIO(read_bytes(path)), dtype="float32", always_2d=True
        )
    except soundfile.LibsndfileError as error:
        raise Error(f"'{path}' is not a WAV file, or is damaged: {error.error_string}") from error
    if rate not in _RATES:
        raise Error(f"'{path}' has {rate} samples a second, not {_RATES[0]} to {_RATES[-1]}")
    samples: Array = channels.mean(axis=1)
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)


def windows_of(samples: Array, size: int) -> Iterator[Array]:
    """Each is padded with silence. A cut is made where the sound is quietest, to spare words."""
    searched = size // _SEARCHED_PART
    pause = min(_PAUSE, searched)
    while len(samples):
        stop = len(samples)
        if stop > size:
            energy = np.cumsum(np.square(samples[size - searched - 1 : size], dtype=float))
            quietest = int(np.argmin(energy[pause:] - energy[:-pause]))
            stop = size - searched + quietest + pause // 2
        yield np.pad(samples[:stop], (0, size - stop))
        samples = samples[stop:]


def fourier_filters() -> Array:
    """[cosine or sine of a frequency, sample of a frame], under a Hann window."""
    phases = np.arange(FRAME) * (math.tau / FRAME)
    angles = np.outer(np.arange(FRAME // 2 + 1), phases)
    waves: Array = np.concatenate([np.cos(angles), np.sin(angles)]) * np.sin(phases / 2) ** 2
    return waves.astype(FLOAT32)


def mel_filters(count: int) -> Array:
    """[band, frequency]: triangles of equal area."""
    highest = _KNEE_MELS + _MELS_PER_E * math.log(SAMPLE_RATE / 2 / _KNEE_HERTZ)
    mels = np.linspace(0, highest, count + 2)
    above = np.exp((mels - _KNEE_MELS) / _MELS_PER_E)
    corners = _KNEE_HERTZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, above)
    hertz = np.linspace(0, SAMPLE_RATE / 2, FRAME // 2 + 1)
    triangles = (corners[start : start + 3] for start in range(count))
    return np.array([np.interp(hertz, x, [0, 2 / (x[2] - x[0]), 0]) for x in triangles], FLOAT32)
