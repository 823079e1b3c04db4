"""What `compile` and `load` return."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from oneflow_iree.compiler.arguments import Arguments, Signature
from oneflow_iree.compiler.residents import Residents
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.frontend import Snapshot, is_tensor, to_tensor
from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.frontend.state.input_mutation import MutatedInputs
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.runtime.bundle import write_bundle
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName
from oneflow_iree.support.memory import release_free_memory
from oneflow_iree.support.process import renew_in_forks
from oneflow_iree.support.trees import CLASSES, ORDER, OVERRIDES, REPEATS

_MOST_WITH_OBJECTS = 64
_MANNERS = {
    REPEATS: "which arguments are one object",
    ORDER: "the order of the keywords",
    **dict.fromkeys(
        (CLASSES, OVERRIDES), "the classes and attributes of the tuples, lists and dicts"
    ),
}


class CompiledModel:
    """Call it as the program it came from. Tensors give tensors, and arrays give arrays."""

    def __init__(
        self,
        specializations: Sequence[Specialization],
        specialize: Callable[[Signature], Specialization] | None = None,
        snapshot: Snapshot | None = None,
    ) -> None:
        self._first = specializations[0]
        self._specializations = {compiled.signature: compiled for compiled in specializations}
        self._by_layouts: dict[object, Specialization] = {}
        """The static ones by their arrays: taking arguments apart can cost more than a call."""
        self._by_flat_layouts: dict[object, Specialization] = {}
        self._specialize, self._snapshot = specialize, snapshot
        self._lock = threading.Lock()
        self._residents = Residents()
        for compiled in reversed(specializations):  # The last to come stays longest.
            self._residents.admit(compiled.executable, compiled.copied_bytes)
        self._carriers = MutatedInputs()
        renew_in_forks(self)
        renew_in_forks(self._carriers)

    def renew_after_fork(self) -> None:
        self._lock = threading.Lock()

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        """The types of the example inputs, flattened, and with their dynamic sizes named."""
        return self._first.signature.types

    @functools.cached_property
    def entry_points(self) -> Mapping[str, Callable[..., Any]]:
        """Each function of a model from a `.mlir` file. They share its weights and its state."""
        first = self._first
        return {
            name: self if name == first.name else CompiledModel([first.at_entry(name)]).__call__
            for name in first.entries
        }

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        layouts = None if kwargs else _layouts(args)
        if compiled := _known(self._by_layouts, layouts, args):
            return compiled.outputs.fill(compiled.call(args))
        arguments = Arguments.of(args, kwargs)
        compiled = self._specialization_for(arguments.signature)
        if self._snapshot and not arguments.are_numpy:
            arguments.check_against(self._snapshot)
        _remember(self._by_layouts, layouts, compiled, arguments)
        results = compiled.call(arguments.arrays)
        if compiled.carries_state:
            containers = arguments.signature.structure.containers(args, kwargs)
            self._carriers.admit(compiled.notices, containers)
        if arguments.are_numpy:
            return compiled.outputs.fill(results)
        need_gradient = arguments.need_gradient or compiled.has_trainable_weights
        return compiled.outputs.fill(as_tensors(results, need_gradient=need_gradient))

    def call_flat(self, arrays: Sequence[Array]) -> list[Array]:
        """Call with the tensors alone, in order. The other arguments are the example's."""
        if compiled := _known(self._by_flat_layouts, layouts := _layouts(arrays), arrays):
            return compiled.call(arrays)
        example = self._first.signature
        if len(arrays) != len(example.types) or not all(map(is_tensor, arrays)):
            flat = Arguments.of(arrays)
            check_count_and_dtypes(flat.signature.types, example.types)
            arrays = flat.arrays
        arguments = Arguments.of(*example.structure.keeping({ORDER, CLASSES}).fill(arrays))
        call = arguments.signature
        if self._specialize is None and (classes := example.structure.classes):
            call = replace(call, structure=replace(call.structure, classes=classes))
        compiled = self._specialization_for(call)
        if self._snapshot and not arguments.are_numpy:
            arguments.check_against(self._snapshot)
        _remember(self._by_flat_layouts, layouts, compiled, arguments)
        return compiled.call(arguments.arrays)

    def mlir(self, stage: str = "oneflow") -> str:
        """The IR for the example inputs: "oneflow" as captured, "optimized" or "linalg"."""
        return self._first.mlir(stage)

    def save(self, path: PathName) -> None:
        """Write a bundle that holds every specialization compiled so far."""
        with progress.step("Saving the bundle"):
            write_bundle(
                path, [compiled.stored() for compiled in list(self._specializations.values())]
            )

    def _specialization_for(self, call: Signature) -> Specialization:
        if compiled := self._compiled_for(call):
            return compiled
        check_count_and_dtypes(call.types, self.input_types)
        if self._specialize is None:
            call = Signature(call.structure.without_classes(), call.types)
            return self._compiled_for(call) or self._refuse(call)
        with self._lock:
            if not (compiled := self._compiled_for(call)):
                compiled = self._specialize(call)
                self._keep(compiled, call)
        return compiled

    def _compiled_for(self, call: Signature) -> Specialization | None:
        if compiled := self._specializations.get(call):
            return compiled
        likely = self._specializations.get(call.keeping(()))
        candidates = (
            [likely, *self._specializations.values()]
            if likely
            else [*self._specializations.values()]
        )
        return next((x for x in candidates if x.signature.admits(call.keeping(x.notices))), None)

    def _keep(self, compiled: Specialization, call: Signature) -> None:
        self._residents.admit(compiled.executable, compiled.copied_bytes)
        self._specializations[compiled.signature] = compiled
        if call.has_objects:
            self._specializations[call] = compiled  # The trace may have changed one.
            # An object can be new, or changed, at every call.
            for old in [x for x in self._specializations if x.has_objects][:-_MOST_WITH_OBJECTS]:
                del self._specializations[old]
        release_free_memory()

    def _refuse(self, call: Signature) -> NoReturn:
        known = " or ".join(map(str, self._specializations))
        for compiled in self._specializations.values():
            for manner, place in compiled.notices.items():
                others = compiled.notices.keys() - {manner, OVERRIDES}
                fits = compiled.signature.keeping(others).admits(call.keeping(others))
                if fits and manner in _MANNERS:
                    raise Error(
                        f"this model takes {known}, not {call}; {place} may depend on "
                        f"{_MANNERS[manner]}, so pass them as when it was compiled, or make this "
                        "call before saving it"
                    )
        raise Error(
            f"this model takes {known}, not {call.keeping({ORDER})}; only a model compiled from a "
            "OneFlow program can compile itself again for other inputs"
        )


