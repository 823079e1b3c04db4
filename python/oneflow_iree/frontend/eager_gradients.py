"""What a program's gradients should be: by eager's autograd, or by finite differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.forking import trace_lock
from oneflow_iree.frontend.forms import form_of, in_form
from oneflow_iree.frontend.framework import (
    gradients_put_aside,
    import_oneflow,
    local_part,
    to_array,
    to_tensor,
)
from oneflow_iree.frontend.sources import as_user_error
from oneflow_iree.frontend.state.reach import Reach
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.frontend.tracing import Trace
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import FLOAT64, Array, DType
from oneflow_iree.support.trees import TreeSpec
from oneflow_iree.transforms.differentiate import backward_graph, float_positions

Seeds = Mapping[int, Array]
"""The gradients of outputs, by position. One that is missing is the output itself."""

_STEP = 1e-6


@dataclass(frozen=True)
class Backward:
    """The gradients of a program's float inputs, and then of its trainable weights.

    `trace` must come from a program that `keeps_gradients`.
    """

    eager: EagerProgram
    structure: TreeSpec
    trace: Trace

    @property
    def inputs(self) -> list[int]:
        return float_positions(self.trace.program.inputs)

    @property
    def weights(self) -> list[str]:
        used = self.trace.program.variables()
        return [name for name in self.trace.trainable if name in used]

    @property
    def outputs(self) -> list[int]:
        """The float tensors among the program's results."""
        floats = float_positions(self.trace.program.outputs)
        return [index for index in self._tensor_outputs() if index in floats]

    def graph(self) -> Graph:
        return backward_graph(self.trace.program, self.outputs, self.inputs, self.weights)

    def by_autograd(
        self, arrays: Sequence[Array], seeds: Seeds, dtype: DType | None = None
    ) -> list[Array] | None:
        """None if no result requires a gradient. With `dtype`, eager computes in that."""
        flow = import_oneflow()
        with self._in_eager(dtype) as (weights, widen):
            given = [to_tensor(widen(x)) for x in arrays]
            leaves = [given[index].requires_grad_() for index in self.inputs]
            with flow.enable_grad():  # The program may write to its inputs, but not to a leaf.
                results = self._results([x.clone() for x in given], keeps_gradients=True)
                pairs = [(i, y) for i, y in results.items() if y.requires_grad and y.numel()]
                if not pairs:
                    return None
                roots = [y.clone() for _, y in pairs]
                starts = [
                    in_form(to_tensor(widen(seeds[i])), form_of(y)) if i in seeds else y.detach()
                    for i, y in pairs
                ]
                with gradients_put_aside(x for x in self._tensors().values() if x.is_leaf):
                    # A tensor that the program keeps may have a history, which must outlast this.
                    flow.autograd.backward(roots, starts, retain_graph=True)
                    found = [_gradient(x) for x in (*leaves, *weights)]
        return self._narrowed(found)

    def by_differences(self, arrays: Sequence[Array], seeds: Seeds) -> list[Array]:
        """Central differences of eager's results in float64. It runs twice for each element."""
        with self._in_eager(FLOAT64) as (weights, widen):
            given = [np.array(widen(x)) for x in arrays]

            def run() -> dict[int, Array]:
                with state_restored(self.eager):
                    results = self._results(list(map(to_tensor, given)), keeps_gradients=False)
                    return {index: to_array(y).copy() for index, y in results.items()}

            starts = run() | dict(seeds)

            def slope(values: Array, index: tuple[int, ...]) -> float:
                middle = values[index]
                step, sides = _STEP * (max(abs(middle), 1) if np.isfinite(middle) else 1), []
                for sign in (1, -1):
                    values[index] = middle + sign * step
                    sides.append(run())
                values[index] = middle
                # An element that stays infinite or NaN, as a masked one may, has not changed.
                with np.errstate(invalid="ignore"):
                    pairs = ((sides[0][i], sides[1][i], g) for i, g in starts.items())
                    parts = (np.where(_are_same(a, b), 0, (a - b) * g).sum() for a, b, g in pairs)
                    return float(sum(parts) / (2 * step))

            variables = [*(given[index] for index in self.inputs), *map(to_array, weights)]
            found = [
                np.reshape([slope(x, index) for index in np.ndindex(x.shape)], x.shape)
                for x in variables
            ]
        return self._narrowed(found)

    def results(self, arrays: Sequence[Array]) -> dict[int, Array]:
        """Those of `outputs`, by position."""
        results, _ = self.eager.run(self.structure, arrays)
        pairs, outputs = zip(self._tensor_outputs(), results, strict=True), self.outputs
        return {index: y for index, y in pairs if index in outputs}

    @contextmanager
    def with_weights(self, values: Mapping[str, Array]) -> Iterator[None]:
        """Meanwhile the program's own tensors hold these values."""
        known = self._tensors() if values else {}
        tensors = {name: known[self.trace.trainable[name]] for name in values}
        saved = {name: to_array(x).copy() for name, x in tensors.items()}

        def write(arrays: Mapping[str, Array]) -> None:
            with import_oneflow().no_grad():
                for name, tensor in tensors.items():
                    local_part(tensor).copy_(to_tensor(arrays[name]).to(tensor.dtype))

        with trace_lock():
            try:
                write(values)
                yield
            finally:
                write(saved)

    def _tensors(self) -> dict[int, Any]:
        return {id(x): x for x in Reach(self.eager.roots(self.structure)).tensors}

    def _tensor_outputs(self) -> list[int]:
        kinds = (x.kind for x in self.trace.outputs.leaves() if x.kind in ("tensor", "number"))
        return [index for index, kind in enumerate(kinds) if kind == "tensor"]

    def _results(self, tensors: Sequence[Any], keeps_gradients: bool) -> dict[int, Any]:
        eager = replace(self.eager, keeps_gradients=keeps_gradients)
        results = zip(self._tensor_outputs(), eager.call(self.structure, tensors)[0], strict=True)
        outputs = self.outputs
        return {index: y for index, y in results if index in outputs}

    def _narrowed(self, gradients: Sequence[Array]) -> list[Array]:
        graph = self.trace.program
        types = [graph.input_types[index] for index in self.inputs]
        types += map(graph.variables().__getitem__, self.weights)
        with np.errstate(over="ignore"):
            return [np.asarray(g, x.dtype) for g, x in zip(gradients, types, strict=True)]

    @contextmanager
    def _in_eager(self, dtype: DType | None) -> Iterator[tuple[list[Any], Callable[..., Array]]]:
        """Gives the weights, and what converts an input. Every float is in `dtype` meanwhile."""

        def widen(array: Array) -> Array:
            return array.astype(dtype) if dtype is not None and array.dtype.kind == "f" else array

        known = self._tensors()
        floats = [x for x in known.values() if dtype is not None and x.is_floating_point()]
        saved = [(x, x.data) for x in floats]
        with trace_lock(), as_user_error("eager's backward pass"):
            try:
                for tensor in floats:
                    tensor.data = in_form(to_tensor(widen(to_array(tensor))), form_of(tensor))
                yield [known[self.trace.trainable[name]] for name in self.weights], widen
            finally:
                for tensor, data in saved:
                    tensor.data = data


def _are_same(a: Array, b: Array) -> Array:
    return np.asarray((a == b) | (np.isnan(a) & np.isnan(b)))


def _gradient(tensor: Any) -> Array:
    if tensor.grad is None:
        return np.zeros(tuple(tensor.shape))
    return to_array(local_part(tensor.grad).contiguous()).copy()
