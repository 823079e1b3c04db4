"""Takes a large batch through a run of layers a few samples at a time, so they stay in cache."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from oneflow_iree.backend.cpu.tiles import CACHED_BYTES
from oneflow_iree.ir import Graph, Op, Trait, Value
from oneflow_iree.ir.types import TensorType
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter, is_constant

PASS = Pass(
    "split-batch",
    "Run layers whose tensors overflow the cache on one part of the batch after another.",
    (Stage.CPU, 95),
)

_MOST_PARTS = 16
"""Each is written out."""
_FEWEST_LARGE_TENSORS = 3
"""Joining the parts costs a copy."""


@PASS.rule(Trait.PER_SAMPLE, Trait.ELEMENTWISE, "transpose")
def split_batch(rewriter: Rewriter) -> None:
    run = rewriter.once(_runs_by_last_op).get(rewriter.op)
    if not run:
        return
    batch, inside = run[0].result.type.shape[0], set(run)
    largest = max(_written(op) for op in run)
    counts = [n for n in range(2, _MOST_PARTS + 1) if batch % n == 0]
    count = next((n for n in counts if largest <= n * CACHED_BYTES), counts[-1])
    size, parts = batch // count, list[dict[Value, Value]]()
    for start in range(0, batch, size):
        parts.append(part := {})
        for op in run:
            operands = list(op.operands)
            for index in _batched(op):
                if (x := operands[index]) not in part:
                    part[x] = rewriter.add("narrow", [x], dim=0, start=start, length=size)
                operands[index] = part[x]
            types = [y.type.with_shape(size, *y.type.shape[1:]) for y in op.results]
            part.update(zip(op.results, rewriter.clone(op, operands, types).results, strict=True))
    for y in (y for op in run for y in op.results if not inside.issuperset(y.users)):
        y.replace_with(rewriter.add("concat", [part[y] for part in parts], axis=0))
    rewriter.replace()


def _runs_by_last_op(graph: Graph) -> dict[Op, list[Op]]:
    runs: dict[Op, list[Op]] = {}
    for region in graph.entries.values():
        computing = (op for op in region.ops() if not (op.results and is_constant(op.result)))
        is_part = False
        for batch, group in itertools.groupby(computing, _batch_of):
            ops = list(group)
            if batch and not is_part and any(batch % n == 0 for n in range(2, _MOST_PARTS + 1)):
                runs |= {run[-1]: run for run in _worth_splitting(ops)}
            is_part = ops[-1].name == "narrow"  # A part may still be large, and stays so.
    return runs


def _worth_splitting(ops: Sequence[Op]) -> list[list[Op]]:
    """From the first op that writes a large tensor to the last that reads one."""
    large = {
        y: i for i, op in enumerate(ops) for y in op.results if _written(op) > 2 * CACHED_BYTES
    }
    if len(large) < _FEWEST_LARGE_TENSORS:
        return []
    last = max(i for i, op in enumerate(ops) if large.keys() & {*op.operands, *op.results})
    run = list(ops[min(large.values()) : last + 1])
    # IREE fuses elementwise ops, so only a kernel's result is sure to be stored.
    stored = sum(op.result in large and op.has(Trait.PER_SAMPLE) for op in run)
    # A result's first axis may only happen to be as long as the batch.
    made = {y for op in run for y in op.results}
    is_broadcast = any(
        x in made and index not in _batched(op) for op in run for index, x in enumerate(op.operands)
    )
    return [run] * (stored >= _FEWEST_LARGE_TENSORS and not is_broadcast)


def _batch_of(op: Op) -> int | None:
    """If it can be split, and reading its weights again costs less than what that saves."""
    is_apart = op.has(Trait.PER_SAMPLE) or op.has(Trait.ELEMENTWISE)
    is_apart |= op.name == "transpose" and op.attributes["perm"][:1] == (0,)
    types = [x.type for x in (*op.operands, *op.results)]
    if not is_apart or not all(x.is_static for x in types):
        return None
    if op.result.type.rank < 2:
        return None
    batch, batched = op.result.type.shape[0], _batched(op)
    shared = sum(_bytes(x) for index, x in enumerate(op.operands) if index not in batched)
    moved = _written(op) + sum(_bytes(op.operands[index]) for index in batched)
    return batch if batched and shared * min(batch, _MOST_PARTS) <= moved else None


def _batched(op: Op) -> list[int]:
    """The operands that have a part for each sample."""
    result, ports = op.result.type, enumerate(op.spec.operands)
    weights = {i for i, port in ports if op.has(Trait.PER_SAMPLE) and i and not port.is_list}

    def has_samples(x: TensorType) -> bool:
        return x.rank == result.rank and x.shape[0] == result.shape[0]

    return [i for i, x in enumerate(op.operands) if i not in weights and has_samples(x.type)]


def _written(op: Op) -> int:
    return sum(_bytes(y) for y in op.results if y.is_used)


def _bytes(x: Value) -> int:
    return x.type.size * x.type.dtype.itemsize
