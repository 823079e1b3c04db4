"""The op table. Each module of this folder adds one family of ops to it."""

import importlib
import pkgutil

from oneflow_iree.ir.spec import OPS

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

__all__ = ["OPS"]
