"""Refuses a saved graph whose file shows that an in-place write missed a tensor that shares memory.

In eager, `y[0][1] = 3` changes `y`. `nn.Graph` changes only its own copy of `y[0]`. The file does
not record `clone()`, so the write cannot be carried back as it is for a trace.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from oneflow_iree.ir.operations import Op, Region, Value, backward_slice
from oneflow_iree.ir.spec import Trait
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error, Source

_COUNTER = re.compile(r"-([0-9]{1,18})$")


@dataclass(frozen=True)
class _Tensor:
    last_writes: Array
    """For each element, the number of the last write to it. It shares memory as eager's would."""
    writes: set[int]
    """All the writes to that memory."""
    seen: frozenset[int] = frozenset()
    """Those that the file passes on to this tensor."""
    is_exact: bool = True
    """If not, it is some part of `last_writes`."""


def refuse_lost_writes(function: Region) -> None:
    # Ops without the trait look the same in the file whether they worked in place or not.
    if not any(op.has(Trait.IN_PLACE) for op in function.ops()):
        return
    replay = _Replay(function)
    try:
        for _ in range(2):  # A write to a variable shows in the next call.
            replay.call()
    except MemoryError:
        raise Error("the graph's tensors are too large for this machine's memory") from None


class _Replay:
    def __init__(self, function: Region) -> None:
        self._function, self._ops = function, _in_the_programs_order(function.ops())
        self._tensors: dict[Value, _Tensor] = {}
        self._last_use = {x: number for number, op in enumerate(self._ops, 1) for x in op.operands}
        self._last_use |= dict.fromkeys(function.outputs, len(self._ops) + 1)
        self._needed = set(backward_slice(self._ops, function.outputs))

    def call(self) -> None:
        self._tensors.update((x, self._new(x)) for x in self._function.inputs)
        for number, op in enumerate(self._ops, 1):
            if op.name == "variable" and self._tensors.keys() >= set(op.results):
                continue
            has_base = bool(op.operands) and len(op.results) == 1
            if has_base and op.has(Trait.IN_PLACE):
                self._read(op.operands[1:])
                self._tensors[op.result] = self._write(op, number)
            elif has_base and op.has(Trait.VIEW) and (view := self._view(op)):
                self._tensors[op.result] = view
            else:
                self._read(op.operands)
                self._tensors.update((x, self._new(x)) for x in op.results)
        self._read(self._function.outputs)

    def _new(self, value: Value) -> _Tensor:
        try:
            return _Tensor(np.zeros(value.type.shape, np.int32), set())
        except ValueError:  # Its size is dynamic, or absurd.
            return _Tensor(np.zeros(1, np.int32), set(), is_exact=False)

    def _view(self, op: Op) -> _Tensor | None:
        """None where eager makes a copy."""
        base = self._tensors[op.operands[0]]
        part = _part(op, base, op.result.type.shape)
        if part is None:
            return replace(base, is_exact=False)
        is_view = np.may_share_memory(part, base.last_writes)
        return replace(base, last_writes=part) if is_view else None

    def _write(self, op: Op, number: int) -> _Tensor:
        target = self._tensors[op.operands[0]]
        if op not in self._needed:
            # It was meant for another tensor, which an op in place may since have renamed.
            raise _refusal(op.source)
        if self._last_use[op.operands[0]] > number:
            # The tensor is used both with the write and without it, so the write was to a clone.
            self._read(op.operands[:1])
            return self._new(op.result)
        part = _part(op, target, ())
        with suppress(ValueError):  # Eager cannot write to what expand() repeats.
            (target.last_writes if part is None else part)[...] = number
        target.writes.add(number)
        return replace(target, seen=target.seen | {number})

    def _read(self, values: Sequence[Value]) -> None:
        for tensor in map(self._tensors.__getitem__, values):
            for number in sorted(tensor.writes - tensor.seen):
                if (tensor.last_writes == number).any():
                    raise _refusal(self._ops[number - 1].source)


def _refusal(source: Source) -> Error:
    return Error(
        "the saved graph lost this in-place write: it misses a tensor that shares its memory in "
        "eager, unless that was cloned, which the file does not record; compile the module or "
        "the graph itself, or write the result out of place and save it again",
        source,
    )


def _in_the_programs_order(ops: list[Op]) -> list[Op]:
    """The file has them in the order of their dependences, but OneFlow counts them in its names."""
    made_at: dict[Value, int] = {}
    times = []
    for op in ops:
        counter = (
            None if op.name == "variable" else _COUNTER.search(str(op.attributes.get("op_name")))
        )
        time = max([int(counter[1]) if counter else 0, *(made_at.get(x, 0) for x in op.operands)])
        made_at.update(dict.fromkeys(op.results, time))
        times.append(time)
    return [ops[index] for index in sorted(range(len(ops)), key=times.__getitem__)]


def _part(op: Op, tensor: _Tensor, shape: tuple[int, ...]) -> Array | None:
    """What the op views or writes. None if that is unknown, or for faulty attributes."""
    whole, attributes = tensor.last_writes, op.attributes
    with suppress(LookupError, OverflowError, TypeError, ValueError):
        if not tensor.is_exact:
            return None
        if op.has(Trait.RESHAPE) or op.name == "reshape_like":
            return whole.reshape(shape)
        if op.name == "transpose":
            return whole.transpose(attributes["perm"])
        if op.name == "expand":
            return np.broadcast_to(whole, shape)
        if op.name == "narrow":
            index = [slice(None)] * whole.ndim
            start = attributes["start"]
            index[attributes["dim"]] = slice(start, start + attributes["length"])
            return whole[tuple(index)]
        if op.name in ("slice", "slice_update"):
            bounds = map(slice, attributes["start"], attributes["stop"], attributes["step"])
            return whole[tuple(bounds) or ...]
    return None
