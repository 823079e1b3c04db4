"""Lowers `cond` and `while` to `scf` ops, whose regions each call a function of their own.

So the workarounds for IREE see a branch or a loop's body just as they see an entry point.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from iree.compiler import ir

from oneflow_iree.ir import Op, Region
from oneflow_iree.ir.types import BOOL, TensorType
from oneflow_iree.lowering.builder import Tensor
from oneflow_iree.lowering.builder.barriers import force_copy, materialized, sized_like
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.tensors import mlir_type


def lower_with_regions(
    op: Op, operands: Sequence[Tensor], outline: Callable[[Region], str]
) -> list[Tensor]:
    """`outline` lowers a region to a function, and names it. Empty tensors are left out."""
    functions = [(outline(region), region) for region in op.regions]
    # Nothing from outside may be fused into a region, where the workarounds would not see it.
    passed = [materialized(x) for x in operands if not x.type.is_empty]
    declared = [x.type for x in op.results if not x.type.is_empty]
    if op.name == "cond":
        results = _branch(passed[0], passed[1:], functions, declared)
    else:
        results = _loop(passed[: len(declared)], passed[len(declared) :], *functions)
    return [materialized(_tensor(*pair)) for pair in zip(results, declared, strict=True)]


def _branch(
    predicate: Tensor,
    operands: Sequence[Tensor],
    branches: Sequence[tuple[str, Region]],
    declared: Sequence[TensorType],
) -> list[ir.Value]:
    branch = create("scf.if", [predicate.gather().mlir], [*map(mlir_type, declared)], regions=2)
    for target, function in zip(branch.regions, branches, strict=True):
        with ir.InsertionPoint(target.blocks.append()):
            create("scf.yield", _call(*function, operands))
    return list(branch.results)


def _loop(
    carried: Sequence[Tensor],
    fixed: Sequence[Tensor],
    keep_going: tuple[str, Region],
    body: tuple[str, Region],
) -> list[ir.Value]:
    types = [x.mlir.type for x in carried]
    # The body may update its inputs in place, and the first of them may be weights or arguments.
    loop = create("scf.while", [force_copy(x).mlir for x in carried], types, regions=2)
    before, after = (region.blocks.append(*types) for region in loop.regions)
    with ir.InsertionPoint(before):
        (flag,) = _call(*keep_going, [*map(sized_like, carried, before.arguments), *fixed])
        create("scf.condition", [Tensor(flag, (), BOOL).gather().mlir, *before.arguments])
    with ir.InsertionPoint(after):
        create("scf.yield", _call(*body, [*map(sized_like, carried, after.arguments), *fixed]))
    return list(loop.results)


def _call(function: str, region: Region, operands: Sequence[Tensor]) -> list[ir.Value]:
    types = [mlir_type(x) for x in region.output_types if not x.is_empty]
    callee = ir.FlatSymbolRefAttr.get(function)
    return list(create("func.call", [x.mlir for x in operands], types, callee=callee).results)


def _tensor(value: ir.Value, tensor_type: TensorType) -> Tensor:
    return sized_like(Tensor.of(value, tensor_type), value)
