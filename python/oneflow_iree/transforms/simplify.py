"""The passes that remove needless ops: dead ones, repeated ones, and those that change nothing."""

import numpy as np

from oneflow_iree.ir import Trait, Value
from oneflow_iree.ir.types import FLOAT16, FLOAT32, INT64, DType
from oneflow_iree.transforms.matching import narrow_weight
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

CASTS = Pass(
    "simplify-casts",
    "Remove identities, casts to the same dtype, and lossless casts that feed another cast.",
    (Stage.CLEANUP, 10),
)
TRANSPOSES = Pass(
    "simplify-transposes",
    "Merge neighbouring transposes and reshapes, and drop those that move no element.",
    (Stage.CLEANUP, 20),
    (Stage.CPU, 70),
)
CSE = Pass(
    "cse",
    "Merge ops that have the same name, operands and attributes.",
    (Stage.CLEANUP, 30),
    (Stage.CPU, 80),
)
DCE = Pass("dce", "Only remove unused ops and weights, which every other pass does too.")


@CASTS.rule("cast", "identity")
def skip_cast(rewriter: Rewriter) -> None:
    op = rewriter.op
    source, result = op.operands[0], op.result.type
    inner = source.produced_by("cast") if op.name == "cast" else None
    if inner and _is_lossless(inner.operands[0].type.dtype, source.type.dtype):
        source = inner.operands[0]
    if source.type == result:
        rewriter.replace(source)
    elif source != op.operands[0]:
        rewriter.replace(rewriter.add("cast", [source], result, dtype=result.dtype))


@CASTS.rule("add", "sub", "mul", "div")
def widen_second_operand(rewriter: Rewriter) -> None:
    """These ops mix float32 with float16, but no op that they are fused into does."""
    x, y = rewriter.op.operands
    if (x.type.dtype, y.type.dtype) == (FLOAT32, FLOAT16):
        wide = rewriter.add("cast", [y], y.type.with_dtype(FLOAT32), dtype=FLOAT32)
        rewriter.replace(rewriter.add(rewriter.op.name, [x, wide], rewriter.op.result.type))


@CASTS.rule("gather", "embedding")
def widen_only_the_rows(rewriter: Rewriter) -> None:
    op, result = rewriter.op, rewriter.op.result.type
    if table := narrow_weight(op.operands[0]):
        rows = rewriter.clone(op, [table, op.operands[1]], [result.with_dtype(table.type.dtype)])
        rewriter.replace(rewriter.add("cast", rows.results, result, dtype=result.dtype))


def _is_lossless(source: DType, destination: DType) -> bool:
    # NumPy calls int64 to float64 safe, but it rounds.
    return np.can_cast(source, destination) and (source != INT64 or destination == INT64)


@TRANSPOSES.rule("transpose")
def merge_transposes(rewriter: Rewriter) -> None:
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


@TRANSPOSES.rule(Trait.RESHAPE)
def merge_reshapes(rewriter: Rewriter) -> None:
    source, result = rewriter.op.operands[0], rewriter.op.result.type
    if result.has_known_sizes and (source.produced_by(Trait.RESHAPE) or source.type == result):
        _replace_with_reshape(rewriter, source)


def _replace_with_reshape(rewriter: Rewriter, source: Value) -> None:
    if inner := source.produced_by(Trait.RESHAPE):
        source = inner.operands[0]
    rewriter.replace(rewriter.reshape(source, rewriter.op.result.type.sizes))


@CSE.rule()
def reuse_equal_op(rewriter: Rewriter) -> None:
    op = rewriter.op
    operands = tuple(map(tuple, op.named_operands.values()))
    types = tuple(result.type for result in op.results)
    # Attributes are compared as text, in which 0.0 and -0.0 differ.
    key = (op.parent, op.regions, op.name, operands, repr(op.attributes), types)
    if (first := rewriter.memo.setdefault(key, op)) is not op:
        rewriter.replace(*first.results)
