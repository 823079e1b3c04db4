"""Refuses a tensor argument that the program tells from a plain copy of it.

A trace stands a new tensor in for each argument, so `x is self.weight`, `x.requires_grad` and
`isinstance(x, nn.Parameter)` are never true in it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.fingerprints import fingerprints
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, to_array, to_tensor
from oneflow_iree.frontend.reach import Reach
from oneflow_iree.frontend.recording import Recorder, tracing_alone, tracing_on
from oneflow_iree.frontend.rehearsal import Preparation, try_in_child
from oneflow_iree.frontend.undoing import undone
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Error, Source
from oneflow_iree.support.trees import TreeSpec


def is_special(value: Any) -> bool:
    if not is_oneflow_tensor(value):
        return False
    return bool(value.requires_grad) or isinstance(value, import_oneflow().nn.Parameter)


def check_own_tensors(
    eager: EagerProgram,
    inputs: TreeSpec,
    types: Sequence[TensorType],
    tensors: Sequence[Any],
    prepare: Preparation | None = None,
) -> None:
    """`tensors` are those of the call, as the caller gave them."""
    if not any(map(is_oneflow_tensor, tensors)):
        return
    with tracing_alone():
        known = eager.values.keys() | set(map(id, Reach(eager.roots(inputs)).tensors))
        own = {index: x for index, x in enumerate(tensors) if id(x) in known}
        twins = {id(x): _twin(x) for x in tensors if is_special(x) and id(x) not in known}
        given = own | {index: twins[id(x)] for index, x in enumerate(tensors) if id(x) in twins}
        if not given:
            return

        def work() -> tuple[Source | None]:
            return (_line_that_tells(eager, inputs, types, given),)

        if (answer := try_in_child(work, tracing_on(types), prepare)) is None:
            with undone(Reach(eager.roots(inputs)), None):
                answer = work()
    if answer[0] is not None:
        what = (
            "is also one of the program's own tensors" if own else "is a parameter or requires grad"
        )
        raise Error(
            f"input {', '.join(map(str, own or given))} {what}, and the program computes something "
            "else for it than for a copy, but a compiled model sees only values; pass "
            "x.detach().clone(), or choose the case with an argument such as a bool",
            answer[0],
        )


def _twin(tensor: Any) -> Any:
    """A job takes only a leaf, and may change its layout."""
    copy, parameter = to_tensor(to_array(tensor)), import_oneflow().nn.Parameter
    if isinstance(tensor, parameter):
        return parameter(copy, requires_grad=tensor.requires_grad)
    return copy.requires_grad_()


def _line_that_tells(
    eager: EagerProgram, inputs: TreeSpec, types: Sequence[TensorType], own: Mapping[int, Any]
) -> Source | None:
    """It is called with copies in their place, and then with the tensors themselves."""
    copies = {id(x): to_tensor(to_array(x)) for x in own.values()}
    rounds = iter([{index: copies[id(x)] for index, x in own.items()}, own])

    def function(*lazy: Any) -> Any:
        given = next(rounds)
        args, kwargs = inputs.fill([given.get(index, x) for index, x in enumerate(lazy)])
        return eager.function(*args, **kwargs)

    lasting = set(map(id, Reach(eager.roots(inputs)).tensors)) - copies.keys()
    recorder = Recorder(replace(eager, function=function), TreeSpec.positional(len(types)), types)
    try:
        with recorder.recording():
            recorder.call()
            recorder.call()
        with_copies, with_own = fingerprints(recorder, lasting)
    except Error as error:
        # One that fails on the copies too is for the trace to report.
        return error.diagnostics[0].source if len(recorder.calls) == 1 else None
    return None if with_own == with_copies else with_own.departure_from(with_copies)
