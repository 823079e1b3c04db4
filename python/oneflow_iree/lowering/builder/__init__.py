"""Builds linalg at MLIR's current insertion point. Lowering rules are written in these terms."""

from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.contractions import sum_of_products
from oneflow_iree.lowering.builder.folds import SUM, Fold, fold
from oneflow_iree.lowering.builder.loops import Index, Loop, Read, accumulate, generate, loops
from oneflow_iree.lowering.builder.maps import (
    along,
    broadcast_read,
    broadcast_shape,
    broadcast_to,
    cast,
    elementwise,
    from_indices,
    mean_over,
    reduce,
    sum_over,
    transpose,
)
from oneflow_iree.lowering.builder.movement import concat, pad, reshape, slice_axes, update_slice
from oneflow_iree.lowering.builder.scalars import (
    Scalar,
    constant,
    lowest_value,
    maximum,
    minimum,
    select,
    working_dtype,
)
from oneflow_iree.lowering.builder.tensors import (
    Size,
    Tensor,
    axis_index,
    full,
    product,
    size_as,
    static,
)

__all__ = [
    "SUM",
    "Fold",
    "Index",
    "Loop",
    "Read",
    "Scalar",
    "Size",
    "Tensor",
    "accumulate",
    "along",
    "axis_index",
    "broadcast_read",
    "broadcast_shape",
    "broadcast_to",
    "cast",
    "concat",
    "constant",
    "elementwise",
    "fold",
    "from_indices",
    "full",
    "generate",
    "loops",
    "lowest_value",
    "materialized",
    "maximum",
    "mean_over",
    "minimum",
    "pad",
    "product",
    "reduce",
    "reshape",
    "select",
    "size_as",
    "slice_axes",
    "static",
    "sum_of_products",
    "sum_over",
    "transpose",
    "update_slice",
    "working_dtype",
]
