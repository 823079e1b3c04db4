"""Passes over the oneflow dialect. Each module of this folder that declares one is found here."""

import importlib
import pkgutil

from oneflow_iree.transforms.registry import (
    PASSES,
    Pass,
    Stage,
    canonical,
    optional_passes,
    pipeline,
    run_passes,
)

for _module in pkgutil.iter_modules(__path__):
    if _module.name != "quantization":  # It has no passes, and few commands need it.
        importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["PASSES", "Pass", "Stage", "canonical", "optional_passes", "pipeline", "run_passes"]
