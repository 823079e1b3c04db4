"""The `oneflow` dialect: graphs, their types and sizes, and their text."""

from oneflow_iree.ir.graph import Graph, Role
from oneflow_iree.ir.operations import Builder, Op, Region, Value
from oneflow_iree.ir.spec import Trait

__all__ = ["Builder", "Graph", "Op", "Region", "Role", "Trait", "Value"]
