"""`flow.stft`, which OneFlow cannot trace, as frames times a matrix of sines and cosines."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error

_LONGEST_FRAME = 4096
"""The matrix grows with its square."""


@decomposes("_C.stft")
def stft(
    _: Callable[..., Any],
    input: Any,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Any = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool = True,
    return_complex: bool = False,
) -> Any:
    flow, n_fft = import_oneflow(), int(n_fft)
    hop = n_fft // 4 if hop_length is None else hop_length
    problems = {
        "a float32 or float64 input": input.dtype not in (flow.float32, flow.float64),
        "an input with one or two axes": input.ndim not in (1, 2),
        f"an n_fft from 1 to {_LONGEST_FRAME}": not 0 < n_fft <= _LONGEST_FRAME,
        "a positive hop_length": hop <= 0,
        "return_complex=False, as eager does": return_complex,
        "win_length equal to n_fft, as eager does": win_length not in (None, n_fft),
        "a window of n_fft elements": window is not None and tuple(window.shape) != (n_fft,),
        "an even n_fft for onesided=False, which eager gets wrong": n_fft % 2 and not onesided,
    }
    for wanted in (wanted for wanted, is_lacking in problems.items() if is_lacking):
        raise Error(f"stft needs {wanted}")
    signal = input if input.ndim == 2 else input.unsqueeze(0)
    if center:
        signal = flow._C.pad(signal.unsqueeze(0), [n_fft // 2] * 2, pad_mode, 0).squeeze(0)
    if signal.shape[1] < n_fft:
        raise Error(f"stft needs a signal of at least n_fft = {n_fft} samples")
    frames = signal.unfold(1, n_fft, hop)
    frames = frames if window is None else frames * window
    bins = n_fft // 2 + 1 if onesided else n_fft
    basis = _basis(n_fft, bins) * (n_fft**-0.5 if normalized else 1)
    spectra = flow.matmul(frames.flatten(0, 1), flow.tensor(basis, dtype=frames.dtype))
    spectra = spectra.reshape(*frames.shape[:2], bins, 2).transpose(1, 2)
    return spectra if input.ndim == 2 else spectra.squeeze(0)


def _basis(length: int, bins: int) -> Array:
    """For each sample, the real and the imaginary part of each bin."""
    angles = np.arange(length) * (-2 * np.pi / length)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    return np.asarray(circle[np.outer(range(length), range(bins)) % length].reshape(length, -1))
