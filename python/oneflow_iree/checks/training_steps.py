"""Compares the state that a training step leaves with eager's.

That state is made of gradients, so rounding moves it as it moves them: their terms may cancel, and
a unit may cross a kink. Adam also turns a gradient of mere rounding errors into a whole step.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oneflow_iree.checks.compare import (
    KINK_JITTER,
    MODEL_TOLERANCE,
    PATTERNS_OF_JITTER,
    ROUNDING_JITTER,
    compare,
    compare_update,
    jittered,
    norm,
)
from oneflow_iree.checks.report import UpdateReport
from oneflow_iree.frontend.training.step import OPTIMIZER
from oneflow_iree.ir.types import Array, TensorType

States = Mapping[str, Array]

_NOISE = 0.25
"""If jitter moves a tensor by this share of its change, that change is mostly rounding errors."""
_VACUOUS = (
    "the check of the step is vacuous: in eager, rounding errors decide how most parameters "
    "change, so a wrong step would match too; try a larger batch, or trained weights"
)


@dataclass(frozen=True)
class EagerStep:
    parameters: Collection[str]
    state_after: Callable[[Sequence[Array], States], States]
    """For some inputs and a state. It leaves the program as it was."""

    def sensitive(
        self, inputs: Sequence[Array], before: States, actual: States, expected: States
    ) -> dict[str, UpdateReport]:
        """Of each float tensor outside the strict bound. Only then does eager run again."""
        names = [
            name
            for name, x in expected.items()
            if x.dtype.kind == "f" and not compare(actual[name], x, MODEL_TOLERANCE).ok
        ]
        if not names:
            return {}

        def movements(*shares: float) -> Iterator[States]:
            for pattern, share in itertools.product(PATTERNS_OF_JITTER, shares):
                rng, start = np.random.default_rng(pattern), dict(before)
                start |= {name: jittered(before[name], share, rng) for name in self.parameters}
                end = self.state_after(inputs, start)
                with np.errstate(invalid="ignore"):
                    moved = {x: end[x] - expected[x] - (start[x] - before[x]) for x in names}
                yield moved

        samples = [*movements(ROUNDING_JITTER)], [*movements(KINK_JITTER, -KINK_JITTER)]
        reports = {}
        for name in names:
            rounded, kinked = ([x[name] for x in each] for each in samples)
            is_noise = max(map(norm, kinked)) > _NOISE * norm(expected[name] - before[name])
            found = compare_update(actual[name], expected[name], rounded, kinked, is_noise)
            if 0 < found.allowed < np.inf:
                reports[name] = UpdateReport(name, TensorType.of(actual[name]), found, is_noise)
        return reports

    def vacuous(self, reports: Iterable[UpdateReport]) -> list[str]:
        """For those of one call. A slot is named after its parameter."""
        noise = {x.name.removeprefix(f"{OPTIMIZER}.") for x in reports if x.is_noise}
        unproven = {*noise, *(name.rpartition("-")[0] for name in noise)} & {*self.parameters}
        return [_VACUOUS] * (2 * len(unproven) > len(self.parameters))
