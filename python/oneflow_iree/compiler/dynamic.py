"""Dynamic sizes: the axes that `dynamic=` names, and the check of their values at each call."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

from oneflow_iree.compiler.arguments import Signature
from oneflow_iree.frontend import EagerProgram, Snapshot, Trace, rehearsed, trace
from oneflow_iree.frontend.capture.autograd import NEEDS_GRADIENTS
from oneflow_iree.ir import Graph
from oneflow_iree.ir.graph import names_in
from oneflow_iree.ir.sizes import Extent, SymExpr, describe_sizes
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.lowering.module import Guards
from oneflow_iree.support.errors import Diagnostic, Error, SizeError
from oneflow_iree.support.trees import flatten

Axes: TypeAlias = Mapping[int, Mapping[int, str]] | Mapping[int | str, Mapping[int, str]]
"""From a tensor's position among all the input tensors, or its keyword, to its axes' names."""

_IN_PLACE_OF_ZERO = 2


class Tracer:
    """Traces one program for any signature, always as it was at the first trace."""

    def __init__(self, eager: EagerProgram, dynamic: Axes | None) -> None:
        self.snapshot, self._eager = Snapshot(eager), eager
        self._dynamic = copy.deepcopy(dynamic)

    def __call__(self, signature: Signature, keeps_gradients: bool = False) -> Trace:
        with _tracing(signature, self._dynamic) as (types, tracing):

            def in_mode(eager: EagerProgram) -> Trace:
                return tracing(replace(eager, keeps_gradients=keeps_gradients))

            return _with_autograd_if_used(
                self._eager, lambda: self.snapshot.trace(signature.structure, types, in_mode)
            )


def traced(
    eager: EagerProgram, example: Signature, dynamic: Axes | None, *, rehearse: bool = True
) -> Trace:
    """`rehearse=False` is for a worker that may crash, and that compares with eager itself."""
    with _tracing(example, dynamic) as (types, tracing):
        return _with_autograd_if_used(
            eager,
            lambda: tracing(rehearsed(eager, example.structure, types) if rehearse else eager),
        )


def _with_autograd_if_used(eager: EagerProgram, attempt: Callable[[], Trace]) -> Trace:
    try:
        found = attempt()
    except Error as error:
        if eager.autograd.is_used or error.diagnostics[0].message != NEEDS_GRADIENTS:
            raise
    else:
        return found
    eager.autograd.is_used = True
    return attempt()


@contextmanager
def _tracing(
    example: Signature, dynamic: Axes | None
) -> Iterator[tuple[tuple[TensorType, ...], Callable[[EagerProgram], Trace]]]:
    """The types to trace at, and how. OneFlow takes short cuts at a size of 0, so none is that."""
    types = dynamic_types(example, {} if dynamic is None else dynamic)
    sizes = named_sizes(types, example.types)
    stand_ins = {name: _IN_PLACE_OF_ZERO for name, size in sizes.items() if size == 0}
    sizes |= stand_ins
    try:
        yield (
            tuple(x.at(sizes) for x in types),
            lambda eager: trace(eager, example.structure, types, sizes),
        )
    except Error as error:
        if not stand_ins:
            raise
        note = f"it was traced at {describe_sizes(stand_ins)}, since the example has 0 there"
        raise Error([*error.diagnostics, Diagnostic(note)]) from error


def refuse_dynamic(dynamic: Axes | None) -> None:
    if dynamic:
        raise Error("a stored program's sizes are baked in; dynamic= needs its module or function")


def dynamic_types(example: Signature, dynamic: Axes) -> list[TensorType]:
    if not isinstance(dynamic, Mapping) or not all(
        isinstance(x, Mapping) for x in dynamic.values()
    ):
        raise Error(f'dynamic takes the form {{0: {{0: "batch"}}}}, not {dynamic!r}')
    sizes: list[list[Extent]] = [list(tensor_type.shape) for tensor_type in example.types]
    for key, names in dynamic.items():
        for index, (axis, name) in itertools.product(_indices_of(key, example), names.items()):
            rank = example.types[index].rank
            if type(axis) is not int or not -rank <= axis < rank:
                raise Error(f"input {key} is {example.types[index]}, which has no axis {axis!r}")
            size, earlier = SymExpr.named(name), sizes[index][axis]
            if isinstance(earlier, SymExpr) and earlier != size:
                raise Error(f"axis {axis} of input {key} has two names: {earlier} and {name}")
            sizes[index][axis] = size
    return [x.with_shape(*shape) for x, shape in zip(example.types, sizes, strict=True)]


def _indices_of(key: object, example: Signature) -> list[int]:
    """A keyword names each tensor in its argument."""
    count = len(example.types)
    _, keywords = example.structure.fill([_Position(index) for index in range(count)])
    if positions := flatten(keywords.get(key), lambda x: isinstance(x, _Position))[0]:
        return list(map(int, positions))
    if type(key) is int and 0 <= key < count:
        return [key]
    raise Error(f"dynamic names the input {key!r}, which is not among the tensors of {example}")


class _Position(int):
    """Tells a tensor from an argument that is an integer."""


def static_program(program: Graph, inputs: Sequence[Array]) -> Graph:
    """The program at the sizes of these inputs."""
    sizes = named_sizes(program.input_types, [TensorType.of(array) for array in inputs])
    return program.at(sizes) if sizes else program


def named_sizes(declared: Sequence[TensorType], given: Sequence[TensorType]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    places: dict[str, str] = {}
    for index, (wanted, found) in enumerate(zip(declared, given, strict=True)):
        if not wanted.admits(found):
            raise Error(f"input {index} is {found}, but the model takes {wanted}")
        for axis, (size, value) in enumerate(zip(wanted.sizes, found.shape, strict=True)):
            if isinstance(size, SymExpr) and (name := size.name):
                place = f"{value} on axis {axis} of input {index}"
                places.setdefault(name, place)
                if sizes.setdefault(name, value) != value:
                    raise SizeError(f"the size '{name}' is {places[name]}, but {place}")
    return sizes


class SizeRules:
    def __init__(self, inputs: Sequence[TensorType], guards: Guards) -> None:
        self._inputs, known = inputs, names_in(inputs)
        # The module checks the others, which are about sizes that come from data.
        self._guards = [
            (path, condition, refusal)
            for (path, condition), refusal in guards.items()
            if all(x.names <= known for x in (*path, condition))
        ]

    def sizes_of(self, given: Sequence[TensorType]) -> dict[str, int]:
        """Refuses those that the program does not take."""
        sizes = named_sizes(self._inputs, given)
        call = f"this call has {describe_sizes(sizes)}"
        try:
            for path, condition, refusal in self._guards:
                if all(x.holds(sizes) for x in path) and not condition.holds(sizes):
                    raise SizeError(f"{call}, but {refusal.message}", refusal.source)
        except ZeroDivisionError:
            raise SizeError(f"{call}, at which the program divides a size by zero") from None
        for index, (wanted, found) in enumerate(zip(self._inputs, given, strict=True)):
            if wanted.at(sizes) != found:
                raise SizeError(f"{call}, but input {index} is {found} and not {wanted}")
        return sizes
