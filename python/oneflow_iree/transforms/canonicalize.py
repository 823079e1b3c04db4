"""Rewrites OneFlow's spellings as the canonical ops. Each rewrite is in `ops/`, beside its op."""

from oneflow_iree.ir import Builder, Graph
from oneflow_iree.ops.canonical import CANONICALIZERS
from oneflow_iree.transforms.registry import FIRST_PASS, Pass
from oneflow_iree.transforms.rewrite import Rewriter, sweep

PASS = Pass(FIRST_PASS, "Leave one add, reduce, matmul and conv. It runs before any other pass.")


@PASS.rule(*CANONICALIZERS)
def rewrite_spelling(rewriter: Rewriter) -> None:
    op = rewriter.op
    op.verify()  # An error should name the op as the program spells it.
    rewriter.replace(CANONICALIZERS[op.name](Builder.in_front_of(op), op))


def canonical(graph: Graph) -> Graph:
    """`graph` as the lowering takes it. Dead ops stay, so that it refuses wrong ones too."""
    if any(op.name in CANONICALIZERS for op in graph.ops()):
        graph = graph.copy()
        sweep(graph, PASS.rules)
    return graph
