"""What int8 costs a model: measuring it, reporting it, and choosing layers to meet a budget."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.quantization.float_model import FloatGraph, FloatModel
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.ir.types import Array
from oneflow_iree.support import progress
from oneflow_iree.transforms.quantization.plans import Plan
from oneflow_iree.transforms.quantization.rewriting import with_switches

Run = Callable[[Arguments], Sequence[Array]]

_SAMPLES_TO_RANK_BY = 3


@dataclass(frozen=True)
class LayerReport:
    name: str
    is_int8: bool
    reason: str
    """Why it is in float, if it is."""
    error: float | None
    """Of its own result in int8, given exact inputs. None if it was never a candidate."""
    output_error: float | None
    """Of the model with this layer alone in int8. Only an error budget's search measures it."""


@dataclass(frozen=True)
class QuantizationReport:
    """An error is the norm of the difference from float, over the norm of the float values."""

    layers: tuple[LayerReport, ...]
    error: float
    """Of the model's worst output."""
    batches: int
    """How many calibration batches the errors were measured on."""

    @property
    def float_layers(self) -> list[str]:
        return [layer.name for layer in self.layers if not layer.is_int8]

    def __str__(self) -> str:
        width = max(len("layer"), *(len(layer.name) for layer in self.layers))
        was_searched = any(layer.output_error is not None for layer in self.layers)

        def row(name: str, error: str, output_error: str, precision: str) -> str:
            return f"{name:{width}}  {error:>8}  {f'{output_error:>9}  ' * was_searched}{precision}"

        rows = [
            row(
                layer.name,
                _percent(layer.error),
                _percent(layer.output_error),
                "int8" if layer.is_int8 else f"float: {layer.reason}",
            )
            for layer in self.layers
        ]
        in_int8 = len(self.layers) - len(self.float_layers)
        summary = (
            f"{in_int8} of {len(self.layers)} layers are in int8; "
            f"the output's error is {_percent(self.error)} on {self.batches} calibration "
            f"batch{'es' * (self.batches != 1)}"
        )
        return "\n".join([row("layer", "error", "at output", "precision"), *rows, summary])


def _percent(error: float | None) -> str:
    return "-" if error is None else f"{error:.3%}"


class ErrorMeter:
    """Measures any choice of int8 layers against float, with one compile for all the choices."""

    def __init__(
        self, float_model: FloatModel, plans: Mapping[str, Plan], samples: Sequence[Arguments]
    ) -> None:
        self.count = len(samples)
        self._float_model, self._plans, self._samples = float_model, plans, samples
        self._switched: dict[FloatGraph, tuple[Specialization, list[str]]] = {}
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
        source = self._float_model.admitting(sample.signature)
        if source not in self._switched:
            program, measured = with_switches(source.graph, source.layers, self._plans)
            self._switched[source] = self._float_model.compile_flat(program), measured
        compiled, measured = self._switched[source]
        results = compiled.call([*sample.arrays, *(np.array(x in int8) for x in self._plans)])
        count = len(source.graph.outputs)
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


def rank_layers(
    meter: ErrorMeter, plans: Mapping[str, Plan], budget: float
) -> tuple[list[str], int, dict[str, float]]:
    """The layers with the most harmful first, how many of them must stay in float, and the
    model's error with each alone in int8."""
    names, costs = list(plans), _costs(plans)
    squares = meter.squares(meter.switched(names))
    if meter.error(squares) <= budget:
        return sorted(names, key=lambda name: -meter.layer_errors[name]), 0, {}
    with progress.step("Finding the layers to keep in float"):
        by_error = sorted(range(meter.count), key=lambda i: -meter.error(squares[i : i + 1]))
        worst = by_error[:_SAMPLES_TO_RANK_BY]
        alone = {name: meter.error(meter.squares(meter.switched({name}), worst)) for name in names}
        # Errors add up as squares, so this is the most gain for the cost first.
        gains = {name: alone[name] / math.sqrt(costs[name]) for name in names}
        ranked = sorted(names, key=lambda name: (-gains[name], -meter.layer_errors[name]))

        def suffices(kept: int) -> bool:
            return meter.error(meter.squares(meter.switched(ranked[kept:]))) <= budget

        return ranked, _fewest(suffices, len(ranked)), alone


def _costs(plans: Mapping[str, Plan]) -> dict[str, float]:
    """Of keeping each layer in float: one for the layer, and one for a weight of average size."""
    sizes = {name: 0 if plan.weight is None else plan.weight.size for name, plan in plans.items()}
    average = max(sum(sizes.values()) / len(sizes), 1)
    return {name: 1 + size / average for name, size in sizes.items()}


def _fewest(suffices: Callable[[int], bool], most: int) -> int:
    """0 does not suffice, and `most` does. The answer is usually small, so steps start small."""
    low, high = 0, 1
    while high < most and not suffices(high):
        low, high = high, 2 * high + 1
    return bisect.bisect_left(range(most), True, low + 1, min(high, most), key=suffices)
