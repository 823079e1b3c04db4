"""The `oneflow` dialect: the table of its ops, and reading, editing and printing programs."""

from oneflow_iree.ir.graph import Op, Value
from oneflow_iree.ir.ops import OPS
from oneflow_iree.ir.program import Graph
from oneflow_iree.ir.reader import read_programs

__all__ = ["OPS", "Graph", "Op", "Value", "read_programs"]
