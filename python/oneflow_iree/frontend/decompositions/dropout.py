"""Dropout, as a random mask and ordinary arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from oneflow_iree.frontend.decompositions.generators import (
    as_number,
    check_generator,
    is_computed,
    mask,
    random_function,
)
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor


@random_function("_C.dropout")
def dropout(
    input: Any,
    p: Any = 0.5,
    training: bool = True,
    inplace: bool = False,
    generator: Any = None,
    *,
    addend: Any = None,
) -> Any:
    if not is_oneflow_tensor(input):
        raise TypeError(f"dropout takes a tensor, not a {type(input).__name__}")
    y, p = input, as_number(p)
    if training and p != 0:
        check_generator(generator, is_for_dropout=True)
        y = _dropped(input, input.shape, p, inplace)
    if addend is None:
        return y
    if addend.shape != input.shape or addend.dtype != input.dtype:
        raise ValueError("the addend of dropout must have the shape and the dtype of its input")
    return y.add_(addend) if inplace else y + addend


def _dropped(x: Any, shape: Sequence[Any], p: Any, inplace: bool = False) -> Any:
    """As in eager, a dropped element is multiplied by 0: an infinity gives NaN."""
    flow = import_oneflow()
    if not x.is_floating_point():
        raise TypeError(f"dropout takes floats, not {x.dtype}")
    keep, scale = mask(shape, p), _scale(p)
    if inplace:
        return x.mul_(keep.to(x.dtype) * scale)
    wide = x if x.dtype in (flow.float32, flow.float64) else x.to(flow.float32)
    # So a backward pass needs only the booleans, and no tensor of factors.
    y = flow.where(keep, wide * scale, wide * 0.0)
    return y if wide is x else y.to(x.dtype)


def _scale(p: Any) -> Any:
    """OneFlow works it out in float32, for any dtype."""
    if is_computed(p):
        return 1 / (1 - p) if p < 1 else 0.0
    one, rate = np.float32(1), np.float32(p)
    return float(one / (one - rate)) if rate < 1 else 0.0


def _channel_dropout(rank: int, input: Any, p: Any = 0.5, training: bool = True) -> Any:
    """As OneFlow's documentation has it. In 0.9.0 itself, these fail for any arguments."""
    if not 0 <= (p := as_number(p)) <= 1:
        raise ValueError(f"the probability of dropout must be between 0 and 1, not {p}")
    if input.ndim not in (rank + 1, rank + 2):
        raise ValueError(f"dropout{rank}d takes {rank + 1} or {rank + 2} axes, not {input.ndim}")
    if not training or p == 0:
        return input
    # dropout2d takes three axes for a batch of sequences, and not for one image.
    kept = 2 if rank == 2 else input.ndim - rank
    return _dropped(input, (*input.shape[:kept], *[1] * (input.ndim - kept)), p)


for _rank in (1, 2, 3):
    random_function(f"_C.dropout{_rank}d")(functools.partial(_channel_dropout, _rank))


@random_function("_C.fused_matmul_bias_add_relu_dropout")
def fused_mlp_with_dropout(
    x: Any,
    weights: Sequence[Any],
    biases: Sequence[Any],
    skip_final_activation: bool,
    dropout_rate_list: Sequence[float],
    generator: Any = None,
) -> Any:
    flow = import_oneflow()
    if not weights or not len(weights) == len(biases) == len(dropout_rate_list) or x.ndim != 2:
        raise ValueError("this takes a matrix, and a weight, a bias and a rate for each layer")
    for index, (weight, bias, p) in enumerate(zip(weights, biases, dropout_rate_list, strict=True)):
        x = flow._C.bias_add(flow._C.matmul(x, weight, transpose_b=True), bias, 1)
        is_plain = skip_final_activation and index == len(weights) - 1
        x = dropout(x if is_plain else x.relu(), p, generator=generator)
    return x
