"""The `oneflow` dialect: graphs, their types and sizes, and their text."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oneflow_iree.ir.graph import Graph, Role
    from oneflow_iree.ir.operations import Builder, Op, Region, Value
    from oneflow_iree.ir.spec import Trait

__all__ = ["Builder", "Graph", "Op", "Region", "Role", "Trait", "Value"]

# Imported on first use: `ir.types` must work without MLIR, which PyTorch's environment lacks.
_HOMES = {"Graph": "graph", "Role": "graph", "Trait": "spec"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        home = _HOMES.get(name, "operations")
        return getattr(importlib.import_module(f"{__name__}.{home}"), name)
