"""Shows that a model check can fail: another input must move the outputs far past the tolerance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.dialect import Program
from oneflow_iree.models.inputs import random_array
from oneflow_iree.tensor_types import Array

_LEAST_MOVEMENT = 100


def other_inputs(arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """Inputs to try in turn. The first keep to the range of the given ones, which is valid."""
    rng = np.random.default_rng(20260101)
    for _ in range(2):
        yield [_within_range_of(array, rng) for array in arrays]
    yield [random_array(array.shape, array.dtype, rng) for array in arrays]


def _within_range_of(array: Array, rng: np.random.Generator) -> Array:
    finite = array[np.isfinite(array)]
    if not finite.size:
        return array
    if array.dtype.kind != "f" or finite.size < array.size:
        return np.asarray(rng.choice(array.ravel(), array.shape))
    noise = random_array(array.shape, np.dtype(np.float64), rng)
    values = noise * finite.std(dtype=np.float64) + finite.mean(dtype=np.float64)
    return np.asarray(np.clip(values, finite.min(), finite.max()), array.dtype)


def unmoved_outputs(program: Program, first: Sequence[Array], second: Sequence[Array]) -> set[int]:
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
        if compare(after, before, MODEL_TOLERANCE).severity <= _LEAST_MOVEMENT
    }
    if len(unmoved) == len(first):
        return unmoved
    outputs = program.outputs
    must_move = (i for i in unmoved if first[i].size and first[i].dtype.kind == "f")
    return {index for index in must_move if outputs[index] in reached}
