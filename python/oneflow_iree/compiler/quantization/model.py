"""What `quantize` returns, and how it is put together from the layers' plans."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from contextlib import suppress

from oneflow_iree.compiler.model import CompiledModel
from oneflow_iree.compiler.quantization.batches import Batches
from oneflow_iree.compiler.quantization.budget import rank_layers
from oneflow_iree.compiler.quantization.measuring import Gauge
from oneflow_iree.compiler.quantization.plans import Plan
from oneflow_iree.compiler.quantization.report import LayerReport, QuantizationReport
from oneflow_iree.compiler.quantization.sources import Sources
from oneflow_iree.compiler.quantization.table import CalibrationTable
from oneflow_iree.support.errors import Error, InputError


class QuantizedModel(CompiledModel):
    """A compiled model with layers in int8. Its bundle loads as any other does."""

    def __init__(
        self,
        sources: Sources,
        plans: Mapping[str, Plan],
        reasons: Mapping[str, str],
        table: CalibrationTable,
        data: Batches,
    ) -> None:
        specialize = functools.partial(sources.compile_int8, plans=plans)
        super().__init__([specialize(data.first.signature)], specialize)
        self.table = table
        self._sources, self._plans, self._reasons = sources, plans, reasons
        self._samples = data.samples
        self._report: QuantizationReport | None = None

    def report(self) -> QuantizationReport:
        """Each layer's error. Without an error budget, the first call compiles and measures."""
        if self._report is None:
            gauge = Gauge(self._sources, self._plans, self._samples)
            try:
                error = self._error(gauge)
            except InputError:  # One layer's error throws another out of range. Show which.
                error = gauge.error(gauge.squares(gauge.switched(self._plans)))
            return self._record(gauge, error, {})
        return self._report

    def _error(self, gauge: Gauge) -> float:
        return gauge.error(
            gauge.squares(lambda x: self._specialization_for(x.signature).call(x.arrays))
        )

    def _record(
        self, gauge: Gauge, error: float, output_errors: Mapping[str, float]
    ) -> QuantizationReport:
        def describe(name: str) -> LayerReport:
            is_int8 = name in self._plans
            reason = "" if is_int8 else self._reasons.get(name, "to meet the error budget")
            errors = gauge.layer_errors.get(name), output_errors.get(name)
            return LayerReport(name, is_int8, reason, *errors)

        layers = tuple(describe(layer.name) for layer in self._sources.first.layers)
        self._report, self._samples = QuantizationReport(layers, error, gauge.count), []
        return self._report


def assemble(
    sources: Sources,
    plans: Mapping[str, Plan],
    reasons: Mapping[str, str],
    table: CalibrationTable,
    data: Batches,
    budget: float | None,
) -> QuantizedModel:
    if budget is None:
        return QuantizedModel(sources, plans, reasons, table, data)
    gauge = Gauge(sources, plans, data.samples)
    ranked, kept, output_errors = rank_layers(gauge, plans, budget)
    # The real model is fused differently and may round differently, so it has the last word.
    for count in range(kept, len(ranked)):
        chosen = {name: plans[name] for name in plans if name not in ranked[:count]}
        model = QuantizedModel(sources, chosen, reasons, table, data)
        with suppress(InputError):
            if model._record(gauge, model._error(gauge), output_errors).error <= budget:
                return model
    least = gauge.error(gauge.squares(gauge.switched(ranked[-1:])))
    raise Error(
        f"no layer can be in int8 within the error budget of {budget:.3g}: even '{ranked[-1]}' "
        f"alone gives {least:.3g}; raise the budget, or compile in float"
    )
