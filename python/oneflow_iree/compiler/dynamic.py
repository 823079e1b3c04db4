"""What `dynamic=` says: which axes of which inputs are dynamic, and their names."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import TypeAlias

from oneflow_iree.compiler.arguments import Signature
from oneflow_iree.compiler.call_sizes import named_sizes
from oneflow_iree.frontend import EagerProgram, Snapshot, Trace, rehearsed, trace
from oneflow_iree.frontend.dynamic import trace_dynamic
from oneflow_iree.ir.sizes import Extent, SymExpr
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Error

Axes: TypeAlias = Mapping[int, Mapping[int, str]] | Mapping[int | str, Mapping[int, str]]
"""From a tensor's position among all the input tensors, or its keyword, to its axes' names."""


class Tracer:
    """Traces one program for any signature, always as it was at the first trace."""

    def __init__(self, eager: EagerProgram, dynamic: Axes | None) -> None:
        self.snapshot = Snapshot(eager)
        self._dynamic = copy.deepcopy(dynamic)

    def __call__(self, signature: Signature) -> Trace:
        tracing = _tracing(signature, self._dynamic)
        return self.snapshot.trace(signature.structure, signature.types, tracing)


def traced(
    eager: EagerProgram, example: Signature, dynamic: Axes | None, *, rehearse: bool = True
) -> Trace:
    """`rehearse=False` is for a worker that may crash, and that compares with eager itself."""
    tracing = _tracing(example, dynamic)
    return tracing(rehearsed(eager, example.structure, example.types) if rehearse else eager)


def _tracing(example: Signature, dynamic: Axes | None) -> Callable[[EagerProgram], Trace]:
    types = dynamic_types(example, {} if dynamic is None else dynamic)
    sizes = named_sizes(types, example.types)
    if not sizes:
        return lambda eager: trace(eager, example.structure, example.types)
    if empty := [name for name, size in sizes.items() if size == 0]:
        raise Error(f"the example has {empty[0]}=0, and its dynamic sizes must be positive")
    return lambda eager: trace_dynamic(eager, example.structure, types, sizes)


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
        index = _index_of(key, example)
        rank = example.types[index].rank
        for axis, name in names.items():
            if type(axis) is not int or not -rank <= axis < rank:
                raise Error(f"input {key} is {example.types[index]}, which has no axis {axis!r}")
            size, earlier = SymExpr.named(name), sizes[index][axis]
            if isinstance(earlier, SymExpr) and earlier != size:
                raise Error(f"axis {axis} of input {key} has two names: {earlier} and {name}")
            sizes[index][axis] = size
    return [x.with_shape(*shape) for x, shape in zip(example.types, sizes, strict=True)]


def _index_of(key: object, example: Signature) -> int:
    count = len(example.types)
    _, keywords = example.structure.fill([_Position(index) for index in range(count)])
    if isinstance(key, str) and isinstance(keywords.get(key), _Position):
        return int(keywords[key])
    if type(key) is int and 0 <= key < count:
        return key
    raise Error(f"dynamic names the input {key!r}, which is not among the tensors of {example}")


class _Position(int):
    """Tells a tensor from an argument that is an integer."""
