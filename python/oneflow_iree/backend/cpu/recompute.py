"""Computes an activation again for the backward pass, if that is cheaper than to keep it.

That holds for an elementwise function of tensors that are small, or are kept until then anyway,
such as the result of a GELU, a dropout or a layer norm.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from oneflow_iree.backend.cpu.formulas import is_step
from oneflow_iree.backend.cpu.training import LEAST_ELEMENTS, for_each_step
from oneflow_iree.ir import Builder, Op, Region, Trait, Value
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.registry import Pass, Stage

PASS = Pass(
    "recompute",
    "In a training step, compute a cheap activation again instead of keeping it in memory.",
    (Stage.CPU, 92),
    optional=True,
)

_LONGEST_GAP = 16
"""Between two uses of one copy. Time is counted in the large ops that are not cheap."""
_MOST_OPS = 16


def _bytes(x: Value) -> int:
    return x.type.size * x.type.dtype.itemsize if x.type.is_static else 0


def _is_cheap(op: Op) -> bool:
    return is_step(op) or (op.has(Trait.RESHAPE) and op.result.type.is_static)


@for_each_step(PASS)
def recompute(entry: Region, _: VectorUnit) -> None:
    _Schedule(entry).run()


class _Schedule:
    def __init__(self, entry: Region) -> None:
        self._ops = ops = entry.ops()
        ticks = (
            not _is_cheap(op) and sum(map(_bytes, op.results)) >= 4 * LEAST_ELEMENTS for op in ops
        )
        self._moments: dict[Op | None, tuple[int, float]]
        self._moments = dict(
            zip(ops, zip(itertools.accumulate(ticks), itertools.count()), strict=False)
        )
        self._moments[None] = (len(ops), len(ops))

    def run(self) -> None:
        """Each value is decided after those that it is made of."""
        for op in self._ops:
            if _is_cheap(op) and op.result.type.size >= LEAST_ELEMENTS:
                for users in list(self._late_users(op)):
                    self._compute_again(op, users)

    def _late_users(self, op: Op) -> Iterator[list[Op]]:
        """In groups that come long after the use before them."""
        users = sorted(filter(None, dict.fromkeys(op.result.users)), key=self._moments.__getitem__)
        times = [self._moments[x][0] for x in (op, *users)]
        starts = [i for i in range(len(users)) if times[i + 1] - times[i] > _LONGEST_GAP]
        return (users[i:j] for i, j in itertools.pairwise([*starts, len(users)]))

    def _compute_again(self, op: Op, users: list[Op]) -> None:
        time, place = self._moments[users[0]]
        needed, pending = {op}, [op]
        while pending:
            for x in pending.pop().operands:
                if x.producer in needed or self._is_at_hand(x, time, _bytes(op.result)):
                    continue
                if not (x.producer and _is_cheap(x.producer)) or len(needed) == _MOST_OPS:
                    return
                needed.add(x.producer)
                pending.append(x.producer)
        builder, copies = Builder.in_front_of(users[0]), dict[Value, Value]()
        for each in sorted(needed, key=self._moments.__getitem__):
            self._moments[builder.clone(each, copies)] = (time, place - 1 / (len(copies) + 1))
        for user in users:
            user.operands = [copies[x] if x is op.result else x for x in user.operands]

    def _is_at_hand(self, x: Value, time: int, size: int) -> bool:
        if x.producer is None or x.producer.name in ("variable", "parameter", "constant"):
            return True
        is_small = x.type.is_static and _bytes(x) <= size // 4
        return is_small or max(self._moments[y][0] for y in x.users) >= time - _LONGEST_GAP
