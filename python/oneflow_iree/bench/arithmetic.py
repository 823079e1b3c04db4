"""Counts the floating-point operations of a program's products and convolutions."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator

from iree.compiler import ir

from oneflow_iree.ir import Graph, Op, Region
from oneflow_iree.ir.attributes import from_location
from oneflow_iree.lowering import lower
from oneflow_iree.lowering.builder.kernels import PRODUCTS
from oneflow_iree.lowering.builder.origins import reduces
from oneflow_iree.support.errors import Source
from oneflow_iree.transforms import canonical


def flops_by_source(fixed: Graph) -> dict[Source, int | None]:
    """In one call. A multiplication and its addition count as two. None where data decides.

    The graph's inputs have fixed sizes.
    """
    graph, origins = fixed.copy(), dict[Source, tuple[Source, int | None]]()
    for index, (op, runs) in enumerate(runs_in_a_call(graph.body)):
        tag = Source(module_path=str(index))
        origins[tag], op.source = (op.source, None if op.size_names else runs), tag
    once: Counter[Source] = Counter()
    module = lower([canonical(graph)]).module  # Its ops last only as long as it does.
    for nest in nested_ops(module.operation):
        if sums_products(nest):
            once[from_location(nest.location)] += 2 * _iterations(nest)
        elif PRODUCTS in nest.attributes:
            once[from_location(nest.location)] += 2 * nest.attributes[PRODUCTS].value
    flops: dict[Source, int | None] = {}
    for tag in once.keys() & origins.keys():
        source, runs = origins[tag]
        known = flops.get(source, 0)
        flops[source] = None if runs is None or known is None else known + runs * once[tag]
    return flops


def runs_in_a_call(region: Region, runs: int | None = 1) -> Iterator[tuple[Op, int | None]]:
    """Each op, with how often it runs if data does not decide that."""
    for op in region.ops():
        yield op, runs
        steps = op.operands[op.attributes["carried"]].type.sizes[0] if op.name == "scan" else None
        inner = runs * steps if runs is not None and isinstance(steps, int) else None
        for body in op.regions:
            yield from runs_in_a_call(body, inner)


def sums_products(op: ir.Operation) -> bool:
    if re.match(r"linalg\.\w*(mat|conv|dot)", op.name):  # IREE names some of our generic nests.
        return True
    if not reduces(op) or (len(op.operands), len(op.results)) != (3, 1):
        return False
    return any(inner.name in ("arith.mulf", "arith.muli") for inner in nested_ops(op))


def nested_ops(root: ir.Operation) -> list[ir.Operation]:
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        found.append(op)
        return ir.WalkResult.ADVANCE

    root.walk(visit)
    return found


def _iterations(generic: ir.Operation) -> int:
    sizes: dict[str, int] = {}
    for operand, access in zip(generic.operands, generic.attributes["indexing_maps"], strict=True):
        indices = map(str, ir.AffineMapAttr(access).value.results)
        sizes.update(zip(indices, getattr(operand.type, "shape", ()), strict=True))
    loops = range(len(generic.attributes["iterator_types"]))
    return math.prod(sizes[f"d{loop}"] for loop in loops)
