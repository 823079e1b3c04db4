"""Layouts and vector kernels for a CPU. Importing this package registers their passes and ops.

Each module of this folder is found here. `docs/adding-a-kernel.md` has an example.
"""

import importlib
import pkgutil

from oneflow_iree.backend.cpu.registry import KERNELS

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["KERNELS"]
