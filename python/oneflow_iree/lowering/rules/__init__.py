"""Lowering rules. Each module of this folder registers those of one family of ops."""

import importlib
import pkgutil

from oneflow_iree.lowering.registry import RULES

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

__all__ = ["RULES"]
