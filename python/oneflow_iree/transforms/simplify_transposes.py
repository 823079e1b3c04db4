"""Merges chains of transposes and of reshapes."""

from oneflow_iree.ir import Graph, Value
from oneflow_iree.ops.shapes import RESHAPES
from oneflow_iree.transforms.rewriter import Rewriter


def simplify_transposes(program: Graph) -> None:
    """Merge neighbouring transposes and reshapes, and drop those that move no element."""
    for op in program.ops():
        if op.name == "transpose":
            _simplify_transpose(Rewriter(program, op))
        elif op.name in RESHAPES and op.result.type.has_known_sizes:
            source = op.operands[0]
            if source.produced_by(*RESHAPES) or source.type == op.result.type:
                _replace_with_reshape(Rewriter(program, op), source)


def _simplify_transpose(rewriter: Rewriter) -> None:
    source, permutation = rewriter.op.operands[0], list(rewriter.op.attributes["perm"])
    if inner := source.produced_by("transpose"):
        source = inner.operands[0]
        permutation = [inner.attributes["perm"][axis] for axis in permutation]
    moved = [axis for axis in permutation if source.type.shape[axis] != 1]
    if permutation == sorted(permutation):
        rewriter.replace(source)
    elif moved == sorted(moved) and source.type.has_known_sizes:
        _replace_with_reshape(rewriter, source)
    elif inner:
        rewriter.replace(rewriter.transpose(source, permutation))


def _replace_with_reshape(rewriter: Rewriter, source: Value) -> None:
    if inner := source.produced_by(*RESHAPES):
        source = inner.operands[0]
    rewriter.replace(rewriter.reshape(source, rewriter.op.result.type.sizes))
