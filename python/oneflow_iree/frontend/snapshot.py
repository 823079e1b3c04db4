"""Keeps a program as it was at its first trace, so that every later trace sees the same model."""

from __future__ import annotations

import collections
import io
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oneflow_iree.frontend.eager import Autograd, EagerProgram
from oneflow_iree.frontend.fingerprints import fingerprints
from oneflow_iree.frontend.forking import in_child
from oneflow_iree.frontend.forms import form_of, in_form, in_forms
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, to_array, to_tensor
from oneflow_iree.frontend.recorder import Recorder, tracing_alone, tracing_on
from oneflow_iree.frontend.state.holders import Change, Opaque
from oneflow_iree.frontend.state.libraries import LibraryWatch
from oneflow_iree.frontend.state.purity import WHOLE, Findings, Place
from oneflow_iree.frontend.state.reach import Reach
from oneflow_iree.frontend.state.rehearsal import (
    Preparation,
    check_purity,
    fingerprint_of,
    try_in_child,
    unforkable,
)
from oneflow_iree.frontend.state.undo import undone
from oneflow_iree.frontend.tracing import Trace
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error, Source
from oneflow_iree.support.memory import set_aside
from oneflow_iree.support.trees import TreeSpec, is_plain

Tracing = Callable[[EagerProgram], Trace]

_MOST_REMEMBERED = 256


@dataclass(frozen=True)
class _First:
    inputs: TreeSpec
    types: Sequence[TensorType]
    fingerprint: bytes | None
    lasting: frozenset[int]
    state: dict[int, str]
    autograd: Autograd


class Snapshot:
    """If the program has changed, a forked child puts it back as it was, and traces it there."""

    def __init__(self, eager: EagerProgram) -> None:
        self._values: dict[int, Array] = {}
        self._tensors: list[Any] = []
        self._eager = replace(eager, values=self._values)
        self._records: set[Place] = set()
        self._first: _First | None = None
        self._harmless: collections.deque[object] = collections.deque(maxlen=_MOST_REMEMBERED)

    def trace(self, inputs: TreeSpec, types: Sequence[TensorType], tracing: Tracing) -> Trace:
        with tracing_alone():
            if self._first is None:
                return self._trace_first(inputs, types, tracing)
            restore = self._restoration(inputs)
            self._check_unchanged(self._first, restore)
            findings = check_purity(self._eager, inputs, types, restore)
            self._records |= findings.records
            if restore:
                with progress.step("Tracing"):
                    found = self._trace_in_child(restore, tracing, tracing_on(types))
                self._eager.state.update(found.state)
            else:
                found = tracing(self._rehearsed(inputs, types, findings))
        return replace(found, notices={**found.notices, **findings.mutated})

    def check_own_tensors(
        self, inputs: TreeSpec, types: Sequence[TensorType], tensors: Sequence[Any]
    ) -> None:
        """For each call after the first trace. It is quick unless one of them is the program's."""
        objects = [("", x) for x in inputs.constants() if not is_plain(x)]
        passed = Reach(objects).seen if objects else {}
        ids = enumerate(map(id, tensors))
        own = [(index, x) for index, x in ids if x in self._values or x in passed]
        special = [(i, type(x), x.requires_grad) for i, x in enumerate(tensors) if _is_special(x)]
        call = own, special, own and types, inputs
        if (own or special) and call not in self._harmless.copy():
            with tracing_alone():
                check_own_tensors(self._eager, inputs, types, tensors, self._restoration(inputs))
            self._harmless.append(call)

    def _trace_first(
        self, inputs: TreeSpec, types: Sequence[TensorType], tracing: Tracing
    ) -> Trace:
        tensors = Reach(self._eager.roots()).tensors
        findings = check_purity(self._eager, inputs, types)
        state = dict(self._eager.state)
        self._copy(tensors)
        found = tracing(self._rehearsed(inputs, types, findings))
        # After the trace, since a cache outside the modules may now hold what it has drawn.
        self._reach = Reach(self._eager.roots())
        # A program that no child can run cannot have its libraries put back, and they may only log.
        self._libraries = LibraryWatch(
            Reach([]) if findings.writes is None else self._reach, only_settings=True
        )
        self._copy([*self._reach.tensors, *self._libraries.tensors()])
        self._records = findings.records
        # An object among the arguments may change, and so may what the program makes of it.
        fingerprint = findings.fingerprint if all(map(is_plain, inputs.constants())) else None
        lasting, autograd = frozenset(map(id, tensors)), replace(self._eager.autograd)
        self._first = _First(inputs, types, fingerprint, lasting, state, autograd)
        return replace(found, notices={**found.notices, **findings.mutated})

    def _rehearsed(
        self, inputs: TreeSpec, types: Sequence[TensorType], findings: Findings
    ) -> EagerProgram:
        return replace(self._eager, rehearsed={(inputs, self._eager.path, *types): findings.writes})

    def _copy(self, tensors: Sequence[Any]) -> None:
        arrays: dict[int, Array] = {}
        for tensor in tensors:
            if id(tensor) not in self._values and id(tensor) not in arrays:
                with suppress(Error, RuntimeError):  # A trace that uses it is refused.
                    arrays[id(tensor)] = to_array(tensor)
                    self._tensors.append(tensor)
        copies = set_aside(list(arrays.values()))
        self._values.update(zip(arrays, copies, strict=True))

    def _restoration(self, inputs: TreeSpec) -> Preparation | None:
        """What puts the program back as it was. None if it still is."""
        changes = [change for change in self._reach.changes() if self._matters(change)]
        changes += self._libraries.changes()
        tensors = [x for x in self._tensors if not _has_value(x, self._values[id(x)])]
        if not changes and not tensors:
            return None
        passed = Reach(("", x) for x in inputs.constants() if not callable(x)).seen
        for change in changes:
            if not change.holder.is_writable or id(change.holder.target) in passed:
                raise _changed(f"'{change.name}' has changed")
        if any(id(tensor) in passed for tensor in tensors):
            raise _changed("a tensor that it shares with an argument has changed")

        def restore() -> None:
            for change in changes:
                change.holder.restore(change.before)
            for tensor in tensors:
                tensor.data = in_form(to_tensor(self._values[id(tensor)]), form_of(tensor))

        return restore

    def _matters(self, change: Change) -> bool:
        identity = change.holder.identity
        if isinstance(change.holder, Opaque) or (identity, WHOLE) in self._records:
            return False
        return not self._records.issuperset((identity, key) for key in change.keys)

    def _check_unchanged(self, first: _First, restore: Preparation | None) -> None:
        """For what cannot be put back, such as a file: the first call must trace as it did."""
        if first.fingerprint is None:
            return
        eager = replace(self._eager, state=dict(first.state), autograd=first.autograd)
        now = fingerprint_of(eager, first.inputs, first.types, first.lasting, restore)
        if now not in (None, first.fingerprint):
            raise _changed(
                "a file, a library's setting or something else that it reads has changed"
            )

    def _trace_in_child(self, restore: Preparation, tracing: Tracing, activity: str) -> Trace:
        values = self._values

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> object:
                if isinstance(value, type) and issubclass(value, tuple) and value is not tuple:
                    return id(value), value.__name__, ",".join(getattr(value, "_fields", ()))
                return shared.get(id(value))

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, key: Any) -> object:
                return values[key] if isinstance(key, int) else _named_tuple(*key)

        def work() -> bytes:
            restore()
            result: object
            try:
                result = tracing(self._eager)
            except Error as error:
                result = error
            Pickler(file := io.BytesIO()).dump(result)
            return file.getvalue()

        shared = {id(array): key for key, array in values.items()}
        if (answer := in_child(work, activity)) is None:
            raise unforkable()
        result: Trace | Error = Unpickler(io.BytesIO(answer)).load()
        if isinstance(result, Error):
            raise result
        return result


