"""The ops of the `oneflow` dialect, each with its declaration, its type rule and its lowering.

Each module holds one family. Importing this package registers them all, so it comes before any
graph is parsed or built. `docs/adding-an-op.md` has an example.
"""

import importlib
import pkgutil

from oneflow_iree.ir.spec import OPS

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

__all__ = ["OPS"]
