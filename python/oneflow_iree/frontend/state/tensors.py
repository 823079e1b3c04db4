"""The tensors that a program keeps and changes in place. They become its compiled model's state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.framework import import_oneflow, local_part, to_array, to_tensor
from oneflow_iree.frontend.state.reach import Reach
from oneflow_iree.frontend.state.undo import without_new_history
from oneflow_iree.ir.types import Array
from oneflow_iree.ops.random import RANDOM_STATE
from oneflow_iree.support.errors import Error, Source
from oneflow_iree.support.trees import TreeSpec, is_plain


def own_tensors(eager: EagerProgram, inputs: TreeSpec, reach: Reach) -> set[int]:
    """The ids of those that may become state. One inside an argument is the caller's."""
    objects = [("", x) for x in inputs.constants() if not is_plain(x)]
    return set(map(id, reach.tensors)) - set(map(id, Reach(objects).tensors if objects else ()))


def sharing_memory(tensors: Sequence[Any]) -> set[int]:
    """The ids of those whose memory overlaps another's."""
    spans = []
    for tensor in tensors:
        with suppress(Error, RuntimeError):  # A trace that uses it is refused.
            if (array := to_array(tensor)).size:
                spans.append((*np.byte_bounds(array), id(tensor), array))  # noqa: NPY201
    shared: set[int] = set()
    widest = (0, 0)
    for start, stop, key, _ in sorted(spans, key=lambda span: span[:2]):
        shared |= {key, widest[1]} if start < widest[0] else set()
        widest = max(widest, (stop, key))
    return shared


def check_state(name: str, is_read: bool, is_shared: bool, source: Source) -> None:
    if is_read or is_shared:
        problem = "copies it with flow.tensor" if is_read else "keeps another view of its memory"
        advice = "use clone()" if is_read else "take that view inside the program"
        raise Error(f"the program changes '{name}' in place, and {problem}; {advice}", source)


@contextmanager
def state_restored(
    eager: EagerProgram, start: Mapping[str, Array] | None = None
) -> Iterator[Callable[[], dict[str, Array]]]:
    """Lets a program with state run in eager for a while. Gives what reads that state.

    It begins with the state `start`, if there is one.
    """
    reach = Reach(eager.roots()) if eager.state else Reach([])
    tensors = {eager.state[id(x)]: x for x in reach.tensors if id(x) in eager.state}
    saved = {name: to_array(x).copy() for name, x in tensors.items()}
    places = [
        (holder, key, value)
        for holder, content in reach.contents.items()
        for key, value in content.items()
        if id(value) in eager.state
    ]

    def read() -> dict[str, Array]:
        now = ((old, holder.read().get(key)) for holder, key, old in places)
        rebound = {eager.state[id(old)]: new for old, new in now if new is not old}
        key = {} if eager.random.first_key is None else {RANDOM_STATE: eager.random.key()}
        return {name: to_array(x).copy() for name, x in (tensors | rebound).items()} | key

    def write(values: Mapping[str, Array]) -> None:
        with import_oneflow().no_grad():
            for name, tensor in tensors.items():
                local_part(tensor).copy_(to_tensor(values[name]))

    try:
        with eager.random.rewound(), without_new_history(tensors.values()):
            if start:
                write({**saved, **start})
            if start and RANDOM_STATE in start:
                eager.random.draws += int(start[RANDOM_STATE] - eager.random.key())
            yield read
    finally:
        for holder, key, value in places:
            holder.put(key, value)
        write(saved)
