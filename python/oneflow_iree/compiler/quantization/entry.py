"""`quantize`, and the model that it returns."""

from __future__ import annotations

import functools
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import Axes
from oneflow_iree.compiler.model import CompiledModel
from oneflow_iree.compiler.quantization.calibration import (
    Batches,
    Method,
    calibrate,
    collector_factory,
)
from oneflow_iree.compiler.quantization.float_model import FloatModel
from oneflow_iree.compiler.quantization.report import (
    ErrorMeter,
    LayerReport,
    QuantizationReport,
    rank_layers,
)
from oneflow_iree.compiler.quantization.table import CalibrationTable, entries_for
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.runtime.devices import Device
from oneflow_iree.runtime.state import State
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error, InputError
from oneflow_iree.support.files import PathName
from oneflow_iree.transforms.quantization import headroom
from oneflow_iree.transforms.quantization.layers import Layer, Pattern, matching
from oneflow_iree.transforms.quantization.plans import Plan, plan_for


def quantize(
    program: Any,
    /,
    batches: Iterable[Any],
    method: Method = "minmax",
    *,
    percentile: float | None = None,
    exclude: Pattern | Iterable[Pattern] = (),
    error_budget: float | None = None,
    table: CalibrationTable | PathName | None = None,
    refine: bool = True,
    kwargs: Mapping[str, Any] | None = None,
    dynamic: Axes | None = None,
    disable: Collection[str] = (),
    toolchain: PathName | None = None,
    device: str | Device | None = None,
) -> QuantizedModel:
    """Compile a program with its matmuls and convolutions in int8.

    `batches` gives tuples of real inputs, and is read once. `method` chooses each activation's
    range: "minmax", "entropy", "percentile", or a class with `observe(values)` and `range()`. A
    `table` from an earlier calibration takes its place. Layers that `exclude` names stay in float,
    and so do as many more as it takes to keep the output's relative error within `error_budget`.
    `refine=False` gives plain quantisation. The other arguments are those of `compile`.
    """
    config = Config.connected(toolchain, device, disable=disable)
    new_collector, patterns = collector_factory(method, percentile), _patterns(exclude)
    _check_budget(error_budget)
    table = _opened(table, method)
    data = Batches(batches, kwargs)
    float_model = FloatModel(program, data.first.signature, dynamic, config)
    layers = float_model.first.layers
    excluded = matching(layers, patterns)
    reasons = dict.fromkeys(excluded, "excluded") | {
        x.name: x.obstacle for x in layers if x.obstacle
    }
    _require_candidates(layers, reasons)

    if table is None:
        table = calibrate(float_model, data, new_collector, excluded)
    entries = entries_for(table, layers, excluded)
    for _ in data:  # With a table, the batches only serve as samples.
        pass
    silent = [name for name, entry in entries.items() if entry.has_no_range]
    reasons |= dict.fromkeys(silent, "calibration gave it an input of only zeros")
    _require_candidates(layers, reasons)
    with progress.step("Quantising the weights"):
        chosen = (layer for layer in layers if layer.name not in reasons)
        wants_headroom = _wants_headroom(config)
        plans = {
            x.name: plan_for(x, entries[x.name], refine, wants_headroom=wants_headroom)
            for x in chosen
        }
    build = functools.partial(QuantizedModel, float_model, reasons=reasons, table=table, data=data)
    if error_budget is None:
        return build(plans)
    return _within_budget(error_budget, ErrorMeter(float_model, plans, data.samples), plans, build)


