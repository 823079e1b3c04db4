"""The fused ops that have a kernel only for CUDA, written with ops that a CPU has.

Each has the signature of its function in `flow._C`, and the meaning of its kernel. Norms and
attention are spelled so that the fusion passes find them again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor

Function = Callable[..., Any]


def cuda_only(function: Function) -> Function:
    """Stands for `flow._C.NAME`. As the kernels do, it computes 16-bit floats in float32."""

    def widened(_: Function, /, *args: Any, **kwargs: Any) -> Any:
        flow, narrow = import_oneflow(), []

        def widen(x: Any) -> Any:
            if isinstance(x, tuple | list) and any(map(is_oneflow_tensor, x)):
                return [widen(item) for item in x]
            if not is_oneflow_tensor(x) or not x.is_floating_point():
                return x
            narrow.append(x.dtype if x.dtype in (flow.float16, flow.bfloat16) else None)
            return x.to(flow.float32) if narrow[-1] else x

        results = function(*[widen(x) for x in args], **{k: widen(x) for k, x in kwargs.items()})
        if not narrow or not narrow[0]:
            return results
        is_one = is_oneflow_tensor(results)
        return results.to(narrow[0]) if is_one else tuple(x.to(narrow[0]) for x in results)

    decomposes(f"_C.{function.__name__}", in_eager=True)(widened)
    return function


def check(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _activated(x: Any, name: str, choices: Sequence[str]) -> Any:
    check(name in ("none", *choices), f"the activation must be none or one of {choices}")
    flow = import_oneflow()
    if name == "fast_gelu":
        return flow._C.gelu_with_approximate(x, "tanh")
    return x if name == "none" else getattr(flow._C, name)(x)


def _linear(x: Any, weight: Any, bias: Any = None) -> Any:
    product = import_oneflow()._C.matmul(x, weight, transpose_b=True)
    return product if bias is None else product + bias


def _standardized(x: Any, first_axis: int, epsilon: float) -> Any:
    axes = list(range(first_axis, x.ndim))
    deviations = x - x.mean(axes, keepdim=True)
    return deviations * (deviations.square().mean(axes, keepdim=True) + epsilon).rsqrt()


@cuda_only
def layer_norm(x: Any, begin_norm_axis: int, begin_params_axis: int, epsilon: float) -> Any:
    check(-x.ndim <= begin_norm_axis < x.ndim, f"begin_norm_axis {begin_norm_axis} is not an axis")
    return _standardized(x, begin_norm_axis % x.ndim, epsilon)


@cuda_only
def layer_norm_affine(
    x: Any, gamma: Any, beta: Any, begin_norm_axis: int, begin_params_axis: int, epsilon: float
) -> Any:
    shape = tuple(x.shape)[begin_params_axis:]
    check(tuple(gamma.shape) == tuple(beta.shape) == shape, "gamma and beta do not fit x")
    # The kernel takes one of each for each element of a row.
    check(len(tuple(x.shape)[begin_norm_axis:]) == len(shape), "the two begin axes must be equal")
    return layer_norm(x, begin_norm_axis, begin_params_axis, epsilon) * gamma + beta


@cuda_only
def rms_norm(x: Any, weight: Any = None, normalized_shape: Any = (), epsilon: float = 1e-6) -> Any:
    shape = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    check(shape and tuple(x.shape)[-len(shape) :] == shape, "x must end in normalized_shape")
    check(weight is None or tuple(weight.shape) == shape, "weight must have normalized_shape")
    axes = list(range(x.ndim - len(shape), x.ndim))
    normalized = x * (x.square().mean(axes, keepdim=True) + epsilon).rsqrt()
    return normalized if weight is None else normalized * weight.to(x.dtype)


@cuda_only
def group_norm(
    x: Any,
    gamma: Any,
    beta: Any,
    affine: bool,
    num_groups: int,
    epsilon: float,
    data_format: str = "channels_first",
    activation: str = "none",
) -> Any:
    check(data_format in ("channels_first", "channels_last"), f"unknown format {data_format}")
    is_last = data_format == "channels_last"
    x = x.permute(0, x.ndim - 1, *range(1, x.ndim - 1)) if is_last else x
    batch, channels, *rest = x.shape
    check(channels % num_groups == 0, "num_groups must divide the number of channels")
    groups = x.reshape(batch, num_groups, math.prod(rest, start=channels // num_groups))
    y = _standardized(groups, 2, epsilon).reshape(x.shape)
    if affine:
        shape = (channels, *[1] * len(rest))
        y = y * gamma.reshape(shape) + beta.reshape(shape)
    y = _activated(y, activation, ("silu",))
    return y.permute(0, *range(2, x.ndim), 1).contiguous() if is_last else y


@cuda_only
def batch_norm_elemt(
    input: Any, weight: Any, bias: Any, mean: Any, invstd: Any, axis: int, eps: float
) -> Any:
    shape = (-1, *[1] * (input.ndim - 1 - range(input.ndim)[axis]))
    return (input - mean.reshape(shape)) * (weight * invstd).reshape(shape) + bias.reshape(shape)


@cuda_only
def fused_bias_add_gelu(a: Any, b: Any, *, axis: int) -> Any:
    flow = import_oneflow()
    return flow._C.gelu(flow._C.bias_add(a, b, range(a.ndim)[axis]))


@cuda_only
def fused_bias_add_dropout(
    a: Any, b: Any, *, p: float = 0.5, axis: int, generator: Any = None
) -> Any:
    return _dropped(import_oneflow()._C.bias_add(a, b, range(a.ndim)[axis]), p, generator)


@cuda_only
def fused_fast_gelu_mul(x: Any, multiplier: Any) -> Any:
    check(x.shape == multiplier.shape, "x and multiplier must have one shape")
    return _activated(x, "fast_gelu", ("fast_gelu",)) * multiplier


@cuda_only
def fused_glu(
    x: Any, w: Any, b: Any, v: Any = None, c: Any = None, activation: str = "none"
) -> Any:
    check((v is None) == (c is None), "v and c must come together")
    hidden = _linear(x, w, b)
    if v is None:
        half, odd = divmod(w.shape[0], 2)
        check(not odd, "without v, w must have an even number of rows")
        hidden, gate = hidden[..., :half], hidden[..., half:]
    else:
        gate = _linear(x, v, c)
    return hidden * _activated(gate, activation, ("sigmoid", "relu", "gelu", "fast_gelu", "silu"))


@cuda_only
def grouped_matmul(xs: Sequence[Any], weights: Sequence[Any]) -> Any:
    return tuple(_linear(*operands) for operands in zip(xs, weights, strict=True))


@cuda_only
def grouped_matmul_bias(xs: Sequence[Any], weights: Sequence[Any], biases: Sequence[Any]) -> Any:
    return tuple(_linear(*operands) for operands in zip(xs, weights, biases, strict=True))


def _dropped(x: Any, p: float, generator: Any) -> Any:
    return import_oneflow()._C.dropout(x, p, generator=generator) if p else x


def _filled(x: Any, keep: Any, fill_value: float) -> Any:
    flow = import_oneflow()
    fill = flow._C.constant((), fill_value, dtype=x.dtype)
    return flow.where(keep if keep.dtype == flow.bool else keep != 0, x, fill)


def _lower_triangle(x: Any, diagonal: int) -> Any:
    flow = import_oneflow()
    return flow.arange(x.shape[-1]) <= flow.arange(x.shape[-2]).unsqueeze(1) + diagonal


@cuda_only
def fused_scale_tril(x: Any, diagonal: int = 0, fill_value: float = 0, scale: float = 1) -> Any:
    scaled = x * (scale if x.is_floating_point() else int(scale))
    return _filled(scaled, _lower_triangle(x, diagonal), fill_value)


@cuda_only
def fused_scale_mask_softmax(
    x: Any, mask: Any, *, fill_value: float = 0.0, scale: float = 1.0
) -> Any:
    masked = _filled(x if scale == 1 else x * scale, mask, fill_value)
    check(masked.shape == x.shape, "mask must broadcast to the shape of x")
    return masked.softmax(-1)


@cuda_only
def fused_scale_mask_softmax_dropout(
    x: Any,
    mask: Any,
    *,
    fill_value: float = 0.0,
    scale: float = 1.0,
    p: float = 0.5,
    training: bool = True,
    generator: Any = None,
) -> Any:
    y = fused_scale_mask_softmax(x, mask, fill_value=fill_value, scale=scale)
    return _dropped(y.clone(), p if training else 0, generator), y


@cuda_only
def fused_bias_add_scale_mask_softmax_dropout(x: Any, bias: Any, mask: Any, **options: Any) -> Any:
    return fused_scale_mask_softmax_dropout(x + bias, mask, **options)


@cuda_only
def fused_scale_tril_softmax_mask_scale(
    a: Any,
    *,
    p: float = 0.5,
    diagonal: int,
    tril_scale_value: float,
    tril_fill_value: float = 0.0,
    generator: Any = None,
) -> Any:
    return fused_scale_mask_softmax_dropout(
        a,
        _lower_triangle(a, diagonal),
        fill_value=tril_fill_value,
        scale=tril_scale_value,
        p=p,
        generator=generator,
    )


@cuda_only
def fused_self_attention(hidden_states: Any, head_size: int = 8, alpha: float = 1.0) -> Any:
    """Gives the scores and the values. Each head has its query, key and value side by side."""
    tokens, batch, features = hidden_states.shape
    heads, rest = divmod(features, 3 * head_size)
    check(not rest, "3 * head_size must divide the last size")
    packed = hidden_states.reshape(tokens, batch, heads, 3 * head_size).permute(1, 2, 0, 3)
    query, key, value = (packed[..., i * head_size : (i + 1) * head_size] for i in range(3))
    return import_oneflow()._C.matmul(query, key, transpose_b=True, alpha=alpha), value.clone()


@cuda_only
def fused_multi_head_attention_inference(
    query: Any,
    key: Any,
    value: Any,
    num_heads: int,
    causal: bool = False,
    query_hidden_slice_start: int = 0,
    query_hidden_slice_end: int = -1,
    key_hidden_slice_start: int = 0,
    key_hidden_slice_end: int = -1,
    value_hidden_slice_start: int = 0,
    value_hidden_slice_end: int = -1,
) -> Any:
    def heads(x: Any, start: int, end: int) -> Any:
        batch, tokens, features = x.shape
        end += features + 1 if end < 0 else 0
        check(0 <= start < end <= features, f"there is no hidden slice from {start} to {end}")
        size, rest = divmod(end - start, num_heads)
        check(not rest, "num_heads must divide each hidden size")
        x = x[..., start:end] if end - start < features else x
        return x.reshape(batch, tokens, num_heads, size).transpose(1, 2)

    matmul = import_oneflow()._C.matmul
    query = heads(query, query_hidden_slice_start, query_hidden_slice_end)
    key = heads(key, key_hidden_slice_start, key_hidden_slice_end)
    value = heads(value, value_hidden_slice_start, value_hidden_slice_end)
    scores = matmul(query, key, transpose_b=True, alpha=query.shape[-1] ** -0.5)
    if causal:
        scores = _filled(scores, _lower_triangle(scores, 0), -math.inf)
    return matmul(scores.softmax(-1), value).transpose(1, 2).flatten(2)


@cuda_only
def fused_dot_feature_interaction(
    features: Sequence[Any],
    output_concat: Any = None,
    self_interaction: bool = False,
    output_padding: int = 0,
    pooling: str = "none",
) -> Any:
    flow = import_oneflow()
    check(pooling in ("none", "sum"), f"pooling must be none or sum, not {pooling}")
    check(all(x.ndim == 3 for x in features), "each feature must have three axes")
    vectors = flow.cat(list(features), 1)
    if pooling == "sum":
        check(output_concat is None and not output_padding, "a sum has no concat and no padding")
        twice = vectors.sum(1).square() - vectors.square().sum(1)
        return (twice * 0.5).sum(1, keepdim=True)
    count = int(vectors.shape[1])
    pairs = [i * count + j for i in range(count) for j in range(i + bool(self_interaction))]
    products = flow._C.matmul(vectors, vectors, transpose_b=True).flatten(1)
    parts = [] if output_concat is None else [output_concat]
    parts.append(flow._C.gather(products, flow.tensor(pairs, dtype=flow.int64), 1))
    if output_padding:
        parts.append(flow.zeros(vectors.shape[0], output_padding, dtype=vectors.dtype))
    return flow.cat(parts, 1) if len(parts) > 1 else parts[0]


@cuda_only
def fused_cross_feature_interaction(
    x: Any, weight: Any, x_0: Any, bias: Any, interaction_mode: str
) -> Any:
    check(interaction_mode in ("vector", "matrix"), "interaction_mode must be vector or matrix")
    if interaction_mode == "vector":
        return _linear(x, weight) * x_0 + bias + x
    return _linear(x, weight, bias) * x_0 + x
