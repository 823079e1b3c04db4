"""Eager's gradients at one point, and how far they can be trusted there."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oneflow_iree.checks.compare import (
    KINK_JITTER,
    PATTERNS_OF_JITTER,
    ROUNDING_JITTER,
    Comparison,
    compare_gradient,
    jittered,
    norm,
)
from oneflow_iree.compiler.dynamic import named_sizes
from oneflow_iree.frontend.eager_gradients import Backward, Seeds
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.ir.types import FLOAT64, Array, TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.transforms.differentiate import seed_types

Arrays = Sequence[Array]

_STEPS = (1e-2, 1e-3, 1e-4, 1e-6)
_TIMES_AS_CLOSE = 10
_NO_GRADIENT = "in eager, none of the program's results requires a gradient"


@dataclass(frozen=True)
class Truth:
    point: Arrays
    """The tensors whose gradients are taken."""
    seeds: Seeds
    gradients_at: Callable[[Arrays, Seeds], list[Array]]
    results_at: Callable[[Arrays], Mapping[int, Array]]

    @classmethod
    def of_program(cls, backward: Backward, inputs: Arrays, state: Mapping[str, Array]) -> Truth:
        """With seeded random gradients for its results. Without `state`, it has its first."""
        program, names, count = backward.trace.program, backward.weights, len(backward.inputs)
        weights, rng = program.weights | dict(state), np.random.default_rng(0)
        sizes = named_sizes(program.input_types, list(map(TensorType.of, inputs)))
        seeds = {
            index: np.asarray(rng.standard_normal(x.at(sizes).shape), x.dtype)
            for index, x in seed_types(program, backward.outputs).items()
        }

        @contextmanager
        def at(point: Arrays) -> Iterator[list[Array]]:
            given = dict(enumerate(inputs)) | dict(zip(backward.inputs, point, strict=False))
            pairs = zip(names, point[count:], strict=True)
            others = {name: x for name, x in pairs if x is not weights[name]}
            with state_restored(backward.eager, state), backward.with_weights(others):
                yield list(given.values())

        def gradients_at(point: Arrays, seeds: Seeds) -> list[Array]:
            with at(point) as given:
                if (found := backward.by_autograd(given, seeds)) is None:
                    raise Error(_NO_GRADIENT, backward.eager.source())
                return found

        def results_at(point: Arrays) -> dict[int, Array]:
            with at(point) as given:
                return backward.results(given)

        point = [*(inputs[index] for index in backward.inputs), *(weights[x] for x in names)]
        return cls(point, seeds, gradients_at, results_at)

    @cached_property
    def gradients(self) -> list[Array]:
        return self.gradients_at(self.point, self.seeds)

    def compare(self, actual: Arrays) -> list[Comparison]:
        """Eager runs again to measure its rounding errors only if they are needed."""
        found = []
        for index, (ours, theirs) in enumerate(zip(actual, self.gradients, strict=True)):
            strict = compare_gradient(ours, theirs, 0)
            found.append(
                strict if strict.ok else compare_gradient(ours, theirs, self.rounding[index])
            )
        return found

    @cached_property
    def rounding(self) -> list[float]:
        """For `compare_gradient`."""
        generators = map(np.random.default_rng, PATTERNS_OF_JITTER)
        seeds = (
            {index: jittered(x, ROUNDING_JITTER, rng) for index, x in self.seeds.items()}
            for rng in generators
        )
        return self._moved((self.gradients_at(self.point, x) for x in seeds), largest)

    @cached_property
    def movement(self) -> list[float]:
        """For `compare_across_kinks`."""
        return self._moved(self.nearby(), norm)

    def nearby(self) -> Iterator[list[Array]]:
        """The gradients at points so near that rounding could have the same effect."""
        for pattern, sign in itertools.product(PATTERNS_OF_JITTER, (1, -1)):
            rng = np.random.default_rng(pattern)
            point = [jittered(x, sign * KINK_JITTER, rng) for x in self.point]
            yield self.gradients_at(point, self.seeds)

    def is_refuted_by(self, actual: Arrays) -> bool:
        """Whether finite differences side with each of `actual` that differs from eager's."""
        wrong = [index for index, found in enumerate(self.compare(actual)) if not found.ok]
        with np.errstate(over="ignore", invalid="ignore"):  # A NaN favours nobody.
            return all(any(self._favours(i, actual[i], step) for step in _STEPS) for i in wrong)

    def _favours(self, index: int, actual: Array, step: float) -> bool:
        """Steps in the direction in which the two differ. Both ways, so that no kink decides."""
        x, theirs, middle = self.point[index], self.gradients[index], self.results_at(self.point)
        seeds = {**middle, **self.seeds}
        rounding = sum(
            norm(_finite(seeds[i] * y)) * np.finfo(y.dtype).eps for i, y in middle.items()
        )
        difference = actual.astype(FLOAT64) - theirs
        if not np.isfinite(difference).all():
            return False
        direction = difference / largest(difference) * (np.abs(x) + (largest(x) or 1) / 100)
        for sign in (1, -1):
            moved = np.asarray(x + sign * step * direction, x.dtype)
            results = self.results_at([*self.point[:index], moved, *self.point[index + 1 :]])
            if any(results[i].shape != y.shape for i, y in middle.items()):
                return False
            changes = (
                _finite(results[i].astype(FLOAT64) - y) * seeds[i] for i, y in middle.items()
            )
            shift = moved.astype(FLOAT64) - x
            miss = abs(sum(change.sum() for change in changes) - (actual * shift).sum())
            if not max(miss, rounding) * _TIMES_AS_CLOSE < abs((difference * shift).sum()):
                return False
        return True

    def _moved(self, runs: Iterator[Arrays], measure: Callable[[Array], float]) -> list[float]:
        most = [0.0] * len(self.point)
        for run in runs:
            with np.errstate(invalid="ignore", over="ignore"):
                pairs = zip(run, self.gradients, strict=True)
                most = list(map(max, most, (measure(_finite(a - b)) for a, b in pairs)))
        return most


def largest(array: Array) -> float:
    return float(np.abs(array).max(initial=0, where=np.isfinite(array)))


def _finite(array: Array) -> Array:
    return np.where(np.isfinite(array), array, 0)
