"""Ops that reduce axes."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.ir.attributes import INTS
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import type_rule
from oneflow_iree.ir.types import BOOL, INT32, TensorType

define(
    "reduce_sum reduce_nansum reduce_prod reduce_max reduce_min reduce_any reduce_all",
    "input_tensor -> output_tensor",
    axis=INTS,
    keepdims=False,
)
define("reduce_sum_like", "x like -> y", axis=INTS)
define("reduce_max_device_stage reduce_min_device_stage", "in -> out mask count", axis=INTS)
define(
    "reduce_max_global_stage reduce_min_global_stage",
    "in device_count -> out mask",
    axis=INTS,
    keepdims=False,
)
define("sqrt_square_sum", "x -> y")
define("var", "input -> output", dim=INTS, unbiased=True, keepdim=False, ignored="dtype")


@type_rule("reduce_sum reduce_nansum reduce_prod reduce_max reduce_min")
def _reduce(x: TensorType, *, axis: Sequence[int], keepdims: bool) -> TensorType:
    axes = {each % max(x.rank, 1) for each in axis} or range(x.rank)
    kept = [(index, size) for index, size in enumerate(x.sizes) if keepdims or index not in axes]
    return x.with_shape(*(1 if index in axes else size for index, size in kept))


@type_rule("reduce_any reduce_all")
def _reduce_truth(x: TensorType, *, axis: Sequence[int], keepdims: bool) -> TensorType:
    return _reduce(x, axis=axis, keepdims=keepdims).with_dtype(BOOL)


@type_rule("reduce_sum_like")
def _reduce_like(x: TensorType, like: TensorType) -> TensorType:
    return like.with_dtype(x.dtype)


@type_rule("reduce_max_device_stage reduce_min_device_stage")
def _device_stage(x: TensorType, *, axis: Sequence[int]) -> list[TensorType]:
    reduced = _reduce(x, axis=axis, keepdims=True)
    return [reduced, x.with_dtype(BOOL), reduced.with_dtype(INT32)]


@type_rule("reduce_max_global_stage reduce_min_global_stage")
def _global_stage(
    x: TensorType, _: TensorType, *, axis: Sequence[int], keepdims: bool
) -> list[TensorType]:
    return [_reduce(x, axis=axis, keepdims=keepdims), x.with_dtype(BOOL)]


@type_rule("sqrt_square_sum")
def _norm(x: TensorType) -> TensorType:
    return x.with_shape()


@type_rule("var")
def _variance(x: TensorType, *, dim: Sequence[int], keepdim: bool) -> TensorType:
    return _reduce(x, axis=dim, keepdims=keepdim)