class QuantizedModel(CompiledModel):
    """A compiled model with layers in int8. Its bundle loads as any other does."""

    def __init__(
        self,
        float_model: FloatModel,
        plans: Mapping[str, Plan],
        reasons: Mapping[str, str],
        table: CalibrationTable,
        data: Batches,
    ) -> None:
        trace = functools.partial(float_model.trace_int8, plans=plans)
        first = Specialization.of_trace(*trace(data.first.signature), float_model.config, State())
        super().__init__([first], trace)
        self.table = table
        self._float_model, self._plans, self._reasons = float_model, plans, reasons
        self._samples = data.samples
        self._report: QuantizationReport | None = None

    def report(self) -> QuantizationReport:
        """Each layer's error. Without an error budget, the first call compiles and measures."""
        if self._report is None:
            meter = ErrorMeter(self._float_model, self._plans, self._samples)
            try:
                error = self._error(meter)
            except InputError:  # One layer's error throws another out of range. Show which.
                error = meter.error(meter.squares(meter.switched(self._plans)))
            return self._record(meter, error, {})
        return self._report

    def _error(self, meter: ErrorMeter) -> float:
        return meter.error(
            meter.squares(lambda x: self._specialization_for(x.signature).call(x.arrays))
        )

    def _record(
        self, meter: ErrorMeter, error: float, output_errors: Mapping[str, float]
    ) -> QuantizationReport:
        def describe(name: str) -> LayerReport:
            is_int8 = name in self._plans
            reason = "" if is_int8 else self._reasons.get(name, "to meet the error budget")
            errors = meter.layer_errors.get(name), output_errors.get(name)
            return LayerReport(name, is_int8, reason, *errors)

        layers = tuple(describe(layer.name) for layer in self._float_model.first.layers)
        self._report, self._samples = QuantizationReport(layers, error, meter.count), []
        return self._report


def _wants_headroom(config: Config) -> bool:
    unit = config.target.vector_unit
    return bool(unit and unit.dot_product == "pmaddwd") and headroom.NAME not in config.disable


def _within_budget(
    budget: float,
    meter: ErrorMeter,
    plans: Mapping[str, Plan],
    build: Callable[..., QuantizedModel],
) -> QuantizedModel:
    ranked, kept, output_errors = rank_layers(meter, plans, budget)
    # The real model is fused differently and may round differently, so it has the last word.
    for count in range(kept, len(ranked)):
        model = build({name: plans[name] for name in plans if name not in ranked[:count]})
        with suppress(InputError):
            if model._record(meter, model._error(meter), output_errors).error <= budget:
                return model
    least = meter.error(meter.squares(meter.switched(ranked[-1:])))
    raise Error(
        f"no layer can be in int8 within the error budget of {budget:.3g}: even '{ranked[-1]}' "
        f"alone gives {least:.3g}; raise the budget, or compile in float"
    )


def _patterns(exclude: Any) -> list[Pattern]:
    is_one = isinstance(exclude, str) or not isinstance(exclude, Iterable)
    patterns = [exclude] if is_one else list(exclude)
    if wrong := [x for x in patterns if not isinstance(x, str | re.Pattern)]:
        raise Error(f"exclude takes names and patterns, not a {type(wrong[0]).__name__}")
    return patterns


def _check_budget(budget: object) -> None:
    is_number = isinstance(budget, Real) and not isinstance(budget, bool)
    if budget is not None and not (is_number and 0 < budget < math.inf):  # type: ignore[operator]
        raise Error(f"the error budget is a positive fraction, such as 0.01, not {budget!r}")


def _opened(table: object, method: Method) -> CalibrationTable | None:
    if table is not None and method != "minmax":
        raise Error(
            "a calibration table has its ranges already: give a table or a method, not both"
        )
    if isinstance(table, str | os.PathLike):
        return CalibrationTable.load(table)
    if table is None or isinstance(table, CalibrationTable):
        return table
    raise Error(f"table takes a CalibrationTable or a path, not a {type(table).__name__}")


def _require_candidates(layers: Sequence[Layer], reasons: Mapping[str, str]) -> None:
    if not layers:
        raise Error("there is nothing to quantise: the model has no matmul and no convolution")
    if len(reasons) == len(layers):
        first = {reasons[layer.name]: layer.name for layer in reversed(layers)}
        causes = "; ".join(f"'{name}': {reason}" for reason, name in first.items())
        raise Error(f"there is nothing to quantise: every layer stays in float ({causes})")
