"""What a call finds out as it runs: sizes that come from data, and conditions that it must meet."""

from __future__ import annotations

from oneflow_iree.ir.attributes import SIZE, STRING, one_of
from oneflow_iree.ir.sizes import RELATIONS, Extent, SymExpr
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, or_else, require, type_rule
from oneflow_iree.ir.types import BOOL, INT64, TensorType
from oneflow_iree.lowering.builder import tensors
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.generic import from_indices
from oneflow_iree.lowering.builder.scalars import Scalar, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, can_hold, compare
from oneflow_iree.lowering.registry import lowers

PREDICATE = TensorType((), BOOL)
LARGEST_SIZE = 2**31 - 1
"""Of one that comes from data. IREE counts an axis's workgroups in 32 bits."""

_RELATION = one_of(*RELATIONS)

# It refuses a call whose dynamic sizes the program itself would not take.
define("require_size", "->", Trait.OURS, left=SIZE, relation=_RELATION, right=SIZE, reason="")


@type_rule("require_size")
def _require_size(*, left: Extent, relation: str, right: Extent, reason: str) -> list[TensorType]:
    with or_else(f"needs {left} {relation} {right}, which never holds"):
        require(left, relation, right, reason)
    return []


@lowers("require_size")
def require_size(*, left: Size, relation: str, right: Size, reason: str) -> list[Tensor]:
    can_hold(left, relation, right, reason)
    return []


define("compare_sizes", "-> out", Trait.OURS, left=SIZE, relation=_RELATION, right=SIZE)


@type_rule("compare_sizes")
def _compare_sizes() -> TensorType:
    return PREDICATE


@lowers("compare_sizes")
def compare_sizes(*, left: Size, relation: str, right: Size) -> Tensor:
    holds = compare(left, relation, right)
    return from_indices([], lambda: holds, BOOL)


# It refuses a call in which its operand is false, as an `assert` of the program does.
define("require", "holds ->", Trait.OURS, reason=STRING)


@type_rule("require")
def _require(holds: TensorType) -> list[TensorType]:
    expect(holds == PREDICATE, f"needs {PREDICATE}, not {holds}")
    return []


@lowers("require")
def require_true(holds: Tensor, *, reason: str) -> list[Tensor]:
    tensors.require(materialized(holds).gather(), reason)
    return []


# The ops after it may use `name` in their sizes.
define("define_size", "count ->", Trait.OURS, name=STRING)


@type_rule("define_size")
def _define_size(count: TensorType, *, name: str) -> list[TensorType]:
    SymExpr.named(name)
    expect(count == TensorType((), INT64), f"needs one int64, not {count}")
    return []


@lowers("define_size")
def define_size(count: Tensor, *, name: str) -> list[Tensor]:
    size = materialized(count).gather()
    is_valid = (size >= 0) & (size <= LARGEST_SIZE)
    problem = f"a tensor's value is used as a size, so it must be from 0 to {LARGEST_SIZE}"
    tensors.require(is_valid, problem)
    # IREE may allocate before it checks.
    index = select(is_valid, size, 0).as_index().mlir
    # Or else a dispatch may read the count itself, and IREE cannot then count its workgroups.
    tensors.define_size(name, Scalar(emit("util.optimization_barrier", [index], index.type), INT64))
    return []
