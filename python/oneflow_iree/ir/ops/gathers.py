"""Ops that read at indices that come from data."""

from __future__ import annotations

from oneflow_iree.ir.attributes import DTYPE, INT, SIZE
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import require, same_sizes, static, type_rule, with_size
from oneflow_iree.ir.types import DType, TensorType

define("gather", "in indices -> out", axis=INT)
define("embedding", "weight indices -> out", ignored="padding_idx scale_grad_by_freq")
define("batch_gather", "in indices -> out")
define("dim_gather", "input index -> output", dim=INT)
define("gather_nd", "params indices -> out")
define(
    "one_hot",
    "indices -> out",
    depth=SIZE,
    dtype=DTYPE,
    floating_on_value=0.0,
    floating_off_value=0.0,
    integer_on_value=0,
    integer_off_value=0,
)


@type_rule("gather embedding")
def _gather(x: TensorType, indices: TensorType, *, axis: int = 0) -> TensorType:
    return with_size(x, axis, *indices.sizes)


@type_rule("batch_gather")
def _batch_gather(x: TensorType, indices: TensorType) -> TensorType:
    batch = same_sizes(x.sizes[: indices.rank - 1], indices.sizes[:-1])
    return x.with_shape(*batch, indices.sizes[-1], *x.sizes[indices.rank :])


@type_rule("dim_gather")
def _dim_gather(x: TensorType, index: TensorType, *, dim: int) -> TensorType:
    for axis, (own, most) in enumerate(zip(index.sizes, x.sizes, strict=False)):
        if axis != dim % x.rank:
            require(own, "<=", most)
    return index.with_dtype(x.dtype)


@type_rule("gather_nd")
def _gather_nd(x: TensorType, indices: TensorType) -> TensorType:
    return x.with_shape(*indices.sizes[:-1], *x.sizes[static(indices.sizes[-1]) :])


@type_rule("one_hot")
def _one_hot(indices: TensorType, *, depth: Extent, dtype: DType) -> TensorType:
    require(depth, ">", 0)
    return TensorType.sized((*indices.sizes, depth), dtype)
