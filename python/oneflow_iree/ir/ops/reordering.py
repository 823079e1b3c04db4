"""Ops that read each element at a position computed from its own."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.ir.attributes import INT, INTS, POSITIVE_INT
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import require, static, type_rule, unchanged, with_size
from oneflow_iree.ir.types import TensorType

define("flip", "x -> y", dims=INTS)
define("roll", "in -> out", shifts=INTS, dims=INTS)
define("diag", "in -> out", diagonal=0)
define("diagonal", "in -> out", offset=0)
define("as_strided", "input -> output", size=INTS, stride=INTS, storage_offset=0)
define("unfold_tensor", "x -> y", dimension=INT, size=POSITIVE_INT, step=POSITIVE_INT)
define("repeat_interleave", "in cumsum -> out", repeat_num=INT)


type_rule("flip roll")(unchanged)


def _diagonal_length(rows: Extent, columns: Extent, offset: int) -> Extent:
    rows, columns = rows + min(offset, 0), columns - max(offset, 0)
    if isinstance(excess := rows - columns, int):
        length = columns if excess > 0 else rows
    else:
        length = min(static(rows), static(columns))
    if isinstance(length, int):
        return max(length, 0)
    require(length, ">=", 0)
    return length


@type_rule("diag")
def _diag(x: TensorType, *, diagonal: int) -> TensorType:
    if x.rank == 1:
        return x.with_shape(*[x.sizes[0] + abs(diagonal)] * 2)
    return _diagonal(x, offset=diagonal)


@type_rule("diagonal")
def _diagonal(x: TensorType, *, offset: int) -> TensorType:
    return x.with_shape(*x.sizes[2:], _diagonal_length(x.sizes[0], x.sizes[1], offset))


@type_rule("as_strided")
def _as_strided(x: TensorType, *, size: Sequence[int]) -> TensorType:
    return x.with_shape(*size)


@type_rule("unfold_tensor")
def _windows(x: TensorType, *, dimension: int, size: int, step: int) -> TensorType:
    if not x.rank:
        return x.with_shape(size)
    require(x.sizes[dimension], ">=", size, "the input is too small for its window")
    starts = with_size(x, dimension, (x.sizes[dimension] - size) // step + 1)
    return x.with_shape(*starts.sizes, size)


@type_rule("repeat_interleave")
def _repeat_interleave(x: TensorType, _: TensorType, *, repeat_num: int) -> TensorType:
    return x.with_shape(repeat_num)
