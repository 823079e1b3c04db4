"""Random weights under which a model's output depends on its input.

A freshly initialised model makes a vacuous test: its output vanishes, explodes or equals its last
bias. These weights keep the activations near unit size at any depth.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.frontend import import_oneflow, to_tensor
from oneflow_iree.frontend.decompositions import decomposed
from oneflow_iree.frontend.forking import trace_lock
from oneflow_iree.frontend.forms import in_forms
from oneflow_iree.frontend.framework import local_part
from oneflow_iree.frontend.sources import as_user_error
from oneflow_iree.ir.types import FLOAT32, Array
from oneflow_iree.models.inputs import random_array
from oneflow_iree.support.errors import Error

_WEIGHT_GAIN = 1.5
# Without a floor, a channel that barely moved on the sample would amplify rounding errors. It is a
# share of the layer's mean square, since a fixed floor fades out the faint signals of EfficientNet.
_VARIANCE_FLOOR = 0.1
# Scaling a ReLU's output back to unit variance amplifies errors by a fifth. ConvMixer does it 65
# times in a row.
_VARIANCE_FLOOR_AFTER_RELU = 1.0
# Attention averages one sample's tokens until little but a bias is left, and other samples lie far
# from that. So a norm over feature vectors must never amplify, or LeViT explodes.
_LEAST_VARIANCE_OF_VECTORS = 0.5


def conditioned(
    module: Any, /, *inputs: Any, kwargs: Mapping[str, Any] | None = None, seed: int = 0
) -> Any:
    """A copy of an nn.Module in eval mode, with random weights under which `verify` can fail.

    Its batch norms are fitted to the example inputs.
    """
    if not isinstance(module, import_oneflow().nn.Module):
        raise Error(f"conditioned weights are for an nn.Module, not a {type(module).__name__}")
    arguments = Arguments.of(inputs, kwargs)
    structure = arguments.signature.structure
    tensors = in_forms([to_tensor(array) for array in arguments.arrays], structure)
    with as_user_error("conditioning the weights"):
        twin = copy.deepcopy(module)
        _draw_parameters(twin, np.random.default_rng(seed))
        _fit_norms(twin, *structure.fill(tensors))
    return twin


def condition(module: Any, input_shape: tuple[int, ...], rng: np.random.Generator) -> None:
    """Replace every parameter and batch-norm statistic of `module`, and put it in eval mode."""
    _draw_parameters(module, rng)
    _fit_norms(module, [to_tensor(random_array(input_shape, FLOAT32, rng))], {})


def _draw_parameters(module: Any, rng: np.random.Generator) -> None:
    with import_oneflow().no_grad():
        for name, parameter in module.named_parameters():
            if parameter.is_floating_point():
                _assign(parameter, _random_parameter(name, tuple(parameter.shape), rng))
        # Only now, since some modules derive tensors from their parameters in `eval`.
        module.eval()


def _random_parameter(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    if name.endswith("bias"):
        return rng.normal(0.2, 0.1, shape)
    is_kernel = name.endswith("weight") and len(shape) > 1
    if not is_kernel and sum(size > 1 for size in shape) <= 1:
        return rng.uniform(0.3, 0.7, shape)
    weight = rng.standard_normal(shape, dtype=np.float32)
    weight *= math.sqrt(_WEIGHT_GAIN / math.prod(shape[1:]))
    return weight


def _fit_norms(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Run it once, giving each norm the statistics of its input just before it runs."""
    norms = [part for part in module.modules() if getattr(part, "running_var", None) is not None]
    if not norms:
        return
    for norm in norms:
        norm.register_forward_pre_hook(_fit_norm)
    try:
        with trace_lock(), import_oneflow().no_grad(), decomposed():
            module(*args, **kwargs)
    finally:
        # OneFlow 0.9.0 returns no handle to remove a hook with.
        for norm in norms:
            norm._forward_pre_hooks.popitem()


def _fit_norm(norm: Any, arguments: tuple[Any, ...]) -> None:
    activations = arguments[0].numpy()
    by_channel = activations.swapaxes(0, 1).reshape(activations.shape[1], -1)
    mean, variance = by_channel.mean(axis=1), by_channel.var(axis=1)
    share = _VARIANCE_FLOOR if activations.min() < 0 else _VARIANCE_FLOOR_AFTER_RELU
    floor = share * np.mean(variance + mean**2)
    if activations.ndim == 2:
        floor = max(floor, _LEAST_VARIANCE_OF_VECTORS)
    _assign(norm.running_mean, mean)
    _assign(norm.running_var, np.maximum(variance, floor))


def _assign(tensor: Any, values: Array) -> None:
    local_part(tensor).copy_(import_oneflow().tensor(values, dtype=tensor.dtype))
