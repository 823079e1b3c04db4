"""Inputs like the given ones, which show that a comparison with eager could have failed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.compiler.dynamic import named_sizes
from oneflow_iree.frontend.interpreter import Interpreter, TooManyStepsError
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.models.inputs import random_array
from oneflow_iree.support.errors import Error

_LEAST_MOVEMENT = 100


def other_inputs(arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """Inputs to try in turn. The first keep to the range of the given ones, which is valid."""
    rng = np.random.default_rng(20260101)
    for _ in range(2):
        yield [_within_range_of(array, rng) for array in arrays]
    fresh = [random_array(array.shape, array.dtype, rng) for array in arrays]
    yield fresh
    if len(arrays) > 1:  # That may have put an index out of range.
        yield from ([*arrays[:i], array, *arrays[i + 1 :]] for i, array in enumerate(fresh))


def ends_as_for(program: Graph, given: Sequence[Array]) -> Callable[[Sequence[Array]], bool]:
    """Tells whether its loops end about as soon on other inputs. Nothing stops a compiled one."""
    if not any(op.name == "while" for op in program.ops()):
        return lambda _: True
    first = Interpreter(program)
    with suppress(Error):
        first.call(given)

    def ends(inputs: Sequence[Array]) -> bool:
        try:
            Interpreter(program, most_steps=first.steps_for_others).call(inputs)
        except Error as error:
            return not isinstance(error, TooManyStepsError)
        return True

    return ends


def resized_inputs(arrays: Sequence[Array], types: Sequence[TensorType]) -> Iterator[list[Array]]:
    """The inputs, repeated or cut short along their dynamic axes."""
    sizes = named_sizes(types, [TensorType.of(array) for array in arrays])
    if not sizes or 0 in sizes.values():
        return
    for times, more in ((1, 1), (2, 0), (0.5, 0.5)):
        other = {name: int(size * times + more) for name, size in sizes.items()}
        yield [_repeated(x, t.at(other).shape) for x, t in zip(arrays, types, strict=True)]


def _repeated(array: Array, shape: Sequence[int]) -> Array:
    for axis, size in enumerate(shape):
        array = array.take(np.arange(size), axis, mode="wrap")
    return array


def _within_range_of(array: Array, rng: np.random.Generator) -> Array:
    finite = array[np.isfinite(array)]
    if not finite.size:
        return array
    if array.dtype.kind != "f" or finite.size < array.size:
        return np.asarray(rng.choice(array.ravel(), array.shape))
    noise = random_array(array.shape, np.dtype(np.float64), rng)
    values = noise * finite.std(dtype=np.float64) + finite.mean(dtype=np.float64)
    return np.asarray(np.clip(values, finite.min(), finite.max()), array.dtype)


def unmoved_outputs(program: Graph, first: Sequence[Array], second: Sequence[Array]) -> set[int]:
    """The outputs on which a comparison proves nothing.

    Those that no input reaches are exempt, and so are integers, which may rightly stay the same,
    as long as some other output moves.
    """
    reached = set(program.inputs)
    for op in program.ops():
        if not reached.isdisjoint(op.operands):
            reached.update(op.results)
    unmoved = {
        index
        for index, (before, after) in enumerate(zip(first, second, strict=True))
        if before.shape == after.shape
        and compare(after, before, MODEL_TOLERANCE).severity <= _LEAST_MOVEMENT
    }
    if len(unmoved) == len(first):
        return unmoved
    outputs = program.outputs
    must_move = (i for i in unmoved if first[i].size and first[i].dtype.kind == "f")
    return {index for index in must_move if index < len(outputs) and outputs[index] in reached}
