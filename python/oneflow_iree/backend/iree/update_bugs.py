"""Bugs of updates in place: IREE writes to a buffer that another tensor still lives in.

One rule avoids them all. An update gets a copy of its target, unless nothing can share its buffer.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import RESHAPES, Function
from oneflow_iree.backend.iree.known_bug import KnownBug, Rewrite
from oneflow_iree.ir.attributes import from_mlir_type
from oneflow_iree.lowering.builder.barriers import force_copy, is_forced_copy
from oneflow_iree.lowering.builder.kernels import TIED
from oneflow_iree.lowering.builder.origins import (
    backward_slice,
    producer_of,
    slices_behind,
    weight_name,
)
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.lowering.dispatches import DISPATCH, Dispatch

_INSERT, _SCATTER = "tensor.insert_slice", "iree_linalg_ext.scatter"
_BARRIER = "util.optimization_barrier"
_TARGETS = {_INSERT: slice(1, 2), _SCATTER: slice(2, 3), "scf.for": slice(3, None)}
_SAME_BUFFER = (*RESHAPES, "flow.tensor.tie_shape", _BARRIER)
_FRESH = (_INSERT, _SCATTER, "flow.tensor.alloca")
_REMADE = ("tensor.empty", "linalg.fill")
"""IREE makes one for each update that wants it, though not for each barrier."""
_READERS = (*RESHAPES, "tensor.extract_slice", "linalg.generic", DISPATCH)

_Target = tuple[ir.Operation, int]
"""An update, and the position of an operand that it overwrites."""


def _shared_targets(bug: str, function: Function) -> Iterator[_Target]:
    is_entry = "sym_visibility" not in function.block.owner.operation.attributes
    for op in function.ops:
        for index in _overwritten_by(op):
            target = op.operands[index]
            if not _is_own(target, op, is_entry) and _cause(target, op) == bug:
                yield op, index


def _overwritten_by(op: ir.Operation) -> list[int]:
    if TIED in op.attributes:  # `overwrite_safely` sees to a state that the kernel takes directly.
        dispatch = Dispatch.of(op)
        tied = (
            i for i in dispatch.tied if i >= 0 and producer_of(dispatch.arguments[i]) is not None
        )
        return [len(dispatch.workload) + i for i in tied]
    indices = range(len(op.operands))[_TARGETS.get(op.name, slice(0))]
    return [i for i in indices if isinstance(op.operands[i].type, ir.RankedTensorType)]


def _cause(target: ir.Value, update: ir.Operation) -> str:
    if slices_behind(target):
        return "scatter-into-slice" if update.name == _SCATTER else "update-of-slice"
    is_given = any(producer_of(x) is None or weight_name(x) for x in backward_slice(target))
    return "updated-and-returned" if is_given else "shared-buffer"


def _is_own(target: ir.Value, update: ir.Operation, is_entry: bool) -> bool:
    """Whether it has a buffer to itself. A computed one may not: IREE simplifies `x * 1` away."""
    user, is_hidden = update, False
    while True:
        source = producer_of(target)
        if source is not None and source.name in _REMADE:
            return not is_hidden
        users = _users_of(target)
        users.remove(user)
        if not _are_done_before(users, update):
            return False
        if source is None:
            return is_entry and not is_hidden  # A region's arguments come from barriers.
        if source.name == update.name == DISPATCH:  # That is its own, unless it is a new state.
            dispatch = Dispatch.of(source)
            tie = dispatch.tied[dispatch.results.index(target)]
            return tie < 0 or producer_of(dispatch.arguments[tie]) is not None
        if source.name not in _SAME_BUFFER:
            return source.name in _FRESH or is_forced_copy(source)
        user, target, is_hidden = source, source.operands[0], is_hidden or source.name == _BARRIER


def _are_done_before(readers: list[ir.Operation], update: ir.Operation) -> bool:
    """Whether all that they compute ends in copies which come first, as in `y[1] += y[0]`."""
    pending, seen = list(readers), set()
    while pending:
        if (op := pending.pop()) in seen:
            continue
        seen.add(op)
        if op.name not in _READERS or op.parent != update.parent:
            return False
        if not op.is_before_in_block(update):
            return False
        if not is_forced_copy(op):
            pending += (user for result in op.results for user in _users_of(result))
    return True


def _users_of(tensor: ir.Value) -> list[ir.Operation]:
    return [op for use in tensor.uses if (op := use.owner.operation).name != "tensor.dim"]


def _copy(place: _Target) -> None:
    update, index = place
    target = update.operands[index]
    with ir.InsertionPoint(update), update.location:
        update.operands[index] = force_copy(Tensor.of(target, from_mlir_type(target.type))).mlir


def _bug(name: str, description: str, reproducer: str, releases: str) -> KnownBug:
    workaround = Rewrite(partial(_shared_targets, name), _copy)
    return KnownBug(name, description, reproducer, workaround, releases=releases)


BUGS = (
    _bug(
        "update-of-slice",
        "A slice is updated in place, though something else has yet to read it.",
        "lambda v=f32(32): (flow._C.slice_update(y := flow.arange(512.0).reshape(32, "
        "16)[8:24].reshape(-1), v, [16], [48], [1], inplace=False), y)",
        releases="3.8.0 3.14.0",
    ),
    _bug(
        "updated-and-returned",
        "An input or a weight is copied once to return it and once to update it, and then the two "
        "copies are merged.",
        "lambda x=f32(8), y=f32(2): (flow.scatter(x, 0, flow.arange(2) * 2, y), x)",
        releases="3.8.0 3.14.0",
    ),
    _bug(
        "scatter-into-slice",
        "A scatter into a slice writes to fresh memory, and loses the slice's elements.",
        "lambda x=f32(9, 7), i=i64(4), v=f32(4, 7): flow.index_add(x[3:], 0, i, v)",
        releases="3.8.0",
    ),
    _bug(
        "shared-buffer",
        "What a barrier gives is taken for a buffer of its own, though it is its operand's. So an "
        "update of one changes the other, also across a branch or a loop.",
        "lambda x=f32(8), v=f32(2): (y := x + 1, flow.scatter(ofi.cond(x.abs().sum() > 0, "
        "lambda z: z, flow.neg, y), 0, flow.arange(2) * 2, v))",
        releases="3.8.0 3.14.0",
    ),
)
