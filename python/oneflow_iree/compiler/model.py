"""What `compile` and `load` return."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from oneflow_iree.compiler.arguments import Arguments, Signature
from oneflow_iree.compiler.backward import BackwardPasses, Retrace
from oneflow_iree.compiler.residents import Residents
from oneflow_iree.compiler.seeding import Seeding
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.compiler.state_dict import (
    StateDict,
    from_state_dict,
    have_equal_bits,
    listed,
    to_state_dict,
)
from oneflow_iree.compiler.written_inputs import check_writable, write_back
from oneflow_iree.frontend import Snapshot, Trace, is_tensor
from oneflow_iree.frontend.forms import BFLOAT16, in_forms
from oneflow_iree.frontend.state.input_mutation import MutatedInputs
from oneflow_iree.ir import Role
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.ops.random import RANDOM_STATE
from oneflow_iree.runtime.bundle import write_bundle
from oneflow_iree.runtime.weights import shared_weights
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
        trace: Callable[[Signature], tuple[Signature, Trace]] | None = None,
        snapshot: Snapshot | None = None,
        retrace: Retrace | None = None,
    ) -> None:
        self._trace, self._snapshot, self._backward = trace, snapshot, BackwardPasses(retrace)
        self.attachments: dict[str, bytes] = {}
        """Files that a bundle carries along, such as a tokenizer."""
        self._state = specializations[0].state
        self._seeding = Seeding(self._state)
        self._loaded: dict[str, Array] = {}
        """The weights that `load_state_dict` has replaced."""
        self._lock = threading.Lock()
        self._residents = Residents()
        self._use(specializations[0], {x.signature: x for x in specializations})
        self._carriers = MutatedInputs()
        renew_in_forks(self)
        renew_in_forks(self._carriers)

    def _use(self, first: Specialization, known: dict[Signature, Specialization]) -> None:
        for compiled in reversed(known.values()):  # The last to come stays longest.
            self._residents.admit(compiled.executable, compiled.copied_bytes)
        self._first, self._specializations = first, known
        self._by_layouts: dict[object, Specialization] = {}
        """The static ones by their arrays: taking arguments apart can cost more than a call."""
        self._by_flat_layouts: dict[object, Specialization] = {}
        self._other_entries: dict[str, CompiledModel] = {}

    def renew_after_fork(self) -> None:
        self._lock = threading.Lock()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a compiled model cannot be copied or pickled; save() it, and load() that")

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        """The types of the example inputs, flattened, and with their dynamic sizes named."""
        return self._first.signature.types

    @functools.cached_property
    def entry_points(self) -> Mapping[str, Callable[..., Any]]:
        """Each function of a model from a `.mlir` file. They share its weights and its state."""

        def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
            if name not in (models := self._other_entries):
                models[name] = CompiledModel([self._first.at_entry(name)])
                models[name]._seeding = self._seeding
            return models[name](*args, **kwargs)

        first = self._first
        return {x: self if x == first.name else functools.partial(call, x) for x in first.entries}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._seeding.catch_up()
        layouts, table = None if kwargs else _layouts(args), self._by_layouts
        if compiled := _known(table, layouts, args):
            return compiled.outputs.fill(compiled.call(args))
        arguments = Arguments.of(args, kwargs)
        compiled = self._specialization_for(self._signature_of(arguments))
        if self._snapshot and not arguments.are_numpy:
            arguments.check_against(self._snapshot)
        _remember(table, layouts, compiled, arguments)
        if compiled.carries_state:
            containers = arguments.signature.structure.containers(args, kwargs)
            self._carriers.admit(compiled.notices, containers)
        if arguments.are_numpy:
            return compiled.outputs.fill(_call(compiled, arguments))
        tensors = self._backward.call(compiled, arguments, lambda: _call(compiled, arguments))
        return compiled.outputs.fill(in_forms(tensors, compiled.outputs))

    def _signature_of(self, arguments: Arguments) -> Signature:
        """An array stands for a tensor like the example. So does any tensor, for a bundle."""
        call, usual = arguments.signature, self._first.signature.forms
        if len(call.types) != len(usual) or call.forms == usual:
            return call
        forms = []
        for index, (own, form) in enumerate(zip(call.forms, usual, strict=True)):
            is_free = self._trace is None or isinstance(arguments.tensors[index], np.ndarray)
            forms.append(form if is_free else own)
            if (BFLOAT16 in forms[-1]) != (BFLOAT16 in form):
                found = BFLOAT16 if BFLOAT16 in own else call.types[index].dtype
                wanted = BFLOAT16 if BFLOAT16 in form else self.input_types[index].dtype
                raise _other_dtype(index, found, wanted)
        return call.with_forms(forms)

    def call_flat(self, arrays: Sequence[Array]) -> list[Array]:
        """Call with the tensors alone, in order. The other arguments are the example's."""
        self._seeding.catch_up()
        table = self._by_flat_layouts
        if compiled := _known(table, layouts := _layouts(arrays), arrays):
            return compiled.call(arrays)
        example = self._first.signature
        if len(arrays) != len(example.types) or not all(map(is_tensor, arrays)):
            flat = Arguments.of(arrays)
            check_count_and_dtypes(flat.signature.types, example.types)
            arrays = flat.arrays
        arguments = Arguments.of(*example.structure.keeping({ORDER, CLASSES}).fill(arrays))
        call = self._signature_of(arguments)
        if self._trace is None and (classes := example.structure.classes):
            call = replace(call, structure=replace(call.structure, classes=classes))
        compiled = self._specialization_for(call)
        if self._snapshot and not arguments.are_numpy:
            arguments.check_against(self._snapshot)
        _remember(table, layouts, compiled, arguments)
        return _call(compiled, arguments)

    def state_dict(self) -> StateDict:
        """Copies of the weights and of the state as it is now, under the module's own names."""
        self._seeding.catch_up()
        with self._lock:
            return to_state_dict(self._names(), self._weights() | self._state.read())

    def load_state_dict(self, values: Mapping[str, Any]) -> None:
        """Replace some or all of the weights and the state. If that fails, nothing changes."""
        with self._lock:
            now = self._weights() | self._state.initial
            types = {name: TensorType.of(value) for name, value in now.items()}
            for compiled in self._specializations.values():
                types |= compiled.trace.program.variables()
            given = from_state_dict(values, self._names(), types)
            state = {name: given.pop(name) for name in self._state.initial if name in given}
            changed = (x for x in given if x not in now or not have_equal_bits(now[x], given[x]))
            if weights := shared_weights({name: given[name] for name in changed}):
                self._replace_each(lambda compiled: compiled.with_weights(weights))
                self._loaded |= weights
            self._state.write(state)
            if RANDOM_STATE in state:
                self._seeding.forget()

    def reset(self) -> None:
        """Set the state to what it was when the model was compiled. The weights stay."""
        self._state.reset()
        self._seeding.forget()

    def manual_seed(self, seed: int) -> None:
        """Seed this model's generator alone. That needs no OneFlow."""
        self._seeding.seed(seed)

    def _names(self) -> dict[str, str]:
        names = {k: v for x in self._specializations.values() for k, v in x.trace.names.items()}
        return names | {name: name for name in self._state.initial}

    def _weights(self) -> dict[str, Array]:
        weights: dict[str, Array] = {}
        for compiled in self._specializations.values():
            weights |= {**compiled.trace.values, **compiled.source.weights}
        return weights | self._loaded

    def _replace_each(self, renew: Callable[[Specialization], Specialization]) -> None:
        known = self._specializations
        new = {x: renew(x) for x in dict.fromkeys([self._first, *known.values()])}
        self._use(new[self._first], {key: new[x] for key, x in known.items()})
        release_free_memory()

    def mlir(self, stage: str = "oneflow") -> str:
        """The IR for the example inputs: "oneflow" as captured, "optimized" or "linalg"."""
        return self._first.mlir(stage)

    def save(self, path: PathName) -> None:
        """Write a bundle that holds every specialization compiled so far."""
        self._seeding.catch_up()
        with progress.step("Saving the bundle"), self._lock, self._state.frozen() as state:
            stored = [compiled.stored(state) for compiled in self._specializations.values()]
            write_bundle(path, stored, self.attachments)

    def _specialization_for(self, call: Signature) -> Specialization:
        if compiled := self._compiled_for(call):
            return compiled
        check_count_and_dtypes(call.types, self.input_types)
        if self._trace is None:
            call = Signature(call.structure.without_classes(), call.types)
            return self._compiled_for(call) or self._refuse(call)
        with self._lock:
            if not (compiled := self._compiled_for(call)):
                compiled = self._specialize(call)
                self._keep(compiled, call)
                self._share_new_state()
                self._seeding.watch()
        return self._compiled_for(call) or compiled

    def _specialize(self, call: Signature | None) -> Specialization:
        assert self._trace
        assert call
        signature, trace = self._trace(call)
        if frozen := trace.frozen & self._loaded.keys():
            raise Error(
                f"for these inputs the program reads the values of {listed(frozen)} in Python, "
                "which load_state_dict cannot replace; compile it again with the new weights"
            )
        names = trace.program.variables()
        loaded = {name: x for name, x in self._loaded.items() if name in names}
        new_state = trace.program.variables(Role.STATE).keys() - self._state.initial.keys()
        trace.program.weights |= {name: x for name, x in loaded.items() if name not in new_state}
        compiled = Specialization.of_trace(signature, trace, self._first.config, self._state)
        self._state.write({name: loaded[name] for name in new_state & loaded.keys()})
        compiled.example = call
        return compiled

    def _share_new_state(self) -> None:
        """Other inputs may lead to a write to a tensor that earlier traces took for a constant."""

        def is_stale(compiled: Specialization) -> bool:
            return not self._state.initial.keys() <= {*compiled.trace.state.values(), RANDOM_STATE}

        while any(map(is_stale, self._specializations.values())):
            self._replace_each(lambda x: self._specialize(x.example) if is_stale(x) else x)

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


def _call(compiled: Specialization, arguments: Arguments) -> list[Array]:
    if not (written := compiled.trace.written_inputs):
        return compiled.call(arguments.arrays)
    check_writable(written, arguments.tensors, arguments.arrays)
    results = compiled.call(arguments.arrays)
    write_back(written, arguments.tensors, results[-len(written) :])
    return results[: -len(written)]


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
    is_plain = is_static and not compiled.trace.written_inputs
    if is_plain and not signature.structure.repeats and not signature.has_objects:
        table[layouts] = compiled


def check_count_and_dtypes(given: Sequence[TensorType], expected: Sequence[TensorType]) -> None:
    if len(given) != len(expected):
        tensors = f"{len(expected)} input tensor{'' if len(expected) == 1 else 's'}"
        raise Error(f"the model takes {tensors}, but was given {len(given)}")
    for index, (found, wanted) in enumerate(zip(given, expected, strict=True)):
        if found.dtype != wanted.dtype:
            raise _other_dtype(index, found.dtype, wanted.dtype)


def _other_dtype(index: int, found: object, wanted: object) -> Error:
    return Error(f"input {index} is {found}, but the model takes {wanted}; cast it first")