def _has_value(tensor: Any, value: Array) -> bool:
    now = to_array(tensor)
    bits = f"u{value.itemsize}"
    return now.dtype == value.dtype and np.array_equal(now.view(bits), value.view(bits))


def _named_tuple(address: int, name: str, fields: str) -> type:
    """The caller's own class, which may have no importable name, if it has one at that address."""

    def subclasses(kind: type) -> Iterator[type]:
        subclass: type
        for subclass in type.__subclasses__(kind):
            yield subclass
            yield from subclasses(subclass)

    known = (x for x in subclasses(tuple) if id(x) == address and x.__name__ == name)
    return next(known, None) or collections.namedtuple(name, fields, rename=True)


def _changed(what: str) -> Error:
    return Error(
        f"these inputs need another trace of the program, but since it was compiled {what}, and "
        "that cannot be put back; compile it again, or use dynamic= so that one trace is enough"
    )


def _is_special(value: Any) -> bool:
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
    """Refuse a tensor argument that the program treats differently from a plain copy of it.

    A trace replaces each argument with a new tensor, so `x is self.weight`, `x.requires_grad` and
    `isinstance(x, nn.Parameter)` are never true in it. `tensors` are as the caller gave them.
    """
    if not any(map(is_oneflow_tensor, tensors)):
        return
    with tracing_alone():
        known = eager.values.keys() | set(map(id, Reach(eager.roots(inputs)).tensors))
        own = {index: x for index, x in enumerate(tensors) if id(x) in known}
        twins = {id(x): _twin(x) for x in tensors if _is_special(x) and id(x) not in known}
        given = own | {index: twins[id(x)] for index, x in enumerate(tensors) if id(x) in twins}
        if not given:
            return

        def work() -> tuple[Source | None]:
            return (_line_that_distinguishes(eager, inputs, types, given),)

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


def _copy_of(tensor: Any) -> Any:
    return in_form(to_tensor(to_array(tensor)), form_of(tensor))


def _twin(tensor: Any) -> Any:
    """A job takes only a leaf, and may change its layout."""
    copy, parameter = _copy_of(tensor), import_oneflow().nn.Parameter
    if isinstance(tensor, parameter):
        return parameter(copy, requires_grad=tensor.requires_grad)
    return copy.requires_grad_()


def _line_that_distinguishes(
    eager: EagerProgram, inputs: TreeSpec, types: Sequence[TensorType], own: Mapping[int, Any]
) -> Source | None:
    """It is called with copies in their place, and then with the tensors themselves."""
    copies = {id(x): _copy_of(x) for x in own.values()}
    rounds = iter([{index: copies[id(x)] for index, x in own.items()}, own])

    def function(*lazy: Any) -> Any:
        given, placed = next(rounds), in_forms(lazy, inputs)
        args, kwargs = inputs.fill([given.get(index, x) for index, x in enumerate(placed)])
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
