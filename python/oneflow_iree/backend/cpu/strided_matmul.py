"""The kernel for a matmul without a constant weight. `strided_gemm.py` has its loops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict

from oneflow_iree.backend.cpu.contraction import is_linear
from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.strided_gemm import ROWS_OF_A_BLOCK, StridedGemm
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import Tile, best_tile, ceil_div, lanes_for, usual_size
from oneflow_iree.ir import Builder, Op, Value
from oneflow_iree.ir.attributes import INTS, POSITIVE_INT, POWER_OF_TWO, Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, type_rule
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.reductions import sum_over
from oneflow_iree.lowering.builder.tensors import Tensor, at_least, product
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.linear_algebra import matmul_type
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter, is_constant, permuted

_LEAST_PRODUCTS = 2**17
"""Of a whole batch. IREE does fewer as quickly, and may fuse them with their neighbours."""
_LEAST_PRODUCTS_OF_EACH = 2**12
_SHORTEST_SIDE_OF_A_CONSTANT = 32
"""IREE packs a constant operand at load, which counts if the result is narrow."""
_FEWEST_COLUMNS = 8
_FEWEST_TERMS = 4
_FEWEST_ROWS = 4
"""Fewer do not pay for the copy of the right operand."""

_ENOUGH_TASKS = 12
_SHORTEST_PART = 2**10
_LONGEST_PART = 2**17
"""The sums of a part's chunks are added in float32, so there must not be too many."""


def _applies(op: Op, _: VectorUnit) -> bool:
    *batch, rows, columns = map(usual_size, op.result.type.sizes)
    if _is_one_matrix(op):
        batch, rows = [], math.prod(batch) * rows
    terms = usual_size(_terms(op))
    is_thick = rows >= _FEWEST_ROWS and columns >= _FEWEST_COLUMNS and terms >= _FEWEST_TERMS
    is_large = math.prod([*batch, rows, columns, terms]) >= _LEAST_PRODUCTS
    if any(map(is_constant, op.operands)):
        is_thick &= min(rows, columns) >= _SHORTEST_SIDE_OF_A_CONSTANT
    is_large &= rows * columns * terms >= _LEAST_PRODUCTS_OF_EACH
    return is_thick and is_large and not is_linear(op)


def _terms(op: Op) -> Extent:
    return op.operands[0].type.sizes[-2 if op.attributes["transpose_a"] else -1]


def _is_one_matrix(op: Op) -> bool:
    return op.operands[1].type.rank == 2 and not op.attributes["transpose_a"]


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    op, result = rewriter.op, rewriter.op.result.type
    *batch, rows, columns = result.sizes
    a, perm_a = _untransposed(op.operands[0], op.attributes["transpose_a"])
    b, perm_b = _untransposed(op.operands[1], op.attributes["transpose_b"])
    if _is_one_matrix(op) and batch:
        a, perm_a, batch, rows = op.operands[0], _in_order(result.rank), [], math.prod(batch) * rows
    last, perm_result = op, _in_order(result.rank)
    if batch and (move := op.result.only_user) and move.name == "transpose":
        perm = _inverse(move.attributes["perm"])
        if perm[-1] == result.rank - 1:
            last, perm_result = move, perm
        elif perm[-2] == result.rank - 1 and usual_size(rows) >= _FEWEST_COLUMNS:
            # The transpose of a product is that of the transposes, in the other order.
            last, a, b, rows, columns = move, b, a, columns, rows
            perm_a, perm_b, perm_result = map(_swapped, (perm_b, perm_a, perm))
    lanes = lanes_for(usual_size(columns), unit)
    tile = best_tile(rows, columns, lanes, unit.registers)
    blocks = (
        math.ceil(usual_size(x) / y) for x, y in ((rows, ROWS_OF_A_BLOCK), (columns, tile.width))
    )
    part = part_for(_terms(op), math.prod([*map(usual_size, batch), *blocks]))
    given = {"perm_a": perm_a, "perm_b": perm_b, "alpha": op.attributes["alpha"], "part": part}
    given |= {"perm_result": perm_result, **asdict(tile)}
    if not part and last is op:
        replace_with_post_ops(rewriter, "strided_matmul", [a, b], **given)
        return
    builder = Builder.in_front_of(last, op.source)
    rewriter.at(last).replace(builder.add("strided_matmul", [a, b], last.result.type, **given))


