"""Functions of OneFlow that cannot be traced as they are, written with others that can.

Each module holds one family, and importing this package registers them all. With dynamic sizes,
their code is followed as if it were the program's own: a size that it reads may be a symbol.
"""

import importlib
import pkgutil

from oneflow_iree.frontend.decompositions.registry import decomposed

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

__all__ = ["decomposed"]
