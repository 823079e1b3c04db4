"""Common subexpression elimination."""

from oneflow_iree.ir import Graph, Op
from oneflow_iree.transforms.rewriter import Rewriter


def merge_common_subexpressions(program: Graph) -> None:
    """Merge ops that have the same name, operands and attributes."""
    seen: dict[object, Op] = {}
    for op in program.ops():
        operands = tuple(map(tuple, op.named_operands.values()))
        # Attributes are compared as text, in which 0.0 and -0.0 differ.
        key = (
            op.parent,
            op.regions,
            op.name,
            operands,
            repr(op.attributes),
            tuple(x.type for x in op.results),
        )
        if (first := seen.setdefault(key, op)) is not op:
            Rewriter(program, op).replace(*first.results)
