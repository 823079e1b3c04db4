"""The one place that creates MLIR ops, by name, so that no generated binding is relied on."""

from __future__ import annotations

from collections.abc import Sequence

from iree.compiler import ir


def create(
    name: str,
    operands: Sequence[ir.Value] = (),
    results: Sequence[ir.Type] = (),
    regions: int = 0,
    **attributes: ir.Attribute,
) -> ir.Operation:
    return ir.Operation.create(name, list(results), list(operands), attributes, regions=regions)


def emit(
    name: str, operands: Sequence[ir.Value], result: ir.Type, /, **attributes: ir.Attribute
) -> ir.Value:
    """Create an op that has one result, and return that result."""
    return ir.Operation.create(name, [result], list(operands), attributes).result


def integer_attribute(value: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)


def segments(*groups: Sequence[object]) -> ir.Attribute:
    return ir.DenseI32ArrayAttr.get([len(group) for group in groups])
