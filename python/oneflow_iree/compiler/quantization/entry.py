"""`quantize`."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import Axes
from oneflow_iree.compiler.quantization.batches import Batches
from oneflow_iree.compiler.quantization.calibration import calibrate
from oneflow_iree.compiler.quantization.collectors import Method, collector_factory
from oneflow_iree.compiler.quantization.layers import Layer, Pattern, matching
from oneflow_iree.compiler.quantization.model import QuantizedModel, assemble
from oneflow_iree.compiler.quantization.plans import has_no_range, plan_for
from oneflow_iree.compiler.quantization.sources import Sources
from oneflow_iree.compiler.quantization.table import CalibrationTable, entries_for
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName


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
    options = Config.connected(toolchain, device, disable=disable)
    new_collector, patterns = collector_factory(method, percentile), _patterns(exclude)
    _check_budget(error_budget)
    table = _opened(table, method)
    data = Batches(batches, kwargs)
    sources = Sources(program, data.first.signature, dynamic, options)
    layers = sources.first.layers
    excluded = matching(layers, patterns)
    reasons = dict.fromkeys(excluded, "excluded") | {
        x.name: x.obstacle for x in layers if x.obstacle
    }
    _require_candidates(layers, reasons)

    if table is None:
        table = calibrate(sources, data, new_collector, excluded)
    entries = entries_for(table, layers, excluded)
    for _ in data:  # With a table, the batches only serve as samples.
        pass
    silent = [name for name, entry in entries.items() if has_no_range(entry)]
    reasons |= dict.fromkeys(silent, "calibration gave it an input of only zeros")
    _require_candidates(layers, reasons)
    with progress.step("Quantising the weights"):
        chosen = (layer for layer in layers if layer.name not in reasons)
        plans = {layer.name: plan_for(layer, entries[layer.name], refine) for layer in chosen}
    return assemble(sources, plans, reasons, table, data, error_budget)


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
