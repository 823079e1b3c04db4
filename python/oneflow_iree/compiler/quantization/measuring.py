"""Measures the error of any choice of int8 layers, with one compile for all the choices."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.quantization.plans import Plan
from oneflow_iree.compiler.quantization.rewriting import with_switches
from oneflow_iree.compiler.quantization.sources import Source, Sources
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.ir.types import Array
from oneflow_iree.support import progress

Run = Callable[[Arguments], Sequence[Array]]


class Gauge:
    """Compares with the float model's outputs on the samples."""

    def __init__(
        self, sources: Sources, plans: Mapping[str, Plan], samples: Sequence[Arguments]
    ) -> None:
        self.count = len(samples)
        self._sources, self._plans, self._samples = sources, plans, samples
        self._boards: dict[Source, tuple[Specialization, list[str]]] = {}
        self._exact: list[list[Array]] = []
        squares = {name: np.zeros(2) for name in plans}
        with progress.step("Measuring each layer's error"):
            for sample in samples:
                outputs, sums = self._run(sample, ())
                self._exact.append(outputs)
                for name, pair in sums:
                    squares[name] += pair
        self.layer_errors = {name: _relative(*pair) for name, pair in squares.items()}

    def switched(self, int8: Collection[str]) -> Run:
        """The model with only these layers in int8."""
        return lambda sample: self._run(sample, int8)[0]

    def squares(self, run: Run, among: Sequence[int] | None = None) -> Array:
        """[samples, outputs, 2]: what `error` takes."""
        chosen = range(self.count) if among is None else among
        pairs = (zip(run(self._samples[i]), self._exact[i], strict=True) for i in chosen)
        return np.array([[_squares(*pair) for pair in outputs] for outputs in pairs])

    def error(self, squares: Array) -> float:
        """That of the worst output. For integers, it is the share of them that differ."""
        pairs = zip(squares.sum(0), self._exact[0], strict=True)
        return max(_relative(*sums) ** (1 if x.dtype.kind == "f" else 2) for sums, x in pairs)

    def _run(
        self, sample: Arguments, int8: Collection[str]
    ) -> tuple[list[Array], list[tuple[str, Array]]]:
        source = self._sources.admitting(sample.signature)
        if source not in self._boards:
            program, measured = with_switches(source.listing, source.layers, self._plans)
            self._boards[source] = self._sources.compile_flat(program), measured
        variant, measured = self._boards[source]
        results = variant.call([*sample.arrays, *(np.array(x in int8) for x in self._plans)])
        count = len(source.listing.outputs)
        sums = np.array(results[count:], float).reshape(-1, 2)
        return results[:count], list(zip(measured, sums, strict=True))


def _squares(found: Array, exact: Array) -> tuple[float, float]:
    if exact.dtype.kind != "f":
        return float((found != exact).sum()), exact.size
    # What int8 did not touch is left out, or a mask's -1e9 would make any error look small.
    differs = (found != exact) & ~(np.isnan(found) & np.isnan(exact))
    found, exact = found[differs].astype(float), exact[differs].astype(float)
    with np.errstate(all="ignore"):
        return float(np.square(found - exact).sum()), float(np.square(exact).sum())


def _relative(error: float, size: float) -> float:
    if error == 0:
        return 0.0
    return math.sqrt(error / size) if size > 0 and math.isfinite(error) else math.inf
