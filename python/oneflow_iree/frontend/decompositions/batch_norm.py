"""Batch norm in training mode, whose kernel updates the running statistics where no trace sees."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow_iree.frontend.capture.placements import on_local_tensors
from oneflow_iree.frontend.decompositions.registry import decomposes


@decomposes("_C.normalization", takes_global=True)
def normalization(
    original: Callable[..., Any],
    x: Any,
    moving_mean: Any = None,
    moving_variance: Any = None,
    gamma: Any = None,
    beta: Any = None,
    axis: int = 1,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    is_training: bool = False,
) -> Any:
    options = (axis, epsilon, momentum, is_training)
    if not is_training or moving_mean is None or moving_variance is None:
        return original(x, moving_mean, moving_variance, gamma, beta, *options)
    y = original(x, None, None, gamma, beta, *options)
    on_local_tensors(_update, x, moving_mean, moving_variance, axis, momentum)
    return y


@decomposes("_C.normalization_add_relu", takes_global=True)
def normalization_add_relu(
    original: Callable[..., Any],
    x: Any,
    addend: Any = None,
    moving_mean: Any = None,
    moving_variance: Any = None,
    gamma: Any = None,
    beta: Any = None,
    axis: int = 1,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    is_training: bool = False,
) -> Any:
    options = (axis, epsilon, momentum, is_training)
    if not is_training or moving_mean is None or moving_variance is None:
        return original(x, addend, moving_mean, moving_variance, gamma, beta, *options)
    y = original(x, addend, None, None, gamma, beta, *options)
    on_local_tensors(_update, x, moving_mean, moving_variance, axis, momentum)
    return y


def _update(x: Any, mean: Any, variance: Any, axis: int, momentum: float) -> None:
    x = x.detach() if x.requires_grad else x
    others = [other for other in range(x.ndim) if other != axis]
    for running, new in ((mean, x.mean(others)), (variance, x.var(others, unbiased=True))):
        if running.ndim != 1 or running.shape[0] != new.shape[0]:
            raise ValueError("the running statistics must have one element for each channel")
        running.copy_((running.to(x.dtype) * (1 - momentum) + new * momentum).to(running.dtype))