def _layouts(args: Sequence[Any]) -> object:
    """None unless they are all plain arrays."""
    is_plain = all(type(x) is np.ndarray and x.dtype.isnative for x in args)
    return tuple((x.shape, x.dtype) for x in args) if is_plain else None


def _known(
    table: dict[object, Specialization], layouts: object, args: Sequence[Any]
) -> Specialization | None:
    compiled = table.get(layouts)
    if compiled and compiled.notices and len(set(map(id, args))) < len(args):
        return None
    return compiled


def _remember(
    table: dict[object, Specialization],
    layouts: object,
    compiled: Specialization,
    arguments: Arguments,
) -> None:
    signature = compiled.signature
    is_static = layouts is not None and signature.types == arguments.signature.types
    if is_static and not signature.structure.repeats and not signature.has_objects:
        table[layouts] = compiled


def check_count_and_dtypes(given: Sequence[TensorType], expected: Sequence[TensorType]) -> None:
    if len(given) != len(expected):
        tensors = f"{len(expected)} input tensor{'' if len(expected) == 1 else 's'}"
        raise Error(f"the model takes {tensors}, but was given {len(given)}")
    for index, (found, wanted) in enumerate(zip(given, expected, strict=True)):
        if found.dtype != wanted.dtype:
            raise Error(
                f"input {index} is {found.dtype}, but the model takes {wanted.dtype}; cast it first"
            )


def as_tensors(results: Sequence[Array], *, need_gradient: bool) -> list[Any]:
    """A compiled model has no backward pass. `backward()` must say so, and not skip the model."""
    if not (need_gradient and import_oneflow().is_grad_enabled()):
        return list(map(to_tensor, results))
    refuse = _refusal()
    return [refuse(x) if x.dtype.kind == "f" else to_tensor(x) for x in results]


@functools.cache
def _refusal() -> Any:
    flow = import_oneflow()

    class CompiledModel(flow.autograd.Function):  # type: ignore[name-defined,misc]
        @staticmethod
        def forward(_: Any, _anchor: Any, result: Any) -> Any:
            return result

        @staticmethod
        def backward(_: Any, *_gradients: Any) -> Any:
            raise Error(
                "backward() has reached a result of a compiled model, which has no backward pass; "
                "train the module itself, or call the model under flow.no_grad() or detach() its "
                "result to treat that as a constant"
            )

    # The anchor stands for the inputs and the weights, which the result need not keep alive.
    anchor = flow.zeros(1, requires_grad=True)
    return lambda array: CompiledModel.apply(anchor, to_tensor(array))
