"""Ops that order the elements of the last axis, or search it."""

from __future__ import annotations

from oneflow_iree.ir.attributes import FLOAT, INT, one_of
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import require, same, same_sizes, type_rule, with_size
from oneflow_iree.ir.types import BOOL, INT32, INT64, TensorType

define("argmax", "in -> out")
define("arg_sort", "in -> out", direction=one_of("ASCENDING", "DESCENDING"))
# Any order will do for an unsorted result.
define("top_k", "in -> out", k=INT, ignored="sorted")
define("in_top_k", "targets predictions -> out", k=INT)
define("median", "input -> output")
define("median_with_indices", "input -> values indices")
define("searchsorted", "sorted_sequence values -> out", out_int32=False, right=False)
define("searchsorted_scalar", "sorted_sequence -> out", values=FLOAT, out_int32=False, right=False)


@type_rule("argmax")
def _argmax(x: TensorType) -> TensorType:
    return with_size(x, -1).with_dtype(INT64)


@type_rule("arg_sort")
def _arg_sort(x: TensorType) -> TensorType:
    return x.with_dtype(INT32)


@type_rule("top_k")
def _top_k(x: TensorType, *, k: int) -> TensorType:
    if isinstance(size := x.sizes[-1], int):
        k = min(k, size)
    require(k, "<=", size)
    return with_size(x, -1, k).with_dtype(INT64)


@type_rule("in_top_k")
def _in_top_k(targets: TensorType, predictions: TensorType) -> TensorType:
    return TensorType.sized([same(targets.sizes[0], predictions.sizes[0])], BOOL)


@type_rule("median")
def _median(x: TensorType) -> TensorType:
    return x.with_shape()


@type_rule("median_with_indices")
def _median_with_indices(x: TensorType) -> list[TensorType]:
    return [with_size(x, -1), _argmax(x)]


@type_rule("searchsorted searchsorted_scalar")
def _search(x: TensorType, values: TensorType | None = None, *, out_int32: bool) -> TensorType:
    if values and x.rank > 1:
        same_sizes(x.sizes[:-1], values.sizes[:-1])
    return (values or x.with_shape()).with_dtype(INT32 if out_int32 else INT64)
