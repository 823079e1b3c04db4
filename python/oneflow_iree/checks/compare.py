"""What "matches eager" means. Every check in the project compares through this module."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oneflow_iree.ir.types import FLOAT16, FLOAT32, FLOAT64, Array, DType, TensorType

# The bounds below are for float32. The other widths scale them by about their precision.
_WIDTH_FACTOR: dict[DType, float] = {FLOAT16: 20.0, FLOAT32: 1.0, FLOAT64: 1e-7}


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `of_element * |expected| + of_largest * max|expected|`."""

    of_element: float
    of_largest: float

    def allowed(self, expected: Array) -> Array:
        if expected.dtype.kind != "f":
            return np.zeros(expected.shape)
        magnitude = np.abs(np.where(np.isfinite(expected), expected, 0).astype(np.float64))
        if expected.dtype != FLOAT16:  # A denormal number has no more digits than the least normal.
            magnitude = np.maximum(magnitude, np.finfo(expected.dtype).tiny)
        bound = self.of_element * magnitude + self.of_largest * magnitude.max(initial=0)
        step = float(np.finfo(expected.dtype).smallest_subnormal)
        return np.asarray(np.maximum(bound * _WIDTH_FACTOR[expected.dtype], step))


OP_TOLERANCE = Tolerance(of_element=1e-4, of_largest=1e-5)
MODEL_TOLERANCE = Tolerance(of_element=0.0, of_largest=1e-4)

# A gradient has a model's tolerance, and more only as far as eager's own is seen to be uncertain.
ROUNDING_JITTER = 5e-7
"""Moving the results' gradients by this share makes eager round anew, and changes nothing else."""
KINK_JITTER = 1e-5
"""Moving inputs and weights by this share either way crosses any kink that rounding may cross."""
PATTERNS_OF_JITTER = range(2)
"""The seeds that choose which elements move up, and which down."""
_ROUNDING_HEADROOM = 10
"""Our kernels add in another order than eager's, and one of two samples may be small by chance."""
_KINK_HEADROOM = 2
"""Less, since that jitter is already larger than rounding."""


@dataclass(frozen=True)
class Comparison:
    """`error` and `allowed` are those of the element that is furthest out, for its tolerance."""

    error: float
    allowed: float
    problem: str | None

    @property
    def ok(self) -> bool:
        return self.problem is None

    @property
    def severity(self) -> float:
        """The error as a multiple of what is allowed."""
        return self.error / self.allowed if self.allowed else math.inf if self.error else 0.0


def compare(actual: Array, expected: Array, tolerance: Tolerance, noise: float = 0) -> Comparison:
    """Each element may be off by `noise` more."""
    found, wanted = TensorType.of(actual), TensorType.of(expected)
    if found != wanted:
        return Comparison(math.inf, 0.0, f"is {found}, but should be {wanted}")
    if wanted.is_empty:
        return Comparison(0.0, 0.0, None)
    errors, allowed = _errors(actual, expected), tolerance.allowed(expected) + noise
    with np.errstate(over="ignore"):
        worst = int(np.argmax(errors / np.where(allowed > 0, allowed, 1)))
    problem = None
    if wrong := np.count_nonzero(errors > allowed):
        index = list(map(int, np.unravel_index(worst, wanted.shape))) if wanted.rank else []
        problem = (
            f"has {wrong} of {wanted.size} elements wrong; "
            f"at {index} it is {actual.flat[worst]!s}, but should be {expected.flat[worst]!s}"
        )
    return Comparison(float(errors.flat[worst]), float(allowed.flat[worst]), problem)


def compare_gradient(actual: Array, expected: Array, rounding: float) -> Comparison:
    """`rounding` is the most that an element of eager's moves under `ROUNDING_JITTER`.

    That is all there is to a gradient whose terms cancel, as for a bias in front of a batch norm.
    """
    return compare(actual, expected, MODEL_TOLERANCE, _ROUNDING_HEADROOM * rounding)


def compare_across_kinks(actual: Array, expected: Array, movement: float) -> Comparison:
    """In the Euclidean norm. `movement` is the most that eager's moves under `KINK_JITTER`.

    Where rounding takes a ReLU's operand across 0, or changes which element is a pool's largest,
    a whole term of the gradient comes or goes. No bound on single elements is then of any use.
    """
    error = norm(_errors(actual, expected))
    allowed = norm(MODEL_TOLERANCE.allowed(expected)) + _KINK_HEADROOM * movement
    problem = f"is off by {error:.3g} in the Euclidean norm, and may be by {allowed:.3g}"
    return Comparison(error, allowed, problem if error > allowed else None)


def compare_update(
    actual: Array,
    expected: Array,
    rounded: Sequence[Array],
    kinked: Sequence[Array],
    is_noise: bool,
) -> Comparison:
    """A training step's state, given how eager's moves under each sample of the two jitters.

    Only what is past a model's tolerance counts, on both sides. Otherwise the slight movement of a
    large tensor's many elements would hide a few wrong ones.
    """
    tolerance = MODEL_TOLERANCE.allowed(expected)

    def excess(errors: Array, headroom: float = 1) -> float:
        return norm(np.maximum(abs(errors) * headroom - tolerance, 0))

    # A slot may hold the squares of rounding errors.
    headroom = _ROUNDING_HEADROOM**2 if is_noise else _KINK_HEADROOM
    # The least, since even the smaller jitter crosses a kink now and then.
    rounding = min(excess(x, _ROUNDING_HEADROOM) for x in rounded)
    allowed = max(rounding, *(excess(x, headroom) for x in kinked))
    error = excess(_errors(actual, expected))
    problem = compare(actual, expected, MODEL_TOLERANCE).problem
    return Comparison(error, allowed, None if error <= allowed else problem)


def jittered(array: Array, share: float, rng: np.random.Generator) -> Array:
    """Each element is moved up or down by `share` of itself, or as much for its dtype's width."""
    share = max(abs(share) * _WIDTH_FACTOR[array.dtype], np.finfo(array.dtype).eps) * np.sign(share)
    factors = np.array([1 - share, 1 + share], array.dtype)
    with np.errstate(over="ignore"):
        return np.asarray(array * factors[rng.integers(2, size=array.shape, dtype=np.uint8)])


def norm(array: Array) -> float:
    return math.sqrt(np.square(array, dtype=np.float64).sum())


def problem_of(
    actual: Sequence[Array], expected: Sequence[Array], tolerance: Tolerance, raises: str | None
) -> str:
    """What is wrong with a call that gave results, if anything."""
    if raises is not None:
        return f"raised no error that matches '{raises}'"
    if len(actual) != len(expected) or not actual:
        return f"gave {len(actual)} tensors to compare with {len(expected)}"
    problems = (compare(*pair, tolerance).problem for pair in zip(actual, expected, strict=True))
    return "\n".join(f"output {i} {problem}" for i, problem in enumerate(problems) if problem)


def _errors(actual: Array, expected: Array) -> Array:
    """Absolute errors: infinite where a NaN or an infinity is out of place."""
    with np.errstate(invalid="ignore", over="ignore"):
        distance = np.abs(actual.astype(np.float64) - expected.astype(np.float64))
    if expected.dtype.kind != "f":
        # Large integers that differ can round to one float64.
        return np.where(actual == expected, 0.0, np.maximum(distance, 1.0))
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0.0, np.where(np.isnan(distance), np.inf, distance))
