"""The arguments of one call, taken apart."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oneflow_iree.compiler.object_states import state_of
from oneflow_iree.frontend import (
    EagerProgram,
    Snapshot,
    Trace,
    check_own_tensors,
    is_tensor,
    to_array,
)
from oneflow_iree.frontend.forms import form_of, forms_in, with_forms
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import (
    CLASSES,
    ORDER,
    OVERRIDES,
    REPEATS,
    TreeSpec,
    flatten,
    is_plain,
)


@dataclass(frozen=True)
class Signature:
    """All that a trace depends on: the nesting, the non-tensor arguments and the tensors' types."""

    structure: TreeSpec
    types: tuple[TensorType, ...]

    @classmethod
    def positional(cls, types: Sequence[TensorType]) -> Signature:
        return cls(TreeSpec.positional(len(types)), tuple(types))

    def admits(self, call: Signature) -> bool:
        """Whether a call differs in nothing but dynamic sizes."""
        return self.structure == call.structure and all(
            map(TensorType.admits, self.types, call.types)
        )

    def keeping(self, manners: Collection[str]) -> Signature:
        structure = self.structure.keeping(manners)
        return self if structure is self.structure else Signature(structure, self.types)

    @property
    def has_objects(self) -> bool:
        return not all(map(is_plain, self.structure.constants()))

    def with_present_objects(self) -> Signature:
        if not self.has_objects:
            return self
        stand_ins = [np.empty(0) for _ in self.types]
        present = Signature(_taken_apart(*self.structure.fill(stand_ins))[1], self.types)
        return present.with_forms(self.forms)

    @functools.cached_property
    def forms(self) -> list[str]:
        return forms_in(self.structure)

    def with_forms(self, forms: Sequence[str]) -> Signature:
        return Signature(with_forms(self.structure, forms), self.types)

    def __str__(self) -> str:
        pairs = zip(self.types, self.forms, strict=True)
        plain = self.structure.keeping({ORDER, REPEATS})
        args, kwargs = plain.fill([_Shown(f"{x} {form}".strip()) for x, form in pairs])
        shown = [*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())]
        repeats = " with one object in several places" if self.structure.repeats else ""
        names = ", ".join(dict.fromkeys(x.name for _, x in self.structure.classes))
        return f"({', '.join(shown)}){repeats}{names and f' as {names}'}"


class _Shown(str):
    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Arguments:
    signature: Signature
    arrays: list[Array]
    are_numpy: bool
    need_gradient: bool = False
    tensors: Sequence[Any] = ()
    """As the caller gave them."""

    @classmethod
    def of(cls, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Arguments:
        tensors, structure = _taken_apart(args, kwargs or {})
        arrays = [to_array(tensor) for tensor in tensors]
        signature = Signature(structure, tuple(map(TensorType.of, arrays)))
        of_oneflow = [x.requires_grad for x in tensors if not isinstance(x, np.ndarray)]
        return cls(signature, arrays, not of_oneflow, any(of_oneflow), tensors)

    def check_against(self, program: EagerProgram | Snapshot) -> None:
        """Raises an `Error` if the program treats one of the tensors as its own."""
        call = self.signature.structure, self.signature.types, self.tensors
        if isinstance(program, Snapshot):
            program.check_own_tensors(*call)
        else:
            check_own_tensors(program, *call)


def _taken_apart(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], TreeSpec]:
    names = sorted(kwargs)
    tensors, structure = flatten((tuple(args), {x: kwargs[x] for x in names}), is_tensor, state_of)
    if any(forms := list(map(form_of, tensors))):
        structure = with_forms(structure, forms)
    return tensors, structure if names == list(kwargs) else replace(structure, order=tuple(kwargs))


def trace_call(tracer: Callable[[Signature], Trace], call: Signature) -> tuple[Signature, Trace]:
    """A trace that is right for `call`, and the signature of all the calls that it is right for."""
    found, usual = None, call.keeping({ORDER, OVERRIDES})
    if unusual := [x for x in (REPEATS, CLASSES) if call.keeping({ORDER, OVERRIDES, x}) != usual]:
        with suppress(Error):  # It may work only on the repeated object, or on the subclass.
            found = tracer(usual)
        places = [found.notices.get(x) for x in unusual] if found else ["code that fails otherwise"]
        if place := next(filter(None, places), None):
            found = tracer(call)
            found = replace(found, notices={**dict.fromkeys(unusual, place), **found.notices})
    found = found or tracer(call)
    # The trace itself may have filled a cache or a log in an object.
    return call.keeping(found.notices).with_present_objects(), found