def _untransposed(x: Value, is_swapped: bool) -> tuple[Value, tuple[int, ...]]:
    """What lies behind a transpose, if its last axis is still one of the matrix."""
    perm, move = _in_order(x.type.rank), x.produced_by("transpose")
    if move and perm[-1] in move.attributes["perm"][-2:]:
        x, perm = move.operands[0], tuple(move.attributes["perm"])
    return x, _swapped(perm) if is_swapped else perm


def _swapped(perm: Sequence[int]) -> tuple[int, ...]:
    return (*perm[:-2], perm[-1], perm[-2])


def part_for(terms: Extent, tasks: int) -> int:
    """A sum is taken in parts if it may be very long, or the result has too little for threads."""
    if not isinstance(terms, int):
        return _LONGEST_PART if tasks >= _ENOUGH_TASKS else 4 * _SHORTEST_PART
    parts = math.ceil(_ENOUGH_TASKS / tasks)
    part = min(math.ceil(terms / parts / _SHORTEST_PART) * _SHORTEST_PART, _LONGEST_PART)
    return part if part < terms else 0


def _in_order(rank: int) -> tuple[int, ...]:
    return tuple(range(rank))


def _inverse(perm: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(perm.index, range(len(perm))))


register(
    Kernel(
        "strided-matmul-kernel",
        "strided_matmul",
        ("matmul",),
        _applies,
        _rewrite,
        is_contraction=True,
        refines="matmul-kernel",
    )
)

# Transposed by its `perm`, each tensor is that of a plain `matmul`. Unless `part` is 0, so many
# terms are summed at a time.
define(
    "strided_matmul",
    "a b operands*? -> out",
    Trait.OURS | Trait.READS_IN_PLACE,
    perm_a=INTS,
    perm_b=INTS,
    perm_result=INTS,
    rows=POSITIVE_INT,
    vectors=POSITIVE_INT,
    lanes=POWER_OF_TWO,
    alpha=1.0,
    part=0,
    **POST_OPS,
)


@type_rule("strided_matmul")
def _strided_matmul(a: TensorType, b: TensorType, *_: object, attributes: Attributes) -> TensorType:
    def checked(name: str, rank: int, last: int) -> Sequence[int]:
        perm: Sequence[int] = attributes[name]
        fits = sorted(perm) == list(range(rank)) and rank - 1 in perm[-last:]
        expect(fits, f"cannot take {name} = {list(perm)} for a tensor of rank {rank}")
        return perm

    a, b = permuted(a, checked("perm_a", a.rank, 2)), permuted(b, checked("perm_b", b.rank, 2))
    result = matmul_type(a, b, transpose_a=False, transpose_b=False)
    return permuted(result, _inverse(checked("perm_result", result.rank, 1)))


@lowers("strided_matmul")
def strided_matmul(a: Tensor, b: Tensor, operands: list[Tensor], *, context: Context) -> Tensor:
    given, shape = context.attributes, context.result_shape()
    require_float32(a, b)
    perm_a, perm_b, perm_result = (tuple(given[f"perm_{x}"]) for x in ("a", "b", "result"))
    tile, part = Tile(given["rows"], given["vectors"], given["lanes"]), given["part"]
    post_ops, terms = PostOps.of(context, operands, shape), a.shape[perm_a[-1]]
    if post_ops.names and (part or perm_result != _in_order(len(shape))):
        raise Error("takes no post-ops if it sums in parts, or transposes its result")
    if tile.lanes not in (2, 4, 8, 16) or tile.width > 512 or part < 0 or part % tile.lanes:
        raise Error("has a tile or a part that does not suit it")
    stored = shape
    if b.rank == 2 and perm_a == perm_result == _in_order(a.rank):
        stored = [product(shape[:-1]), shape[-1]]
        a, perm_a, perm_result = reshape(a, [stored[0], terms]), (0, 1), (0, 1)
    kernel = StridedGemm(tile, perm_a, perm_b, perm_result, given["alpha"], part, post_ops)
    parts = at_least(ceil_div(terms, part), 1) if part else 1
    sums = run_tasks("matmul", [a, b, *operands], [parts, *stored], kernel, product(shape) * terms)
    return reshape(sum_over(sums, [0]) if part else sums, shape)
