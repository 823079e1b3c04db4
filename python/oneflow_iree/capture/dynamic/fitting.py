"""Finds the formula behind the values that one number has in several traces."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from oneflow_iree.capture.dynamic.samples import Sample
from oneflow_iree.capture.dynamic.watching import ARITHMETIC, Step
from oneflow_iree.errors import Source
from oneflow_iree.formulas import Condition, Extent, Formula, evaluate, product

Values = tuple[int, ...]

# OneFlow rounds some of its scalars to float32.
FLOAT_TOLERANCE = 3e-7
_POWERS = (-1.0, 1.0, -0.5, 0.5)


@dataclass(frozen=True)
class ScaledSize:
    """The float `scale * of ** power`."""

    of: Extent
    scale: float = 1.0
    power: float = 1.0

    def at(self, sizes: Mapping[str, int]) -> float:
        return self.scale * math.pow(evaluate(self.of, sizes), self.power)


class Fitter:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self.assumptions: dict[Condition, Source] = {}
        """What held in each sample. Where one does not hold, the program may act otherwise."""
        self._sizes = [sample.sizes for sample in samples]
        self._known: dict[Values, Formula] = {}
        self._computed: set[Values] = set()
        self._values: dict[Extent, Values] = {}
        logs = [sample.log.steps for sample in samples]
        self._steps = [[log[key] for log in logs] for key in logs[0] if all(key in x for x in logs)]
        self.learn([Formula.named(name) for name in self._sizes[0]])

    def learn(self, sizes: Iterable[Extent]) -> None:
        """Remember sizes that stand together, as those of one tensor do, and their products."""
        formulas = [size for size in sizes if isinstance(size, Formula)]
        for count in range(1, min(len(formulas), 4) + 1):
            for size in map(product, itertools.combinations(formulas, count)):
                if isinstance(size, Formula):
                    self._known.setdefault(self._values_of(size), size)

    def integer(self, values: Values, likely: Iterable[Extent], source: Source) -> Extent | None:
        if len(set(values)) == 1:
            return values[0]
        for candidate in likely:
            if self._values_of(candidate) == values:
                return candidate
        if values not in self._known:
            self._follow_arithmetic()
        if values in self._known:
            return self._known[values]
        return next(self._guesses(values, source), None)

    def real(self, values: Sequence[float]) -> ScaledSize | None:
        self._follow_arithmetic()
        for (sizes, formula), power in itertools.product(self._known.items(), _POWERS):
            if min(sizes) > 0:
                scales = [value / size**power for value, size in zip(values, sizes, strict=True)]
                if all(math.isclose(x, scales[0], rel_tol=FLOAT_TOLERANCE) for x in scales):
                    is_one = math.isclose(scales[0], 1, rel_tol=FLOAT_TOLERANCE)
                    return ScaledSize(formula, 1.0 if is_one else scales[0], power)
        return None

    def note_comparisons(self) -> None:
        """Add those of the program's comparisons that came out the same each time."""
        self._follow_arithmetic()
        for steps in self._steps:
            first = steps[0]
            left, right = (self.integer(x, (), first.source) for x in _operands(steps))
            if left is None or right is None or first.symbol in ARITHMETIC:
                continue
            condition = Condition(left, first.symbol, right)
            outcomes = {condition.holds(sizes) for sizes in self._sizes}
            if len(outcomes) == 1 and isinstance(left - right, Formula):
                held = condition if outcomes.pop() else condition.negated()
                self.assumptions.setdefault(held, first.source)

    def _values_of(self, size: Extent) -> Values:
        if size not in self._values:
            self._values[size] = tuple(evaluate(size, sizes) for sizes in self._sizes)
        return self._values[size]

    def _follow_arithmetic(self) -> None:
        waiting = []
        for steps in self._steps:
            symbol, operands = steps[0].symbol, _operands(steps)
            left, right = (x[0] if len(set(x)) == 1 else self._known.get(x) for x in operands)
            if symbol not in ARITHMETIC or left is None or right is None:
                waiting.append(steps)
            elif isinstance(result := ARITHMETIC[symbol](left, right), Formula):
                values = self._values_of(result)
                # The samples cannot tell `n // 1000` from 0, nor `n % 1000` from `n`.
                same = (
                    values[0] if len(set(values)) == 1 else self._known.setdefault(values, result)
                )
                if values in self._computed:  # The last of such steps is the likelier to be used.
                    self._known[values] = result
                elif same == result:
                    self._computed.add(values)
                if same != result:
                    self.assumptions.setdefault(Condition(result, "==", same), steps[0].source)
        self._steps = waiting

    def _guesses(self, values: Values, source: Source) -> Iterator[Extent]:
        """For what OneFlow's own code computes, and Python's that the log cannot follow."""
        lines = [(_line(sizes, values), formula) for sizes, formula in self._known.items()]
        fitting = [(*line, formula) for line, formula in lines if line]
        for slope, offset, formula in sorted(fitting, key=lambda x: (x[0].denominator, abs(x[1]))):
            if slope.denominator == offset.denominator == 1:
                yield formula * int(slope) + int(offset)
        for (first, a), (second, b) in itertools.permutations(self._known.items(), 2):
            rest = tuple(value - size for value, size in zip(values, first, strict=True))
            if (line := _line(second, rest)) and line[0].denominator == line[1].denominator == 1:
                yield a + b * int(line[0]) + int(line[1])
        for slope, offset, formula in fitting:
            if not offset:
                # Nothing shows which way the program rounds.
                self.assumptions.setdefault(Condition(formula % slope.denominator, "==", 0), source)
                yield formula * slope.numerator // slope.denominator


def _operands(steps: Sequence[Step]) -> tuple[Values, Values]:
    return tuple(step.left for step in steps), tuple(step.right for step in steps)


def _line(xs: Values, ys: Values) -> tuple[Fraction, Fraction] | None:
    """The slope and the offset of the line through all points, if there are enough to trust it."""
    points = sorted(set(zip(xs, ys, strict=True)))
    (x0, y0), (x1, y1) = points[0], points[-1]
    if len(points) < 3 or x0 == x1:
        return None
    slope = Fraction(y1 - y0, x1 - x0)
    return (slope, y0 - slope * x0) if all(y - y0 == slope * (x - x0) for x, y in points) else None
