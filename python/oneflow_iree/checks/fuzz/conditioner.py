"""Runs a step in eager, and rejects it if a correct compiler could give another result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from oneflow_iree.checks.compare import OP_TOLERANCE, Tolerance, compare
from oneflow_iree.checks.fuzz.draft import LARGEST_SIZE, Extremes
from oneflow_iree.checks.fuzz.script import IMPORTS, OUR_IMPORT, execute
from oneflow_iree.frontend import import_oneflow, to_array, to_tensor
from oneflow_iree.ir.types import FLOAT16, Array

Copies = list[Array]
"""A value, and then its noisy copies."""

# Each pattern of noise is applied with both signs, so that one of the two breaks any tie.
_NOISE_PATTERNS = 2
COPIES = 1 + 2 * _NOISE_PATTERNS
_SHARE_OF_TOLERANCE = 0.03
_SHARE_IN_FLOAT16 = 0.3  # Less would be rounded away.
# Noise in the operands shows the errors inside a step, such as that of a sum's order.
_OPERAND_NOISE = Tolerance(OP_TOLERANCE.of_element, 0)


class RejectedError(Exception):
    """The step must be left out. The message says why."""


class Conditioner:
    """Each value has a few noisy copies, to which every step that rounds adds a little more noise.

    A step is kept only if the copies of its results still match within `tolerance`. That rules out
    cancellation, and rounding errors that decide a comparison, a `floor` or an `argmax`.
    """

    def __init__(self, seed: int, tolerance: Tolerance = OP_TOLERANCE) -> None:
        self._dice, self._tolerance = np.random.default_rng(seed), tolerance
        import_oneflow()
        self._imported = execute(IMPORTS + OUR_IMPORT)

    def run(
        self,
        code: str,
        operands: Mapping[str, Copies],
        is_exact: bool,
        extremes: Extremes = Extremes.NONE,
    ) -> list[Copies]:
        """The results of `code`, which assigns a tensor or several to `result`."""
        for copies in operands.values():
            _check_range(copies[0], extremes)
        if not is_exact:
            operands = {name: self._noisy(x, _OPERAND_NOISE) for name, x in operands.items()}
        runs: list[list[Array]] = []
        for copy in range(COPIES):
            if runs and all(copies[copy] is copies[0] for copies in operands.values()):
                runs.append(runs[0])
            else:
                runs.append(self._evaluate(code, {name: x[copy] for name, x in operands.items()}))
                for array in runs[-1]:
                    _check_range(array, extremes)
        if len({tuple(x.shape for x in run) for run in runs}) > 1:
            raise RejectedError("rounding errors could change its result")
        results = [list(copies) for copies in zip(*runs, strict=True)]
        if not is_exact:
            results = [self._noisy(copies, OP_TOLERANCE) for copies in results]
        for value, *copies in results:
            if not all(x is value or compare(x, value, self._tolerance).ok for x in copies):
                raise RejectedError("rounding errors could change its result")
        return results

    def _evaluate(self, code: str, arrays: Mapping[str, Array]) -> list[Array]:
        namespace: dict[str, Any] = {name: to_tensor(array) for name, array in arrays.items()}
        namespace.update(self._imported)
        try:
            with import_oneflow().no_grad():
                exec(code, namespace)
            result = namespace["result"]
            tensors = [result] if isinstance(result, import_oneflow().Tensor) else list(result)
            results = [to_array(tensor).copy() for tensor in tensors]
        except Exception as error:
            raise RejectedError("eager raises an error") from error
        return results

    def _noisy(self, copies: Copies, tolerance: Tolerance) -> Copies:
        value = copies[0]
        if value.dtype.kind != "f":
            return copies
        share = _SHARE_IN_FLOAT16 if value.dtype == FLOAT16 else _SHARE_OF_TOLERANCE
        bound = tolerance.allowed(value) * share
        if not tolerance.of_largest:
            bound = np.where(value == 0, 0, bound)
        noises = []
        for _ in range(_NOISE_PATTERNS):
            signs = self._dice.choice((-1, 1), value.shape)
            noise = bound * signs * self._dice.uniform(0.5, 1, value.shape)
            noises += [noise, -noise]
        pairs = zip(copies[1:], noises, strict=True)
        with np.errstate(over="ignore"):
            return [value, *(np.asarray(copy + noise, value.dtype) for copy, noise in pairs)]


def _check_range(array: Array, allowed: Extremes) -> None:
    if not 0 < array.size <= LARGEST_SIZE or array.ndim > 6:
        raise RejectedError("its result is empty or too large")
    # An integer that overflows is another number altogether, and eager's may saturate.
    if Extremes.of(array) not in (allowed if array.dtype.kind == "f" else Extremes.NONE):
        raise RejectedError("a value is not finite, or is huge or tiny")
