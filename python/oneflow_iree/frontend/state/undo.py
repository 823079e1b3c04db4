"""Takes back what a trace wrote to the program's state, and nothing that another thread wrote."""

from __future__ import annotations

import collections
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.frontend.state.holders import MISSING, Change, Content, Items, Memo
from oneflow_iree.frontend.state.reach import Reach, parts_of, position_of
from oneflow_iree.support.errors import Error

Writes = collections.Counter[tuple[object, str, str]]
"""What a call writes, as a holder's identity, a key and a value. It suits another process."""


def writes_of(changes: Sequence[Change]) -> Writes:
    return collections.Counter(
        (change.holder.identity, how, _outline(value))
        for change in changes
        for how, _, value in _edits(change)
    )


@contextmanager
def undone(reach: Reach, writes: Writes | None) -> Iterator[list[str]]:
    """`writes` are those of the same call in a process without other threads, if it has one.

    Afterwards the list names the places that the call writes, and another thread may have as well.
    """
    has_company, contested = len(sys._current_frames()) > 1, list[str]()
    try:
        with without_new_history(reach.tensors):
            yield contested
    finally:
        changes = [change for change in reach.changes() if change.holder.is_writable]
        if has_company or len(sys._current_frames()) > 1:
            contested += _contested(changes, writes or Writes())
            _undo_own(reach, changes, _surely_own(reach, changes) if writes is None else +writes)
        elif must_undo(reach, changes):
            for change in changes:
                if not _is_log(change):
                    change.holder.restore(change.before)


@contextmanager
def without_new_history(tensors: Iterable[Any]) -> Iterator[None]:
    """With autograd on, a write to a tensor makes it require a gradient, even in a trace."""
    flow, constants = import_oneflow(), [x for x in tensors if not x.requires_grad]
    try:
        yield
    finally:
        for tensor in (x for x in constants if x.requires_grad and not x.is_leaf):
            with flow.no_grad():  # Only such a write makes it a leaf again.
                tensor.mul_(flow.ones_like(tensor))
            tensor.data = tensor.detach()
            tensor.requires_grad = False


@contextmanager
def without_side_effects(body: Callable[..., Any]) -> Iterator[None]:
    """A branch or a loop's body is traced once, however often it runs."""
    reach = Reach([("", body)])
    for name, stream in reach.streams:
        if position := position_of(stream):
            position.name = name
            reach.hold(position)
    yield
    if changes := [x for x in reach.changes() if not _is_log(x) and not isinstance(x.holder, Memo)]:
        raise Error(
            f"a branch or a loop's body changes '{changes[0].name}', but its Python runs "
            "only once, while it is traced; carry that value, or return it"
        )


def undo_everything(reach: Reach) -> None:
    """Inside `undone`: treat all that the program reaches as its modules are treated."""
    for holder in reach.contents:
        holder.is_modules = True


def must_undo(reach: Reach, changes: Sequence[Change]) -> bool:
    """Modules stay as they were, and traced tensors are of no use to eager.

    It is all or nothing, since a cache must not be parted from the flag that says it is filled.
    """
    return any(change.holder.is_modules for change in changes) or _is_traced(
        reach, [(key, x.after.get(key)) for x in changes for key in x.keys]
    )


def _contested(changes: Sequence[Change], writes: Writes) -> Iterator[str]:
    places = {write[:2] for write in writes}
    for change in changes:
        for how, key, value in _edits(change):
            is_eager = any(
                is_oneflow_tensor(x) and not x.is_lazy for x in (value, *parts_of(value))
            )
            place = change.holder.identity, how
            if place in places and (is_eager or (*place, _outline(value)) not in writes):
                yield change.holder.name_of(key)


def _surely_own(reach: Reach, changes: Sequence[Change]) -> Writes:
    """Traced values, and the attributes beside them, which may say that a cache is filled."""
    tables = [change for change in changes if not isinstance(change.holder, Items)]
    return writes_of([x for x in tables if _is_traced(reach, list(map(x.after.get, x.keys)))])


def _undo_own(reach: Reach, changes: Sequence[Change], writes: Writes) -> None:
    own: list[tuple[Change, str, Any, Any]] = []
    for change in changes:
        for how, key, value in _edits(change):
            write = change.holder.identity, how, _outline(value)
            if writes[write] > 0 or _is_traced(reach, (key, value)):
                writes[write] -= 1
                own.append((change, how, key, value))
    is_modules = any(change.holder.is_modules for change, *_ in own)
    if not is_modules and not _is_traced(reach, [edit[2:] for edit in own]):
        return
    for change, how, key, value in own:
        holder = change.holder
        if _is_log(change):
            continue
        if not isinstance(holder, Items):
            holder.put(key, change.before.get(key, MISSING))
        elif how == "removed":
            if len(holder.target) != getattr(holder.target, "maxlen", None):
                holder.base.insert(holder.target, key, value)
        elif places := [index for index, item in holder.read().items() if item is value]:
            holder.base.__delitem__(holder.target, key if key in places else places[-1])


def _edits(change: Change) -> list[tuple[str, Any, Any]]:
    """How the change was made, at which key and with which value, in the order of undoing."""
    if not isinstance(change.holder, Items):
        return [(_outline(key), key, change.after.get(key, MISSING)) for key in change.keys]
    added, removed = _without(change.after, change.before), _without(change.before, change.after)
    return [("added", *x) for x in reversed(added)] + [("removed", *x) for x in removed]


def _without(items: Content, others: Content) -> list[tuple[int, Any]]:
    counts, left = collections.Counter(map(id, others.values())), []
    for index, item in items.items():
        counts[id(item)] -= 1
        if counts[id(item)] < 0:
            left.append((index, item))
    return left


def _outline(value: Any) -> str:
    if type(value) is tuple:
        return f"({','.join(map(_outline, value))})"
    return repr(value) if type(value) in (type(None), bool, int, str) else type(value).__name__


def _is_traced(reach: Reach, value: Any) -> bool:
    return Reach([("", value)], reach.seen).has_traced_value


def _is_log(change: Change) -> bool:
    """A list outside the modules that only gained text or times."""
    return (
        isinstance(change.holder, Items)
        and not change.holder.is_modules
        and all(
            key not in change.before and type(change.after[key]) in (str, float)
            for key in change.keys
        )
    )
