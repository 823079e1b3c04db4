"""Removes casts and copies that change nothing."""

import numpy as np

from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import INT64, DType
from oneflow_iree.transforms.rewriter import Rewriter


def simplify_casts(program: Graph) -> None:
    """Remove identities, casts to the same dtype, and lossless casts that feed another cast."""
    for op in program.ops():
        if op.name not in ("cast", "identity"):
            continue
        rewriter, source, result = Rewriter(program, op), op.operands[0], op.result.type
        inner = source.produced_by("cast")
        if inner and _is_lossless(inner.operands[0].type.dtype, source.type.dtype):
            source = inner.operands[0] if op.name == "cast" else source
        if source.type == result:
            rewriter.replace(source)
        elif source != op.operands[0]:
            rewriter.replace(rewriter.add("cast", [source], result, dtype=result.dtype))


def _is_lossless(source: DType, destination: DType) -> bool:
    # NumPy calls int64 to float64 safe, but it rounds.
    return np.can_cast(source, destination) and (source != INT64 or destination == INT64)
